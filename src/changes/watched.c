#include "changes/watched.h"

#include "store/mysql/sql.h"

static size_t watched_ends(const Watched *watched)
{
    return watched->source->member ? 2 : 1;
}

static bool column_matters(const Watched *watched, const Column *column)
{
    const PairTable *source = watched->source;
    return column == source->owner || column == source->member ||
           (watched->kept && column == watched->kept) ||
           (source->state && sql_mentions(source->state, column->name));
}

static bool place_columns(Watched *watched, GError **error)
{
    const PairTable *source = watched->source;
    const Table *table = source->table;
    watched->all_matter = logged_table_is_versioned(watched->logged);
    if (source->section->column)
        watched->kept = table_column(table, source->section->column, NULL);
    for (guint i = 0, place; i < table->columns->len; i++) {
        const Column *column = table->columns->pdata[i];
        if (!logged_table_find(watched->logged, column, &place))
            return fail(error, ERROR_CONFLICT, "`%s` is being altered", table->name);
        if (!column_matters(watched, column))
            continue;
        g_array_append_val(watched->places, place);
        if (column == source->owner || column == source->member)
            watched->ends[column == source->member] = place;
        /* A generated column may depend on any other, even on one that we cannot see. */
        watched->all_matter |= column->generated;
        if (watched->kept && column == watched->kept)
            watched->kept_place = place;
    }
    return true;
}

Watched *watched_new(Db *db, const PairTable *source, KeyKind kind, unsigned index, GError **error)
{
    g_autoptr(Watched) watched = g_new(Watched, 1);
    *watched = (Watched){.source = source,
                         .kind = kind,
                         .index = index,
                         .places = g_array_new(FALSE, FALSE, sizeof(guint)),
                         .layout = g_array_new(FALSE, FALSE, sizeof(BinlogColumn)),
                         .values = g_array_new(FALSE, FALSE, sizeof(BinlogValue)),
                         .packed = g_string_new(NULL),
                         .id = g_string_new(NULL)};
    /* MySQL logs an ALTER before it commits it, by as long as a semi-synchronous replica takes.
     * Meanwhile information_schema shows the old columns, but a read of the table waits. */
    g_autoptr(Rows) none = db_queryf(db, error, "SELECT 1 FROM %s LIMIT 0", source->table->quoted);
    watched->logged = none ? logged_table_read(db, source->table, error) : NULL;
    return watched->logged && place_columns(watched, error) ? g_steal_pointer(&watched) : NULL;
}

void watched_free(Watched *watched)
{
    g_clear_pointer(&watched->logged, logged_table_free);
    g_array_unref(watched->places);
    g_array_unref(watched->layout);
    g_array_unref(watched->values);
    g_string_free(watched->packed, TRUE);
    g_string_free(watched->id, TRUE);
    g_free(watched);
}

void watched_announce(Watched *watched, const BinlogEvent *event)
{
    if (!logged_table_is_announced(watched->logged, event)) {
        watched->announced &= watched->table_id != event->table_id;
        return;
    }
    watched->announced = true;
    watched->table_id = event->table_id;
    watched->readable = binlog_layout_parse(event, watched->layout) &&
                        logged_table_fits(watched->logged, watched->layout);
}

static bool column_changed(const BinlogValue *before, const BinlogValue *after, guint place)
{
    return after[place].logged &&
           (!before[place].logged || !before[place].bytes.data != !after[place].bytes.data ||
            !bytes_equal(before[place].bytes, after[place].bytes));
}

static bool update_matters(const Watched *watched, const BinlogValue *before,
                           const BinlogValue *after)
{
    guint count = watched->all_matter ? watched->layout->len : watched->places->len;
    for (guint i = 0; i < count; i++)
        if (column_changed(before, after,
                           watched->all_matter ? i : g_array_index(watched->places, guint, i)))
            return true;
    return false;
}

bool key_take_end(Bytes *packed, const Ids *ids, KeyEnd *end)
{
    end->space = ids_in_space(ids, (unsigned)unpack_number(packed));
    end->seen = (unsigned)unpack_number(packed);
    return id_from_bytes(ids_kind(end->space), unpack_bytes(packed), &end->id);
}

