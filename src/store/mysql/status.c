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

Rows *status_of_replication(Db *db, GError **error)
{
#define COLUMNS(replica, source)                                                                   \
    {[SOURCE_IO_RUNNING] = replica "_IO_Running",                                                  \
     [SOURCE_SQL_RUNNING] = replica "_SQL_Running",                                                \
     [SOURCE_LAG] = "Seconds_Behind_" source,                                                      \
     [SOURCE_SERVER_ID] = source "_Server_Id",                                                     \
     [SOURCE_UUID] = source "_UUID",                                                               \
     [SOURCE_APPLIED_FILE] = "Relay_" source "_Log_File",                                          \
     [SOURCE_APPLIED_OFFSET] = "Exec_" source "_Log_Pos",                                          \
     [SOURCE_DO_DB] = "Replicate_Do_DB",                                                           \
     [SOURCE_IGNORE_DB] = "Replicate_Ignore_DB",                                                   \
     [SOURCE_REWRITE_DB] = "Replicate_Rewrite_DB",                                                 \
     [SOURCE_DO_TABLE] = "Replicate_Do_Table",                                                     \
     [SOURCE_IGNORE_TABLE] = "Replicate_Ignore_Table",                                             \
     [SOURCE_WILD_DO_TABLE] = "Replicate_Wild_Do_Table",                                           \
     [SOURCE_WILD_IGNORE_TABLE] = "Replicate_Wild_Ignore_Table",                                   \
     [SOURCE_IGNORE_SERVERS] = "Replicate_Ignore_Server_Ids",                                      \
     [SOURCE_DO_DOMAINS] = "Replicate_Do_Domain_Ids",                                              \
     [SOURCE_IGNORE_DOMAINS] = "Replicate_Ignore_Domain_Ids"}
    // NOLINTBEGIN(bugprone-suspicious-missing-comma): the names are joined on purpose
    static const char *const names[][SOURCE_COLUMNS + 1] = {COLUMNS("Replica", "Source"),
                                                            COLUMNS("Slave", "Master")};
    // NOLINTEND(bugprone-suspicious-missing-comma)
    return db_query_columns(db, db->mariadb ? "SHOW ALL REPLICAS STATUS" : "SHOW REPLICA STATUS",
                            names[db->mariadb], error);
}

bool status_is_replicating(const Rows *sources, size_t row)
{
    return g_strcmp0(rows_text(sources, row, SOURCE_IO_RUNNING), "Yes") == 0 &&
           g_strcmp0(rows_text(sources, row, SOURCE_SQL_RUNNING), "Yes") == 0;
}

/* For an error that is an answer. */
static bool failed_as(const Db *db, GError **cause, unsigned number, GError **error)
{
    return (!db->broken && db->error_number == number) || fail_with(error, cause);
}

bool status_read_group(Db *db, char **name, bool *single_primary, GError **error)
{
    *name = NULL;
    if (db->mariadb)
        return true;
    /* SHOW VARIABLES would take ten times as long, and this is asked before each write. */
    g_autoptr(GError) cause = NULL;
    g_autoptr(Rows) row = status_query_row(
        db, "SELECT @@group_replication_group_name, @@group_replication_single_primary_mode",
        &cause);
    if (!row)
        return failed_as(db, &cause, ER_UNKNOWN_SYSTEM_VARIABLE, error);
    const char *group = rows_text(row, 0, 0);
    *name = group && *group ? g_strdup(group) : NULL;
    return status_switch("group_replication_single_primary_mode", rows_text(row, 0, 1),
                         single_primary, error);
}

bool status_is_in_majority(Db *db, bool *is, GError **error)
{
    /* Unlike performance_schema, this takes no right. It refuses to start on any other member. */
    g_autoptr(GError) cause = NULL;
    *is = db_execute(db, "SELECT group_replication_get_communication_protocol()", NULL, &cause);
    return *is || failed_as(db, &cause, ER_CANT_INITIALIZE_UDF, error);
}
