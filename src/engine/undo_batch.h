/* A batch of the journal, read back as entries. */
#pragma once

#include "engine/change.h"
#include "engine/observe.h"

typedef struct {
    Item item; /* first, like the entry in it */
    Change change;
} Reversal;

typedef struct {
    int64_t id;
    char *target_name;
    Bytes layout;
    GArray *reversals;
    Target *target;
    Batch standing; /* the changes that may have been made, and have not been undone */
} UndoBatch;

/* Another run's batch may have no target here; then nothing of it stands. */
bool undo_batch_read(UndoBatch *batch, Host *host, Connections *connections, int64_t id,
                     GError **error);
void undo_batch_clear(UndoBatch *batch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(UndoBatch, undo_batch_clear)

/* A pair means one thing in each relation. Past 32, some are taken together, which only makes an
 * undo more careful. */
static inline uint32_t decision_bit(const Entry *entry)
{
    return UINT32_C(1) << target_relation(entry->target)->index % 32;
}

/* What is decided together: a pair either way round, or what one user has alone in one target. In a
 * map, it has a decision_bit for each relation. */
static inline Pair decision_key(const Entry *entry)
{
    Pair pair = entry->pair;
    if (pair.member == NO_USER)
        return (Pair){pair.owner, NO_USER + entry->target->index};
    return pair.owner > pair.member ? pair_reversed(pair) : pair;
}
