#include "repair/primary.h"

#include "store/db.h"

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

bool primary_verify(const Config *config, Db *db, GError **error)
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

bool primary_probe(const Config *config, Breaker *breaker, GError **error)
{
    g_autoptr(Db) db = db_connect(&config->mysql, breaker, error);
    return db && primary_verify(config, db, error);
}
