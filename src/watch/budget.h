/* The guard's limits as a rolling budget: what is spent comes back at the rate of one whole limit a
 * day. It is kept in the state, so that a restart gives nothing back. */
#pragma once

#include "engine/guard.h"

typedef struct {

    int64_t granted[CONFIG_MAX_TARGETS][WAYS];
} Budget;

/* guard_admit, for `plan` on top of what is spent. */
bool budget_admit(Budget *budget, Job *job, const Plan *plan, GError **error);

/* Stores what the job has drawn since. */
bool budget_charge(const Budget *budget, Job *job, GError **error);

bool budget_reset(State *state, GError **error);
