#include "store/mysql/status.h"

#include <mysqld_error.h>

#include "base/text.h"
#include "store/mysql/db_private.h"

Rows *status_query_row(Db *db, const char *sql, GError **error)
{
    g_autoptr(Rows) rows = db_query(db, sql, error);
    if (!rows || rows->count == 1)
        return g_steal_pointer(&rows);
    fail(error, ERROR_FAILED, "MySQL gave %zu rows instead of one for %s", rows->count, sql);
    return NULL;
}

const char *status_find(const Rows *shown, const char *name)
{
    for (size_t i = 0; i < shown->count && shown->columns >= 2; i++) {
        const char *each = rows_text(shown, i, 0), *value = rows_text(shown, i, 1);
        if (each && g_ascii_strcasecmp(each, name) == 0)
            return value ? value : "";
    }
    return NULL;
}

static bool fail_unexpected(const char *name, const char *text, const char *expected,
                            GError **error)
{
    g_autofree char *shown = text ? text_printable(text, strlen(text)) : NULL;
    if (!shown)
        return fail(error, ERROR_FAILED, "MySQL gave no value for %s", name);
    return fail(error, ERROR_FAILED, "MySQL gave \"%s\" for %s, where %s was expected", shown, name,
                expected);
}

bool status_number(const char *name, const char *text, int64_t *number, GError **error)
{
    return (text && g_ascii_string_to_signed(text, 10, 0, INT64_MAX, number, NULL)) ||
           fail_unexpected(name, text, "a whole number", error);
}

bool status_switch(const char *name, const char *text, bool *on, GError **error)
{
    /* The last two are stricter forms of read_only, from MariaDB 12. */
    static const char *const words[] = {"0", "OFF", "1", "ON", "NO_LOCK", "NO_LOCK_NO_ADMIN"};
    for (size_t i = 0; text && i < G_N_ELEMENTS(words); i++) {
        if (g_ascii_strcasecmp(text, words[i]) == 0) {
            *on = i >= 2;
            return true;
        }
    }
    return fail_unexpected(name, text, "ON or OFF", error);
}

bool status_check_conversions(Db *db, GError **error)
{
    if (mysql_warning_count(db->mysql) == 0)
        return true;
    g_autoptr(Rows) warnings = db_query(db, "SHOW WARNINGS", error);
    for (size_t i = 0; warnings && i < warnings->count; i++)
        if (rows_integer(warnings, i, 1) == ER_TRUNCATED_WRONG_VALUE)
            return fail(error, ERROR_FAILED, "MySQL: %s; compare text with text",
                        rows_text(warnings, i, 2));
    return warnings != NULL;
}

Rows *status_of_replication(Db *db, const char *const *columns, GError **error)
{
    return db_query_columns(db, db->mariadb ? "SHOW ALL REPLICAS STATUS" : "SHOW REPLICA STATUS",
                            columns, error);
}
