/* Columns that count the rows of another table, such as a post's likes. Each table with a key gives
 * a few hundred owners, the server counts their rows in every column that may refer to them, and
 * the counts are compared with the owners' columns in memory. A family of Redis keys gives owners
 * too, whose counts are the keys' numbers or the sizes of their sets. */
#pragma once

#include "init/key_sample.h"

/* A table with a row for each owner, and some of its sampled rows. Or else `keys`: then its
 * counters are their tallies, and its rows their panel. */
typedef struct {
    const Sample *sample;
    KeySample *keys;
    unsigned key;
    GArray *counters;   /* of unsigned: the places of the columns that may be counts */
    GArray *picked;     /* of size_t: rows of the sample */
    GHashTable *number; /* from a picked row's key to its index in `picked`, plus one */
    double least, most; /* of the sampled keys */
} OwnerTable;

typedef struct {
    Filter filter;
    bool by_rows;
    bool repeats; /* the data told rows from pairs */
    size_t held;  /* owners whose counter or true count is not 0 */
    size_t right;
    bool varies; /* among those that are right */
} CountFit;

typedef struct {
    const OwnerTable *owners;
    unsigned counter;
    const Sample *rows;  /* the relation */
    unsigned own, other; /* its ends */
    CountFit fit;
    const Sample *rival; /* optional: another table whose counts fit about as well */
} CountMatch;

typedef struct {
    GPtrArray *owner_tables;
    GArray *all; /* of CountMatch: the best for each column that has one */
} CountMatches;

/* `redis` is optional. */
CountMatches *count_matches_find(Study *study, const Server *redis, GError **error);
void count_matches_free(CountMatches *matches);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CountMatches, count_matches_free)

static inline const CountMatch *count_match_at(const CountMatches *matches, size_t index)
{
    return &g_array_index(matches->all, CountMatch, index);
}

/* NULL unless it is in Redis. */
static inline const SampleCounts *count_match_tally(const CountMatch *match)
{
    const KeySample *keys = match->owners->keys;
    return keys ? keys->study->tallies->pdata[match->counter] : NULL;
}

static inline bool count_match_is_of_sets(const CountMatch *match)
{
    return match->owners->keys && family_has_sets(match->owners->keys->family);
}

/* Its column, its field, or its keys' pattern. */
const char *count_match_name(const CountMatch *match);

/* The table's name, or the keys' pattern. */
const char *owner_table_name(const OwnerTable *owners);

/* The table that lists what stands at one end of a relation, as far as counters and names show it.
 * It may be NULL. */
const OwnerTable *count_matches_entity(const CountMatches *matches, const Sample *rows,
                                       unsigned end);

/* Whether an end holds things such as posts, so that the table cannot be that of the follows. */
bool count_matches_show_things(const CountMatches *matches, const LinkTable *relation);

/* Whether the counter leaves out rows whose other end is not in `others`, or does not meet
 * `*filter` there. If so, it brings the match's fit up to date. */
bool count_match_needs_others(CountMatch *match, Db *db, const OwnerTable *others, Filter *filter);

/* Whether the counters are those of things, not of users. */
bool count_match_is_of_things(const CountMatch *match);

/* Whether the counter's name has a word of its relation's, as like_count has of post_likes. */
bool count_match_is_named(const CountMatch *match);

/* Whether any name supports it: the counter's, or that of the column which refers to its owner. */
bool count_match_has_any_name(const CountMatch *match);

/* Whether the column says what kind of row this is, and is no end. */
bool count_match_has_kind_at(const CountMatch *match, unsigned place);
