/* The durable queue: pairs to try again, batches that were written and are to be looked at later,
 * and Redis keys to delete. Times are seconds since 1970. */
#pragma once

#include "base/bytes.h"
#include "store/state/state.h"

/* Makes the list that retry_add takes. A counter may be `busy` for good, so that is dropped after
 * about an hour of attempts. */
void retry_list_add(GString *list, const char *target, Bytes pair, bool busy);

/* Queues pairs. One that is queued already has its attempts counted, and waits twice as long. A run
 * that has begun already does not cover them. */
bool retry_add(State *state, Bytes list, int64_t due, GError **error);

typedef void (*RetryVisit)(const char *target, Bytes pair, void *data);
bool retry_visit_due(State *state, int64_t time, RetryVisit visit, void *data, GError **error);

/* Settles the pairs of `target` (NULL: all) that were due at `time` and were queued before `run`:
 * drops them if it `succeeded`, and otherwise counts an attempt. */
bool retry_conclude(State *state, const char *target, int64_t time, int64_t run, bool succeeded,
                    int64_t now, GError **error);

bool later_look_add(State *state, int64_t batch, int64_t now, int64_t due, GError **error);

/* The batches (int64_t) that are due at `time`, newest first. */
GArray *later_look_list(State *state, int64_t time, GError **error);

/* When a listed batch was written. */
bool later_look_written(State *state, int64_t batch, int64_t *written, GError **error);

/* Drop the batches that were due at `time`, and those of one run. */
bool later_look_conclude(State *state, int64_t time, GError **error);
bool later_look_forget_run(State *state, int64_t run, GError **error);

/* Keys that one batch makes stale. */
typedef struct {
    int64_t id;
    const char *target;
    unsigned db;
    Bytes keys; /* packed */
} StaleKeys;

/* Sets its `id`. */
bool stale_add(State *state, StaleKeys *stale, int64_t due, GError **error);
/* The first after `stale->id`, kept in `storage`; `id` becomes 0 if there is none. */
bool stale_next(State *state, StaleKeys *stale, GStringChunk *storage, GError **error);
bool stale_remove(State *state, int64_t id, GError **error);
/* Counts an attempt at all of them. */
bool stale_put_off(State *state, int64_t now, GError **error);

/* How many pairs are queued, and when the first of anything is due; 0 if there is nothing. */
bool retry_summary(State *state, int64_t *length, int64_t *first_due, GError **error);
