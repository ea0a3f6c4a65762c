#include "target/sql/rows.h"

/* Up to this size, a scan of the table is as quick as a look at one user should be. */
enum { SMALL_TABLE_ROWS = 10000 };

/* Text would round a FLOAT, blur the hour that daylight saving repeats, and convert strings. */
void rows_append_exact(GString *sql, const Column *column)
{
    if (column->type == COLUMN_FLOAT)
        g_string_append_printf(sql, "%s * 1e0", column->quoted);
    else if (column->type == COLUMN_TIMESTAMP)
        g_string_append_printf(sql, "UNIX_TIMESTAMP(%s)", column->quoted);
    else if (column->charset)
        g_string_append_printf(sql, "CAST(%s AS BINARY)", column->quoted);
    else
        g_string_append(sql, column->quoted);
}

static void rows_find_key(RowTarget *rows)
{
    const Index *identity = rows->target.source->table->identity;
    g_array_set_size(rows->key, 0);
    for (size_t i = 0; identity && i < identity->columns->len; i++) {
        unsigned place;
        if (!g_ptr_array_find(rows->columns, identity->columns->pdata[i], &place)) {
            g_array_set_size(rows->key, 0);
            break;
        }
        g_array_append_val(rows->key, place);
    }
    rows->age = -1;
    for (int place = (int)rows->columns->len - 1; place >= 0; place--) {
        const Column *column = rows->columns->pdata[place];
        if (!column->self_updating &&
            (column->type == COLUMN_TIMESTAMP || g_str_equal(column->data_type, "datetime")))
            rows->age = place;
    }
    if (identity && rows->key->len == 1 &&
        (rows->age < 0 || ((const Column *)identity->columns->pdata[0])->type == COLUMN_INTEGER))
        rows->age = (int)g_array_index(rows->key, unsigned, 0);
}

static void rows_describe(RowTarget *rows)
{
    GString *select = g_string_new(NULL);
    g_string_truncate(rows->target.layout, 0);
    for (size_t i = 0; i < rows->columns->len; i++) {
        const Column *column = rows->columns->pdata[i];
        g_string_append(select, i ? "," : "");
        rows_append_exact(select, column);
        pack_bytes(rows->target.layout, bytes_of(column->name));
    }
    g_free(rows->select);
    rows->select = g_string_free(select, FALSE);
    rows_find_key(rows);
}

void rows_open(RowTarget *rows, const Column *only)
{
    const PairTable *source = rows->target.source;
    rows->target.no_rollback = !source->table->row_locks;
    rows->whole = !only;
    rows->columns = g_ptr_array_new();
    rows->key = g_array_new(FALSE, FALSE, sizeof(unsigned));
    rows->updated = g_ptr_array_new();
    if (only)
        g_ptr_array_add(rows->updated, (Column *)only);
    GString *keep_times = g_string_new(NULL);
    for (size_t i = 0; i < source->table->columns->len; i++) {
        Column *column = source->table->columns->pdata[i];
        bool finds_row = column == source->owner || column == source->member ||
                         table_key_has(source->table, column);
        if (!column->generated && (!only || column == only || finds_row))
            g_ptr_array_add(rows->columns, column);
        if (column->self_updating && column != only)
            g_string_append_printf(keep_times, ", %s = %s", column->quoted, column->quoted);
    }
    rows->keep_times = g_string_free(keep_times, FALSE);
    rows_describe(rows);
}

void rows_close(Target *target)
{
    RowTarget *rows = (RowTarget *)target;
    g_clear_pointer(&rows->columns, g_ptr_array_unref);
    g_clear_pointer(&rows->key, g_array_unref);
    g_free(rows->select);
    g_free(rows->keep_times);
    g_clear_pointer(&rows->updated, g_ptr_array_unref);
    if (rows->locks)
        locks_free(rows->locks);
}

bool rows_prepare(Target *target, Connections *connections, Intent, GError **error)
{
    RowTarget *rows = (RowTarget *)target;
    Db *db = connections_db(connections, error);
    if (db && !rows->locks)
        rows->locks =
            locks_plan(target->source, rows->updated, rows->whole || rows->adds_rows, db, error);
    return db && rows->locks;
}

bool rows_adopt(Target *target, Bytes layout, GError **error)
{
    RowTarget *rows = (RowTarget *)target;
    g_ptr_array_set_size(rows->columns, 0);
    while (layout.length > 0) {
        Bytes bytes = unpack_bytes(&layout);
        g_autofree char *name = g_strndup(bytes.data ? bytes.data : "", bytes.length);
        const Column *column = table_column(target->source->table, name, NULL);
        if (!column)
            return fail(error, ERROR_CONFIG,
                        "`%s` has lost its column `%s` since that run; add it back to undo",
                        target->source->table->name, name);
        g_ptr_array_add(rows->columns, (Column *)column);
    }
    rows_describe(rows);
    return true;
}

void rows_scan(Target *target, Reading *reading)
{
    reading_plan_table(reading, target->source, NULL);
}

