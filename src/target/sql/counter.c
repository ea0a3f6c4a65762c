/* A column that counts each user's friends, followings or followers. NULL counts as 0. */
#include <inttypes.h>

#include "target/sql/edit.h"

typedef struct {
    RowTarget rows;
    const Column *column;
} Counter;

static bool counter_open(Target *target, Db *db, GError **error)
{
    Counter *counter = (Counter *)target;
    const Section *section = target->section;
    target->shape = SHAPE_COUNT;
    target->mode = MODE_LAZY;
    target->source = pair_table_open(target->schema->follow, section, db, error);
    if (!target->source)
        return false;
    const Column *column = pair_table_column(target->source, "column", section->column, error);
    if (!column)
        return false;
    if (column->type != COLUMN_INTEGER || column->generated || column == target->source->owner ||
        table_key_has(target->source->table, column))
        return fail(error, ERROR_CONFIG,
                    "%s column: `%s` (%s) is not a plain integer column beside the user's id; "
                    "name the column that holds the count",
                    section->title, column->name, column->full_type);
    counter->column = column;
    rows_open(&counter->rows, column);
    return true;
}

static void counter_scan(Target *target, Reading *reading)
{
    reading_start_table(reading, target->source, ((Counter *)target)->column);
}

static bool counter_observe(Target *target, Connections *connections, const Batch *batch,
                            GError **error)
{
    const Counter *counter = (Counter *)target;
    if (!rows_observe(target, connections, batch, error))
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        entry->absent = entry->have == 0;
        if (entry->have > 1)
            entry->problem = "the user has several rows; set `where` to the one with this count";
        Bytes image = entry->image;
        for (Row row; image_next(&image, &row);) {
            Id value = {0};
            if (!(row.state & ROW_LIVE))
                continue;
            id_from_bytes(ID_INTEGER, row_value(&counter->rows, row.values, counter->column),
                          &value);
            entry->have = (int64_t)(value.negative ? value.value : MIN(value.value, INT64_MAX));
        }
    }
    return true;
}

static void counter_plan(Edit *edit, const RowTarget *rows, const Entry *entry)
{
    g_autofree char *value = g_strdup_printf("%" PRId64, entry->want);
    Bytes image = entry->image;
    for (Row row; image_next(&image, &row);) {
        if (!(row.state & ROW_LIVE))
            continue;
        g_autoptr(GString) wanted = g_string_new(NULL);
        for (size_t i = 0; i < rows->columns->len; i++) {
            const Column *column = rows->columns->pdata[i];
            pack_bytes(wanted, column == ((const Counter *)rows)->column
                                   ? bytes_of(value)
                                   : row_value(rows, row.values, column));
        }
        edit_rewrite(edit, &row, bytes_in(wanted), true);
    }
}

static bool counter_write(Target *target, Connections *connections, const Batch *batch,
                          GError **error)
{
    return edit_entries((RowTarget *)target, connections, batch, NULL, counter_plan, error);
}

const TargetKind COUNTER_TARGET = {
    .size = sizeof(Counter),
    .open = counter_open,
    .close = rows_close,
    .adopt = rows_adopt,
    .scan = counter_scan,
    .observe = counter_observe,
    .write = counter_write,
    .restore = rows_restore,
};