static bool read_counter(Watched *watched, const BinlogValue *image, int64_t *value)
{
    guint place = watched->kept_place;
    return image[place].logged && image[place].bytes.data &&
           binlog_append_id(g_string_truncate(watched->id, 0),
                            &g_array_index(watched->layout, BinlogColumn, place), watched->kept,
                            image[place].bytes) &&
           g_ascii_string_to_signed(watched->id->str, 10, 0, INT32_MAX, value, NULL);
}

/* See KeyVisit. */
static int32_t step_of(Watched *watched, const BinlogEvent *event, const BinlogValue *before,
                       const BinlogValue *after)
{
    if (watched->source->state || watched->all_matter)
        return 0;
    if (watched->kind != KEY_COUNTER)
        return event->updates ? 0 : event->deletes ? -1 : 1;
    int64_t from, to;
    bool moved = event->updates && watched->kept->type == COLUMN_INTEGER &&
                 !column_changed(before, after, watched->ends[0]) &&
                 read_counter(watched, before, &from) && read_counter(watched, after, &to);
    return moved ? (int32_t)(to - from) : 0;
}

/* What `image` leaves out is as in `before`. Returns the problem, or NULL. */
static const char *visit_image(Watched *watched, const BinlogValue *before,
                               const BinlogValue *image, int32_t step, KeyVisit visit, void *data)
{
    const PairTable *source = watched->source;
    pack_number(g_string_truncate(watched->packed, 0), watched->kind);
    pack_number(watched->packed, watched->index);
    for (size_t end = 0; end < watched_ends(watched); end++) {
        guint place = watched->ends[end];
        const BinlogValue *value = image[place].logged ? &image[place] : &before[place];
        if (!value->logged)
            return "a row without its ids; set binlog_row_image = FULL";
        if (!value->bytes.data && !source->keeps_halves)
            return NULL;
        const Column *column = end ? source->member : source->owner;
        const Entity *entity = pair_table_entity(source, column);
        if (value->bytes.data &&
            !binlog_append_id(g_string_truncate(watched->id, 0),
                              &g_array_index(watched->layout, BinlogColumn, place), column,
                              value->bytes))
            return "an id that cannot be decoded";
        if (value->bytes.data && column->type == COLUMN_INTEGER &&
            !id_from_bytes(entity->kind, bytes_in(watched->id), &(Id){}))
            return "an id that is too wide for 64 bits";
        pack_number(watched->packed, ids_space(entity->ids));
        pack_number(watched->packed, end ? source->member_seen : source->owner_seen);
        pack_bytes(watched->packed, value->bytes.data ? bytes_in(watched->id) : (Bytes){});
    }
    visit(bytes_in(watched->packed), step, data);
    return NULL;
}

const char *watched_visit_rows(Watched *watched, const BinlogEvent *event, KeyVisit visit,
                               void *data)
{
    static const char misfit[] = "rows that do not fit its present columns";
    BinlogRows rows;
    if (event->problem)
        return event->problem;
    if (!watched->readable || !binlog_rows_begin(&rows, event, watched->layout))
        return misfit;
    g_array_set_size(watched->values, watched->layout->len * 2);
    BinlogValue *before = &g_array_index(watched->values, BinlogValue, 0);
    BinlogValue *after = before + watched->layout->len;
    const char *problem = NULL;
    while (!problem && rows.rest.length > 0) {
        if (!binlog_rows_next(&rows, 0, before) ||
            (event->updates && !binlog_rows_next(&rows, 1, after)))
            return misfit;
        if (event->updates && !update_matters(watched, before, after))
            continue;
        problem = visit_image(watched, before, before, step_of(watched, event, before, after),
                              visit, data);
        if (!problem && event->updates &&
            (column_changed(before, after, watched->ends[0]) ||
             column_changed(before, after, watched->ends[watched_ends(watched) - 1])))
            problem = visit_image(watched, before, after, 0, visit, data);
    }
    return problem;
}
