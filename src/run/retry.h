/* What goes into the retry queue: pairs that a run left, and those that a crash caught in flight.
 */
#pragma once

#include "run/job.h"

typedef struct {
    char *target;
    GString *pair;
} Retry;

Retry *retry_new(const char *target, Bytes pair);
void retry_free(void *data);

/* Remembers a pair for retry_save. Past a limit they wait for the next full run. Thread-safe. */
void retry_later(Job *job, const Target *target, Pair pair);

/* Queues what was remembered, and settles the entries that this run has covered. Call it within a
 * transaction. */
bool retry_save(Job *job, bool finished, GError **error);

/* For the holder of the state directory's lock: see lease_recover. */
int retry_recover(State *state, GError **error);
