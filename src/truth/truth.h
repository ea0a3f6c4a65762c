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

/* For queries of one meaning. It takes no locks: it may read millions of rows. */
bool truth_of_counts(Connections *connections, TruthQuery *queries, size_t count, GError **error);

/* The Fact bits of one pair, with [users] left aside, and whether each end is a live user. */
bool truth_explain(Connections *connections, Pair pair, unsigned *facts, bool live[2],
                   GError **error);

/* Whether those queries take a scan of some table. */
bool truth_needs_scans(const Schema *schema, Holds holds, bool counts);
