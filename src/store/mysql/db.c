#include <sys/socket.h>

#include "base/clock.h"
#include "store/mysql/db_private.h"
#include "store/mysql/sql.h"

static _Atomic uint64_t statements_run;

uint64_t db_statements_run(void)
{
    return statements_run;
}

void db_count_statements(const Db *db, int64_t count)
{
    statements_run += db->on_replica ? 0 : (uint64_t)count;
}

void db_roll_back(Db *db)
{
    db_count_statements(db, 1);
    db->broken |= mysql_query(db->mysql, "ROLLBACK") != 0;
}

static bool fail_last(Db *db, GError **error)
{
    return db_fail(db, mysql_errno(db->mysql), mysql_error(db->mysql), error);
}

static bool db_may_send(Db *db, const char *sql, GError **error)
{
    if (db->broken)
        return fail(error, ERROR_CONNECTION, "MySQL: the connection was lost");
    if (strlen(sql) <= db->max_statement) {
        db_count_statements(db, 1);
        return true;
    }
    db_roll_back(db);
    return fail(error, ERROR_TOO_BIG,
                "a statement of %zu bytes exceeds the server's max_allowed_packet; raise that",
                strlen(sql));
}

static bool db_send(Db *db, const char *sql, GError **error)
{
    return db_may_send(db, sql, error) &&
           (mysql_real_query(db->mysql, sql, strlen(sql)) == 0 || fail_last(db, error));
}

void rows_free(Rows *rows)
{
    if (!rows)
        return;
    g_array_unref(rows->cells);
    g_string_chunk_free(rows->storage);
    g_free(rows);
}

bool db_read_integer(const char *name, const char *text, int64_t *number, GError **error)
{
    if (text && g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, number, NULL))
        return true;
    db_fail_unexpected(name, text, "a whole number", error);
    return false;
}

bool rows_read_integer(const Rows *rows, size_t row, size_t column, int64_t *value, GError **error)
{
    bool there = row < rows->count && column < rows->columns;
    return db_read_integer("a query", there ? rows_text(rows, row, column) : NULL, value, error);
}

/* For each wanted column its place in the result, or -1. */
static int *column_places(MYSQL_RES *result, const char *const *names, size_t count)
{
    int *places = g_new(int, count + 1);
    for (size_t i = 0; i < count; i++) {
        places[i] = names ? -1 : (int)i;
        for (unsigned field = 0; names && field < mysql_num_fields(result); field++)
            if (g_ascii_strcasecmp(mysql_fetch_field_direct(result, field)->name, names[i]) == 0)
                places[i] = (int)field;
    }
    return places;
}

static void rows_fill(Rows *rows, MYSQL_RES *result, const char *const *names)
{
    rows->columns = names ? g_strv_length((char **)names) : mysql_num_fields(result);
    g_autofree int *places = column_places(result, names, rows->columns);
    for (MYSQL_ROW row; (row = mysql_fetch_row(result)); rows->count++) {
        const unsigned long *lengths = mysql_fetch_lengths(result);
        for (size_t i = 0; i < rows->columns; i++) {
            Bytes cell = {};
            if (places[i] >= 0 && row[places[i]]) {
                cell.length = lengths[places[i]];
                cell.data =
                    g_string_chunk_insert_len(rows->storage, row[places[i]], (gssize)cell.length);
            }
            g_array_append_val(rows->cells, cell);
        }
    }
}

/* Passes over the remaining results of a round trip. */
static bool db_finish(Db *db, GArray *changed, GError **error)
{
    for (int status; (status = mysql_next_result(db->mysql)) >= 0;) {
        db_count_statements(db, 1);
        db->answered_at = clock_monotonic();
        if (status > 0)
            return fail_last(db, error);
        mysql_free_result(mysql_store_result(db->mysql));
        if (mysql_errno(db->mysql))
            return fail_last(db, error);
        if (changed)
            g_array_append_vals(changed, &(uint64_t){mysql_affected_rows(db->mysql)}, 1);
    }
    return true;
}

Rows *db_query_columns(Db *db, const char *sql, const char *const *names, GError **error)
{
    if (!db_send(db, sql, error))
        return NULL;
    /* Statements that only prepare the ground may come first. */
    while (mysql_field_count(db->mysql) == 0 && mysql_more_results(db->mysql)) {
        db_count_statements(db, 1);
        if (mysql_next_result(db->mysql) > 0) {
            fail_last(db, error);
            return NULL;
        }
    }
    g_autoptr(Rows) rows = g_new0(Rows, 1);
    rows->cells = g_array_new(FALSE, FALSE, sizeof(Bytes));
    rows->storage = g_string_chunk_new(8192);
    MYSQL_RES *result = mysql_use_result(db->mysql);
    if (result)
        rows_fill(rows, result, names);
    /* "No more rows" is also how a cut stream ends. */
    unsigned number = mysql_errno(db->mysql);
    g_autofree char *message = g_strdup(mysql_error(db->mysql));
    mysql_free_result(result);
    if (number ? db_fail(db, number, message, error) : db_finish(db, NULL, error))
        return g_steal_pointer(&rows);
    return NULL;
}

Rows *db_query(Db *db, const char *sql, GError **error)
{
    return db_query_columns(db, sql, NULL, error);
}

