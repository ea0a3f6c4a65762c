/* What all writes to a RowTarget share. We never wait for a lock while holding one, so the
 * application cannot be chosen as a deadlock's victim on our account. Where a statement cannot be
 * kept from waiting, it is about one pair alone. */
#pragma once

#include "target/sql/rows.h"

/* Picks the entries that a call is about; NULL picks all that are due. */
typedef bool (*Choice)(const RowTarget *rows, const Entry *entry);

/* Writes some of the first entries of `rest`, and leaves `rest->count` at how many. */
typedef bool (*WriteStep)(const void *data, Connections *connections, Batch *rest, GError **error);

/* Takes steps until all the chosen entries are done, in a session that cannot keep locks for long.
 */
bool writes_perform(const RowTarget *rows, Connections *connections, const Batch *all,
                    Choice choice, WriteStep step, const void *data, GError **error);

/* How many of the `wanted` pairs the next transaction may be about. It `may_wait` if it can meet a
 * lock that it has not first asked for with NOWAIT. */
size_t writes_most_pairs(const RowTarget *rows, Connections *connections, bool may_wait,
                         size_t wanted);

/* The statement that ends a transaction. Through Spider, writes_send commits. */
const char *writes_ending(const RowTarget *rows);

/* As db_write. A statement that `scans` is slow without waiting for anything. */
bool writes_send(const RowTarget *rows, Db *db, const char *sql, bool scans, GArray *done,
                 GError **error);
