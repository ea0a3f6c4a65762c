#include "doctor/doctor.h"

#include "doctor/parts.h"

/* An account with no right yet may not enter the database, but can still be told what it needs. */
static void examine_from_outside(Findings *findings, const Config *config)
{
    Server server = config->mysql;
    server.database = NULL;
    g_autoptr(Db) db = db_connect(&server, NULL, NULL);
    if (db)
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
