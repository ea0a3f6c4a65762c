#include "run/primary.h"

#include "store/mysql/status.h"

#define ONE_WRITER_ADVICE                                                                          \
    ", where a repair would overlook, and could abort, the application's transactions on other "   \
    "nodes; if the application writes to one node only, set primary_check to SQL that is true on " \
    "that node alone"

/* NULL is false, as it is in a WHERE clause. */
static bool read_truth(const char *text, bool *truth, GError **error)
{
    if (text && !g_regex_match_simple("^-?[0-9]+(\\.[0-9]+)?$", text, 0, 0))
        return fail(error, ERROR_FAILED,
                    "its result is neither true nor false; write a comparison, such as "
                    "role = 'primary'");
    *truth = text && strpbrk(text, "123456789");
    return true;
}

static bool ask_primary_check(const char *check, Db *db, bool *primary, GError **error)
{
    bool whole = g_regex_match_simple("^(SELECT|WITH)\\b", check, G_REGEX_CASELESS, 0);
    g_autoptr(Rows) rows = db_queryf(db, error, "%s%s", whole ? "" : "SELECT ", check);
    if (!rows || !status_check_conversions(db, error))
        return false;
    *primary = false;
    for (size_t i = 0; i < rows->count; i++) {
        bool before = *primary;
        if (!read_truth(rows_text(rows, i, 0), primary, error))
            return false;
        if (i > 0 && *primary != before)
            return fail(error, ERROR_FAILED,
                        "some of its rows are true and some false; select one");
    }
    return true;
}

static bool verify_by_query(const char *check, Db *db, GError **error)
{
    bool primary;
    if (!ask_primary_check(check, db, &primary, error)) {
        g_prefix_error(error, "[mysql] primary_check: ");
        return false;
    }
    return primary ||
           fail(error, ERROR_REFUSED, "primary_check says that this server is not the primary");
}

static bool verify_writable(Db *db, GError **error)
{
    g_autoptr(Rows) mode = status_query_row(db, "SELECT @@read_only, @@innodb_read_only", error);
    bool server, engine;
    if (!mode || !status_switch("read_only", rows_text(mode, 0, 0), &server, error) ||
        !status_switch("innodb_read_only", rows_text(mode, 0, 1), &engine, error))
        return false;
    return !(server || engine) ||
           fail(error, ERROR_REFUSED,
                "this server is read-only, so it is not the primary; repair on the primary");
}

static bool verify_no_source(Db *db, GError **error)
{
    g_autoptr(Rows) sources = status_of_replication(db, error);
    return sources &&
           (sources->count == 0 ||
            fail(error, ERROR_REFUSED,
                 "this server is a replica of another, so it is not the primary; if it has been "
                 "promoted, run RESET REPLICA ALL, or set primary_check"));
}

/* With several primaries, a group has Galera's hazards. It can change its mode while it runs. A
 * primary that is cut off stays writable while the others replace it. */
static bool verify_group(Db *db, GError **error)
{
    g_autofree char *group = NULL;
    bool single, in_majority;
    if (!status_read_group(db, &group, &single, error) ||
        (group && !status_is_in_majority(db, &in_majority, error)))
        return false;
    if (group && !in_majority)
        return fail(error, ERROR_REFUSED,
                    "this server has left its Group Replication group, or cannot reach most of it, "
                    "so it is not the primary; if it now stands alone, set primary_check");
    return !group || single ||
           fail(error, ERROR_REFUSED,
                "this is a node of multi-primary Group Replication" ONE_WRITER_ADVICE);
}

bool primary_confirm(const Config *config, Db *db, GError **error)
{
    if (config->mysql.primary_check)
        return verify_by_query(config->mysql.primary_check, db, error);
    return verify_writable(db, error) && verify_no_source(db, error) && verify_group(db, error);
}

/* Turning wsrep_on off on a running node does not take it out of its cluster. */
static bool galera_verify_absent(Db *db, GError **error)
{
    g_autoptr(Rows) status = db_query(db, "SHOW GLOBAL STATUS LIKE 'wsrep_connected'", error);
    bool connected;
    return status &&
           status_switch("wsrep_connected", status_find(status, "wsrep_connected"), &connected,
                         error) &&
           (!connected ||
            fail(error, ERROR_REFUSED,
                 "this Galera node has wsrep_on off, so a repair would not reach the other nodes; "
                 "turn that on"));
}

/* Locks are a node's own: a locking read overlooks other nodes' open transactions, and a write
 * aborts those that it meets. On the one node that takes all writes, neither can happen. */
static bool galera_admit(const Config *config, const Rows *variables, Db *db, GError **error)
{
    const char *provider = status_find(variables, "wsrep_provider");
    if (!provider || !*provider || g_ascii_strcasecmp(provider, "none") == 0)
        return true;
    /* Percona XtraDB Cluster has no global wsrep_on: it is on wherever there is a provider. */
    const char *wsrep_on = status_find(variables, "wsrep_on");
    bool on = true, dirty;
    if (wsrep_on && !status_switch("wsrep_on", wsrep_on, &on, error))
        return false;
    if (!on)
        return galera_verify_absent(db, error);
    if (!config->mysql.primary_check)
        return fail(error, ERROR_REFUSED, "this is a Galera node" ONE_WRITER_ADVICE);
    return status_switch("wsrep_dirty_reads", status_find(variables, "wsrep_dirty_reads"), &dirty,
                         error) &&
           (!dirty ||
            fail(error, ERROR_REFUSED,
                 "with wsrep_dirty_reads, this Galera node would serve stale follows once cut off "
                 "from its cluster; turn that off"));
}

bool primary_verify(const Config *config, Db *db, GError **error)
{
    g_autoptr(Rows) variables = db_query(db,
                                         "SHOW GLOBAL VARIABLES WHERE Variable_name IN "
                                         "('wsrep_on', 'wsrep_provider', 'wsrep_dirty_reads')",
                                         error);
    return variables && galera_admit(config, variables, db, error) &&
           primary_confirm(config, db, error);
}

bool primary_probe(const Config *config, SocketCanceller *canceller, GError **error)
{
    g_autoptr(Db) db = db_connect(&config->mysql, canceller, error);
    return db && primary_verify(config, db, error);
}
