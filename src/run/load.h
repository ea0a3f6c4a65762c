/* The bulk read of a full run: the truth and every target, side by side on the pool. */
#pragma once

#include "run/job.h"

typedef struct {
    Allowance allowance;
    Reading *follow, *users;
    GPtrArray *excludes;                  /* of Reading */
    Reading *targets[CONFIG_MAX_TARGETS]; /* NULL for one that is out of the run */
    GPtrArray *all;
    double finished;
} Load;

Load *load_perform(Job *job, GError **error);
void load_free(Load *load);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Load, load_free)

/* The bytes that remain for comparing, after moving the load to disk if it leaves under `wanted`.
 */
bool load_make_room(Load *load, const Job *job, uint64_t wanted, uint64_t *room, GError **error);
