/* What mutuald remembers: one SQLite database in the state directory. Threads may share a handle,
 * and processes may share the database. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define STATE_FILE "state.db"

typedef struct State State;

/* Creates the directory and the database if they are absent, and migrates an older format. A newer
 * one is ERROR_CONFIG. With no directory, it is in memory. */
State *state_open(const char *directory, GError **error);
void state_close(State *state);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(State, state_close)

/* Whether there is a database to open. Commands that only read do not create one. */
bool state_exists(const char *directory);

/* A transaction, which other threads wait for. Unless it is `durable`, a power cut may take it back
 * until a durable one follows. state_end commits if `ok`, and returns whether it did. */
bool state_begin(State *state, bool durable, GError **error);
bool state_end(State *state, bool ok, GError **error);

/* Durable named values. `*value` is NULL if there is none; setting NULL removes one. */
bool state_get(State *state, const char *name, char **value, GError **error);
bool state_set(State *state, const char *name, const char *value, GError **error);

/* Set by `pause` and by `undo`, to the reason; removed by `resume`. */
#define STATE_PAUSED "paused"

/* Set by runs, to their reports: the last of any kind but retries and the watch, the last that
 * covered every user, and the last of those that ended clean or repaired. They outlast `keep`. */
#define STATE_LAST_RUN "last_run"
#define STATE_LAST_FULL_RUN "last_full_run"
#define STATE_LAST_SUCCESS "last_success"
