#include "store/mysql/replica_filters.h"

#include "store/binlog/binlog.h"
#include "store/mysql/status.h"

static bool is_empty(const char *list)
{
    return !list || !*list;
}

/* `list` has names, or patterns as for LIKE; a rewrite is "(from,to)" or "from->to". */
static bool list_has(const char *list, const char *name)
{
    g_autoptr(GString) globs = g_string_new(list);
    static const char *const changes[][2] = {{"\\_", "_"}, {"_", "?"}, {"%", "*"}, {"->", ","}};
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++)
        g_string_replace(globs, changes[i][0], changes[i][1], 0);
    g_auto(GStrv) each = g_strsplit_set(globs->str, ",()", -1);
    for (char **glob = each; *glob; glob++)
        if (g_pattern_match_simple(*glob, name))
            return true;
    return false;
}

static bool leaves_out(const char *only, const char *ignored, const char *name)
{
    return (!is_empty(only) && !list_has(only, name)) || list_has(ignored, name);
}

static bool fail_filtered(const Table *table, const char *filter, GError **error)
{
    return fail(error, ERROR_FAILED,
                "%s may keep changes to %s from the replica; name a replica that has them all",
                filter, table->quoted);
}

bool replica_filters_check_log(Db *primary, const GPtrArray *tables, GError **error)
{
    g_autofree char *only = NULL;
    g_autofree char *ignored = NULL;
    if (!binlog_find_filters(primary, &only, &ignored, error))
        return false;
    for (size_t i = 0; i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        if (leaves_out(only, ignored, table->database))
            return fail_filtered(table, "the primary's binlog_do_db or binlog_ignore_db", error);
    }
    return true;
}

bool replica_filters_check_source(const Rows *sources, size_t row, const GPtrArray *tables,
                                  GError **error)
{
    const char *lists[SOURCE_COLUMNS];
    for (size_t column = 0; column < SOURCE_COLUMNS; column++)
        lists[column] = rows_text(sources, row, column);
    /* A change to any table may come from any server, and in any domain. */
    bool by_origin = !is_empty(lists[SOURCE_IGNORE_SERVERS]) ||
                     !is_empty(lists[SOURCE_DO_DOMAINS]) || !is_empty(lists[SOURCE_IGNORE_DOMAINS]);
    for (size_t i = 0; i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        g_autofree char *name = g_strjoin(".", table->database, table->name, NULL);
        bool listed = list_has(lists[SOURCE_DO_TABLE], name) ||
                      list_has(lists[SOURCE_WILD_DO_TABLE], name) ||
                      (is_empty(lists[SOURCE_DO_TABLE]) && is_empty(lists[SOURCE_WILD_DO_TABLE]));
        if (by_origin || !listed ||
            leaves_out(lists[SOURCE_DO_DB], lists[SOURCE_IGNORE_DB], table->database) ||
            list_has(lists[SOURCE_REWRITE_DB], table->database) ||
            list_has(lists[SOURCE_IGNORE_TABLE], name) ||
            list_has(lists[SOURCE_WILD_IGNORE_TABLE], name))
            return fail_filtered(table, "a replication filter", error);
    }
    return true;
}
