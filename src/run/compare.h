/* One user's lists against each other. No I/O. */
#pragma once

#include "engine/suspect.h"
#include "graph/adjacency.h"
#include "target/target.h"

enum { EVIDENCE_SAMPLES = 40 };

/* What a comparison learns about a target besides its differences. */
typedef struct {
    uint64_t checked, strangers;
    uint64_t owners, absent_owners; /* of those who should hold something */
    /* Where the two directions disagree: how often the target sides with the configured one, and
     * how often with the other; and how often it could have. */
    uint64_t with_us, with_opposite, one_way;
    /* Of the pairs that it holds, or its counts above 0. */
    uint64_t right, wrong;
    Pair samples[EVIDENCE_SAMPLES]; /* the first wrong ones; a count stands for the member */
} Evidence;

void evidence_add(Evidence *sum, const Evidence *part);

typedef struct {
    uint8_t *marks; /* by user; all 0 between owners */
    Ids *ids;
    double now;
    GArray *suspects;
    void (*full)(GArray *suspects, void *data); /* empties them in the middle of a huge owner */
    void *data;
    uint64_t self_follows, repeats[2]; /* among the following, and among the followers */
    GArray *reviews; /* of Pair: an owner above a target's limit, and that target's index */

    User owner;
    Neighbours following, followers;
    size_t following_count, follower_count; /* without repeats */
    size_t owner_suspects;                  /* in the target being compared */
    GArray *mutual, *wrong;                 /* of User */
} Comparison;

void comparison_init(Comparison *comparison, Ids *ids, uint32_t users, double now);
void comparison_clear(Comparison *comparison);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Comparison, comparison_clear)

/* Begin with an owner, mark what speaks against friendships, compare each target, unmark, end. */
void comparison_begin(Comparison *comparison, User owner, Neighbours following,
                      Neighbours followers);
/* For counters alone, where no pair repeats or each row counts. It needs no end. */
void comparison_begin_counts(Comparison *comparison, User owner, size_t following,
                             size_t followers);
void comparison_mark(Comparison *comparison, Neighbours users, Fact fact);
void comparison_unmark(Comparison *comparison, Neighbours users);
void comparison_end(Comparison *comparison);

/* Adds to `suspects`. `expected` is relation_expects for each set of facts. */
void compare_target(Comparison *comparison, const Target *target, const Expectation *expected,
                    Neighbours held, Evidence *evidence);
