/* How many of a table's rows also stand the other way round, by a sample. */
#pragma once

#include "truth/schema.h"

typedef struct {
    unsigned sampled, returned;
} Reciprocity;

/* Samples the rows that meet `condition`. One is returned if its reverse is live. */
bool reciprocity_sample(const PairTable *source, Connections *connections, const char *condition,
                        Reciprocity *result, GError **error);

/* Whether the sample is large enough to go by, and nine in ten are returned; or are not. */
bool reciprocity_is_usual(Reciprocity reciprocity);
bool reciprocity_is_rare(Reciprocity reciprocity);
