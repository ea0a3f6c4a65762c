/* The daemon's disk work, done in order on one thread. */
#pragma once

#include "daemon/core.h"

/* On the loop thread, with `daemon->snapshot` fresh unless there is an `error`. */
typedef void (*StateWriterDone)(Daemon *daemon, void *data, const GError *error);

/* Opens the state, tidies up after a crash, and fills in the snapshot and the agenda. Blocks. */
bool state_writer_open(Daemon *daemon, GError **error);
void state_writer_close(Daemon *daemon);

/* Saves the agenda if it has changed, and reads the snapshot again. `done` is optional. */
void state_writer_sync(Daemon *daemon, StateWriterDone done, void *data);

/* The same, after storing the reason for a pause, or NULL for none. It must be a constant. */
void state_writer_set_paused(Daemon *daemon, const char *reason, StateWriterDone done, void *data);

/* Any other errand. */
void state_writer_errand(Daemon *daemon, Callback work, Callback done, void *data);
