#include "doctor/doctor.h"

#include "doctor/parts.h"
#include "store/mysql/sql.h"

/* An account with no right yet may not enter the database, but can still be told what it needs. The
 * server gives it the same answer if the name is misspelt. */
static void examine_from_outside(Findings *findings, const Config *config)
{
    Server server = config->mysql;
    server.database = NULL;
    g_autoptr(Db) db = db_connect(&server, NULL, NULL);
    g_autofree char *name = sql_name(config->mysql.database);
    g_autofree char *enter = g_strconcat("USE ", name, NULL);
    if (!db || db_execute(db, enter, NULL, NULL) || !db_was_denied(db))
        return;
    g_autoptr(Rows) others = db_query(db,
                                      "SELECT GROUP_CONCAT(SCHEMA_NAME SEPARATOR ', ') FROM "
                                      "information_schema.SCHEMATA WHERE SCHEMA_NAME NOT IN "
                                      "('information_schema', 'performance_schema')",
                                      NULL);
    if (others && others->count > 0 && rows_text(others, 0, 0))
        findings_add(findings, LEVEL_WARNING, "[mysql]", NULL,
                     "make sure that %s is spelt right before you grant anything on it; the "
                     "account can enter %s",
                     name, rows_text(others, 0, 0));
    doctor_grants(findings, config, db);
}

static Db *examine_connection(Findings *findings, const Config *config)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Db) db = db_connect(&config->mysql, NULL, &error);
    g_autoptr(Rows) who = db ? db_query(db, "SELECT VERSION(), CURRENT_USER()", &error) : NULL;
    if (who) {
        findings_add(findings, LEVEL_OK, "[mysql]", NULL, "connected to %s as %s",
                     rows_text(who, 0, 0), rows_text(who, 0, 1));
        return g_steal_pointer(&db);
    }
    bool answered = error_is(error, ERROR_CONFIG);
    findings_add(findings, answered ? LEVEL_PROBLEM : LEVEL_UNREACHABLE, "[mysql]", NULL, "%s",
                 error->message);
    if (answered)
        examine_from_outside(findings, config);
    return NULL;
}

Findings *doctor_examine(Config *config)
{
    Findings *findings = findings_new();
    g_autoptr(Db) db = examine_connection(findings, config);
    if (db) {
        doctor_grants(findings, config, db);
        doctor_replication(findings, config, db);
    }
    bool redis_works = doctor_redis(findings, config);
    if (db)
        doctor_tables(findings, config, db, redis_works);
    doctor_host(findings, config);
    return findings;
}
