/* A column that counts what each owner has in a relation. NULL and empty text count as 0. */
#include <inttypes.h>
#include <stdckdint.h>

#include "store/mysql/sql.h"
#include "target/sql/table.h"

/* There, a user with a count should have a row. Among the users themselves, one without a row has
 * left. Without their own section, those are known by an id of their own, or by a name or other
 * text. */
static bool holds_only_counts(const Target *target)
{
    const PairTable *source = target->source, *users = source->owners->rows;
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

static bool can_count(const PairTable *source, const Column *column)
{
    bool text = column->charset && column->length > 0 && !g_str_equal(column->data_type, "enum") &&
                !g_str_equal(column->data_type, "set");
    return (column->type == COLUMN_INTEGER || text) && !column->generated &&
           column != source->owner && !table_key_has(source->table, column);
}

/* Such a change would make other counts wrong, or make a row leave its own relation. */
static bool decides_truth(const Target *target, const Column *column)
{
    g_autoptr(GPtrArray) truths = schema_truth_tables(target->schema);
    for (size_t i = 0; i < truths->len; i++) {
        const PairTable *truth = truths->pdata[i];
        if (g_str_equal(truth->table->quoted, target->source->table->quoted) &&
            (g_str_equal(truth->owner->name, column->name) ||
             (truth->member && g_str_equal(truth->member->name, column->name))))
            return true;
    }
    return false;
}

/* The table of the counter's own truth in which the column says whether a row is live, if any. In a
 * subquery, the name may be that of something else. */
static const PairTable *truth_selected_by(const Target *target, const Column *column)
{
    for (RelationPart part = 0; part < PARTS; part++) {
        const PairTable *truth = relation_table(target_relation(target), part);
        if (truth && g_str_equal(truth->table->quoted, target->source->table->quoted) &&
            sql_mentions(truth->state, column->name) && !pair_table_looks_beyond_rows(truth))
            return truth;
    }
    return NULL;
}

static bool check_column(const Target *target, const Column *column, GError **error)
{
    const char *title = target->section->title;
    const PairTable *truth = truth_selected_by(target, column);
    if (!can_count(target->source, column) || decides_truth(target, column))
        return fail(error, ERROR_CONFIG,
                    "%s column: `%s` (%s) is not a plain integer or text column beside the id; "
                    "name the column that holds the count",
                    title, column->name, column->full_type);
    if (truth)
        return fail(error, ERROR_CONFIG,
                    "%s column: `%s` says which rows of %s count, so changing it would change the "
                    "truth; name the column that holds the count",
                    title, column->name, truth->section->title);
    return !column->charset ||
           !g_regex_match_simple("^(ucs2|utf16|utf32)", column->charset, 0, 0) ||
           fail(error, ERROR_CONFIG,
                "%s column: `%s` is in %s, whose digits are not ASCII; convert it to utf8mb4",
                title, column->name, column->charset);
}

static bool counter_open(Target *target, Db *db, GError **error)
{
    TableTarget *counter = (TableTarget *)target;
    const Section *section = target->section;
    target->shape = SHAPE_COUNT;
    target->accumulates = true;
    const PairTable *source = target->source = target_open_table(target, db, error);
    const Column *column =
        source ? pair_table_column(source, "column", section->column, error) : NULL;
    if (!column || !check_column(target, column, error))
        return false;
    counter->count = column;
    bool adds = counter->rows.adds_rows = section->insert != NULL;
    target->mode = adds || holds_only_counts(target) ? MODE_MIRROR : MODE_LAZY;
    /* Beside a count in a table of names and values, there may be anything. */
    counter->rows.only_live =
        (adds || column->type == COLUMN_TEXT) && !pair_table_is_unique(source);
    rows_open(&counter->rows, column);
    return !adds || table_bind_assignments(counter, error);
}

static bool counter_prepare(Target *target, Connections *connections, Intent intent, GError **error)
{
    return ((RowTarget *)target)->adds_rows ? table_vet(target, connections, INTENT_ADD, error)
                                            : rows_prepare(target, connections, intent, error);
}

static void counter_scan(Target *target, Reading *reading)
{
    reading_plan_table(reading, target->source, ((TableTarget *)target)->count);
}

/* One too great to hold is as wrong as the greatest that can be held. */
static bool counter_value(const TableTarget *counter, const Row *row, int64_t *value)
{
    Bytes digits = row_value(&counter->rows, row->values, counter->count);
    g_autofree char *text = g_strstrip(g_strndup(digits.data ? digits.data : "", digits.length));
    char *end;
    *value = g_ascii_strtoll(text, &end, 10);
    return !*end && !(digits.data && memchr(digits.data, 0, digits.length));
}

static bool counter_observe(Target *target, Connections *connections, const Batch *batch,
                            GError **error)
{
    const TableTarget *counter = (const TableTarget *)target;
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
        entry->exempt =
            entry->absent && entry->image.length > 0 && pair_table_is_unique(target->source);
        entry->problem = entry->have > 1
                             ? "it has several rows; set `where` to the one with this count"
                         : entry->absent && !counter->rows.adds_rows
                             ? "it has no row for this count; set `insert` to have one added"
                             : NULL;
        Bytes image = entry->image;
        /* Of several rows, a wrong one stands for them all. */
        bool wrong = false;
        for (Row row; !wrong && image_next(&image, &row);) {
            if (!(row.state & ROW_LIVE))
                continue;
            bool is_number = counter_value(counter, &row, &entry->have);
            wrong = !is_number || entry->have != entry_nearest_true(entry, entry->have);
            if (is_number)
                continue;
            if (counter->count->type != COLUMN_TEXT)
                return fail(error, ERROR_FAILED,
                            "`%s` no longer holds whole numbers; check its type",
                            counter->count->name);
            entry->have = -1;
            entry->problem = "its text is not a whole number, so it may be no count; check `where`";
        }
    }
    return true;
}