bool rows_gather(Target *target, Connections *connections, User user, PairVisit visit, void *data,
                 GError **error)
{
    const PairTable *source = target->source;
    g_autoptr(GArray) users = pairs_new();
    pairs_add(users, (Pair){user, NO_USER});
    if (entity_has(source->owners, user) &&
        !lookup_visit(source, connections, LOOKUP_OWNERS, users, visit, data, error))
        return false;
    if (!entity_has(source->members, user))
        return true;
    if (target->shape == SHAPE_UNORDERED || source->member_index ||
        source->table->estimated_rows <= SMALL_TABLE_ROWS)
        return lookup_visit(source, connections, LOOKUP_MEMBERS, users, visit, data, error);
    notes_add(
        target->schema->notes, target->name, NULL,
        "with no index on `%s`, only a full run finds this id in the rows of unrelated owners",
        source->member->name);
    return true;
}

bool image_next(Bytes *image, Row *row)
{
    if (image->length == 0)
        return false;
    row->state = (unsigned)unpack_number(image);
    row->values = unpack_bytes(image);
    return true;
}

static Bytes value_at(Bytes values, unsigned place)
{
    while (place-- > 0)
        unpack_bytes(&values);
    return unpack_bytes(&values);
}

Bytes row_value(const RowTarget *rows, Bytes values, const Column *column)
{
    unsigned place;
    return g_ptr_array_find(rows->columns, column, &place) ? value_at(values, place) : (Bytes){};
}

/* Longer digits are a greater number, and times have one length. Ties keep the server's order. */
static int row_compare_age(const void *a, const void *b, void *data)
{
    const RowTarget *rows = data;
    if (rows->age < 0)
        return 0;
    Bytes first = value_at((*(const Row *const *)a)->values, (unsigned)rows->age);
    Bytes second = value_at((*(const Row *const *)b)->values, (unsigned)rows->age);
    if (first.length != second.length)
        return first.length < second.length ? -1 : 1;
    int order = first.length ? memcmp(first.data, second.data, first.length) : 0;
    return first.length && first.data[0] == '-' ? -order : order;
}

void rows_collect_images(const RowTarget *rows, const Batch *batch, const Found *found,
                         Bytes *images)
{
    /* Chains of the rows of each pair, in the order read. Links are places plus one. */
    g_autoptr(PairMap) first = pair_map_new(found->rows->len);
    g_autofree uint32_t *next = g_new(uint32_t, found->rows->len + 1);
    for (uint32_t link = found->rows->len; link > 0; link--) {
        uint32_t *head = pair_map_at(
            first, target_entry_key(&rows->target, g_array_index(found->rows, Row, link - 1).pair));
        next[link] = *head;
        *head = link;
    }
    g_autoptr(GPtrArray) own = g_ptr_array_new();
    g_autoptr(GString) image = g_string_new(NULL);
    for (size_t i = 0; i < batch->count; i++) {
        g_ptr_array_set_size(own, 0);
        for (uint32_t link =
                 pair_map_get(first, target_entry_key(&rows->target, batch->entries[i]->pair));
             link; link = next[link])
            if (!rows->only_live || (g_array_index(found->rows, Row, link - 1).state & ROW_LIVE))
                g_ptr_array_add(own, &g_array_index(found->rows, Row, link - 1));
        if (own->len > 1)
            g_ptr_array_sort_with_data(own, row_compare_age, (RowTarget *)rows);
        g_string_truncate(image, 0);
        for (size_t j = 0; j < own->len; j++) {
            const Row *row = own->pdata[j];
            pack_number(image, row->state);
            pack_bytes(image, row->values);
        }
        images[i] = batch_keep(batch, bytes_in(image));
    }
}

GArray *rows_pairs(const RowTarget *rows, const Batch *batch)
{
    GArray *pairs = pairs_new();
    for (size_t i = 0; i < batch->count; i++) {
        pairs_add(pairs, batch->entries[i]->pair);
        if (rows->target.shape == SHAPE_UNORDERED)
            pairs_add(pairs, pair_reversed(batch->entries[i]->pair));
    }
    return pairs;
}

bool rows_observe(Target *target, Connections *connections, const Batch *batch, GError **error)
{
    const RowTarget *rows = (RowTarget *)target;
    bool by_owner = target->shape == SHAPE_PAIRS && target->source->owner_index;
    for (size_t i = 0; i < batch->count; i++)
        by_owner &= batch->entries[i]->crowded;
    Lookup lookup = {.kind = by_owner ? LOOKUP_OWNERS : LOOKUP_PAIRS, .columns = rows->select};
    g_autoptr(GArray) pairs = rows_pairs(rows, batch);
    g_autoptr(Found) found = found_new();
    if (!lookup_rows(target->source, connections, &lookup, pairs, found, error))
        return false;
    g_autofree Bytes *images = g_new0(Bytes, batch->count);
    rows_collect_images(rows, batch, found, images);
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        entry->image = images[i];
        entry->have = 0;
        for (Row row; image_next(&images[i], &row);)
            entry->have += row.state & ROW_LIVE;
    }
    return true;
}
