/* A column that counts each user's friends, followings or followers. NULL counts as 0. */
#include <inttypes.h>

#include "store/mysql/sql.h"
#include "target/sql/edit.h"

typedef struct {
    RowTarget rows;
    const Column *column;
} Counter;

/* There, a user with a count should have a row. Among the users themselves, one without a row has
 * left. Without [users], those are known by an id of their own, or by a name or other text. */
static bool holds_only_counts(const Target *target)
{
    const PairTable *source = target->source, *users = target->schema->users;
    if (users)
        return !g_str_equal(source->table->quoted, users->table->quoted);
    bool own_id =
        source->owner->auto_increment || g_ascii_strcasecmp(source->owner->name, "id") == 0;
    for (size_t i = 0; i < source->table->columns->len; i++) {
        const Column *column = source->table->columns->pdata[i];
        if (column->type == COLUMN_TEXT && column != source->owner &&
            !table_key_has(source->table, column) && !sql_mentions(source->live, column->name))
            return false;
    }
    return !own_id || g_regex_match_simple("(?<!ac)count|stat(?!us|e)", source->table->name,
                                           G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static bool counter_open(Target *target, Db *db, GError **error)
{
    Counter *counter = (Counter *)target;
    const Section *section = target->section;
    target->shape = SHAPE_COUNT;
    target->accumulates = true;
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
    target->mode = holds_only_counts(target) ? MODE_MIRROR : MODE_LAZY;
    rows_open(&counter->rows, column);
    return true;
}

static void counter_scan(Target *target, Reading *reading)
{
    reading_start_table(reading, target->source, ((Counter *)target)->column);
}

/* One too great to hold is as wrong as the greatest that can be held. */
static bool counter_value(const Counter *counter, const Row *row, int64_t *value)
{
    Bytes digits = row_value(&counter->rows, row->values, counter->column);
    g_autofree char *text = digits.data ? g_strndup(digits.data, digits.length) : g_strdup("0");
    char *end;
    *value = g_ascii_strtoll(text, &end, 10);
    return end > text && !*end;
}

static bool counter_observe(Target *target, Connections *connections, const Batch *batch,
                            GError **error)
{
    Db *db = connections->db;
    /* A snapshot that was left open would hold up the next ALTER TABLE, and all behind that. */
    bool ok =
        db_limit_silence(db, true, error) &&
        db_execute(db, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; BEGIN", NULL, error) &&
        batch_read_counts(connections, batch, error) &&
        rows_observe(target, connections, batch, error);
    ok = db_execute(db, "ROLLBACK", NULL, ok ? error : NULL) && ok;
    if (!db_limit_silence(db, false, ok ? error : NULL) || !ok)
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        entry->absent = entry->have == 0;
        /* Its one row is there, and `where` leaves it out. */
        entry->exempt = entry->absent && entry->image.length > 0 &&
                        column_is_unique(target->source->table, target->source->owner);
        if (entry->absent)
            entry->problem = "the user has no row for this count; insert one";
        if (entry->have > 1)
            entry->problem = "the user has several rows; set `where` to the one with this count";
        Bytes image = entry->image;
        for (Row row; image_next(&image, &row);)
            if ((row.state & ROW_LIVE) && !counter_value((Counter *)target, &row, &entry->have))
                return fail(error, ERROR_FAILED,
                            "`%s` no longer holds whole numbers; check its type",
                            ((Counter *)target)->column->name);
    }
    return true;
}

/* An addition, which keeps what the application has added since. One that moved further than
 * `slack` may have been counted anew, and then needs nothing. */
static void counter_plan(Edit *edit, const RowTarget *rows, const Entry *entry)
{
    const Counter *counter = (const Counter *)rows;
    Bytes image = edit_locked_image(edit);
    for (Row row; image_next(&image, &row);) {
        int64_t now, moved;
        if (!(row.state & ROW_LIVE) || !counter_value(counter, &row, &now) ||
            __builtin_sub_overflow(now, entry->have, &moved) || moved > entry->slack ||
            moved < -entry->slack)
            continue;
        g_autofree char *value = g_strdup_printf("%" PRId64, entry->want + moved);
        g_autoptr(GString) wanted = g_string_new(NULL);
        for (size_t i = 0; i < rows->columns->len; i++) {
            const Column *column = rows->columns->pdata[i];
            pack_bytes(wanted, column == counter->column ? bytes_of(value)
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
    .prepare = rows_prepare,
    .adopt = rows_adopt,
    .scan = counter_scan,
    .observe = counter_observe,
    .write = counter_write,
    .restore = rows_restore,
};
