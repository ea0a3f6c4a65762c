/* A table with a row for each friend, following or follower. */
#include "target/sql/table.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "store/mysql/sql.h"

/* Milliseconds and a sequence number, for the whole process: runs may overlap or follow closely. */
static _Atomic uint64_t last_snowflake_tick;

static uint64_t snowflake_next(const Section *section)
{
    uint64_t last = last_snowflake_tick, tick;
    do
        tick = MAX(last + 1, (uint64_t)g_get_real_time() / 1000 << 12);
    while (!atomic_compare_exchange_weak(&last_snowflake_tick, &last, tick));
    return ((tick >> 12) - section->snowflake_epoch) << 22 | section->snowflake_worker << 12 |
           (tick & 0xfff);
}

static GArray *assignments_bind(const PairTable *source, const char *setting, const char *text,
                                GError **error)
{
    g_autoptr(GArray) assignments = sql_parse_assignments(text, error);
    if (!assignments) {
        g_prefix_error(error, "%s %s: ", source->section->title, setting);
        return NULL;
    }
    g_autoptr(GHashTable) assigned = g_hash_table_new(NULL, NULL);
    if (source->section->snowflake)
        g_hash_table_add(assigned,
                         (Column *)table_column(source->table, source->section->snowflake, NULL));
    for (size_t i = 0; i < assignments->len; i++) {
        const char *name = g_array_index(assignments, Assignment, i).column;
        const Column *column = pair_table_column(source, setting, name, error);
        if (!column)
            return NULL;
        const char *problem =
            column == source->owner || column == source->member ? "is one of the pair's ids"
            : column->generated                                 ? "is generated"
            : !g_hash_table_add(assigned, (Column *)column)     ? "has a value already"
                                                                : NULL;
        if (problem) {
            fail(error, ERROR_CONFIG, "%s %s: `%s` %s; leave it out", source->section->title,
                 setting, name, problem);
            return NULL;
        }
    }
    return g_steal_pointer(&assignments);
}

static char *update_sql(const PairTable *source, const char *text)
{
    if (!text)
        return NULL;
    g_autofree char *owner = g_strjoin(".", source->table->quoted, source->owner->quoted, NULL);
    g_autofree char *member = g_strjoin(".", source->table->quoted, source->member->quoted, NULL);
    GString *sql = g_string_new(NULL);
    sql_append_filled(sql, text, owner, member);
    return g_string_free(sql, FALSE);
}

/* A row is retired if it is not live, and shows what `remove` does to the columns that decide that.
 * Its other assignments, such as who changed the row, differ when the application retires one. */
static char *retired_condition(const TableTarget *table)
{
    const PairTable *source = table->rows.target.source;
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "NOT %s", source->live);
    for (size_t i = 0; i < table->removes->len; i++) {
        const Assignment *assignment = &g_array_index(table->removes, Assignment, i);
        const Column *column = table_column(source->table, assignment->column, NULL);
        if (!sql_mentions(source->live, column->name))
            continue;
        if (sql_is_literal(assignment->value))
            g_string_append_printf(sql, " AND %s <=> %s", column->quoted, assignment->value);
        else
            g_string_append_printf(sql, " AND %s IS NOT NULL AND %s <> 0", column->quoted,
                                   column->quoted);
    }
    return g_string_free(sql, FALSE);
}

static bool table_define_state(TableTarget *table, Db *db, GError **error)
{
    const Target *target = &table->rows.target;
    PairTable *source = target->source;
    const PairTable *follow = target->schema->follow;
    g_autofree char *retired = table->remove ? retired_condition(table) : NULL;
    g_autofree char *veto = g_strdup(target->section->veto);
    if (!veto && source->state && target->section->holds == HOLDS_FRIENDS) {
        /* In a table that also holds the follows, those are no objection. */
        bool shared = g_str_equal(source->table->quoted, follow->table->quoted);
        veto = g_strdup_printf("NOT %s AND NOT (%s) AND NOT %s", source->live,
                               retired ? retired : "FALSE", shared ? follow->live : "FALSE");
    }
    if (veto && g_ascii_strcasecmp(veto, "FALSE") == 0)
        g_clear_pointer(&veto, g_free);
    return (!veto && !retired) ||
           pair_table_define_state(source, db, source->live, veto, retired, error);
}

