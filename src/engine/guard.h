/* Is the plan believable, and may it be written? The guard owns the limits, the budgets and the
 * permissions. It judges all that is to be written before any of it is, and again when that grows.
 * Its refusals are ERROR_GUARD. One thread judges; any may charge. */
#pragma once

#include "engine/queue.h"

typedef struct {
    Profile profile;
    uint64_t size, limits[WAYS];
    uint64_t spent[WAYS];      /* by earlier work, as of guard_load */
    uint64_t removed, lowered; /* by this work, before guard_load */
    double counted_at;         /* the removals' weight when the truth was last counted */
    bool prepared[WAYS];
} Allowed;

typedef struct {
    Host *host;
    Allowed targets[CONFIG_MAX_TARGETS];
    bool needs_full_run; /* the last refusal was for want of what one would learn */
} Guard;

/* Reads the profiles and the budgets. `written` has been charged since the last call, and is no
 * longer part of the plans that follow. */
bool guard_load(Guard *guard, const Plan *written, GError **error);

/* For plans of what was written since guard_load and what is still to be. The first refuses every
 * write, and has the targets prepare otherwise. The second refuses those to one target. */
bool guard_judge(Guard *guard, Connections *connections, const Plan *plan, GError **error);
bool guard_judge_target(Guard *guard, const Target *target, const Plan *plan, GError **error);

/* After a full check, notes each target whose removals would stop a repair. */
void guard_forewarn(const Host *host);

/* Just before a write, stores it against the budgets, so that no crash gives it back. Before
 * removals, also makes sure that the truth has not been emptied. */
bool guard_charge(Host *host, Connections *connections, const Plan *changes, GError **error);

/* Gives back the part of that which was not written. */
bool guard_refund(Host *host, const Plan *changes, const Plan *written, GError **error);

/* Stores what a full run has learned of the targets that it came through. After a `misfit`, stores
 * only that none can be trusted. Call it within a transaction. */
bool guard_learn(Host *host, bool misfit, GError **error);
