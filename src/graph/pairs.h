/* Pairs of users, and a hash table from them to numbers. */
#pragma once

#include "graph/ids.h"

typedef struct {
    User owner, member; /* member is NO_USER where a user stands alone */
} Pair;

typedef void (*PairVisit)(Pair pair, void *data);

static inline Pair pair_reversed(Pair pair)
{
    return (Pair){pair.member, pair.owner};
}

static inline Pair pair_canonical(Ids *ids, Pair pair)
{
    return (Pair){ids_canonical(ids, pair.owner), ids_canonical(ids, pair.member)};
}

static inline GArray *pairs_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(Pair));
}

static inline void pairs_add(GArray *pairs, Pair pair)
{
    g_array_append_val(pairs, pair);
}

/* pairs_add as a PairVisit. */
void pairs_collect(Pair pair, void *pairs);

/* By owner, then member. */
int pair_compare(const void *a, const void *b);

/* Sorts them so, and drops repeats. */
void pairs_sort_unique(GArray *pairs);

/* A user's byte in an array that is made, and grows with zeros, as needed. */
uint8_t *user_mark(GByteArray **marks, User user);

typedef struct PairMap PairMap;

PairMap *pair_map_new(size_t expected);
void pair_map_free(PairMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PairMap, pair_map_free)

/* An absent pair has the value 0. The pointer holds until the next call of pair_map_at. */
uint32_t pair_map_get(const PairMap *map, Pair pair);
uint32_t *pair_map_at(PairMap *map, Pair pair);

/* A set of pairs in a fixed number of bits. It may claim a pair that was never added. */
typedef struct PairFilter PairFilter;

/* Free it with g_free. With four bits a pair, it claims about one in five of the others. The
 * smallest has that for 65,536 pairs. */
PairFilter *pair_filter_new(uint64_t bits);
void pair_filter_add(PairFilter *filter, Pair pair);
bool pair_filter_may_have(const PairFilter *filter, Pair pair);