/* Repairing the follow rows from themselves would destroy the truth. */
static bool table_check_apart(const Target *target, Db *db, GError **error)
{
    const PairTable *source = target->source, *follow = target->schema->follow;
    if (!g_str_equal(source->table->quoted, follow->table->quoted))
        return true;
    g_autoptr(Rows) shared = db_queryf(db, error, "SELECT 1 FROM %s WHERE %s AND %s LIMIT 1",
                                       source->table->quoted, source->live, follow->live);
    return shared && (shared->count == 0 ||
                      fail(error, ERROR_CONFIG,
                           "%s and [follow] share rows of `%s`; change `table`, or give each a "
                           "`where` that leaves out the other's rows",
                           target->section->title, source->table->name));
}

static bool table_open(Target *target, Db *db, GError **error)
{
    TableTarget *table = (TableTarget *)target;
    const Section *section = target->section;
    target->shape = section->rows == ROWS_PAIR ? SHAPE_UNORDERED : SHAPE_PAIRS;
    PairTable *source = target->source =
        pair_table_open(target->schema->follow, section, db, error);
    if (!source || !pair_table_require_where(source, error) ||
        !table_check_apart(target, db, error))
        return false;
    table->inserts = assignments_bind(source, "insert", section->insert, error);
    if (table->inserts)
        table->removes = assignments_bind(source, "remove", section->remove, error);
    if (table->removes)
        table->revives = assignments_bind(source, "revive", section->revive, error);
    if (!table->revives)
        return false;
    GString *columns = g_string_new(NULL);
    g_string_printf(columns, "%s,%s", source->owner->quoted, source->member->quoted);
    if (section->snowflake)
        sql_append_name(g_string_append_c(columns, ','), section->snowflake);
    for (size_t i = 0; i < table->inserts->len; i++)
        sql_append_name(g_string_append_c(columns, ','),
                        g_array_index(table->inserts, Assignment, i).column);
    table->insert_columns = g_string_free(columns, FALSE);
    if (section->snowflake) {
        table->snowflake = pair_table_column(source, "snowflake", section->snowflake, error);
        if (!table->snowflake)
            return false;
        if (table->snowflake->greatest < INT64_MAX && table->snowflake->length < 19)
            return fail(error, ERROR_CONFIG,
                        "%s snowflake: `%s` is %s, but a snowflake id needs a BIGINT or 19 "
                        "characters; give the column a value in `insert` instead",
                        section->title, table->snowflake->name, table->snowflake->full_type);
    }
    table->remove = update_sql(source, section->remove);
    table->revive = update_sql(source, section->revive);
    rows_open(&table->rows, NULL);
    for (size_t i = 0; (table->remove || table->revive) && i < source->table->columns->len; i++) {
        Column *column = source->table->columns->pdata[i];
        if (column->self_updating || assigned_value(table->removes, column) ||
            assigned_value(table->revives, column))
            g_ptr_array_add(table->rows.updated, column);
    }
    return table_define_state(table, db, error);
}

static void table_close(Target *target)
{
    TableTarget *table = (TableTarget *)target;
    g_clear_pointer(&table->inserts, g_array_unref);
    g_clear_pointer(&table->removes, g_array_unref);
    g_clear_pointer(&table->revives, g_array_unref);
    g_free(table->insert_columns);
    g_free(table->remove);
    g_free(table->revive);
    rows_close(target);
}

static bool newest_retired_row(const Entry *entry, Row *newest)
{
    bool any = false;
    Bytes image = entry->image;
    for (Row row; image_next(&image, &row);) {
        if (row.state & ROW_RETIRED) {
            *newest = row;
            any = true;
        }
    }
    return any;
}

static bool needs_insert(const RowTarget *rows, const Entry *entry)
{
    return entry->want > entry->have &&
           !(((const TableTarget *)rows)->revive && newest_retired_row(entry, &(Row){0}));
}

static bool needs_edit(const RowTarget *rows, const Entry *entry)
{
    return !needs_insert(rows, entry);
}

