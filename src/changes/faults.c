#include "changes/faults.h"

#include "changes/columns.h"
#include "store/binlog/binlog.h"
#include "store/mysql/sql.h"
#include "store/mysql/status.h"
#include "target/target.h"

enum { COMMAND_DENIED = 1142 };

static void fault_clear(void *data)
{
    Fault *fault = data;
    g_free(fault->message);
    g_free(fault->fix);
}

GArray *faults_new(void)
{
    GArray *faults = g_array_new(FALSE, FALSE, sizeof(Fault));
    g_array_set_clear_func(faults, fault_clear);
    return faults;
}

G_GNUC_PRINTF(4, 5)
static void add(GArray *faults, FaultKind kind, const char *fix, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Fault fault = {kind, g_strdup_vprintf(format, arguments), g_strdup(fix)};
    va_end(arguments);
    g_array_append_val(faults, fault);
}

GPtrArray *faults_sources(const Schema *schema)
{
    GPtrArray *sources = schema_truth_tables(schema);
    for (size_t i = 0; i < schema->targets->len; i++) {
        const Target *target = schema->targets->pdata[i];
        if (target->source)
            g_ptr_array_add(sources, target->source);
    }
    return sources;
}

static bool is_set_to(const Rows *variables, const char *name, const char *value)
{
    return g_strcmp0(status_find(variables, name), value) == 0;
}

