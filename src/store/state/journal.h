/* The history of runs, and their batches of changes. The blobs are packed by
 * engine/change.c. Wrap calls in state_begin to join them, or to spare the wait for the disk. */
#pragma once

#include "base/bytes.h"
#include "store/state/state.h"

typedef struct {
    int64_t id, started;
    bool open;     /* it may be writing, or was when it died */
    bool finished; /* it came to its end, even if it left some pairs */
    const char *report, *database, *config;
    int64_t undoes;       /* the run that it reverses, or 0 */
    int64_t spared_until; /* it may go on until then, and so does not expire */
} JournalRun;

/* Adds a run if its `id` is 0, and sets that; otherwise updates `open`, `finished` and `report`. */
bool journal_save_run(State *state, JournalRun *run, GError **error);

/* What visitors are given lasts for the call. They may not use `state`. */
typedef void (*RunVisit)(const JournalRun *run, void *data);

/* Oldest first. `id` 0 visits all. */
bool journal_visit_runs(State *state, int64_t id, bool only_open, RunVisit visit, void *data,
                        GError **error);

/* Removes the finished runs that began over `keep` seconds ago, except `spared`. */
bool journal_expire(State *state, int64_t now, int64_t keep, int64_t spared, GError **error);

typedef struct {
    int64_t id, run;
    const char *target;
    Bytes layout, changes, images, versions;
    Bytes fates;     /* empty until the outcome is known */
    int binary_ends; /* 1 if owners have binary ids, and 2 if members do */
} JournalBatch;

/* Sets the batch's `id`. */
bool journal_add_batch(State *state, JournalBatch *batch, GError **error);

/* `settled`: a look after the writes found nothing wrong. */
bool journal_set_fates(State *state, int64_t batch, Bytes fates, bool settled, GError **error);

typedef void (*BatchVisit)(const JournalBatch *batch, void *data);

/* The ids (int64_t) of a run's batches, oldest first. */
GArray *journal_list_batches(State *state, int64_t run, bool only_unsettled, GError **error);
bool journal_visit_batch(State *state, int64_t id, BatchVisit visit, void *data, GError **error);

/* The newest batch before `*id` whose changes contain either of the needles; 0 if there is none. */
bool journal_find_batch(State *state, Bytes needle, Bytes other_needle, int64_t *id,
                        GError **error);
