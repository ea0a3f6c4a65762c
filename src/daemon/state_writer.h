/* The daemon's disk work, done in order on one thread. */
#pragma once

#include "daemon/core.h"

/* On the loop thread, with `daemon->memo` fresh unless there is an `error`. */
typedef void (*DeskDone)(Daemon *daemon, void *data, const GError *error);

/* Opens the state, tidies up after a crash, and fills in the memo and the agenda. Blocks. */
bool desk_open(Daemon *daemon, GError **error);
void desk_close(Daemon *daemon);

/* Saves the agenda if it has changed, and reads the memo again. `done` is optional. */
void desk_sync(Daemon *daemon, DeskDone done, void *data);

/* The same, after storing the reason for a pause, or NULL for none. It must be a constant. */
void desk_set_paused(Daemon *daemon, const char *reason, DeskDone done, void *data);

/* Any other errand. */
void desk_errand(Daemon *daemon, Step work, Step done, void *data);
