/* The differences that a scan found in one target, and what they have in common. */
#pragma once

#include "init/study.h"
#include "run/job.h"

typedef struct {
    GArray *some[WAYS]; /* of Suspect: up to a few hundred, picked at random */
    uint64_t entries[WAYS], amounts[WAYS];
    uint64_t in_absent_keys; /* missing entries; for a counter these are among the rest only
                                if a repair would create them */
    PairMap *lacks;          /* by owner: how many entries are missing */
} Drift;

void drift_init(Drift *drift);
void drift_clear(Drift *drift);
void drift_add(Drift *drift, const Target *target, const Suspect *suspect, GRand *chance);

/* Whether a repair makes a counter's key or row where there is none. */
bool creates_counters(const Target *target);

/* "user 7", or "posts=7" as a command takes it. */
char *describe_owner(const Target *target, Pair pair);

static inline bool is_of_follows(const Target *target)
{
    return target_relation(target)->section->kind == SECTION_FOLLOW;
}

/* Each of these gives a sentence, or NULL if lost writes could look like that. */

/* Counters that are far off, or share one value. */
char *drift_explain_values(const Drift *drift, const Target *target);

/* Owners that lack much, or that are all cut at one length, which `*cap` is set to. */
bool drift_explain_sizes(const Drift *drift, const Target *target, Connections *connections,
                         char **sentence, unsigned *cap, GError **error);
