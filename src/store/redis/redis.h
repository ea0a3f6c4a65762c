/* Pipelines to Redis: one server, the master that sentinels name, or a cluster. One thread at a
 * time uses a handle. */
#pragma once

#include "base/bytes.h"
#include "base/socket_canceller.h"
#include "config/config.h"
#include "store/redis/value.h"

typedef struct Redis Redis;

/* Connects on first use, and again after a failure. `server` must outlive the handle. */
Redis *redis_new(const Server *server, unsigned db, SocketCanceller *canceller);
void redis_free(Redis *redis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Redis, redis_free)

/* The servers behind a handle. */
const struct RedisNodes *redis_nodes_of(const Redis *redis);

/* Queues a command, copying its words. `words[key]` routes it in a cluster; with `key` 0 it goes to
 * any one master. Commands for one key run in order. */
void redis_queue(Redis *redis, const Bytes *words, size_t count, size_t key);

/* Sends the queue in bounded pieces, visits every value without allocating for it, and empties the
 * queue. A command's values come together, but commands may come in any order. Cluster redirections
 * are followed. An error that concerns one command (WRONGTYPE, OOM, a script's) is a value. Trouble
 * with the server itself fails the call, perhaps after some visits: ERROR_CONNECTION if it may pass
 * (cut, timeout, LOADING, READONLY, CLUSTERDOWN, BUSY), else ERROR_FAILED (password, NOPERM, TLS).
 */
bool redis_flush(Redis *redis, RedisVisit visit, void *data, GError **error);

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
