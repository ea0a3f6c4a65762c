/* One stretch of watching, from the saved position until something stops it. The position is never
 * saved ahead of an unfinished suspect, so a shift may end anywhere: the next one misses nothing.
 */
#pragma once

#include "watch/feed.h"
#include "watch/state.h"

typedef struct {
    Config *config;
    Ledger *ledger;
    Feed *feed;
    Heal *heal;
    bool stood_by;         /* since the last shift, the server was for a time not the primary */
    bool releases;         /* it begins by ending a hold */
    _Atomic bool starting; /* it has yet to find its place in the log, or to fail at that */
    _Atomic size_t waiting;

    /* Once it has ended. */
    GError *error;
    bool began, held, lost_place;
} Shift;

Shift *shift_new(Config *config, Ledger *ledger, Lease *lease);
void shift_free(Shift *shift);

/* Blocks until the shift ends, which is always with an error. */
void shift_perform(Shift *shift);

/* Ends it at its next safe point. For any thread. */
void shift_cancel(Shift *shift);
