/* Decides what runs when. There are two lanes, each a thread with a queue: one for named users, so
 * that they never wait for a long run, and one for everything else. */
#pragma once

#include "daemon/core.h"
#include "daemon/queued_run.h"

Dispatch *dispatch_new(Daemon *daemon);
void dispatch_free(Dispatch *dispatch);

/* Takes a run that a person wants, which goes ahead even in a pause. Returns what became of it, in
 * words. */
const char *dispatch_submit(Dispatch *dispatch, QueuedRun *wanted, GError **error);

/* Whether a full run or a retry is under way, or has ended and the snapshot may not show it yet. */
bool dispatch_is_busy(const Dispatch *dispatch);

/* Whether a scheduled run or a retry could start now, as far as the daemon knows. */
bool dispatch_has_unattended(const Dispatch *dispatch);
void dispatch_start_unattended(Dispatch *dispatch);

/* Ends the runs in progress and drops the queued ones. Returns how many there were. */
unsigned dispatch_cancel(Dispatch *dispatch, const char *reason);

/* Holds or releases the runs in progress. */
void dispatch_hold(Dispatch *dispatch, bool held);

/* Adds `running` (each run's progress), `queued` and `runs` (counts by outcome) to a status. */
void dispatch_describe(const Dispatch *dispatch, json_t *status);

/* The report of the latest run, if that could not be stored. */
const Report *dispatch_unrecorded(const Dispatch *dispatch);
