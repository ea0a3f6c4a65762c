/* An entry on its way through a batch: observed, changed, and observed again. */
#pragma once

#include "run/job.h"

typedef struct {
    Entry entry;     /* first, so that a Batch of entries is one of items */
    bool unseen;     /* the last observation failed, or met a lock */
    bool was_unseen; /* so did that of the sweep before */
    bool doubtful;   /* a write was sent, but no answer came */
} Item;

static inline Item *item_of(Entry *entry)
{
    return (Item *)entry;
}

/* The entries from `first` on that have the same target. Batches are kept in order of target. */
static inline Batch batch_of_target(const Batch *batch, size_t first)
{
    size_t end = first;
    while (end < batch->count && batch->entries[end]->target == batch->entries[first]->target)
        end++;
    return batch_part(batch, first, end - first);
}

/* Reads the truth, then the targets, and sets `want`. Items that the application is changing, or
 * whose Redis is in trouble, become `unseen`; the rest are finished. */
bool items_observe(Job *job, Connections *connections, const Batch *batch, GError **error);

/* Reads the targets alone. */
bool items_reread_target(Job *job, Connections *connections, const Batch *batch, GError **error);

/* The journal's rows for one batch of changes. */
typedef struct {
    int64_t ids[CONFIG_MAX_TARGETS];
    bool journalled;
} Receipt;

/* Journals the changes, makes sure that we may still write, and writes: `want`, or for an undo
 * `wanted_image`. A change that conflicts is passed over, and one that is rejected gets a problem.
 */
bool items_change(Job *job, Connections *connections, const Batch *batch, Receipt *receipt,
                  GError **error);

/* Journals what became of them, after they were observed again. `intended` has each one's `want`
 * from before. */
bool items_record(Job *job, const Batch *batch, const Receipt *receipt, const int64_t *intended,
                  GError **error);

/* "1 -> 2", or "1" for a counter. */
char *item_describe(const Entry *entry);
