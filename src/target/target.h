/* Something derived from a relation. A target reads and writes what it is told to; settling,
 * guards, retries, the journal and reports are written once, in engine/. */
#pragma once

#include "truth/reading.h"
#include "truth/relation.h"

typedef struct Target Target;

/* One pair in one target; for a counter, one user. */
typedef struct {
    Target *target;
    Pair pair;
    bool crowded; /* much of what its owner has is suspect, so reading all of that is cheaper */

    /* The truth, as in TruthQuery. */
    uint32_t least, most, version;
    GArray *members;

    /* From `observe`. */
    int64_t have;     /* live rows; 1 for a member or a set flag; a counter's value */
    bool absent;      /* the owner has no key, or no counter row */
    bool at_limit;    /* its owner has all the members that it may, so one more displaces another */
    bool too_old;     /* the truth has it, but it is not among those members */
    bool exempt;      /* not ours to judge */
    int64_t lifetime; /* of the key, in milliseconds; 0 is for ever */
    bool needs_all;   /* it is absent, and can only be made with all its members at once */
    Pair spelt;       /* in a remote target: the spellings that it has, or is to get */
    Bytes image;      /* all that the target holds for the pair, enough to bring it back */
    const char *problem; /* why it cannot be changed */

    /* For `write` and `restore`. */
    int64_t want;
    int64_t slack; /* how far a counter may have moved since, for the same change to apply */
    Bytes wanted_image;
    Bytes row_values;     /* see batch_read_row_values */
    bool may_create;      /* an absent key */
    int64_t new_lifetime; /* of a key that is created; `observe` gives the usual one */
    bool made;            /* set by the target once the change is made */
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
    const char *name;
    Schema *schema;
    unsigned index;
    PairTable *source; /* its table, if it has one */
    Meaning meaning;
    Shape shape;
    CacheMode mode;    /* how complete it must be */
    unsigned limit;    /* an owner holds at most so many members, which `review` picks; or 0 */
    GStrv invalidates; /* the patterns of the Redis keys that a change makes stale */
    bool spares_own;  /* a user may hold themselves regardless, as a feed has its reader's own posts
                       */
    bool keyed;       /* an absent owner is made whole or not at all, and repeats mean nothing */
    bool expires;     /* from `survey`: most keys carry a TTL */
    bool found_empty; /* `survey`, or else the last full run, found that nothing matches its name */
    GString *layout;  /* what the journal must keep to make sense of images */
    bool layout_seen; /* that comes from its data, and is no guess */

    /* How it behaves, which is all that the engine knows of it. */
    bool accumulates; /* the application adds to what is there, so an error outlives later writes */
    bool remote;      /* it has a server of its own, which can fail while the database works */
    bool no_rollback; /* a write that fails may have been made all the same */
    bool sharded;     /* it or its truth is spread over servers that share no snapshot */
    bool slow;        /* a look at it can cost far more than the entries asked for */
    bool scans;       /* as much as a whole table, so it is best asked for many at a time */
    uint64_t estimated_size; /* 0 if unknown */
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

    /* Submits the tasks that read everything, or asks for its table. */
    void (*scan)(Target *target, Reading *reading);

    /* Optional: visits the pairs that it holds for `user`, at either end as far as that is cheap.
     * With a `limit`, also those that `user` lacks as their owner. */
    bool (*gather)(Target *target, Connections *connections, User user, PairVisit visit, void *data,
                   GError **error);

    /* With a `limit`: adds the pairs that `owner` lacks, and those that it should not have. */
    bool (*review)(Target *target, Connections *connections, User owner, GArray *missing,
                   GArray *extra, GError **error);

    /* Takes no locks. A count also reads its truth here, so that both are of one moment. */
    BatchOperation observe;

    /* Turn `have` into `want`, or `image` into `wanted_image`. Both skip entries that are `made` or
     * have a `problem`, and those that changed since `observe`. After ERROR_CONFLICT,
     * ERROR_REJECTED or ERROR_TOO_BIG, a smaller batch may succeed. */
    BatchOperation write, restore;
};

/* Binds the table of a target's section. */
PairTable *target_open_table(const Target *target, Db *db, GError **error);

static inline Redis *target_redis(Connections *connections, const Target *target)
{
    return connections_redis(connections, target->index, target->section->db);
}

/* Reads the truth of the entries of any targets, but for those whose `observe` does. It takes
 * shared locks without waiting, so a change that has begun but not committed is ERROR_CONFLICT. */
bool batch_read_truth(Connections *connections, const Batch *batch, GError **error);

