#include "store/redis/nodes.h"

#define REDIS_PORT 6379
#define SENTINEL_PORT 26379

typedef struct {
    bool master, cluster, sentinel, has_no_touch;
} Greeting;

static void node_free(void *data)
{
    RedisNode *node = data;
    redis_link_free(node->link);
    g_free(node->address.host);
    g_free(node->ip);
    g_free(node);
}

RedisNodes *redis_nodes_new(const Server *server, unsigned db, SocketCanceller *canceller)
{
    RedisNodes *nodes = g_new(RedisNodes, 1);
    *nodes = (RedisNodes){server, db, canceller, .all = g_ptr_array_new_with_free_func(node_free)};
    return nodes;
}

void redis_nodes_free(RedisNodes *nodes)
{
    if (!nodes)
        return;
    g_ptr_array_unref(nodes->all);
    g_free(nodes->owners);
    g_free(nodes);
}

RedisNodes *redis_nodes_copy(const RedisNodes *nodes)
{
    RedisNodes *copy = redis_nodes_new(nodes->server, nodes->db, nodes->canceller);
    for (unsigned i = 0; i < nodes->all->len; i++) {
        const RedisNode *node = nodes->all->pdata[i];
        redis_nodes_at(copy, node->address.host, node->address.port);
    }
    return copy;
}

void redis_nodes_forget(RedisNodes *nodes)
{
    for (unsigned i = 0; i < nodes->all->len; i++) {
        RedisNode *node = nodes->all->pdata[i];
        g_clear_pointer(&node->link, redis_link_free);
        node->master = false;
    }
    nodes->first = NULL;
    g_clear_pointer(&nodes->owners, g_free);
}

RedisNode *redis_nodes_at(RedisNodes *nodes, const char *host, unsigned port)
{
    /* Backwards, to prefer the name that the cluster announces to a configured address. */
    for (unsigned i = nodes->all->len; i-- > 0;) {
        RedisNode *node = nodes->all->pdata[i];
        if (node->address.port == port &&
            (g_str_equal(node->address.host, host) || g_strcmp0(node->ip, host) == 0))
            return node;
    }
    RedisNode *node = g_new(RedisNode, 1);
    *node = (RedisNode){.address = {g_strdup(host), port}, .number = nodes->all->len};
    g_ptr_array_add(nodes->all, node);
    return node;
}

/* HELLO tells what ROLE and INFO would, and no ACL forbids it. */
static bool link_greet(RedisLink *link, Greeting *greeting, GError **error)
{
    g_auto(GStrv) fields = redis_link_ask(link, error, "HELLO", "2", NULL);
    *greeting = (Greeting){0};
    for (char **field = fields; field && field[0] && field[1]; field += 2) {
        const char *value = field[1];
        if (g_str_equal(*field, "role")) {
            greeting->master = g_str_equal(value, "master");
        } else if (g_str_equal(*field, "mode")) {
            greeting->cluster = g_str_equal(value, "cluster");
            greeting->sentinel = g_str_equal(value, "sentinel");
        } else if (g_str_equal(*field, "version")) {
            greeting->has_no_touch = strverscmp(value, "7.2") >= 0;
        }
    }
    return fields != NULL;
}

static bool link_require_master(const RedisLink *link, const Greeting *greeting, GError **error)
{
    if (greeting->sentinel)
        return redis_link_fail(link, error, ERROR_FAILED,
                               "this is a sentinel: in [redis], set sentinels and master instead");
    return greeting->master ||
           redis_link_fail(link, error, ERROR_CONNECTION,
                           "this is a replica, whose data may be stale: only a master is used");
}

bool redis_link_confirm_master(RedisLink *link, GError **error)
{
    Greeting greeting;
    return link_greet(link, &greeting, error) && link_require_master(link, &greeting, error);
}

GPtrArray *redis_link_members(RedisLink *link, GError **error)
{
    g_auto(GStrv) reply = redis_link_ask(link, error, "CLUSTER", "NODES", NULL);
    GPtrArray *members = reply && reply[0] ? cluster_members_parse(reply[0]) : NULL;
    if (reply && !members)
        redis_link_fail(link, error, ERROR_FAILED, "cannot read its answer to CLUSTER NODES");
    return members;
}

static RedisLink *node_open(const RedisNodes *nodes, const RedisNode *node, Greeting *greeting,
                            GError **error)
{
    const Server *server = nodes->server;
    g_autoptr(RedisLink) link = redis_link_open(server, node->address, server->user,
                                                server->password, nodes->canceller, error);
    return link && link_greet(link, greeting, error) ? g_steal_pointer(&link) : NULL;
}

/* Readies a new connection for data. */
static bool link_prepare(RedisLink *link, const Greeting *greeting, unsigned db, GError **error)
{
    if (!link_require_master(link, greeting, error))
        return false;
    if (greeting->has_no_touch) {
        /* Our reads should not keep cold keys from eviction. An ACL that forbids it is no fault. */
        g_autoptr(GError) cause = NULL;
        g_strfreev(redis_link_ask(link, &cause, "CLIENT", "NO-TOUCH", "ON", NULL));
        if (error_is(cause, ERROR_CONNECTION))
            return fail_with(error, &cause);
    }
    if (db == 0)
        return true;
    g_autofree char *number = g_strdup_printf("%u", db);
    g_auto(GStrv) reply = redis_link_ask(link, error, "SELECT", number, NULL);
    return reply != NULL;
}

