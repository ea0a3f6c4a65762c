#include "run/primary.h"

#include "store/mysql/table.h"

static bool verify_by_query(const char *check, Db *db, GError **error)
{
    bool whole = g_regex_match_simple("^(SELECT|WITH)\\b", check, G_REGEX_CASELESS, 0);
    g_autoptr(Rows) rows = db_queryf(db, error, "%s%s", whole ? "" : "SELECT ", check);
    if (!rows) {
        g_prefix_error(error, "[mysql] primary_check: ");
        return false;
    }
    return (rows->count > 0 && rows_integer(rows, 0, 0) != 0) ||
           fail(error, ERROR_REFUSED, "primary_check says that this server is not the primary");
}

bool primary_confirm(const Config *config, Db *db, GError **error)
{
    if (config->mysql.primary_check)
        return verify_by_query(config->mysql.primary_check, db, error);
    g_autoptr(Rows) mode = db_query(db, "SELECT @@read_only OR @@innodb_read_only", error);
    if (!mode)
        return false;
    if (rows_integer(mode, 0, 0))
        return fail(error, ERROR_REFUSED,
                    "this server is read-only, so it is not the primary; repair on the primary");
    g_autoptr(Rows) sources =
        db_query(db, db_is_mariadb(db) ? "SHOW ALL REPLICAS STATUS" : "SHOW REPLICA STATUS", error);
    return sources &&
           (sources->count == 0 ||
            fail(error, ERROR_REFUSED,
                 "this server is a replica of another, so it is not the primary; if it has been "
                 "promoted, run RESET REPLICA ALL, or set primary_check"));
}

/* Whether `variables`, rows of name and value, has `name` with a value other than `unlike`. */
static bool variable_differs(const Rows *variables, const char *name, const char *unlike)
{
    for (size_t i = 0; i < variables->count; i++)
        if (g_strcmp0(rows_text(variables, i, 0), name) == 0)
            return g_strcmp0(rows_text(variables, i, 1), unlike) != 0;
    return false;
}

/* Locks are a node's own: a locking read overlooks other nodes' open transactions, and a write
 * aborts those that it meets. On the one node that takes all writes, neither can happen. */
static bool galera_admit(const Config *config, const Rows *variables, GError **error)
{
    if (!variable_differs(variables, "wsrep_on", "OFF") ||
        !variable_differs(variables, "wsrep_provider", "none"))
        return true;
    if (!config->mysql.primary_check)
        return fail(error, ERROR_REFUSED,
                    "this is a Galera node, where a repair would overlook, and could abort, the "
                    "application's transactions on other nodes; if the application writes to one "
                    "node only, set primary_check to SQL that is true on that node alone");
    return !variable_differs(variables, "wsrep_dirty_reads", "OFF") ||
           fail(error, ERROR_REFUSED,
                "with wsrep_dirty_reads, this Galera node would serve stale follows once cut off "
                "from its cluster; turn that off");
}

static bool spider_admit_table(const Section *section, Db *db, GError **error)
{
    if (!section || !section->table)
        return true;
    g_autoptr(Table) table = table_read(db, section->table, error);
    if (!table) {
        g_prefix_error(error, "%s: ", section->title);
        return false;
    }
    return g_strcmp0(table->engine, "SPIDER") != 0 ||
           fail(error, ERROR_REFUSED,
                "%s is a Spider table, and Spider does not pass NOWAIT to its shards, so a repair "
                "could deadlock with the application; if the application retries failed "
                "statements, set primary_check to SQL that is true on one Spider node alone",
                section->title);
}

static bool spider_admit(const Config *config, const Rows *variables, Db *db, GError **error)
{
    if (config->mysql.primary_check || !variable_differs(variables, "spider_support_xa", NULL))
        return true;
    const GPtrArray *lists[] = {config->excludes, config->targets};
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++)
        for (size_t i = 0; i < lists[list]->len; i++)
            if (!spider_admit_table(lists[list]->pdata[i], db, error))
                return false;
    return spider_admit_table(config->follow, db, error) &&
           spider_admit_table(config->users, db, error);
}

bool primary_verify(const Config *config, Db *db, GError **error)
{
    g_autoptr(Rows) variables =
        db_query(db,
                 "SHOW GLOBAL VARIABLES WHERE Variable_name IN "
                 "('wsrep_on', 'wsrep_provider', 'wsrep_dirty_reads', 'spider_support_xa')",
                 error);
    return variables && galera_admit(config, variables, error) &&
           spider_admit(config, variables, db, error) && primary_confirm(config, db, error);
}

bool primary_probe(const Config *config, SocketCanceller *canceller, GError **error)
{
    g_autoptr(Db) db = db_connect(&config->mysql, canceller, error);
    return db && primary_verify(config, db, error);
}
