/* What goes into the rows that a repair adds. */
#include <inttypes.h>
#include <stdatomic.h>

#include "store/mysql/sql.h"
#include "target/sql/table.h"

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

static GArray *assignments_bind(const TableTarget *table, const char *setting, const char *text,
                                GError **error)
{
    const PairTable *source = table->rows.target.source;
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
            table_fills(table, column)
                ? table->count ? "is the id or the count" : "is one of the pair's ids"
            : column->generated                             ? "is generated"
            : !g_hash_table_add(assigned, (Column *)column) ? "has a value already"
                                                            : NULL;
        if (problem) {
            fail(error, ERROR_CONFIG, "%s %s: `%s` %s; leave it out", source->section->title,
                 setting, name, problem);
            return NULL;
        }
    }
    return g_steal_pointer(&assignments);
}

bool table_bind_assignments(TableTarget *table, GError **error)
{
    const Section *section = table->rows.target.section;
    const PairTable *source = table->rows.target.source;
    bool none =
        !section->insert || (table->count && g_ascii_strcasecmp(section->insert, "yes") == 0);
    table->inserts = assignments_bind(table, "insert", none ? NULL : section->insert, error);
    if (table->inserts)
        table->removes = assignments_bind(table, "remove", section->remove, error);
    if (table->removes)
        table->revives = assignments_bind(table, "revive", section->revive, error);
    if (!table->revives)
        return false;
    GString *columns = g_string_new(NULL);
    g_string_printf(columns, "%s,%s", source->owner->quoted,
                    (table->count ? table->count : source->member)->quoted);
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
    return copied_open(&table->copied, &table->rows.target, error);
}

void table_close(Target *target)
{
    TableTarget *table = (TableTarget *)target;
    g_clear_pointer(&table->inserts, g_array_unref);
    g_clear_pointer(&table->removes, g_array_unref);
    g_clear_pointer(&table->revives, g_array_unref);
    g_free(table->insert_columns);
    copied_clear(&table->copied);
    g_free(table->remove);
    g_free(table->revive);
    rows_close(target);
}

bool entry_newest_retired_row(const Entry *entry, Row *newest)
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

static bool loses_space(const PairTable *source, const Column *column, Id id)
{
    return id.text.length > 0 && id.text.data[id.text.length - 1] == ' ' &&
           g_str_equal(column->data_type, "char") &&
           !collation_pads(pair_table_entity(source, column)->collation);
}

static void plan_insert(GString *sql, RowTarget *rows, Entry *entry)
{
    const TableTarget *table = (TableTarget *)rows;
    const PairTable *source = rows->target.source;
    if (rows->target.shape == SHAPE_PAIRS && pair_table_is_unique(source) &&
        entry_newest_retired_row(entry, &(Row){})) {
        entry->problem = "its retired row is in the way; set `revive`";
        return;
    }
    Ids *ids = rows->target.schema->ids;
    Id ends[] = {ids_get(ids, entry->pair.owner),
                 table->count ? id_of_signed(entry->want) : ids_get(ids, entry->pair.member)};
    const Column *second = table->count ? table->count : source->member;
    bool swap = rows->target.shape == SHAPE_UNORDERED && id_compare(ends[0], ends[1]) > 0;
    size_t owner_start = g_string_append_c(sql, '(')->len;
    bool fits = column_append_id(sql, source->owner, ends[swap]);
    size_t member_start = g_string_append_c(sql, ',')->len;
    if (!fits || !column_append_id(sql, second, ends[!swap])) {
        entry->problem = "an id does not fit its column; widen the column";
        return;
    }
    if (loses_space(source, source->owner, ends[swap]) ||
        loses_space(source, second, ends[!swap])) {
        entry->problem = "an id ends in a space, which a CHAR column would drop; make it VARCHAR";
        return;
    }
    bool needs_ids = table->inserts->len > 0;
    g_autofree char *owner =
        needs_ids ? g_strndup(sql->str + owner_start, member_start - 1 - owner_start) : NULL;
    g_autofree char *member = needs_ids ? g_strdup(sql->str + member_start) : NULL;
    if (table->snowflake)
        g_string_append_printf(sql, ",%" PRIu64, snowflake_next(rows->target.section));
    for (size_t i = 0; i < table->inserts->len; i++) {
        g_autofree char *value = copied_fill(
            &table->copied, g_array_index(table->inserts, Assignment, i).value, entry->row_values);
        sql_append_filled(g_string_append_c(sql, ','), value, owner, member);
    }
    g_string_append_c(sql, ')');
}

bool table_insert(TableTarget *table, Connections *connections, const Batch *batch, Choice choice,
                  GError **error)
{
    return edit_insert(&table->rows, connections, batch, choice, table->insert_columns, plan_insert,
                       table->checks_new_rows, error);
}
