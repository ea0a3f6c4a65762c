/* Is the plan believable? The limits are checked before the first write, and then remain as a
 * budget that every write draws on. All refusals are ERROR_REFUSED. */
#pragma once

#include "run/job.h"

typedef struct {
    uint64_t amounts[CONFIG_MAX_TARGETS][WAYS];
} Plan;

/* How much a change counts for: rows or members, or one counter. */
static inline uint64_t change_amount(const Target *target, int64_t have, int64_t want)
{
    return target->shape == SHAPE_COUNT ? have != want : (uint64_t)ABS(have - want);
}

/* What the limits allow each target in all. Outside a full run, a target's size is taken from the
 * last full run that read it, or from the server's estimate. */
Plan guard_limits(Job *job);

/* Checks the plan, sets the budgets, and has the targets prepare for it. */
bool guard_admit(Job *job, const Plan *plan, GError **error);

/* Draws the batch's changes from the budgets; and before removals, makes sure that the follow table
 * is not empty. */
bool guard_draw(Job *job, Connections *connections, const Batch *changes, GError **error);

/* Gives back what was drawn for the changes that were not made. */
void guard_refund(Job *job, const Batch *changes);
