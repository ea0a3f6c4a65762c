/* Shared by the files of the cache target: a family of Redis sets or sorted sets, one an owner. */
#pragma once

#include "target/redis/format.h"
#include "target/target.h"

/* No command handles more members than this, so none holds Redis up. */
#define CACHE_PIECE 1000

/* Where Redis has little room, pieces shrink to this. */
#define CACHE_LEAST_PIECE 100

typedef struct {
    Target target;
    KeyFormat key_format;
    MemberFormat member_format;
    bool sorted;
    bool large;        /* too large to search for one member */
    bool none_sampled; /* the survey met no key */
    char **markers;
    GArray *marker_ids; /* of Id: the markers that read as ids */
} Cache;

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

/* How many entries from `first` on, up to a piece, have its owner. */
size_t cache_same_owner(const Batch *batch, size_t first);

/* These fit TargetKind. */
void cache_scan(Target *target, Reading *reading);
bool cache_gather(Target *target, Connections *connections, User user, PairVisit visit, void *data,
                  GError **error);
bool cache_survey(Target *target, Connections *connections, bool thorough, GError **error);
bool cache_write(Target *target, Connections *connections, const Batch *batch, GError **error);
bool cache_restore(Target *target, Connections *connections, const Batch *batch, GError **error);