Rows *db_queryf(Db *db, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return db_query(db, sql, error);
}

bool db_query_integer(Db *db, int64_t *value, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autoptr(Rows) rows = db_query(db, sql, error);
    return rows && rows_read_integer(rows, 0, 0, value, error);
}

Rows *db_query_catalog(Db *db, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autoptr(Rows) rows = db_query(db, sql, error);
    return rows && db_check_warnings(db, error) ? g_steal_pointer(&rows) : NULL;
}

static bool db_execute_now(Db *db, const char *sql, GArray *changed, GError **error)
{
    if (!db_send(db, sql, error))
        return false;
    mysql_free_result(mysql_store_result(db->mysql));
    if (mysql_errno(db->mysql))
        return fail_last(db, error);
    if (changed)
        g_array_append_vals(changed, &(uint64_t){mysql_affected_rows(db->mysql)}, 1);
    return db_finish(db, changed, error);
}

bool db_execute(Db *db, const char *sql, GArray *changed, GError **error)
{
    int64_t under_way = 0;
    for (const char *at = sql; (at = strchr(at, ';')); at++)
        under_way++;
    db_count_statements(db, under_way);
    bool ok = db_execute_now(db, sql, changed, error);
    db_count_statements(db, -under_way);
    return ok;
}

typedef struct {
    unsigned count;
    Field row[DB_MAX_FIELDS];
    MYSQL_BIND binds[DB_MAX_FIELDS];
    MysqlBool nulls[DB_MAX_FIELDS];
    bool decimal[DB_MAX_FIELDS];
    unsigned long lengths[DB_MAX_FIELDS];
    char buffers[DB_MAX_FIELDS][DB_MAX_FIELD_LENGTH];
} Stream;

static bool stream_bind(Stream *stream, MYSQL_STMT *statement)
{
    MYSQL_RES *metadata = mysql_stmt_result_metadata(statement);
    if (!metadata)
        return false;
    stream->count = mysql_num_fields(metadata);
    g_assert(stream->count <= DB_MAX_FIELDS);
    for (unsigned i = 0; i < stream->count; i++) {
        const MYSQL_FIELD *field = mysql_fetch_field_direct(metadata, i);
        bool integer = field->type == MYSQL_TYPE_LONGLONG || field->type == MYSQL_TYPE_LONG ||
                       field->type == MYSQL_TYPE_INT24 || field->type == MYSQL_TYPE_SHORT ||
                       field->type == MYSQL_TYPE_TINY;
        stream->decimal[i] = field->type == MYSQL_TYPE_NEWDECIMAL;
        stream->binds[i] = (MYSQL_BIND){
            .buffer_type = integer ? MYSQL_TYPE_LONGLONG : MYSQL_TYPE_STRING,
            .buffer = integer ? (void *)&stream->row[i].value : stream->buffers[i],
            .buffer_length = DB_MAX_FIELD_LENGTH,
            .is_unsigned = (MysqlBool)((field->flags & UNSIGNED_FLAG) != 0),
            .is_null = &stream->nulls[i],
            .length = &stream->lengths[i],
        };
    }
    mysql_free_result(metadata);
    return !mysql_stmt_bind_result(statement, stream->binds);
}

static void stream_decode(Stream *stream)
{
    for (unsigned i = 0; i < stream->count; i++) {
        Field *field = &stream->row[i];
        field->null = stream->nulls[i];
        if (stream->binds[i].buffer_type == MYSQL_TYPE_LONGLONG) {
            field->negative = !stream->binds[i].is_unsigned && (int64_t)field->value < 0;
            continue;
        }
        field->text = (Bytes){field->null ? NULL : stream->buffers[i],
                              MIN(stream->lengths[i], DB_MAX_FIELD_LENGTH)};
        if (stream->decimal[i])
            field->text = sql_without_zerofill(field->text);
    }
}

bool db_stream(Db *db, const char *sql, RowVisit visit, void *data, GError **error)
{
    if (!db_may_send(db, sql, error))
        return false;
    MYSQL_STMT *statement = mysql_stmt_init(db->mysql);
    if (!statement)
        return fail_last(db, error);
    g_autofree Stream *stream = g_new0(Stream, 1);
    int status = 1;
    bool wanted = true;
    if (mysql_stmt_prepare(statement, sql, strlen(sql)) == 0 &&
        mysql_stmt_execute(statement) == 0 && stream_bind(stream, statement)) {
        while (wanted &&
               ((status = mysql_stmt_fetch(statement)) == 0 || status == MYSQL_DATA_TRUNCATED)) {
            stream_decode(stream);
            wanted = visit(stream->row, data, error);
        }
    }
    if (!wanted) {
        /* Quicker than reading the rest of a large result. */
        db->broken = true;
        shutdown(db->canceller_handle, SHUT_RDWR);
    }
    /* Connector/C leaves an error that comes among the rows on the connection alone. */
    bool own = mysql_stmt_errno(statement) != 0;
    unsigned number = own ? mysql_stmt_errno(statement) : mysql_errno(db->mysql);
    g_autofree char *message = g_strdup(own ? mysql_stmt_error(statement) : mysql_error(db->mysql));
    mysql_stmt_close(statement);
    return wanted && (status == MYSQL_NO_DATA || db_fail(db, number, message, error));
}
