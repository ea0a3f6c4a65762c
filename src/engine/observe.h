/* Reading the truth and the targets for a batch, around whatever is locked. */
#pragma once

#include "engine/host.h"

/* An entry on its way through the engine: observed, changed, and observed again. */
typedef struct {
    Entry entry;     /* first, so that a Batch of entries is one of items */
    bool locked;     /* the application is changing it */
    bool was_locked; /* and was at the look before this one */
    bool unanswered; /* its server is in trouble */
    bool doubtful;   /* a write was sent, and no answer says whether it was made */
    struct {
        int64_t have, want;
        Bytes image;
        const char *problem; /* why the write was not made */
        bool failed;         /* in a target that has no rollback */
    } write;                 /* from apply_changes */
} Item;

static inline Item *item_of(Entry *entry)
{
    return (Item *)entry;
}

static inline bool item_was_read(const Item *item)
{
    return !item->locked && !item->unanswered;
}

/* Reads the truth, then the targets, and sets `want` of each item that was read. */
bool items_observe(Host *host, Connections *connections, const Batch *batch, GError **error);

/* The same with the truth as it was last read, for items that are marked `unanswered`. */
bool items_reread_targets(Host *host, Connections *connections, const Batch *batch, GError **error);

typedef bool (*ItemsOperation)(Host *host, Connections *connections, const Batch *batch,
                               GError **error);

/* Halves a batch that fails until the items at fault stand alone, so that they do not hold up the
 * rest. Those become `locked` or, if the operation `writes` and they were rejected, get a problem.
 */
bool items_by_halves(Host *host, Connections *connections, const Batch *batch,
                     ItemsOperation operation, bool writes, GError **error);
