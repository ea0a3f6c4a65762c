/* Which servers hold the keys: the configured one, the master that sentinels name, or the masters
 * of a cluster. */
#pragma once

#include "store/redis/cluster.h"
#include "store/redis/memory.h"

typedef struct RedisNode {
    RedisAddress address;
    char *ip;        /* the cluster's other name for it, if any */
    unsigned number; /* its place in `all`, which never changes */
    bool master;     /* as last discovered */
    RedisLink *link; /* NULL until needed */

    /* These last as long as the link. */
    uint64_t connection; /* its number among all that were made */
    bool no_touch;       /* reads leave the keys' age and frequency as they are */
    RedisMemory memory;
    struct RedisNode *replica; /* see replica.h; it is not in `all` */
    GError *no_replica;        /* why the search at `searched_at` found none */
    double searched_at;
} RedisNode;

RedisNode *redis_node_new(const char *host, unsigned port);
void redis_node_free(RedisNode *node);

/* Nodes for a list of hosts and sockets from the configuration, which may be NULL. */
GPtrArray *redis_node_list(const char *list, unsigned default_port);

typedef struct RedisNodes {
    const Server *server;
    unsigned db;
    SocketCanceller *canceller;
    GPtrArray *all;       /* of RedisNode: every one heard of, to ask when the configured is down */
    RedisNode *first;     /* a master; NULL until discovered */
    RedisNode **owners;   /* by slot, perhaps NULL; NULL itself unless this is a cluster */
    bool offers_no_touch; /* some server that was met has CLIENT NO-TOUCH */
    bool fields_expire;   /* and lifetimes for the fields of a hash */
    bool cluster_met;     /* some server that was met is part of a cluster */
    uint64_t connections; /* made so far */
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

/* Connects a node that is to be read although it is no master. */
bool redis_nodes_open_replica(RedisNodes *nodes, RedisNode *node, GError **error);

/* Connects, and makes sure that `node->memory` was measured at `since` or later. */
bool redis_nodes_measure(RedisNodes *nodes, RedisNode *node, double since, GError **error);

/* Fails unless the server is a master now. */
bool redis_link_confirm_master(RedisLink *link, GError **error);

/* The cluster as this server sees it: an array of ClusterMember. */
GPtrArray *redis_link_members(RedisLink *link, GError **error);

/* The name to connect to it by. */
const char *redis_member_host(const Server *server, const ClusterMember *member);
