/* Pipelines to Redis: one server, the master that sentinels name, or a cluster. One thread at a
 * time uses a handle. */
#pragma once

#include "base/bytes.h"
#include "base/socket_canceller.h"
#include "config/config.h"
#include "store/redis/memory.h"

typedef struct Redis Redis;

/* Connects on first use, and again after a failure. `server` must outlive the handle. */
Redis *redis_new(const Server *server, unsigned db, SocketCanceller *canceller);
void redis_free(Redis *redis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Redis, redis_free)

/* The servers behind a handle. */
const struct RedisNodes *redis_nodes_of(const Redis *redis);

/* Queues a command, copying its words. `words[key]` routes it in a cluster; with `key` 0 it goes to
 * any one master. Commands for one key run in order. */
void redis_queue(Redis *redis, const Bytes *words, size_t count, size_t key, RedisReply reply);

static inline void redis_queue_lifetime(Redis *redis, Bytes key)
{
    redis_queue(redis, (Bytes[]){bytes_of("PTTL"), key}, 2, 1, (RedisReply){REPLY_LIFETIME, 0});
}

/* What to do on a master where a read would make a cold key look fresh, and so push others out. */
typedef enum {
    REDIS_MASTER,   /* ask it all the same: for writes, and commands that touch no key */
    REDIS_FEW_KEYS, /* ask its replica if it has one */
    REDIS_ANY_KEYS, /* ask its replica, or fail: with ERROR_REFUSED unless one may yet come */
} RedisAccess;

/* Sends the queue in pieces whose replies the server has room for, visits every value without
 * allocating for it, and empties the queue. `visit` is optional. A command's values come together,
 * but commands may come in any order. Cluster redirections are followed.
 *
 * A reply without the form that it was queued with fails the call, perhaps after some visits. So
 * does an error that the form does not allow: with ERROR_CONNECTION if it may pass (cut, timeout,
 * LOADING, READONLY, CLUSTERDOWN, BUSY), else with ERROR_FAILED. */
bool redis_flush(Redis *redis, RedisAccess access, RedisVisit visit, void *data, GError **error);

/* How many members the master with the least room may be asked for at once. */
bool redis_members_that_fit(Redis *redis, size_t *members, GError **error);

/* The memory of the master that has `key`, measured at `since` or later. It is the handle's own,
 * and a later call may renew it. */
RedisMemory *redis_memory_for(Redis *redis, Bytes key, double since, GError **error);

/* Tells apart the connections that gave the last reply: a cursor means nothing on another. */
uint64_t redis_last_answerer(const Redis *redis);

/* Adds the numbers of the databases that hold keys to an array of unsigned. */
bool redis_list_databases(Redis *redis, GArray *numbers, GError **error);

/* A walk over the keys that match a glob pattern, on every master. It sees every key that exists
 * throughout, perhaps more than once, also across a restart, a failover or a resharding. Threads
 * may take turns at one walk, each with its own handle. It makes connections of its own, like those
 * of the first handle that it is given: free it before that handle's breaker. */
typedef struct RedisWalk RedisWalk;

RedisWalk *redis_walk_new(Bytes pattern);
void redis_walk_free(RedisWalk *walk);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RedisWalk, redis_walk_free)

bool redis_walk_is_done(const RedisWalk *walk);

/* Looks at about `effort` keys and adds the matching ones to `keys` by pack_bytes. After a failure
 * the step can be tried again, and the walk starts over. */
bool redis_walk_step(RedisWalk *walk, Redis *redis, unsigned effort, GString *keys, GError **error);
