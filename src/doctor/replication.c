/* The server's place among its replicas, and its binary log. */
#include "doctor/parts.h"
#include "run/primary.h"
#include "run/throttle.h"

/* A missing right has been reported already. */
static void examine_role(Findings *findings, const Config *config, Db *db)
{
    g_autoptr(GError) error = NULL;
    if (primary_verify(config, db, &error))
        findings_add(findings, LEVEL_OK, "[mysql]", NULL, "this server is the primary");
    else if (error_is(error, ERROR_REFUSED))
        findings_add(findings, LEVEL_PROBLEM, "[mysql]", NULL, "a repair would be refused: %s",
                     error->message);
    else if (config->mysql.primary_check || !doctor_was_denied(db))
        findings_take(findings, "[mysql]", &error);
}

static void examine_replicas(Findings *findings, const Config *config)
{
    g_autoptr(GPtrArray) replicas = replicas_new(config);
    size_t sound = 0;
    for (size_t i = 0; i < replicas->len; i++) {
        g_autofree char *objection = replica_objection(replicas->pdata[i], NULL);
        sound += !objection;
        if (objection)
            findings_add(findings, strstr(objection, " lags by ") ? LEVEL_WARNING : LEVEL_PROBLEM,
                         "[throttle]", NULL, "a repair would wait: %s", objection);
    }
    if (sound > 0 && sound == replicas->len)
        findings_add(findings, LEVEL_OK, "[throttle]", NULL, "every replica is within max_lag");
}

static void examine_binary_log(Findings *findings, Db *db)
{
    static const struct {
        const char *name, *wanted;
        bool needs_restart;
    } settings[] = {
        {"log_bin", "ON", true},
        {"binlog_format", "ROW", false},
        {"binlog_row_image", "FULL", false},
        {"binlog_transaction_compression", "OFF", false},
    };
    bool sound = true;
#ifndef HAVE_BINLOG
    sound = false;
    findings_add(findings, LEVEL_PROBLEM, "[watch]", NULL,
                 "this build's MySQL client library cannot decode the binary log; build with "
                 "MariaDB Connector/C, or set `enabled = no`");
#endif
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        const char *name = settings[i].name, *wanted = settings[i].wanted;
        g_autoptr(GError) error = NULL;
        g_autoptr(Rows) rows =
            db_queryf(db, &error, "SHOW GLOBAL VARIABLES WHERE Variable_name = '%s'", name);
        if (!rows) {
            findings_take(findings, "[watch]", &error);
            return;
        }
        if (rows->count == 0 || g_ascii_strcasecmp(rows_text(rows, 0, 1), wanted) == 0)
            continue;
        sound = false;
        bool restart = settings[i].needs_restart, kept = !restart && !db_is_mariadb(db);
        g_autofree char *fix =
            g_strdup_printf("SET %s %s = '%s';", kept ? "PERSIST" : "GLOBAL", name, wanted);
        findings_add(findings, LEVEL_PROBLEM, "[watch]", restart ? NULL : fix,
                     "%s is %s, but the watch needs %s; %s", name, rows_text(rows, 0, 1), wanted,
                     restart ? "add log_bin to my.cnf and restart the server"
                     : kept  ? "the application must reconnect after the change"
                             : "change it in my.cnf too, and let the application reconnect");
    }
    if (sound)
        findings_add(findings, LEVEL_OK, "[watch]", NULL, "the binary log has whole rows");
}

void doctor_replication(Findings *findings, const Config *config, Db *db)
{
    examine_role(findings, config, db);
    examine_replicas(findings, config);
    if (config->watch)
        examine_binary_log(findings, db);
}
