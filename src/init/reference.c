#include "init/reference.h"

#include "init/hint.h"

char *stem_of(const Column *column)
{
    if (!hint_in(column->name, HINT_ID))
        return NULL;
    char *stem = g_ascii_strdown(column->name, (gssize)strlen(column->name) - 2);
    if (g_str_has_suffix(stem, "_"))
        stem[strlen(stem) - 1] = '\0';
    if (strlen(stem) < SHORTEST_STEM)
        g_clear_pointer(&stem, g_free);
    return stem;
}

void strip_shared_prefix(const Study *study)
{
    const GPtrArray *samples = study->samples;
    for (size_t i = 0; i < samples->len; i++) {
        Sample *sample = samples->pdata[i];
        const char *name = sample->table->name;
        size_t length = strcspn(name, "_") + 1, sharing = 0;
        for (size_t j = 0; j < samples->len; j++)
            sharing += strncmp(((Sample *)samples->pdata[j])->table->name, name, length) == 0;
        if (sharing > 2 && sharing * 5 >= (size_t)samples->len * 4)
            sample->bare_name = name + length;
    }
}

bool names_a_thing(const Column *column)
{
    return hint_in(column->name, HINT_THING_ID) && !hint_in(column->name, HINT_USER_ID);
}

bool names_table(const Column *column, const Sample *sample)
{
    g_autofree char *stem = stem_of(column);
    g_autofree char *escaped = stem ? g_regex_escape_string(stem, -1) : NULL;
    g_autofree char *pattern = stem ? g_strdup_printf("^([a-z]{1,3}_)?%s(e?s)?$", escaped) : NULL;
    return stem && (g_regex_match_simple(pattern, sample->table->name, G_REGEX_CASELESS, 0) ||
                    g_regex_match_simple(pattern, sample->bare_name, G_REGEX_CASELESS, 0));
}

bool is_own_key(const Sample *sample, const Column *key)
{
    return key->auto_increment || g_ascii_strcasecmp(key->name, "id") == 0 ||
           names_table(key, sample);
}

const Column *referenced_key(const Study *study, const Column *column, const Sample **sample)
{
    for (size_t i = 0; i < study->samples->len; i++) {
        const Table *table = (*sample = study->samples->pdata[i])->table;
        if (!names_table(column, *sample) &&
            !(hint_in(column->name, HINT_ACTOR) && hint_in((*sample)->bare_name, HINT_USERS_TABLE)))
            continue;
        for (size_t j = 0; j < table->columns->len; j++) {
            const Column *key = table->columns->pdata[j];
            if (key != column && key->type == column->type && column_is_unique(table, key) &&
                is_own_key(*sample, key))
                return key;
        }
    }
    return NULL;
}
