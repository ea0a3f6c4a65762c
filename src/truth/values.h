/* What the rows behind given pairs say besides the pair: a score, or columns to copy. */
#pragma once

#include "truth/truth.h"

/* Sets each of `values` to the packed `columns` of the live row behind that pair, kept in
 * `storage`; data is NULL if there is none. The first column must be a number. Of several rows, as
 * for friends, the one with the greatest counts, and then the one with the greatest row id. */
bool truth_row_values(Connections *connections, Meaning meaning, const char *columns,
                      const Pair *pairs, size_t count, GStringChunk *storage, Bytes *values,
                      GError **error);

typedef struct {
    User member;
    double score;
} Ranked;

/* The members (Ranked) that `owner` should have, highest `score` first: at least the first `count`,
 * and all that tie with the last of those. */
GArray *truth_rank(Connections *connections, Meaning meaning, const char *score, User owner,
                   size_t count, GError **error);
