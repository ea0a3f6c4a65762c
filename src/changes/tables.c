#include "changes/tables.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "changes/faults.h"
#include "target/kinds.h"

/* A little longer than MySQL waits for a semi-synchronous replica by default. */
constexpr double ALTER_PATIENCE = 12.0;

struct Tables {
    Config *config;
    SocketCanceller *canceller;
    Schema *schema;
    GPtrArray *watched;
    BinlogPosition read_at; /* the log's end, just after the schema was read */

    /* Of BinlogPosition, for each of `watched`: rows were read by a schema as late as that. */
    GArray *rows_read_as_of;
    GHashTable *announced; /* the table ids of this transaction */
};

static bool check_server(Db *db, const Schema *schema, bool warns, GError **error)
{
    g_autoptr(GArray) faults = faults_new();
    bool asked = faults_of_server(db, schema, faults, error);
    for (size_t i = 0; asked && i < faults->len; i++) {
        const Fault *fault = &g_array_index(faults, Fault, i);
        if (fault->kind == FAULT_BLIND)
            return fail(error, ERROR_MISFIT, "%s", fault->message);
        if (fault->kind == FAULT_UNREADABLE && warns)
            log_warning("the watch will have gaps: %s", fault->message);
    }
    return asked;
}

bool tables_check_server(Tables *tables, const Binlog *binlog, bool warns, GError **error)
{
    g_autoptr(Db) db = db_connect(&tables->config->mysql, tables->canceller, error);
    BinlogPosition end;
    /* After a reset, the server goes on sending heartbeats for the old position. */
    return db && check_server(db, tables->schema, warns, error) &&
           binlog_find_end(db, &end, error) &&
           (binlog_compare(binlog_position(binlog), &end) <= 0 ||
            fail(error, ERROR_REJECTED, "the binary log was reset"));
}

static bool tables_add(Tables *tables, Db *db, const PairTable *source, KeyKind kind,
                       unsigned index, GError **error)
{
    Watched *watched = source ? watched_new(db, source, kind, index, error) : NULL;
    if (watched)
        g_ptr_array_add(tables->watched, watched);
    return watched || !source;
}

static bool tables_try_read(Tables *tables, GError **error)
{
    g_ptr_array_set_size(tables->watched, 0);
    g_clear_pointer(&tables->schema, schema_close);
    g_autoptr(Db) db = db_connect(&tables->config->mysql, tables->canceller, error);
    Schema *schema = tables->schema =
        db ? schema_open_with_targets(tables->config, db, tables->canceller, error) : NULL;
    bool ok = schema && check_server(db, schema, false, error);
    for (unsigned i = 0; ok && i < schema->relations->len; i++)
        ok = tables_add(tables, db, schema_relation_at(schema, i)->rows, KEY_FOLLOW, i, error);
    for (size_t i = 0; ok && i < schema->entities->len; i++)
        ok = tables_add(tables, db, ((const Entity *)schema->entities->pdata[i])->rows, KEY_USER, 0,
                        error);
    for (size_t i = 0; ok && i < schema->excludes->len; i++)
        ok = tables_add(tables, db, schema->excludes->pdata[i], KEY_EXCLUSION,
                        schema->follow->index, error);
    for (unsigned i = 0; ok && i < schema->targets->len; i++) {
        const Target *target = schema->targets->pdata[i];
        bool counts = target->shape == SHAPE_COUNT;
        ok = tables_add(tables, db, target->source, counts ? KEY_COUNTER : KEY_TARGET_PAIR,
                        counts ? i : target_relation(target)->index, error);
    }
    return ok && binlog_find_end(db, &tables->read_at, error);
}

static bool tables_read(Tables *tables, GError **error)
{
    g_autoptr(GError) cause = NULL;
    for (Backoff backoff = {}; !tables_try_read(tables, &cause); g_clear_error(&cause)) {
        if (!error_is(cause, ERROR_CONFLICT) ||
            !backoff_may_retry(&backoff, cause, clock_monotonic(), ALTER_PATIENCE, 0))
            return fail_with(error, &cause);
        g_usleep((gulong)(backoff.wait * G_USEC_PER_SEC));
    }
    return true;
}

Tables *tables_open(Config *config, SocketCanceller *canceller, GError **error)
{
    g_autoptr(Tables) tables = g_new(Tables, 1);
    *tables =
        (Tables){.config = config_ref(config),
                 .canceller = canceller,
                 .watched = g_ptr_array_new_with_free_func((GDestroyNotify)watched_free),
                 .rows_read_as_of = g_array_new(FALSE, FALSE, sizeof(BinlogPosition)),
                 .announced = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL)};
    if (!tables_read(tables, error))
        return NULL;
    /* An earlier reader, which stopped where we begin, may have had this schema too. */
    while (tables->rows_read_as_of->len < tables->watched->len)
        g_array_append_val(tables->rows_read_as_of, tables->read_at);
    return g_steal_pointer(&tables);
}

