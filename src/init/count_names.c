/* What the names of tables and columns say about a count. */
#include "init/count_parts.h"
#include "init/hint.h"

static bool name_has(const char *name, const char *word)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return strstr(lower, word) != NULL;
}

const Column *owners_key(const OwnerTable *owners)
{
    return sample_column(owners->sample, owners->key);
}

const char *owner_table_name(const OwnerTable *owners)
{
    return owners->keys ? owners->keys->family->pattern : owners->sample->table->name;
}

const char *count_match_name(const CountMatch *match)
{
    return match->owners->keys ? count_match_tally(match)->name
                               : sample_column(match->owners->sample, match->counter)->name;
}

bool name_suits_owners(const Column *end, const OwnerTable *owners)
{
    g_autofree char *stem = stem_of(end);
    const char *table = owner_table_name(owners),
               *key = owners->keys ? "" : owners_key(owners)->name;
    return (stem && (name_has(table, stem) || name_has(key, stem))) ||
           (hint_in(end->name, HINT_ACTOR) &&
            (hint_in(table, HINT_USER) || hint_in(key, HINT_ACTOR)));
}

bool count_match_is_named(const CountMatch *match)
{
    const char *place = owner_table_name(match->owners);
    bool in_redis = match->owners->keys;
    g_autofree char *counter = g_strjoin(" ", count_match_name(match), in_redis ? place : "", NULL);
    /* The word for the owner, as post is in post_like, says nothing of what is counted. */
    const char *owner = in_redis ? sample_column(match->rows, match->own)->name : place;
    g_autofree char *table = g_ascii_strdown(match->rows->table->name, -1);
    g_auto(GStrv) words = g_strsplit(table, "_", -1);
    for (char **word = words; *word; word++) {
        /* The first letters are the same in the plural. */
        g_autofree char *start = g_strndup(*word, SHORTEST_STEM + 1);
        if (strlen(start) >= SHORTEST_STEM && name_has(counter, start) && !name_has(owner, start))
            return true;
    }
    return false;
}

bool count_match_has_any_name(const CountMatch *match)
{
    return count_match_is_named(match) || hint_in(count_match_name(match), HINT_COUNTED) ||
           name_suits_owners(sample_column(match->rows, match->own), match->owners);
}

bool count_match_is_of_things(const CountMatch *match)
{
    if (match->owners->keys)
        return false;
    const Table *table = match->owners->sample->table;
    const Column *end = sample_column(match->rows, match->own);
    return count_match_has_any_name(match) && !hint_in(table->name, HINT_USER) &&
           !hint_in(owners_key(match->owners)->name, HINT_ACTOR) &&
           (hint_in(table->name, HINT_THING_ID) ||
            (names_table(end, match->owners->sample) && !hint_in(end->name, HINT_USER_ID)));
}

bool count_match_has_kind_at(const CountMatch *match, unsigned place)
{
    return place != match->own && place != match->other &&
           hint_in(sample_column(match->rows, place)->name, HINT_KIND) &&
           !hint_in(sample_column(match->rows, place)->name, HINT_ID);
}
