/* Reading the truth about given pairs and users from the tables. */
#pragma once

#include "target/target.h"

/* Sets `least` and `most` of entries of any targets but counters. It takes shared locks without
 * waiting, so a change that has begun but not committed is ERROR_CONFLICT. */
bool truth_of_pairs(Connections *connections, const Batch *batch, GError **error);

/* The same for the entries of one counter. It takes no locks: it may read millions of rows. */
bool truth_of_counts(Connections *connections, const Batch *batch, GError **error);

/* The Fact bits of one pair, with [users] left aside, and whether each end is a live user. */
bool truth_explain(Connections *connections, Pair pair, unsigned *facts, bool live[2],
                   GError **error);

/* Whether the truth about a target's entries takes a scan of some table. */
bool truth_needs_scans(const Target *target);
