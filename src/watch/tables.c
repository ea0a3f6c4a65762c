#include "watch/tables.h"

#include "store/mysql/sql.h"
#include "target/kinds.h"
#include "truth/pair_table.h"
#include "watch/keys.h"
#include "watch/statement.h"

/* One section's view of a table. A table may have several: as the users, and as a counter's. */
typedef struct {
    const PairTable *source;
    unsigned kind;  /* KeyKind */
    guint ends[2];  /* the places of the ids' columns */
    GArray *places; /* of guint: the columns whose change matters */

    /* From the log's last announcement of the table. */
    bool announced, readable;
    uint64_t table_id;
    GArray *layout;
    guint width; /* its columns in the first one that had enough */
} Watched;

struct Tables {
    Schema *schema;
    GArray *watched;
    GArray *values; /* of BinlogValue: two images */
    GString *packed, *id;
};

static size_t watched_ends(const Watched *watched)
{
    return watched->source->member ? 2 : 1;
}

static bool column_matters(const PairTable *source, const Column *column)
{
    const char *kept = source->section->column;
    return column == source->owner || column == source->member ||
           (kept && table_column(source->table, kept, NULL) == column) ||
           (source->state && sql_mentions(source->state, column->name));
}

static bool tables_add(Tables *tables, const PairTable *source, unsigned kind, GError **error)
{
    if (!source)
        return true;
    const Table *table = source->table;
    if (!table->engine)
        return fail(error, ERROR_CONFIG,
                    "%s: `%s` is a view, which the binary log does not show; name its table, or "
                    "turn [watch] off",
                    source->section->title, table->name);
    Watched watched = {.source = source,
                       .kind = kind,
                       .places = g_array_new(FALSE, FALSE, sizeof(guint)),
                       .layout = g_array_new(FALSE, FALSE, sizeof(BinlogColumn))};
    g_ptr_array_find(table->columns, source->owner, &watched.ends[0]);
    g_ptr_array_find(table->columns, source->member, &watched.ends[1]);
    /* A generated column may depend on any other. */
    bool all = false;
    for (guint i = 0; i < table->columns->len; i++) {
        const Column *column = table->columns->pdata[i];
        all |= column->generated && column_matters(source, column);
    }
    for (guint i = 0; i < table->columns->len; i++)
        if (all || column_matters(source, table->columns->pdata[i]))
            g_array_append_val(watched.places, i);
    g_array_append_val(tables->watched, watched);
    return true;
}

static void watched_clear(void *data)
{
    Watched *watched = data;
    g_array_unref(watched->places);
    g_array_unref(watched->layout);
}

Tables *tables_read(Config *config, SocketCanceller *canceller, GError **error)
{
    g_autoptr(Db) db = db_connect(&config->mysql, canceller, error);
    Schema *schema = db ? schema_open_with_targets(config, db, canceller, error) : NULL;
    if (!schema)
        return NULL;
    Tables *tables = g_new(Tables, 1);
    *tables = (Tables){schema, g_array_new(FALSE, FALSE, sizeof(Watched)),
                       g_array_new(FALSE, FALSE, sizeof(BinlogValue)), g_string_new(NULL),
                       g_string_new(NULL)};
    g_array_set_clear_func(tables->watched, watched_clear);
    bool ok = tables_add(tables, schema->follow, KEY_FOLLOW, error) &&
              tables_add(tables, schema->users, KEY_USER, error);
    for (size_t i = 0; ok && i < schema->excludes->len; i++)
        ok = tables_add(tables, schema->excludes->pdata[i], KEY_EXCLUSION, error);
    for (unsigned i = 0; ok && i < schema->targets->len; i++) {
        const Target *target = schema->targets->pdata[i];
        ok = tables_add(tables, target->source,
                        target->shape == SHAPE_COUNT ? KEY_COUNTER + i : KEY_TARGET_PAIR, error);
    }
    for (size_t i = 0; ok && i < tables->watched->len; i++)
        ok = binlog_find_end(db, g_array_index(tables->watched, Watched, i).source->table->database,
                             &(BinlogPosition){0}, error);
    if (ok)
        return tables;
    tables_free(tables);
    return NULL;
}

void tables_free(Tables *tables)
{
    g_array_unref(tables->watched);
    g_array_unref(tables->values);
    g_string_free(tables->packed, TRUE);
    g_string_free(tables->id, TRUE);
    schema_close(tables->schema);
    g_free(tables);
}

/* In any letter case, as some servers have it. Another table's rows would only cost a look. */
static bool is_named(Bytes logged, const char *name)
{
    return logged.length == strlen(name) && !g_ascii_strncasecmp(logged.data, name, logged.length);
}