static void plan_edit(Edit *edit, const RowTarget *rows, const Entry *entry)
{
    const TableTarget *table = (const TableTarget *)rows;
    Row row;
    if (entry->want == 0) {
        edit_rows_in_state(edit, ROW_LIVE, rows->target.source->live, table->remove);
    } else if (entry->have == 0) {
        if (newest_retired_row(entry, &row))
            edit_row(edit, &row, table->revive);
    } else {
        Bytes image = entry->image;
        for (unsigned live = 0; image_next(&image, &row);)
            if ((row.state & ROW_LIVE) && live++ > 0)
                edit_row(edit, &row, table->remove);
    }
}

static bool pair_is_unique(const PairTable *source)
{
    const Index *index = source->pair_index;
    return index && index->unique && index->whole && index->columns->len == 2 &&
           g_ptr_array_find(index->columns, source->owner, NULL) &&
           g_ptr_array_find(index->columns, source->member, NULL);
}

static bool loses_space(const Column *column, Id id)
{
    return id.text.length > 0 && id.text.data[id.text.length - 1] == ' ' &&
           g_str_equal(column->data_type, "char");
}

static void plan_insert(GString *sql, RowTarget *rows, Entry *entry)
{
    const TableTarget *table = (TableTarget *)rows;
    const PairTable *source = rows->target.source;
    if (rows->target.shape == SHAPE_PAIRS && pair_is_unique(source) &&
        newest_retired_row(entry, &(Row){0})) {
        entry->problem = "its retired row is in the way; set `revive`";
        return;
    }
    Ids *ids = rows->target.schema->ids;
    Id ends[] = {ids_get(ids, entry->pair.owner), ids_get(ids, entry->pair.member)};
    bool swap = rows->target.shape == SHAPE_UNORDERED && id_compare(ends[0], ends[1]) > 0;
    size_t owner_start = g_string_append_c(sql, '(')->len;
    bool fits = column_append_id(sql, source->owner, ends[swap]);
    size_t member_start = g_string_append_c(sql, ',')->len;
    if (!fits || !column_append_id(sql, source->member, ends[!swap])) {
        entry->problem = "an id does not fit its column; widen the column";
        return;
    }
    if (!collation_pads(rows->target.schema->collation) &&
        (loses_space(source->owner, ends[swap]) || loses_space(source->member, ends[!swap]))) {
        entry->problem = "an id ends in a space, which a CHAR column would drop; make it VARCHAR";
        return;
    }
    bool needs_ids = table->inserts->len > 0;
    g_autofree char *owner =
        needs_ids ? g_strndup(sql->str + owner_start, member_start - 1 - owner_start) : NULL;
    g_autofree char *member = needs_ids ? g_strdup(sql->str + member_start) : NULL;
    if (table->snowflake)
        g_string_append_printf(sql, ",%" PRIu64, snowflake_next(rows->target.section));
    for (size_t i = 0; i < table->inserts->len; i++)
        sql_append_filled(g_string_append_c(sql, ','),
                          g_array_index(table->inserts, Assignment, i).value, owner, member);
    g_string_append_c(sql, ')');
}

static bool check_deletions(TableTarget *table, Db *db, const Batch *batch, GError **error)
{
    for (size_t i = 0; i < batch->count; i++)
        if (entry_is_due(batch->entries[i]) && batch->entries[i]->want < batch->entries[i]->have)
            return table_check_cascades(table, db, error);
    return true;
}

static bool table_restore(Target *target, Connections *connections, const Batch *batch,
                          GError **error)
{
    return check_deletions((TableTarget *)target, connections->db, batch, error) &&
           rows_restore(target, connections, batch, error);
}

static bool table_write(Target *target, Connections *connections, const Batch *batch,
                        GError **error)
{
    TableTarget *table = (TableTarget *)target;
    return (table->remove || check_deletions(table, connections->db, batch, error)) &&
           edit_entries(&table->rows, connections, batch, needs_edit, plan_edit, error) &&
           edit_insert(&table->rows, connections, batch, needs_insert, table->insert_columns,
                       plan_insert, table->checks_new_rows, error);
}

const TargetKind TABLE_TARGET = {
    .size = sizeof(TableTarget),
    .open = table_open,
    .close = table_close,
    .survey = table_survey,
    .prepare = table_vet,
    .adopt = rows_adopt,
    .scan = rows_scan,
    .gather = rows_gather,
    .observe = rows_observe,
    .write = table_write,
    .restore = table_restore,
};