RedisLink *redis_nodes_link(RedisNodes *nodes, RedisNode *node, GError **error)
{
    if (!node->link) {
        Greeting greeting;
        g_autoptr(RedisLink) link = node_open(nodes, node, &greeting, error);
        if (link && link_prepare(link, &greeting, nodes->db, error))
            node->link = g_steal_pointer(&link);
    }
    return node->link;
}

static RedisNode *nodes_add_member(RedisNodes *nodes, const ClusterMember *member,
                                   const RedisNode *seed)
{
    if (!*member->ip)
        return redis_nodes_at(nodes, seed->address.host, seed->address.port ? member->port : 0);
    /* Certificates are mostly made out to names. */
    bool by_name = member->hostname && server_needs_tls(nodes->server, member->ip);
    RedisNode *node = redis_nodes_at(nodes, by_name ? member->hostname : member->ip, member->port);
    g_free(node->ip);
    node->ip = g_strdup(member->ip);
    return node;
}

static bool nodes_map_cluster(RedisNodes *nodes, const RedisNode *seed, RedisLink *link,
                              GError **error)
{
    g_autoptr(GPtrArray) members = redis_link_members(link, error);
    if (!members)
        return false;
    nodes->owners = g_new0(RedisNode *, CLUSTER_SLOTS);
    for (unsigned i = 0; i < members->len; i++) {
        const ClusterMember *member = members->pdata[i];
        RedisNode *node = nodes_add_member(nodes, member, seed);
        /* A master with no slots may be importing its first, or be what a failover left behind. */
        node->master |= member->master && (member->owned->len > 0 || !member->failing);
        for (unsigned j = 0; j < member->owned->len; j++) {
            SlotRange range = g_array_index(member->owned, SlotRange, j);
            for (unsigned slot = range.first; slot <= range.last; slot++)
                nodes->owners[slot] = node;
            nodes->first = node;
        }
    }
    return nodes->first ||
           redis_link_fail(link, error, ERROR_CONNECTION, "its cluster has no slots assigned");
}

static bool nodes_ask_server(RedisNodes *nodes, RedisNode *node, GError **error)
{
    Greeting greeting;
    g_autoptr(RedisLink) link = node_open(nodes, node, &greeting, error);
    if (!link)
        return false;
    if (greeting.cluster)
        return nodes_map_cluster(nodes, node, link, error);
    if (!link_prepare(link, &greeting, nodes->db, error))
        return false;
    node->link = g_steal_pointer(&link);
    node->master = true;
    nodes->first = node;
    return true;
}

static bool nodes_ask_sentinel(RedisNodes *nodes, RedisNode *sentinel, GError **error)
{
    const Server *server = nodes->server;
    g_autoptr(RedisLink) link = redis_link_open(server, sentinel->address, NULL,
                                                server->sentinel_password, nodes->canceller, error);
    g_auto(GStrv) reply = link ? redis_link_ask(link, error, "SENTINEL", "GET-MASTER-ADDR-BY-NAME",
                                                server->master, NULL)
                               : NULL;
    if (!reply) {
        g_prefix_error(error, "asking a sentinel, with sentinel_password if that is set: ");
        return false;
    }
    guint64 port;
    if (!reply[0] || !reply[1] ||
        !g_ascii_string_to_unsigned(reply[1], 10, 1, UINT16_MAX, &port, NULL))
        return redis_link_fail(link, error, ERROR_FAILED,
                               "this sentinel watches no master named \"%s\": check master in "
                               "[redis]",
                               server->master);
    return nodes_ask_server(nodes, redis_nodes_at(nodes, reply[0], (unsigned)port), error);
}

/* Adds the configured addresses, which come first in `all`. Returns how many nodes they are. */
static unsigned nodes_add_configured(RedisNodes *nodes)
{
    const Server *server = nodes->server;
    if (server->socket && !server->sentinels)
        return redis_nodes_at(nodes, server->socket, 0)->number + 1;
    const char *list = server->sentinels ? server->sentinels : server->host;
    g_auto(GStrv) entries = g_strsplit_set(list ? list : "127.0.0.1", ", ", -1);
    unsigned count = 0;
    for (char **entry = entries; *entry; entry++) {
        if (!**entry)
            continue;
        unsigned port = server->sentinels ? SENTINEL_PORT
                        : server->port    ? server->port
                                          : REDIS_PORT;
        g_autofree char *host = server_split_address(*entry, &port);
        const RedisNode *node =
            **entry == '/' ? redis_nodes_at(nodes, *entry, 0) : redis_nodes_at(nodes, host, port);
        count = MAX(count, node->number + 1);
    }
    return count;
}

bool redis_nodes_discover(RedisNodes *nodes, GError **error)
{
    if (nodes->first)
        return true;
    bool sentinels = nodes->server->sentinels != NULL;
    unsigned configured = nodes_add_configured(nodes);
    /* Any node of a cluster knows the rest, but a master that sentinels once named may be deposed
     * without knowing it. */
    unsigned count = sentinels ? configured : nodes->all->len;
    g_autoptr(GError) worst = NULL;
    for (unsigned i = 0; i < count; i++) {
        g_autoptr(GError) cause = NULL;
        if ((sentinels ? nodes_ask_sentinel : nodes_ask_server)(nodes, nodes->all->pdata[i],
                                                                &cause))
            return true;
        redis_nodes_forget(nodes);
        if (!worst || (error_is(worst, ERROR_CONNECTION) && !error_is(cause, ERROR_CONNECTION))) {
            g_clear_error(&worst);
            worst = g_steal_pointer(&cause);
        }
    }
    return worst ? fail_with(error, &worst)
                 : fail(error, ERROR_CONFIG,
                        "[redis] names no server: set socket, host or sentinels");
}