static unsigned watched_announce(Watched *watched, const BinlogEvent *event, GString *why)
{
    const Table *table = watched->source->table;
    if (!is_named(event->text, table->name) || !is_named(event->database, table->database)) {
        watched->announced &= watched->table_id != event->table_id;
        return 0;
    }
    watched->announced = true;
    watched->table_id = event->table_id;
    /* The server may keep hidden columns after ours. */
    watched->readable =
        binlog_layout_parse(event, watched->layout) && watched->layout->len >= table->columns->len;
    if (watched->readable && !watched->width)
        watched->width = watched->layout->len;
    if (!watched->width || watched->width == watched->layout->len)
        return 0;
    g_string_printf(why, "`%s` was altered without a word in the binary log", table->name);
    return EFFECT_ALTERED | EFFECT_GAP;
}

static bool update_matters(const Watched *watched, const BinlogValue *before,
                           const BinlogValue *after)
{
    for (size_t i = 0; i < watched->places->len; i++) {
        guint place = g_array_index(watched->places, guint, i);
        if (after[place].logged &&
            (!before[place].logged || !before[place].bytes.data != !after[place].bytes.data ||
             !bytes_equal(before[place].bytes, after[place].bytes)))
            return true;
    }
    return false;
}

/* What `image` leaves out is as in `before`. Returns the problem, or NULL. */
static const char *visit_image(Tables *tables, const Watched *watched, const BinlogValue *before,
                               const BinlogValue *image, KeyVisit visit, void *data)
{
    const PairTable *source = watched->source;
    pack_number(g_string_truncate(tables->packed, 0), watched->kind);
    for (size_t end = 0; end < watched_ends(watched); end++) {
        guint place = watched->ends[end];
        const BinlogValue *value = image[place].logged ? &image[place] : &before[place];
        if (!value->logged)
            return "a row without its ids; set binlog_row_image = FULL";
        if (!value->bytes.data)
            return NULL;
        if (!binlog_append_id(g_string_truncate(tables->id, 0),
                              &g_array_index(watched->layout, BinlogColumn, place),
                              end ? source->member : source->owner, value->bytes))
            return "an id that cannot be decoded";
        pack_number(tables->packed, end ? source->member_seen : source->owner_seen);
        pack_bytes(tables->packed, bytes_in(tables->id));
    }
    visit(bytes_in(tables->packed), data);
    return NULL;
}

/* Returns the problem, or NULL. */
static const char *visit_rows(Tables *tables, const Watched *watched, const BinlogEvent *event,
                              KeyVisit visit, void *data)
{
    static const char misfit[] = "rows that do not fit its present columns";
    BinlogRows rows;
    if (event->problem)
        return event->problem;
    if (!watched->readable || !binlog_rows_begin(&rows, event, watched->layout))
        return misfit;
    g_array_set_size(tables->values, watched->layout->len * 2);
    BinlogValue *before = &g_array_index(tables->values, BinlogValue, 0);
    BinlogValue *after = before + watched->layout->len;
    const char *problem = NULL;
    while (!problem && rows.rest.length > 0) {
        if (!binlog_rows_next(&rows, 0, before) ||
            (event->updates && !binlog_rows_next(&rows, 1, after)))
            return misfit;
        if (event->updates && !update_matters(watched, before, after))
            continue;
        problem = visit_image(tables, watched, before, before, visit, data);
        if (!problem && event->updates)
            problem = visit_image(tables, watched, before, after, visit, data);
    }
    return problem;
}

unsigned tables_interpret(Tables *tables, const BinlogEvent *event, KeyVisit visit, void *data,
                          GString *why)
{
    if (event->kind == BINLOG_OPAQUE) {
        g_string_printf(why, "the binary log has %s", event->problem);
        return EFFECT_GAP;
    }
    unsigned effect = 0;
    for (size_t i = 0; i < tables->watched->len; i++) {
        Watched *watched = &g_array_index(tables->watched, Watched, i);
        const Table *table = watched->source->table;
        if (event->kind == BINLOG_TABLE) {
            effect |= watched_announce(watched, event, why);
        } else if (event->kind == BINLOG_STATEMENT && !statement_is_marker(event->text)) {
            effect |= statement_effect(event, table, why);
            if (effect == EFFECT_GAP)
                break;
        } else if (event->kind == BINLOG_ROWS && watched->announced &&
                   watched->table_id == event->table_id) {
            const char *problem = visit_rows(tables, watched, event, visit, data);
            if (problem)
                g_string_printf(why, "for `%s`, the binary log has %s", table->name, problem);
            effect |= problem ? EFFECT_GAP : 0;
        }
    }
    return effect;
}
