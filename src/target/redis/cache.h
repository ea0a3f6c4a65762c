/* Shared by the targets that are a family of Redis keys: sets and sorted sets (sets.c), and keys
 * with one value, which is a count or stands for a pair (values.c). */
#pragma once

#include "target/redis/format.h"
#include "target/target.h"

/* No command handles more members than this, so none holds Redis up. */
constexpr int CACHE_PIECE = 1000;

/* Where Redis has little room, pieces shrink to this. */
constexpr int CACHE_LEAST_PIECE = 100;

typedef struct {
    Target target;
    KeyFormat key_format;
    MemberFormat member_format; /* of a single value, too */
    Id value;                   /* for a pair's key that is created */
    bool sorted;
    bool single;       /* a key has one value, which is read as its only member */
    GString *field;    /* where that is in a hash; or NULL */
    bool large;        /* too large to search for one member */
    bool none_sampled; /* the survey met no key */
    char **markers;
    GArray *marker_ids; /* of Id: the markers that read as ids */
    PairMap *additions; /* by a hash of the key: the members that it has got from us */
} Cache;

/* The key of a pair as spelt, kept in the batch. */
Bytes cache_key(const Cache *cache, const Batch *batch, Pair pair);
/* The owner that a key names; in a family of pairs, also the member. False if it is no such key. */
bool cache_read_key(const KeyFormat *format, Bytes key, GString *scratch[2], Id ends[2]);

/* SQL for a row's score, or NULL if it has none. */
static inline char *cache_score(const Cache *cache)
{
    const char *score = cache->target.section->score;
    return score ? g_strdup_printf("COALESCE((%s\n) * 1e0, 0)", score) : NULL;
}

/* Before a look. A key that our write has just deleted keeps its own, in case it must come back. */
static inline void cache_reset_lifetime(Entry *entry)
{
    if (!entry->made)
        entry->new_lifetime = (int64_t)(entry->target->section->ttl * 1000);
    else if (entry->image.length > 0)
        entry->new_lifetime = entry->lifetime;
    entry->lifetime = 0;
}

/* A count in any format. `*format` is optional. */
bool count_decode(Bytes value, int64_t *count, MemberFormat *format);

/* Queues the command that reads a single value. */
void cache_queue_value(const Cache *cache, Redis *redis, Bytes key);

bool cache_is_marker_id(const Cache *cache, Id id);
bool cache_is_marker(const Cache *cache, Bytes member);

typedef struct {
    /* `key` is its place among the keys. A member may come twice. */
    void (*member)(void *data, size_t key, Bytes member);
    void (*wrong_type)(void *data, size_t key);
    /* Optional: called between round trips while big sets are read. */
    bool (*between)(void *data, GError **error);
    void *data;
    bool first_piece_only;
} MemberVisitor;

/* Reads the members of `keys` (of Bytes). */
bool cache_read_keys(const Cache *cache, Redis *redis, const GArray *keys,
                     const MemberVisitor *visitor, GError **error);

/* Adds the pairs that the sets of `owner` hold, in any of its spellings. */
bool cache_read_owner(const Cache *cache, Connections *connections, User user, PairVisit visit,
                      void *data, GError **error);

/* How many entries from `first` on, up to a piece, have its owner. */
size_t cache_same_owner(const Batch *batch, size_t first);

/* With a `limit`: has the observed entries that are not among their owner's newest be wrong. */
bool sets_apply_limit(const Cache *cache, Connections *connections, const Batch *batch,
                      GError **error);

/* These fit TargetKind. */
bool cache_open(Target *target, Db *db, GError **error);
void cache_close(Target *target);
bool cache_adopt(Target *target, Bytes layout, GError **error);
void cache_scan(Target *target, Reading *reading);
bool cache_gather(Target *target, Connections *connections, User user, PairVisit visit, void *data,
                  GError **error);
bool cache_survey(Target *target, Connections *connections, bool thorough, GError **error);
bool sets_gather(Target *target, Connections *connections, User user, PairVisit visit, void *data,
                 GError **error);
bool sets_review(Target *target, Connections *connections, User owner, GArray *missing,
                 GArray *extra, GError **error);
bool sets_write(Target *target, Connections *connections, const Batch *batch, GError **error);
bool sets_restore(Target *target, Connections *connections, const Batch *batch, GError **error);
