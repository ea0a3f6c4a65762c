/* Which servers hold the keys: the configured one, the master that sentinels name, or the masters
 * of a cluster. */
#pragma once

#include "store/redis/cluster.h"
#include "store/redis/link.h"

typedef struct {
    RedisAddress address;
    char *ip;        /* the cluster's other name for it, if any */
    unsigned number; /* its place in `all`, which never changes */
    bool master;     /* as last discovered */
    RedisLink *link; /* NULL until needed */
} RedisNode;

typedef struct RedisNodes {
    const Server *server;
    unsigned db;
    SocketCanceller *canceller;
    GPtrArray *all;     /* of RedisNode: every one heard of, to ask when the configured is down */
    RedisNode *first;   /* a master; NULL until discovered */
    RedisNode **owners; /* by slot, perhaps NULL; NULL itself unless this is a cluster */
} RedisNodes;

RedisNodes *redis_nodes_new(const Server *server, unsigned db, SocketCanceller *canceller);
void redis_nodes_free(RedisNodes *nodes);

/* The same servers, with no connection yet. */
RedisNodes *redis_nodes_copy(const RedisNodes *nodes);

/* Finds the masters, unless they are known. */
bool redis_nodes_discover(RedisNodes *nodes, GError **error);

/* Closes every connection, so that the next use discovers the masters again. */
void redis_nodes_forget(RedisNodes *nodes);

/* Finds a node by either of its names, or adds it. */
RedisNode *redis_nodes_at(RedisNodes *nodes, const char *host, unsigned port);

/* The node's connection. A new one is made only to a server that says that it is a master. */
RedisLink *redis_nodes_link(RedisNodes *nodes, RedisNode *node, GError **error);

/* Fails unless the server is a master now. */
bool redis_link_confirm_master(RedisLink *link, GError **error);

/* The cluster as this server sees it: an array of ClusterMember. */
GPtrArray *redis_link_members(RedisLink *link, GError **error);
