/* Counting what given users have in a relation. */
#pragma once

#include "truth/truth.h"

/* For queries of one meaning. It takes no locks: it may read millions of rows. Where a count is
 * `unsure` and pairs repeat, anything from the pairs to the rows is right. */
bool truth_of_counts(Connections *connections, TruthQuery *queries, size_t count, GError **error);

/* Adds the pairs of the live rows that `owners` have, as a target with this meaning has them. They
 * are canonical, and in no order. */
bool truth_list_follows(Connections *connections, Meaning meaning, GArray *owners, GArray *pairs,
                        GError **error);