/* For the `observe` of a count. */
bool batch_read_counts(Connections *connections, const Batch *batch, GError **error);

/* Sets `row_values` of the entries of one target that are due to be added; see truth_row_values. */
bool batch_read_row_values(Connections *connections, const Batch *batch, const char *columns,
                           GError **error);

/* Packs the keys that a change to the entry makes stale. */
void entry_pack_stale_keys(const Entry *entry, GString *keys);

static inline const Relation *target_relation(const Target *target)
{
    return target->meaning.relation;
}

static inline Entity *target_owners(const Target *target)
{
    return meaning_owners(target->meaning);
}

static inline Entity *target_members(const Target *target)
{
    return meaning_members(target->meaning);
}

/* Whether it has entries for `user` as their owner. */
static inline bool target_takes_owner(const Target *target, User user)
{
    return target->schema->entities->len == 1 || entity_has(target_owners(target), user);
}

/* The entries of `target` that a follow from the owner to the member bears on; returns how many. */
size_t target_entries_of(const Target *target, Pair follow, Pair entries[2]);

static inline Pair target_orient(const Target *target, Pair pair)
{
    return target->shape == SHAPE_UNORDERED && pair.owner > pair.member ? pair_reversed(pair)
                                                                        : pair;
}

/* The one form of a pair among the entries of `target`. */
static inline Pair target_entry_key(const Target *target, Pair pair)
{
    return target_orient(target, pair_canonical(target->schema->ids, pair));
}

/* How much a change counts for: rows or members, or one counter. */
static inline uint64_t change_amount(const Target *target, int64_t have, int64_t want)
{
    return target->shape == SHAPE_COUNT ? have != want : (uint64_t)ABS(have - want);
}

/* How many of the relation's rows a change takes out of a count. */
static inline uint64_t change_lowering(const Target *target, int64_t have, int64_t want)
{
    return target->shape == SHAPE_COUNT && want < have ? (uint64_t)have - (uint64_t)want : 0;
}

static inline bool target_spares(const Target *target, Pair pair)
{
    return target->spares_own && pair.owner == pair.member;
}

/* The amount nearest to `have` that the entry's truth allows. A partial target may hold a pair any
 * number of times. */
static inline int64_t entry_nearest_true(const Entry *entry, int64_t have)
{
    bool any = entry->target->mode == MODE_PARTIAL && entry->most > 0 && have > 0;
    return any ? have : CLAMP(have, (int64_t)entry->least, (int64_t)entry->most);
}

/* The right amount that is nearest to `have`, for an entry that was observed. */
static inline int64_t entry_nearest_right(const Entry *entry, int64_t have)
{
    CacheMode mode = entry->target->mode;
    if (entry->exempt || (entry->absent && mode != MODE_MIRROR) ||
        (mode == MODE_PARTIAL && have == 0))
        return have;
    return entry_nearest_true(entry, have);
}

/* How many of the target's rows, members or counters an observed entry is. */
static inline uint64_t entry_size(const Entry *entry)
{
    return entry->target->shape == SHAPE_COUNT ? !entry->absent : (uint64_t)entry->have;
}

static inline Pair entry_spelling(const Entry *entry)
{
    return entry->target->remote ? entry->spelt : entry->pair;
}

/* The opposite direction, a swapped flag and a lazy mirror show only in a full run. */
static inline bool target_needs_vetting(const Target *target)
{
    return target->meaning.holds != HOLDS_FRIENDS || target->meaning.annotates ||
           (target->expires && target->mode == MODE_MIRROR);
}

/* For messages: what it is made of ("row"), and how a change goes each Way ("add", "remove"). */
typedef struct {
    const char *thing, *verbs[2];
} TargetWords;
TargetWords target_words(const Target *target);

/* "1 -> 2" where 1 follows 2, whichever of them is the owner; or "1" for a counter. */
char *target_describe_pair(const Target *target, Pair pair);

/* Whether an entry still waits for `write` or `restore`. */
static inline bool entry_is_due(const Entry *entry)
{
    return !entry->made && !entry->problem;
}

static inline Batch batch_part(const Batch *batch, size_t first, size_t count)
{
    return (Batch){batch->entries + first, MIN(count, batch->count - first), batch->storage};
}

/* The entries from `first` on that have the same target. Batches are kept in order of target. */
static inline Batch batch_of_target(const Batch *batch, size_t first)
{
    size_t end = first;
    while (end < batch->count && batch->entries[end]->target == batch->entries[first]->target)
        end++;
    return batch_part(batch, first, end - first);
}

Bytes batch_keep(const Batch *batch, Bytes bytes);
