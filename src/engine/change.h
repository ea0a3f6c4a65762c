/* Changes as the journal holds them. A batch has four packed lists, in step:
 *
 *   changes  owner, member (NULL for a counter), have, want
 *   images   the key's lifetime, the image before the change
 *   versions the truth's version when it was made; none before state format 2
 *   fates    Fate, whether the key was absent afterwards, the hash of the image afterwards */
#pragma once

#include "store/state/journal.h"
#include "target/target.h"

typedef enum { FATE_UNKNOWN, FATE_NOT_MADE, FATE_MADE, FATE_UNDONE } Fate;

typedef struct {
    Bytes pair; /* owner and member, packed */
    Bytes owner, member;
    int64_t have, want, lifetime;
    Bytes image;
    uint32_t version; /* 0 if unknown */
    Fate fate;
    bool absent_after;
    uint64_t hash_after; /* 0 if nobody saw the result */
} Change;

/* Whether it may have been made, and has not been undone. */
static inline bool change_may_stand(const Change *change)
{
    return change->fate == FATE_MADE || change->fate == FATE_UNKNOWN;
}

void change_pack_pair(GString *out, Ids *ids, Pair pair);

/* The entry's pair as its target spells it. */
void change_pack_entry(GString *out, const Entry *entry);

/* Numbers a packed pair; false if its ids are not of the target's kinds. */
bool change_unpack_pair(Bytes packed, const Target *target, Pair *pair);

void change_pack(const Entry *entry, GString *changes, GString *images, GString *versions);
void change_pack_fate(const Change *change, GString *fates);

/* Takes the first change off `batch`; false if there is none. */
bool change_next(JournalBatch *batch, Change *change);
