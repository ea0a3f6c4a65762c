/* A table with a row for each pair; or, if it is partial, with any number. */
#include "target/sql/table.h"

#include "store/mysql/sql.h"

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
    const PairTable *follow = target_relation(target)->rows;
    g_autofree char *retired = table->remove ? retired_condition(table) : NULL;
    g_autofree char *veto = g_strdup(target->section->veto);
    if (!veto && source->state && target->section->holds == HOLDS_FRIENDS &&
        target->mode == MODE_MIRROR) {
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

/* Repairing a relation's or its entities' rows from themselves would destroy the truth. */
static bool table_check_apart(const Target *target, RelationPart part, Db *db, GError **error)
{
    const PairTable *source = target->source,
                    *truth = relation_table(target_relation(target), part);
    if (!truth || !g_str_equal(source->table->quoted, truth->table->quoted))
        return true;
    g_autoptr(Rows) shared = db_queryf(db, error, "SELECT 1 FROM %s WHERE %s AND %s LIMIT 1",
                                       source->table->quoted, source->live, truth->live);
    return shared && (shared->count == 0 ||
                      fail(error, ERROR_CONFIG,
                           "%s and %s share rows of `%s`; change `table`, or give each a "
                           "`where` that leaves out the other's rows",
                           target->section->title, truth->section->title, source->table->name));
}

static bool table_open(Target *target, Db *db, GError **error)
{
    TableTarget *table = (TableTarget *)target;
    const Section *section = target->section;
    target->shape = section->rows == ROWS_PAIR ? SHAPE_UNORDERED : SHAPE_PAIRS;
    target->mode = section->mode;
    target->spares_own = section->mode == MODE_PARTIAL;
    PairTable *source = target->source = target_open_table(target, db, error);
    if (!source || !pair_table_require_where(source, db, error))
        return false;
    for (RelationPart part = 0; part < PARTS; part++)
        if (!table_check_apart(target, part, db, error))
            return false;
    if (!table_bind_assignments(table, error))
        return false;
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

/* The row to copy from may just have gone; the next look then shows that. */
static bool lacks_copies(const RowTarget *rows, const Entry *entry)
{
    return ((const TableTarget *)rows)->copied.select && entry->want > entry->have &&
           !entry->row_values.data;
}

static bool needs_insert(const RowTarget *rows, const Entry *entry)
{
    return entry->want > entry->have && !lacks_copies(rows, entry) &&
           !(((const TableTarget *)rows)->revive && entry_newest_retired_row(entry, &(Row){}));
}

static bool needs_edit(const RowTarget *rows, const Entry *entry)
{
    return !needs_insert(rows, entry) && !lacks_copies(rows, entry);
}

static void plan_edit(Edit *edit, const RowTarget *rows, const Entry *entry)
{
    const TableTarget *table = (const TableTarget *)rows;
    Row row;
    if (entry->want == 0) {
        edit_rows_in_state(edit, ROW_LIVE, rows->target.source->live, table->remove);
    } else if (entry->have == 0) {
        g_autofree char *revive = copied_fill(&table->copied, table->revive, entry->row_values);
        if (entry_newest_retired_row(entry, &row))
            edit_row(edit, &row, revive);
    } else {
        Bytes image = entry->image;
        for (unsigned live = 0; image_next(&image, &row);)
            if ((row.state & ROW_LIVE) && live++ > 0)
                edit_row(edit, &row, table->remove);
    }
}

static bool table_observe(Target *target, Connections *connections, const Batch *batch,
                          GError **error)
{
    for (size_t i = 0; i < batch->count; i++)
        batch->entries[i]->exempt = target_spares(target, batch->entries[i]->pair);
    return rows_observe(target, connections, batch, error);
}

static bool check_removals(TableTarget *table, Db *db, Intent intent, const Batch *batch,
                           GError **error)
{
    for (size_t i = 0; i < batch->count; i++)
        if (entry_is_due(batch->entries[i]) && batch->entries[i]->want < batch->entries[i]->have)
            return table_check_removal(table, db, intent, error);
    return true;
}

static bool table_restore(Target *target, Connections *connections, const Batch *batch,
                          GError **error)
{
    return check_removals((TableTarget *)target, connections->db, INTENT_UNDO, batch, error) &&
           rows_restore(target, connections, batch, error);
}

static bool table_write(Target *target, Connections *connections, const Batch *batch,
                        GError **error)
{
    TableTarget *table = (TableTarget *)target;
    return check_removals(table, connections->db, INTENT_REMOVE, batch, error) &&
           (!table->copied.select ||
            batch_read_row_values(connections, batch, table->copied.select, error)) &&
           edit_entries(&table->rows, connections, batch, needs_edit, plan_edit, error) &&
           table_insert(table, connections, batch, needs_insert, error);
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
    .observe = table_observe,
    .write = table_write,
    .restore = table_restore,
};
