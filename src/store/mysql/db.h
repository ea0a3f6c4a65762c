/* A connection to MySQL or MariaDB, in a known state whatever the server's defaults: utf8mb4,
 * autocommit, strict mode, READ COMMITTED where the binary log allows it, and lock waits as short
 * as the server permits. One thread at a time uses it. */
#pragma once

#include "base/bytes.h"
#include "base/socket_canceller.h"
#include "config/config.h"

typedef struct Db Db;

/* `server` must outlive the connection. An unreachable server is ERROR_CONNECTION. */
Db *db_connect(const Server *server, SocketCanceller *canceller, GError **error);
void db_close(Db *db);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Db, db_close)

bool db_is_mariadb(const Db *db);

/* After ERROR_CONNECTION the connection is of no more use. */
bool db_is_broken(const Db *db);

/* Whether the last failure was for want of a right. */
bool db_was_denied(const Db *db);

/* The server's number for the last error. */
unsigned db_error_number(const Db *db);

/* The longest statement that the server takes. */
size_t db_max_statement(const Db *db);

/* " FOR SHARE NOWAIT", as this server spells it. */
const char *db_share_lock(const Db *db);

/* While on, the server ends a session that falls silent for a few seconds. That frees the row locks
 * of a process that was stopped or cut off in the middle of a transaction. */
bool db_limit_silence(Db *db, bool on, GError **error);

/* The same for one that stops reading a result, until db_limit_silence is next turned off. A
 * locking read keeps its locks until its last row has been sent, and so does any read of a table
 * without row locks. */
bool db_limit_stalls(Db *db, GError **error);

/* How many statements this process has run on the primary, as the server counts Questions. While
 * some are under way it may be too high, but never too low. */
uint64_t db_statements_run(void);

/* A result held whole, as text. It is read by row and column; values are NUL-ended, or NULL. */
typedef struct {
    size_t count, columns;
    GArray *cells;
    GStringChunk *storage;
} Rows;

void rows_free(Rows *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rows, rows_free)

static inline Bytes rows_bytes(const Rows *rows, size_t row, size_t column)
{
    return g_array_index(rows->cells, Bytes, row * rows->columns + column);
}

static inline const char *rows_text(const Rows *rows, size_t row, size_t column)
{
    return rows_bytes(rows, row, column).data;
}

/* Anything but a whole number is an error: NULL too, and a row that is not there. `name` says in
 * the message what was asked for. */
bool db_read_integer(const char *name, const char *text, int64_t *number, GError **error);
bool rows_read_integer(const Rows *rows, size_t row, size_t column, int64_t *value, GError **error);

/* In what follows, a failure rolls back any open transaction, and its ErrorCode says what may cure
 * it. A read that was cut short always fails. */
Rows *db_query(Db *db, const char *sql, GError **error);
Rows *db_queryf(Db *db, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* For a result that is one whole number. */
bool db_query_integer(Db *db, int64_t *value, GError **error, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* For information_schema, which leaves out a table that it cannot open, and only warns. Here that
 * is an error. */
Rows *db_query_catalog(Db *db, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* As db_query, keeping only the named columns (NULL-ended); one that the server lacks reads as
 * NULL.
 */
Rows *db_query_columns(Db *db, const char *sql, const char *const *names, GError **error);

/* Runs statements separated by semicolons in one round trip, up to the first that fails. `changed`
 * (optional) gets a uint64_t for each that succeeded: the rows that it matched. */
bool db_execute(Db *db, const char *sql, GArray *changed, GError **error);

/* One column of a streamed row. Integer columns come as numbers, without a detour through text. */
typedef struct {
    Bytes text; /* data is NULL for integers and for NULL */
    uint64_t value;
    bool negative, null;
} Field;

enum { DB_MAX_FIELDS = 12, DB_MAX_FIELD_LENGTH = 4096 };

/* Returns false, with an error, to stop. */
typedef bool (*RowVisit)(const Field *row, void *data, GError **error);

/* Streams a result through a prepared statement, the quickest way to read in bulk. */
bool db_stream(Db *db, const char *sql, RowVisit visit, void *data, GError **error);
