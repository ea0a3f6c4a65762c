/* One worker's turn at some suspects: observe them, step each, and carry out what that decides. */
#pragma once

#include "engine/guard.h"
#include "engine/later_look.h"
#include "engine/owners.h"

typedef struct {
    Item item;  /* first, like the entry in it */
    Slot *slot; /* NULL for a witness, which is only observed */
    uint64_t witness;
    Bytes image_before; /* our last write; data is NULL if that is not known */
    Observation seen;
    Decision decision; /* ACTION_FINISH once the queue is done with it, for whatever reason */
    bool may_correct;  /* the guard has judged it, so it may be confirmed and written */
    bool charged;      /* as its suspect was before the write */
    bool key_was_seen;
    bool met_by_truth; /* it agrees because the truth came back to it */
    bool futile;       /* it was left because writing to it does no good */
} Case;

typedef struct {
    Host *host;
    Owners *owners;
    RecentWrites *recent;
    GArray *cases; /* of Case, each owner's together */
    Rules rules[CONFIG_MAX_TARGETS];
    size_t writes; /* how many are expected; with none, it takes no turn */
    uint64_t lane; /* a bit for each target that it was drawn from */

    double chance; /* for the times of the next looks */
    double began;  /* its work, after any wait for the throttle */
    Plan written;
    GError *obstacle; /* why it could not have its turn */
    GStringChunk *storage;
} Slice;

bool slice_perform(Slice *slice, Connections *connections, GError **error);

/* Counts a suspect as left, and tells the host. `why` is optional. */
void suspect_leave(Host *host, const Suspect *suspect, const char *why);
