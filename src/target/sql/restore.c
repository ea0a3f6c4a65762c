/* Bringing a pair's rows back to an image from the journal. */
#include "store/mysql/sql.h"
#include "target/sql/edit.h"

/* The rows that only one of an entry's two images has. */
typedef struct {
    GArray *now, *wanted;
} Difference;

static void difference_clear(Difference *difference)
{
    g_array_unref(difference->now);
    g_array_unref(difference->wanted);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Difference, difference_clear)

static Difference difference_of(const Entry *entry)
{
    Difference difference = {g_array_new(FALSE, FALSE, sizeof(Row)),
                             g_array_new(FALSE, FALSE, sizeof(Row))};
    Bytes now = entry->image, wanted = entry->wanted_image;
    for (Row row; image_next(&now, &row);)
        g_array_append_val(difference.now, row);
    for (Row row; image_next(&wanted, &row);) {
        guint same = 0;
        while (same < difference.now->len &&
               !bytes_equal(g_array_index(difference.now, Row, same).values, row.values))
            same++;
        if (same < difference.now->len)
            g_array_remove_index(difference.now, same);
        else
            g_array_append_val(difference.wanted, row);
    }
    return difference;
}

/* A key may include the column that retires a row. */
static bool same_key(const RowTarget *rows, const Row *a, const Row *b)
{
    for (size_t i = 0; i < rows->key->len; i++) {
        const Column *column = rows->columns->pdata[g_array_index(rows->key, unsigned, i)];
        if (!sql_mentions(rows->target.source->live, column->name) &&
            !bytes_equal(row_value(rows, a->values, column), row_value(rows, b->values, column)))
            return false;
    }
    return true;
}

static bool only_lacks_rows(const RowTarget *rows, const Entry *entry)
{
    g_auto(Difference) difference = difference_of(entry);
    return rows->whole && difference.now->len == 0 && difference.wanted->len > 0;
}

static bool has_other_rows(const RowTarget *rows, const Entry *entry)
{
    return !only_lacks_rows(rows, entry);
}

/* A repair changes a pair in one way only, so an image that needs several is not our doing. */
static void plan_edit(Edit *edit, const RowTarget *rows, const Entry *entry)
{
    g_auto(Difference) difference = difference_of(entry);
    const Row *now = (Row *)(void *)difference.now->data;
    const Row *wanted = (Row *)(void *)difference.wanted->data;
    size_t count = difference.now->len;
    if (rows->whole && entry->wanted_image.length == 0 && entry->have == (int64_t)count) {
        edit_rows_in_state(edit, ROW_LIVE, rows->target.source->live, NULL);
        return;
    }
    for (size_t i = 0; rows->whole && difference.wanted->len == 0 && i < count; i++)
        edit_row(edit, &now[i], NULL);
    if (difference.wanted->len != count)
        return;
    for (size_t i = 0; i < count; i++)
        if (!same_key(rows, &now[i], &wanted[i]))
            return;
    for (size_t i = 0; i < count; i++)
        edit_rewrite(edit, &now[i], wanted[i].values, count == 1);
}

static void plan_insert(GString *sql, RowTarget *rows, Entry *entry)
{
    g_auto(Difference) difference = difference_of(entry);
    for (size_t i = 0; i < difference.wanted->len; i++) {
        Bytes values = g_array_index(difference.wanted, Row, i).values;
        g_string_append(sql, i ? ",(" : "(");
        for (size_t place = 0; place < rows->columns->len; place++) {
            g_string_append(sql, place ? "," : "");
            edit_append_value(sql, rows->columns->pdata[place], unpack_bytes(&values));
        }
        g_string_append_c(sql, ')');
    }
}

static bool restore_in_utc(RowTarget *rows, Connections *connections, const Batch *batch,
                           GError **error)
{
    g_autoptr(GString) columns = g_string_new(NULL);
    for (size_t i = 0; i < rows->columns->len; i++) {
        sql_separate(columns, 0, ",");
        g_string_append(columns, ((const Column *)rows->columns->pdata[i])->quoted);
    }
    return edit_entries(rows, connections, batch, has_other_rows, plan_edit, error) &&
           edit_insert(rows, connections, batch, only_lacks_rows, columns->str, plan_insert, false,
                       error);
}

bool rows_restore(Target *target, Connections *connections, const Batch *batch, GError **error)
{
    if (!db_execute(connections->db, "SET time_zone = '+00:00'", NULL, error))
        return false;
    bool ok = restore_in_utc((RowTarget *)target, connections, batch, error);
    return db_execute(connections->db, "SET time_zone = DEFAULT", NULL, ok ? error : NULL) && ok;
}
