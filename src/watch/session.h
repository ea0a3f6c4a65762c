/* One stretch of watching, from the saved position until something stops it. The position is never
 * saved ahead of an unfinished suspect, so a session may end anywhere: the next one misses nothing.
 */
#pragma once

#include "watch/feed.h"
#include "watch/repair.h"
#include "watch/state.h"

typedef struct {
    Config *config;
    WatchState *saved;
    Feed *feed;
    WatchRepair *repair;
    bool stood_by;         /* since the last session, the server was for a time not the primary */
    bool releases;         /* it begins by refilling the budgets */
    _Atomic bool starting; /* it has yet to find its place in the log, or to fail at that */

    /* Once it has ended. */
    GError *error;
    bool began, lost_place;
    bool blind; /* the server does not log all that it should */
} WatchSession;

WatchSession *session_new(Config *config, WatchState *saved, Lease *lease);
void session_free(WatchSession *session);

/* Blocks until the session ends, which is always with an error. */
void session_perform(WatchSession *session);

/* Ends it at its next safe point. For any thread. */
void session_cancel(WatchSession *session);
