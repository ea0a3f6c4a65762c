/* The bulk read of a full run: the truth and every target, side by side on the pool. */
#pragma once

#include "run/job.h"

typedef struct {
    Allowance allowance;
    Allowance counted; /* for relations that feed only counters, whose rows go to disk */
    Reading *relations[MOST_RELATIONS];    /* NULL for one that no target derives from */
    Reading *entities[MOST_RELATIONS * 2]; /* by their space; NULL for one that has no table */
    GPtrArray *excludes;                   /* of Reading */
    Reading *targets[CONFIG_MAX_TARGETS];  /* NULL for one that is out of the run */
    GPtrArray *all;
    User users; /* how many ids it has numbered */
    double finished;
} Load;

Load *load_perform(Job *job, GError **error);
void load_free(Load *load);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Load, load_free)

bool relation_feeds_only_counters(const Schema *schema, const Relation *relation);

/* The bytes that remain for comparing, after moving the load to disk if it leaves under `wanted`.
 */
bool load_make_room(Load *load, const Job *job, uint64_t wanted, uint64_t *room, GError **error);