static void check_row_settings(const Db *db, const Rows *variables, GArray *faults)
{
    static const struct {
        const char *name, *wanted, *as_good;
    } settings[] = {
        {"binlog_format", "ROW", NULL},
        {"wsrep_forced_binlog_format", "NONE", "ROW"},
        {"binlog_row_image", "FULL", "FULL_NODUP"},
        {"binlog_row_value_options", "", NULL},
        {"binlog_transaction_compression", "OFF", NULL},
        {"log_bin_compress", "OFF", NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        const char *name = settings[i].name, *wanted = settings[i].wanted;
        const char *value = status_find(variables, name);
        if (!value || g_str_equal(value, wanted) || g_strcmp0(value, settings[i].as_good) == 0)
            continue;
        bool kept = !db_is_mariadb(db);
        g_autofree char *fix =
            g_strdup_printf("SET %s %s = '%s';", kept ? "PERSIST" : "GLOBAL", name, wanted);
        add(faults, FAULT_UNREADABLE, fix, "%s is %s, but the watch needs %s; %s", name, value,
            *wanted ? wanted : "it empty",
            kept ? "the application must reconnect after the change"
                 : "change it in my.cnf too, and let the application reconnect");
    }
}

/* MariaDB's SHOW REPLICA STATUS takes a right that an account with primary_check may lack. */
static bool is_replicating(Db *db, bool *replicating, GError **error)
{
    bool mariadb = db_is_mariadb(db);
    g_autoptr(Rows) rows = db_query_columns(
        db, mariadb ? "SHOW GLOBAL STATUS LIKE 'Slaves_running'" : "SHOW REPLICA STATUS",
        (const char *[]){mariadb ? "Value" : "Replica_SQL_Running", NULL}, error);
    for (size_t i = 0; rows && i < rows->count; i++)
        *replicating |= g_strcmp0(rows_text(rows, i, 0), mariadb ? "0" : "No") != 0;
    return rows != NULL;
}

static bool check_replicated_changes(Db *db, const Rows *variables, GArray *faults, GError **error)
{
    const char *name =
        status_find(variables, "log_replica_updates") ? "log_replica_updates" : "log_slave_updates";
    if (is_set_to(variables, name, "ON"))
        return true;
    bool replicating = status_find(variables, "wsrep_provider") &&
                       !is_set_to(variables, "wsrep_provider", "none") &&
                       !is_set_to(variables, "wsrep_on", "OFF");
    if (!is_replicating(db, &replicating, error))
        return false;
    if (replicating)
        add(faults, FAULT_BLIND, NULL,
            "%s is OFF, so the changes that this server gets from others are not in its binary "
            "log; add %s to my.cnf and restart the server",
            name, name);
    return true;
}

static bool list_has(const char *list, const char *name, bool any_case)
{
    g_autofree char *padded = g_strconcat(",", list, ",", NULL);
    g_autofree char *wanted = g_strconcat(",", name, ",", NULL);
    return (any_case ? strcasestr(padded, wanted) : strstr(padded, wanted)) != NULL;
}

static bool check_filters(Db *db, const Rows *variables, const GPtrArray *sources, GArray *faults,
                          GError **error)
{
    g_autofree char *only = NULL;
    g_autofree char *ignored = NULL;
    if (!binlog_find_filters(db, &only, &ignored, error))
        return false;
    bool any_case = !is_set_to(variables, "lower_case_table_names", "0");
    const char *setting = *only ? "binlog_do_db" : "binlog_ignore_db";
    for (size_t i = 0; i < sources->len; i++) {
        const char *database = ((const PairTable *)sources->pdata[i])->table->database;
        if (*only ? !list_has(only, database, any_case) : list_has(ignored, database, any_case)) {
            add(faults, FAULT_BLIND, NULL,
                "the binary log leaves out the database %s; change %s in my.cnf and restart the "
                "server",
                database, setting);
            return true;
        }
    }
    if (*only || *ignored)
        add(faults, FAULT_PARTIAL, NULL,
            "with %s, a TRUNCATE or ALTER is logged only if its session uses a database that is "
            "logged; the watch does not see the others",
            setting);
    return true;
}

static void check_views(const GPtrArray *sources, GArray *faults)
{
    for (size_t i = 0; i < sources->len; i++) {
        const PairTable *source = sources->pdata[i];
        if (!source->table->engine && source->section->kind != SECTION_FLAG)
            add(faults, FAULT_BLIND, NULL,
                "%s: `%s` is a view, which the binary log does not show; name its table, or turn "
                "[watch] off",
                source->section->title, source->table->name);
    }
}

bool faults_of_server(Db *db, const Schema *schema, GArray *faults, GError **error)
{
    g_autoptr(GPtrArray) sources = schema ? faults_sources(schema) : g_ptr_array_new();
    check_views(sources, faults);
    g_autoptr(Rows) variables = db_query(
        db,
        "SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'binlog%' OR Variable_name LIKE 'log%' OR "
        "Variable_name IN ('init_connect', 'lower_case_table_names', 'wsrep_on', "
        "'wsrep_provider', 'wsrep_forced_binlog_format')",
        error);
    if (!variables)
        return false;
    const char *log_bin = status_find(variables, "log_bin");
    if (!log_bin || !status_find(variables, "binlog_format"))
        return fail(error, ERROR_FAILED,
                    "the server does not show log_bin and binlog_format; connect to it directly");
    check_row_settings(db, variables, faults);
    if (!g_str_equal(log_bin, "ON")) {
        add(faults, FAULT_BLIND, NULL,
            "log_bin is %s, but the watch needs ON; add log_bin to my.cnf and restart the server",
            log_bin);
        return true;
    }
    const char *engine = status_find(variables, "binlog_storage_engine");
    if (engine && *engine)
        add(faults, FAULT_BLIND, NULL,
            "binlog_storage_engine is %s, but the watch reads only a binary log in files of its "
            "own; remove that from my.cnf, or turn [watch] off",
            engine);
    const char *init_connect = status_find(variables, "init_connect");
    if (init_connect && strcasestr(init_connect, "sql_log_bin"))
        add(faults, FAULT_PARTIAL, NULL,
            "init_connect sets sql_log_bin; the watch does not see sessions that turn it off");
    return check_filters(db, variables, sources, faults, error) &&
           check_replicated_changes(db, variables, faults, error);
}

/* MariaDB's information_schema hides foreign keys from an account that may only read. One with
 * rights to single columns cannot learn of them there at all. */
static bool has_cascades(Db *db, const Table *table, bool *cascades, GError **error)
{
    g_autofree char *database = sql_text(table->database);
    g_autofree char *name = sql_text(table->name);
    g_autoptr(GError) cause = NULL;
    g_autoptr(Rows) rows =
        db_is_mariadb(db)
            ? db_queryf(db, &cause, "SHOW CREATE TABLE %s", table->quoted)
            : db_query_catalog(
                  db, &cause,
                  "SELECT 0, CONCAT('ON DELETE ', DELETE_RULE, ' ON UPDATE ', UPDATE_RULE) "
                  "FROM information_schema.REFERENTIAL_CONSTRAINTS "
                  "WHERE CONSTRAINT_SCHEMA = %s AND TABLE_NAME = %s",
                  database, name);
    for (size_t i = 0; rows && i < rows->count; i++)
        *cascades |= g_regex_match_simple("ON (DELETE|UPDATE) (CASCADE|SET )",
                                          rows_text(rows, i, 1), G_REGEX_RAW, 0);
    return rows || db_error_number(db) == COMMAND_DENIED || fail_with(error, &cause);
}

static bool keeps_rows_elsewhere(const Table *table)
{
    g_autofree char *engine = g_ascii_strup(table->engine, -1);
    return g_strv_contains((const char *[]){"FEDERATED", "SPIDER", "CONNECT", "MRG_MYISAM", NULL},
                           engine);
}

bool faults_of_source(Db *db, const PairTable *source, GArray *faults, GError **error)
{
    const Table *table = source->table;
    const char *title = source->section->title;
    if (!table->engine || source->section->kind == SECTION_FLAG)
        return true;
    bool cascades = false;
    g_autoptr(LoggedTable) logged = logged_table_read(db, table, error);
    if (!logged || !has_cascades(db, table, &cascades, error))
        return false;
    const char *problem = logged_table_problem(logged);
    if (problem)
        add(faults, FAULT_UNREADABLE, NULL, "%s: `%s` %s", title, table->name, problem);
    if (cascades)
        add(faults, FAULT_PARTIAL, NULL,
            "%s: what a foreign key's cascade does to `%s` is not logged, and waits for a full run",
            title, table->name);
    if (keeps_rows_elsewhere(table))
        add(faults, FAULT_PARTIAL, NULL,
            "%s: `%s` is a %s table; a change that is made directly to the tables behind it waits "
            "for a full run",
            title, table->name, table->engine);
    if (pair_table_looks_beyond_rows(source))
        add(faults, FAULT_PARTIAL, NULL,
            "%s: which rows of `%s` count may depend on the time or on another table; such a "
            "change waits for a full run",
            title, table->name);
    return true;
}