static void plan_value(Edit *edit, const TableTarget *counter, const Row *row, int64_t number)
{
    const RowTarget *rows = &counter->rows;
    g_autofree char *value = g_strdup_printf("%" PRId64, number);
    g_autoptr(GString) wanted = g_string_new(NULL);
    for (size_t i = 0; i < rows->columns->len; i++) {
        const Column *column = rows->columns->pdata[i];
        pack_bytes(wanted, column == counter->count ? bytes_of(value)
                                                    : row_value(rows, row->values, column));
    }
    edit_rewrite(edit, row, bytes_in(wanted), true);
}

/* An addition, which keeps what the application has added since. One that moved further than
 * `slack` may have been counted anew, and then needs nothing. */
static void plan_addition(Edit *edit, const RowTarget *rows, const Entry *entry)
{
    const TableTarget *counter = (const TableTarget *)rows;
    Bytes image = edit_locked_image(edit);
    for (Row row; image_next(&image, &row);) {
        int64_t now, moved;
        if ((row.state & ROW_LIVE) && counter_value(counter, &row, &now) &&
            !ckd_sub(&moved, now, entry->have) && moved <= entry->slack && moved >= -entry->slack)
            plan_value(edit, counter, &row, entry->want + moved);
    }
}

static bool has_row(const RowTarget *, const Entry *entry)
{
    return !entry->absent;
}

static bool lacks_row(const RowTarget *rows, const Entry *entry)
{
    return entry->absent && rows->adds_rows;
}

static bool counter_write(Target *target, Connections *connections, const Batch *batch,
                          GError **error)
{
    TableTarget *counter = (TableTarget *)target;
    return edit_entries(&counter->rows, connections, batch, has_row, plan_addition, error) &&
           (!counter->rows.adds_rows ||
            table_insert(counter, connections, batch, lacks_row, error));
}

static bool was_added(const RowTarget *rows, const Entry *entry)
{
    return rows->adds_rows && !entry->absent && entry->wanted_image.length == 0;
}

static void plan_zero(Edit *edit, const RowTarget *rows, const Entry *entry)
{
    Bytes image = entry->image;
    for (Row row; image_next(&image, &row);)
        plan_value(edit, (const TableTarget *)rows, &row, 0);
}

/* Appends the condition that the column still holds what a new row gets. The time of day at which
 * that was is not known. */
static void append_untouched(GString *sql, const TableTarget *counter, const Column *column)
{
    const char *value = assigned_value(counter->inserts, column);
    value = value && g_ascii_strcasecmp(value, "DEFAULT") != 0 ? value : column->default_sql;
    if (!value || column->generated || column->auto_increment || column == counter->snowflake ||
        (!sql_is_literal(value) && column_looks_like_time(column)))
        return;
    const PairTable *source = counter->rows.target.source;
    g_autofree char *owner = g_strjoin(".", source->table->quoted, source->owner->quoted, NULL);
    g_string_append_printf(
        sql, column->charset ? " AND CAST(%s AS BINARY) <=> CAST(CONVERT((" : " AND %s <=> (",
        column->quoted);
    sql_append_filled(sql, value, owner, counter->count->quoted);
    g_string_append_c(sql, ')');
    if (column->charset)
        g_string_append_printf(sql, " USING %s) AS BINARY)", column->charset);
}

/* The application may since have kept other counts in the row. Then it stays, with ours at 0. */
static void plan_removal(Edit *edit, const RowTarget *rows, const Entry *entry)
{
    const GPtrArray *columns = rows->target.source->table->columns;
    g_autoptr(GString) untouched = g_string_new("TRUE");
    for (size_t i = 0; i < columns->len; i++)
        if (!g_ptr_array_find(rows->columns, columns->pdata[i], NULL))
            append_untouched(untouched, (const TableTarget *)rows, columns->pdata[i]);
    Bytes image = entry->image;
    for (Row row; image_next(&image, &row);)
        edit_delete_if(edit, &row, untouched->str);
    plan_zero(edit, rows, entry);
}

static bool counter_restore(Target *target, Connections *connections, const Batch *batch,
                            GError **error)
{
    TableTarget *counter = (TableTarget *)target;
    g_autoptr(GError) cascades = NULL;
    if (counter->rows.adds_rows) {
        if (!table_check_removal(counter, connections->db, INTENT_UNDO, &cascades) &&
            !error_is(cascades, ERROR_GUARD))
            return fail_with(error, &cascades);
        if (!edit_entries(&counter->rows, connections, batch, was_added,
                          cascades ? plan_zero : plan_removal, error) ||
            !table_insert(counter, connections, batch, lacks_row, error))
            return false;
    }
    return rows_restore(target, connections, batch, error);
}

const TargetKind COUNTER_TARGET = {
    .size = sizeof(TableTarget),
    .open = counter_open,
    .close = table_close,
    .prepare = counter_prepare,
    .adopt = rows_adopt,
    .scan = counter_scan,
    .observe = counter_observe,
    .write = counter_write,
    .restore = counter_restore,
};