void tables_free(Tables *tables)
{
    g_ptr_array_unref(tables->watched);
    g_array_unref(tables->rows_read_as_of);
    g_hash_table_unref(tables->announced);
    schema_close(tables->schema);
    config_unref(tables->config);
    g_free(tables);
}

/* Sets `*altered` if the table that `event` announces no longer has the columns that we read. */
static bool check_columns(Tables *tables, const BinlogEvent *event, const Watched **altered,
                          GError **error)
{
    for (size_t i = 0; i < tables->watched->len; i++) {
        const Watched *watched = tables->watched->pdata[i];
        if ((watched->announced && watched->table_id == event->table_id) ||
            !logged_table_is_announced(watched->logged, event))
            continue;
        g_autoptr(Db) db = db_connect(&tables->config->mysql, tables->canceller, error);
        g_autoptr(LoggedTable) now =
            db ? logged_table_read(db, watched->source->table, error) : NULL;
        if (now && !logged_table_equal(now, watched->logged))
            *altered = watched;
        return now != NULL;
    }
    return true;
}

static bool interpret_table(Tables *tables, const BinlogEvent *event, unsigned *effect,
                            GString *why, GError **error)
{
    const Watched *altered = NULL;
    if (!check_columns(tables, event, &altered, error))
        return false;
    if (altered) {
        g_string_printf(why, "`%s` has other columns than the binary log accounts for",
                        altered->source->table->name);
        *effect = EFFECT_ALTERED | EFFECT_GAP;
        if (!tables_read(tables, error))
            return false;
    }
    for (size_t i = 0; i < tables->watched->len; i++)
        watched_announce(tables->watched->pdata[i], event);
    g_hash_table_add(tables->announced, g_memdup2(&event->table_id, sizeof event->table_id));
    return true;
}

static unsigned interpret_statement(Tables *tables, const Binlog *binlog, const BinlogEvent *event,
                                    GString *why)
{
    unsigned effects = 0;
    for (size_t i = 0; effects != EFFECT_GAP && i < tables->watched->len; i++) {
        const Table *table = ((const Watched *)tables->watched->pdata[i])->source->table;
        unsigned effect = statement_effect(event, table, why);
        if (effect & EFFECT_MOVED &&
            binlog_compare(binlog_position(binlog),
                           &g_array_index(tables->rows_read_as_of, BinlogPosition, i)) <= 0) {
            g_string_printf(why, "the columns of `%s` moved while the watch was behind",
                            table->name);
            effect |= EFFECT_GAP;
        }
        effects |= effect;
    }
    return effects;
}

static unsigned interpret_rows(Tables *tables, const BinlogEvent *event, KeyVisit visit, void *data,
                               GString *why)
{
    if (!g_hash_table_contains(tables->announced, &event->table_id)) {
        g_string_assign(why, "the binary log has rows of a table that it did not name");
        return EFFECT_GAP;
    }
    unsigned effect = 0;
    for (size_t i = 0; i < tables->watched->len; i++) {
        Watched *watched = tables->watched->pdata[i];
        if (!watched->announced || watched->table_id != event->table_id)
            continue;
        g_array_index(tables->rows_read_as_of, BinlogPosition, i) = tables->read_at;
        const char *problem = watched_visit_rows(watched, event, visit, data);
        if (problem) {
            g_string_printf(why, "for `%s`, the binary log has %s", watched->source->table->name,
                            problem);
            effect = EFFECT_GAP;
        }
    }
    return effect;
}

bool tables_interpret(Tables *tables, const Binlog *binlog, const BinlogEvent *event,
                      KeyVisit visit, void *data, unsigned *effect, GString *why, GError **error)
{
    *effect = 0;
    if (event->resume_at)
        g_hash_table_remove_all(tables->announced);
    if (event->kind == BINLOG_TABLE)
        return interpret_table(tables, event, effect, why, error);
    if (event->kind == BINLOG_ROWS) {
        *effect = interpret_rows(tables, event, visit, data, why);
    } else if (event->kind == BINLOG_STATEMENT && !statement_is_marker(event->text)) {
        *effect = interpret_statement(tables, binlog, event, why);
    } else if (event->kind == BINLOG_OPAQUE) {
        g_string_printf(why, "the binary log has %s", event->problem);
        *effect = EFFECT_GAP;
    }
    return !(*effect & EFFECT_ALTERED) || tables_read(tables, error);
}
