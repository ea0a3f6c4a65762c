#include "init/shards.h"

#include "init/hint.h"
#include "init/spider_tables.h"

/* The name less its number; NULL if it has none. A longer number is a date. */
static char *stem_of(const Table *table)
{
    g_autoptr(GRegex) form = g_regex_new("^(.{2,}?\\D)\\d{1,4}$", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(form, table->name, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

/* Shards have the same stem and the same columns. */
static char *kinship_of(const Table *table)
{
    g_autofree char *stem = stem_of(table);
    if (!stem)
        return NULL;
    GString *text = g_string_new(stem);
    for (size_t i = 0; i < table->columns->len; i++)
        g_string_append_printf(text, " %s", ((const Column *)table->columns->pdata[i])->quoted);
    return g_string_free(text, FALSE);
}

static int name_compare(const void *a, const void *b)
{
    return strverscmp((*(const Sample *const *)a)->table->name,
                      (*(const Sample *const *)b)->table->name);
}

char *shards_set_aside(Study *study)
{
    g_autoptr(GPtrArray) kinships = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) samples = g_ptr_array_new();
    for (size_t i = 0; i < study->samples->len; i++) {
        g_ptr_array_add(samples, study->samples->pdata[i]);
        g_ptr_array_add(kinships, kinship_of(((const Sample *)samples->pdata[i])->table));
    }
    char *follows = NULL;
    unsigned remarks = 0;
    for (size_t i = 0; i < samples->len; i++) {
        g_autofree char *kinship = g_strdup(kinships->pdata[i]);
        g_autoptr(GPtrArray) shards = g_ptr_array_new();
        for (size_t j = i; kinship && j < samples->len; j++) {
            if (g_strcmp0(kinship, kinships->pdata[j]) != 0)
                continue;
            g_ptr_array_add(shards, samples->pdata[j]);
            g_clear_pointer(&kinships->pdata[j], g_free);
        }
        if (shards->len < 2)
            continue;
        g_ptr_array_sort(shards, name_compare);
        const char *first = ((const Sample *)shards->pdata[0])->table->name;
        g_autofree char *names = g_strdup_printf(
            "`%s` to `%s`", first, ((const Sample *)shards->pdata[shards->len - 1])->table->name);
        if (!follows && hint_in(first, HINT_FOLLOW))
            follows = g_strdup(names);
        if (hint_in(first, HINT_FOLLOW) || hint_in(first, HINT_FANS) ||
            hint_in(first, HINT_FRIEND) || hint_in(first, HINT_USER)) {
            g_autofree char *stem = stem_of(((const Sample *)shards->pdata[0])->table);
            if (remarks++ == 0)
                spider_tables_remark_servers(study->draft);
            spider_tables_remark(study->draft, stem, shards);
        }
        for (size_t j = 0; j < shards->len; j++)
            g_ptr_array_remove(study->samples, shards->pdata[j]);
    }
    return follows;
}
