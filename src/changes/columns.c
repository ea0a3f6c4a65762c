#include "changes/columns.h"

#include "store/mysql/sql.h"

enum { DATABASE, NAME, TABLE_TYPE, ANY_CASE };
enum { COLUMN_NAME, POSITION, DATA_TYPE, FULL_TYPE, CHARSET, OCTETS, EXPRESSION };
enum { MOST_COLUMNS = 4096 };

struct LoggedTable {
    Rows *header, *columns;
    guint *places;
    int64_t *octets;
};

static Rows *ask(Db *db, const Table *table, const char *select, const char *rest, GError **error)
{
    g_autofree char *database = sql_text(table->database);
    g_autofree char *name = sql_text(table->name);
    g_autoptr(Rows) rows =
        db_query_catalog(db, error, "SELECT %s WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s %s",
                         select, database, name, rest);
    if (!rows || rows->count > 0)
        return g_steal_pointer(&rows);
    fail(error, ERROR_CONFLICT, "the columns of `%s` cannot be read; it is locked, or gone",
         table->name);
    return NULL;
}

static bool read_places(LoggedTable *logged, const Table *table, GError **error)
{
    const Rows *columns = logged->columns;
    logged->places = g_new(guint, columns->count);
    logged->octets = g_new(int64_t, columns->count);
    guint64 position = 0;
    for (size_t i = 0; i < columns->count; i++) {
        if (!rows_text(columns, i, POSITION) || !rows_text(columns, i, DATA_TYPE) ||
            !rows_text(columns, i, FULL_TYPE) ||
            !g_ascii_string_to_unsigned(rows_text(columns, i, POSITION), 10, position + 1,
                                        MOST_COLUMNS + 1, &position, NULL))
            return fail(error, ERROR_FAILED,
                        "the server's list of the columns of `%s` makes no sense", table->name);
        logged->places[i] = (guint)position - 1;
        if (!rows_read_integer(columns, i, OCTETS, &logged->octets[i], error))
            return false;
    }
    return true;
}

LoggedTable *logged_table_read(Db *db, const Table *table, GError **error)
{
    g_autoptr(LoggedTable) logged = g_new0(LoggedTable, 1);
    logged->header = ask(db, table,
                         "TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, @@lower_case_table_names "
                         "FROM information_schema.TABLES",
                         "", error);
    /* ORDINAL_POSITION counts the columns that are not listed, too. */
    if (logged->header)
        logged->columns =
            ask(db, table,
                "COLUMN_NAME, ORDINAL_POSITION, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, "
                "COALESCE(CHARACTER_OCTET_LENGTH, 0), GENERATION_EXPRESSION FROM "
                "information_schema.COLUMNS",
                "ORDER BY ORDINAL_POSITION", error);
    return logged->columns && read_places(logged, table, error) ? g_steal_pointer(&logged) : NULL;
}

void logged_table_free(LoggedTable *logged)
{
    rows_free(logged->header);
    rows_free(logged->columns);
    g_free(logged->places);
    g_free(logged->octets);
    g_free(logged);
}

static bool has(const Rows *rows, size_t row, size_t column, const char *text)
{
    return g_strcmp0(rows_text(rows, row, column), text) == 0;
}

static bool same_rows(const Rows *a, const Rows *b)
{
    for (size_t row = 0; a->count == b->count && row < a->count; row++)
        for (size_t column = 0; column < a->columns; column++)
            if (!has(a, row, column, rows_text(b, row, column)))
                return false;
    return a->count == b->count;
}

bool logged_table_equal(const LoggedTable *a, const LoggedTable *b)
{
    return same_rows(a->header, b->header) && same_rows(a->columns, b->columns);
}

bool logged_table_find(const LoggedTable *logged, const Column *column, guint *place)
{
    const Rows *columns = logged->columns;
    for (size_t i = 0; i < columns->count; i++) {
        if (has(columns, i, COLUMN_NAME, column->name)) {
            *place = logged->places[i];
            return has(columns, i, FULL_TYPE, column->full_type) &&
                   has(columns, i, CHARSET, column->charset);
        }
    }
    return false;
}

static bool is_named(const LoggedTable *logged, size_t which, Bytes announced)
{
    Bytes name = rows_bytes(logged->header, 0, which);
    if (has(logged->header, 0, ANY_CASE, "0"))
        return bytes_equal(announced, name);
    return announced.length == name.length &&
           g_ascii_strncasecmp(announced.data, name.data, name.length) == 0;
}

bool logged_table_is_announced(const LoggedTable *logged, const BinlogEvent *event)
{
    return is_named(logged, NAME, event->text) && is_named(logged, DATABASE, event->database);
}

bool logged_table_fits(const LoggedTable *logged, const GArray *layout)
{
    const Rows *columns = logged->columns;
    for (size_t i = 0; i < columns->count; i++)
        if (logged->places[i] >= layout->len ||
            !binlog_column_fits(&g_array_index(layout, BinlogColumn, logged->places[i]),
                                rows_text(columns, i, DATA_TYPE), (uint64_t)logged->octets[i]))
            return false;
    return !logged_table_problem(logged);
}

bool logged_table_is_versioned(const LoggedTable *logged)
{
    return has(logged->header, 0, TABLE_TYPE, "SYSTEM VERSIONED");
}

const char *logged_table_problem(const LoggedTable *logged)
{
    const Rows *columns = logged->columns;
    for (size_t i = 0; i < columns->count; i++) {
        if (has(columns, i, EXPRESSION, "ROW END") && has(columns, i, DATA_TYPE, "bigint"))
            return "is versioned by transaction id, so its changes are logged as statements; "
                   "version it by timestamp";
        if (strstr(rows_text(columns, i, FULL_TYPE), ") /* mariadb-5.3 */"))
            return "has fractions of seconds in an old format, whose size the log does not give; "
                   "rebuild it with ALTER TABLE ... FORCE";
    }
    return NULL;
}
