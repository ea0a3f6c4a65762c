/* Reading the truth about given pairs and users from the tables. */
#pragma once

#include "truth/lookup.h"
#include "truth/relation.h"

/* What a target should hold for a pair; or, counting, for its owner. */
typedef struct {
    Meaning meaning;
    Pair pair;
    bool crowded;    /* much of what its owner has is asked, so reading all of that is cheaper */
    GArray *members; /* optional, for a count: gets a hash (uint32_t) of each row that counts */

    uint32_t least, most; /* any amount between them is right */
    uint32_t version;     /* changes with the rows behind the answer; the journal stores it */
} TruthQuery;

/* With LOCK_SHARE, a change that has begun but not committed is ERROR_CONFLICT. */
bool truth_of_pairs(Connections *connections, Lock lock, TruthQuery *queries, size_t count,
                    GError **error);

/* For queries of one meaning, about pairs whose owner's own row is known to be live. No locks. */
bool truth_of_follows(Connections *connections, TruthQuery *queries, size_t count, GError **error);

/* The Fact bits of one row's pair, with the entities left aside, and whether each end is live. */
bool truth_explain(Connections *connections, const Relation *relation, Pair follow, unsigned *facts,
                   bool live[2], GError **error);

/* Whether queries for pairs, or for `counts`, take a scan of some table. */
bool truth_needs_scans(const Schema *schema, Meaning meaning, bool counts);

/* Whether they take one to learn spellings, until all is loaded. */
bool truth_hides_spellings(const Schema *schema, Meaning meaning);

static inline uint32_t version_add(uint32_t hash, uint64_t value)
{
    return (uint32_t)(((uint64_t)hash << 32 ^ value ^ value >> 29) * 0x9e3779b97f4a7c15 >> 32) +
           hash;
}
