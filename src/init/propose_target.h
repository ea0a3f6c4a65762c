/* The section for a counter or a cache of a relation, and the doubts that switch it off. */
#pragma once

#include "init/count_match.h"

/* One end of a relation. */
typedef struct {
    unsigned place;
    const OwnerTable *entity; /* optional */
    Filter filter;            /* its live rows */
} End;

/* A relation, and the counters that it feeds. */
typedef struct {
    Study *study;
    const CountMatches *all;
    const Sample *rows;
    End ends[2];     /* from and to */
    GArray *matches; /* of CountMatch */
    Filter shared;   /* the conditions of every one of them */
} Proposal;

/* The statuses that have one value throughout. The other values may or may not end a row. */
Filter constant_statuses(const Proposal *proposal);

/* Adds the section for one of the proposal's matches. */
void propose_target(const Proposal *proposal, const DraftSection *relation,
                    const CountMatch *match);
