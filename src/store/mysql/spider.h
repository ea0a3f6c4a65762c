/* A session on a Spider node. Spider passes neither NOWAIT nor our lock timeout to its shards, but
 * it does pass the isolation level. */
#pragma once

#include "store/mysql/db.h"

/* Sets what we rely on, once for each connection. */
bool spider_prepare(Db *db, GError **error);

/* While on, reads show the changes of transactions that have not committed. */
bool spider_read_uncommitted(Db *db, bool on, GError **error);

/* While on, a statement that a shard keeps waiting for a few seconds is given up, as
 * ERROR_CONFLICT.
 */
bool spider_limit_waits(Db *db, bool on, GError **error);

/* Whether that is why the last statement failed. */
bool spider_gave_up(const Db *db);

/* Apart from the writes, so that a commit which may have happened is never called a conflict. */
bool spider_commit(Db *db, GError **error);
