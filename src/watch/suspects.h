/* Making suspects of changed keys, and keeping them apart while they wait. */
#pragma once

#include "engine/suspect.h"
#include "run/job.h"
#include "watch/repair.h"

/* Adds the suspects for `changed keys`. ERROR_TOO_BIG if they are about more follows than [watch]
 * queue.
 */
bool suspects_of_keys(Job *job, const GPtrArray *keys, GArray *suspects, GError **error);

/* Moves `newer` into `suspects`, where no pair may stand twice for one target, since two workers
 * would both write it. The newer takes the older's place, and so settles afresh. With `supersede`,
 * its changed key alone would lead to the pair again, so the older's origin is forgotten. */
void suspects_merge(GArray *suspects, GArray *newer, bool supersede);

/* Into the order that converge_add wants. */
void suspects_sort(GArray *suspects);

/* Moves suspects from the numbering `old` to the job's. */
bool suspects_renumber(Job *job, Ids *old, GArray *suspects, GError **error);
