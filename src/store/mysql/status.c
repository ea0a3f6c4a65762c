#include "store/mysql/status.h"

#include <mysqld_error.h>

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
    return db_fail_unexpected(name, text, "ON or OFF", error);
}

bool status_check_conversions(Db *db, GError **error)
{
    if (mysql_warning_count(db->mysql) == 0)
        return true;
    g_autoptr(Rows) warnings = db_query(db, "SHOW WARNINGS", error);
    for (size_t i = 0; warnings && i < warnings->count; i++)
        if (g_strcmp0(rows_text(warnings, i, 1), G_STRINGIFY(ER_TRUNCATED_WRONG_VALUE)) == 0)
            return fail(error, ERROR_FAILED, "MySQL: %s; compare text with text",
                        rows_text(warnings, i, 2));
    return warnings != NULL;
}

Rows *status_of_replication(Db *db, const char *const *columns, GError **error)
{
    return db_query_columns(db, db->mariadb ? "SHOW ALL REPLICAS STATUS" : "SHOW REPLICA STATUS",
                            columns, error);
}
