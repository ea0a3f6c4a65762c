#include "target/sql/copied.h"

#include "store/mysql/sql.h"
#include "target/sql/edit.h"

static const Column *first_time(const GPtrArray *columns)
{
    for (size_t i = 0; i < columns->len; i++) {
        const Column *column = columns->pdata[i];
        if (column_looks_like_time(column) && !column->self_updating)
            return column;
    }
    return NULL;
}

/* Of two rows the later counts: by a time that is copied, or else by the table's first. */
static char *select_of(const Copied *copied, const Table *table)
{
    const Column *time = first_time(copied->columns);
    time = time ? time : first_time(table->columns);
    GString *select = g_string_new(NULL);
    g_string_printf(select, time && time->type != COLUMN_INTEGER ? "UNIX_TIMESTAMP(%s)" : "%s",
                    time ? time->quoted : "0");
    for (size_t i = 0; i < copied->columns->len; i++)
        rows_append_exact(g_string_append_c(select, ','), copied->columns->pdata[i]);
    return g_string_free(select, FALSE);
}

bool copied_open(Copied *copied, const Target *target, GError **error)
{
    const Section *section = target->section;
    const Table *table = target_relation(target)->rows->table;
    *copied = (Copied){g_ptr_array_new_with_free_func(g_free), g_ptr_array_new(), NULL};
    g_autofree char *settings =
        g_strjoin(",", section->insert ? section->insert : "", section->revive, NULL);
    g_autoptr(GRegex) place =
        g_regex_new("'(?:[^'\\\\]|\\\\.)*'(*SKIP)(*FAIL)|\\{\\s*row\\.\\s*([^}]*?)\\s*\\}",
                    G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(place, settings, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 1);
        const Column *column = NULL;
        if (target->shape == SHAPE_COUNT)
            fail(error, ERROR_CONFIG, "a count comes from many rows; give a value of its own");
        else
            column = table_column(table, name, error);
        if (!column) {
            g_prefix_error(error, "%s {row.%s}: ", section->title, name);
            return false;
        }
        g_ptr_array_add(copied->places, g_match_info_fetch(match, 0));
        g_ptr_array_add(copied->columns, (Column *)column);
    }
    g_ptr_array_add(copied->places, NULL);
    copied->select = copied->columns->len ? select_of(copied, table) : NULL;
    return true;
}

void copied_clear(Copied *copied)
{
    g_clear_pointer(&copied->places, g_ptr_array_unref);
    g_clear_pointer(&copied->columns, g_ptr_array_unref);
    g_free(copied->select);
}

char *copied_fill(const Copied *copied, const char *sql, Bytes row_values)
{
    if (!copied->select)
        return g_strdup(sql);
    g_autoptr(GPtrArray) values = g_ptr_array_new_with_free_func(g_free);
    unpack_bytes(&row_values);
    for (size_t i = 0; i < copied->columns->len; i++) {
        GString *value = g_string_new("(");
        edit_append_value(value, copied->columns->pdata[i], unpack_bytes(&row_values));
        g_ptr_array_add(values, g_string_free(g_string_append_c(value, ')'), FALSE));
    }
    GString *filled = g_string_new(NULL);
    sql_append_replaced(filled, sql, (const char **)copied->places->pdata,
                        (const char **)values->pdata);
    return g_string_free(filled, FALSE);
}
