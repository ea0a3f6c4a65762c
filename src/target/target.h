/* Something derived from the follow table. A target reads and writes what it is told to; settling,
 * guards, retries, the journal and reports are written once, in repair/. */
#pragma once

#include "truth/reading.h"

typedef struct Target Target;

/* One pair in one target; for a counter, one user. */
typedef struct {
    Target *target;
    Pair pair;
    bool crowded; /* much of what its owner has is suspect, so reading all of that is cheaper */

    /* The truth, before `observe`: any amount from `least` to `most` is right. */
    uint32_t least, most;

    /* From `observe`. */
    int64_t have;        /* live rows; 1 for a member or a set flag; a counter's value */
    bool absent;         /* the owner has no key, or no counter row */
    bool exempt;         /* not ours to judge */
    int64_t lifetime;    /* of the key, in milliseconds; 0 is for ever */
    Pair spelt;          /* in a keyed target: the spellings that it has, or is to get */
    Bytes image;         /* all that the target holds for the pair, enough to bring it back */
    const char *problem; /* why it cannot be changed */

    /* For `write` and `restore`. */
    int64_t want;
    Bytes wanted_image;
    bool may_create; /* an absent key, with `lifetime` */
    bool made;       /* set by the target once the change is made */
} Entry;

/* Entries of one target, with each owner's together. */
typedef struct {
    Entry **entries;
    size_t count;
    GStringChunk *storage; /* for images and problems */
} Batch;

typedef enum {
    SHAPE_PAIRS,
    SHAPE_UNORDERED, /* (a, b) and (b, a) are the same entry */
    SHAPE_COUNT,
} Shape;

typedef enum { INTENT_ADD, INTENT_REMOVE, INTENT_UNDO } Intent;

typedef struct TargetKind TargetKind;

struct Target {
    const TargetKind *kind;
    const Section *section;
    Schema *schema;
    unsigned index;
    PairTable *source; /* its table, if it has one */
    Shape shape;
    CacheMode mode;  /* how complete it must be */
    bool keyed;      /* an absent owner is made whole or not at all, and repeats mean nothing */
    bool annotates;  /* it lives on the follow rows: each has its own, and no block decides it */
    bool expires;    /* from `survey`: most keys carry a TTL */
    GString *layout; /* what the journal must keep to make sense of images */
};

/* Those marked optional may be NULL. A target's errors leave its name to the caller. */
typedef bool (*BatchOperation)(Target *target, Connections *connections, const Batch *batch,
                               GError **error);

struct TargetKind {
    size_t size; /* of the struct that begins with a Target */
    bool (*open)(Target *target, Db *db, GError **error);
    void (*close)(Target *target);

    /* Optional: samples the data; ERROR_CONFIG if the configuration does not describe it. */
    bool (*survey)(Target *target, Connections *connections, bool thorough, GError **error);

    /* Optional: fails if `intent` would do harm. Call it before writing, from one thread. */
    bool (*prepare)(Target *target, Connections *connections, Intent intent, GError **error);

    /* Takes over a layout from the journal, in place of `survey`. */
    bool (*adopt)(Target *target, Bytes layout, GError **error);

    /* Submits the tasks that read everything. */
    void (*scan)(Target *target, Reading *reading);

    /* Optional: adds the pairs that it holds for `user`, at either end as far as that is cheap. */
    bool (*gather)(Target *target, Connections *connections, User user, GArray *pairs,
                   GError **error);

    /* Takes no locks. */
    BatchOperation observe;

    /* Turn `have` into `want`, or `image` into `wanted_image`. Both skip entries that are `made` or
     * have a `problem`, and those that changed since `observe`. After ERROR_CONFLICT,
     * ERROR_REJECTED or ERROR_TOO_BIG, a smaller batch may succeed. */
    BatchOperation write, restore;
};

extern const TargetKind TABLE_TARGET, CACHE_TARGET, FLAG_TARGET, COUNTER_TARGET;

/* Binds a target and adds it to `site`. */
Target *target_open(Schema *schema, const Section *section, Db *db, GError **error);

/* schema_open, and target_open for each target. Does not touch Redis. */
Schema *schema_open_with_targets(Config *config, Db *db, SocketCanceller *canceller,
                                 GError **error);

static inline Redis *target_redis(Connections *connections, const Target *target)
{
    return connections_redis(connections, target->index, target->section->db);
}

/* Whether an entry still waits for `write` or `restore`. */
static inline bool entry_is_due(const Entry *entry)
{
    return !entry->made && !entry->problem;
}

static inline Batch batch_part(const Batch *batch, size_t first, size_t count)
{
    return (Batch){batch->entries + first, MIN(count, batch->count - first), batch->storage};
}

Bytes batch_keep(const Batch *batch, Bytes bytes);
