/* The server's place among its replicas, and its binary log. */
#include "base/clock.h"
#include "changes/faults.h"
#include "doctor/parts.h"
#include "run/primary.h"
#include "run/throttle.h"
#include "store/binlog/binlog.h"
#include "target/kinds.h"

constexpr double REPLICA_SECONDS = 2.0;

/* A missing right has been reported already. */
static void examine_role(Findings *findings, const Config *config, Db *db)
{
    g_autoptr(GError) error = NULL;
    if (primary_verify(config, db, &error))
        findings_add(findings, LEVEL_OK, "[mysql]", NULL, "this server is the primary");
    else if (error_is(error, ERROR_REFUSED))
        findings_add(findings, LEVEL_PROBLEM, "[mysql]", NULL, "a repair would be refused: %s",
                     error->message);
    else if (config->mysql.primary_check || !db_was_denied(db))
        findings_take(findings, "[mysql]", &error);
}

static void examine_replicas(Findings *findings, const Config *config)
{
    g_autoptr(GPtrArray) replicas = lag_meters_new(config);
    size_t sound = 0;
    for (size_t i = 0; i < replicas->len; i++) {
        g_autofree char *objection = lag_objection(replicas->pdata[i], NULL);
        sound += !objection;
        if (objection)
            findings_add(findings, strstr(objection, " lags by ") ? LEVEL_WARNING : LEVEL_PROBLEM,
                         "[throttle]", NULL, "a repair would wait: %s", objection);
    }
    if (sound > 0 && sound == replicas->len)
        findings_add(findings, LEVEL_OK, "[throttle]", NULL, "every replica is within max_lag");
}

static bool wait_briefly(void *until, const GError *why, double seconds, GError **error)
{
    g_usleep((gulong)(seconds * G_USEC_PER_SEC));
    return clock_monotonic() < *(double *)until ||
           fail(error, (ErrorCode)why->code, "%s, so a run would wait for it", why->message);
}

/* Binding the tables there too shows that the account may read them. */
static void examine_read_from(Findings *findings, Config *config, Db *db)
{
    g_autoptr(Schema) schema = schema_open_with_targets(config, db, NULL, NULL);
    if (!schema)
        return;
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) tables = schema_tables(schema);
    g_autoptr(Replica) replica = NULL;
    if (replica_open(config, db, tables, NULL, &replica, &error) && !replica) {
        findings_add(findings, LEVEL_WARNING, "[mysql]", NULL,
                     "read_from names this same server, so it takes no load off it");
        return;
    }
    bool ready = replica && replica_await(replica, db, wait_briefly,
                                          &(double){clock_monotonic() + REPLICA_SECONDS}, &error);
    g_autoptr(Db) there = ready ? replica_connect(replica, &error) : NULL;
    g_autoptr(Schema) copy = there ? schema_open_with_targets(config, there, NULL, &error) : NULL;
    if (there && !copy)
        g_prefix_error(&error, "read_from = %s: ", config->mysql.read_from);
    if (copy)
        findings_add(findings, LEVEL_OK, "[mysql]", NULL,
                     "the replica in read_from is up to date, and has the tables");
    else if (error_is(error, ERROR_CONFLICT))
        findings_add(findings, LEVEL_WARNING, "[mysql]", NULL, "%s", error->message);
    else
        findings_take(findings, "[mysql]", &error);
}

/* A schema that cannot be bound, and a missing right, are reported elsewhere. */
static void examine_binary_log(Findings *findings, Config *config, Db *db)
{
    g_autoptr(GError) error = NULL;
    bool supported = binlog_is_supported(&error);
    if (!supported)
        findings_take(findings, "[watch]", &error);
    g_autoptr(Schema) schema = schema_open_with_targets(config, db, NULL, NULL);
    g_autoptr(GPtrArray) sources = schema ? faults_sources(schema) : g_ptr_array_new();
    g_autoptr(GArray) faults = faults_new();
    bool asked = faults_of_server(db, schema, faults, &error);
    for (size_t i = 0; asked && i < sources->len; i++)
        asked = faults_of_source(db, sources->pdata[i], faults, &error);
    if (!asked && !db_was_denied(db))
        findings_take(findings, "[watch]", &error);
    bool sound = supported && asked;
    for (size_t i = 0; i < faults->len; i++) {
        const Fault *fault = &g_array_index(faults, Fault, i);
        sound &= fault->kind == FAULT_PARTIAL;
        findings_add(findings, fault->kind == FAULT_PARTIAL ? LEVEL_WARNING : LEVEL_PROBLEM,
                     "[watch]", fault->fix, "%s", fault->message);
    }
    if (sound)
        findings_add(findings, LEVEL_OK, "[watch]", NULL, "the binary log has whole rows");
}

void doctor_replication(Findings *findings, const Config *config, Db *db)
{
    examine_role(findings, config, db);
    examine_replicas(findings, config);
    if (config->mysql.read_from)
        examine_read_from(findings, (Config *)config, db);
    if (config->watch)
        examine_binary_log(findings, (Config *)config, db);
}
