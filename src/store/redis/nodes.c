#include "store/redis/nodes.h"

#include "base/text.h"

constexpr int SENTINEL_PORT = 26379;

typedef struct {
    bool master, cluster, sentinel, has_no_touch, fields_expire;
} Greeting;

RedisNode *redis_node_new(const char *host, unsigned port)
{
    RedisNode *node = g_new(RedisNode, 1);
    *node = (RedisNode){.address = {g_strdup(host), port}};
    return node;
}

static void node_disconnect(RedisNode *node)
{
    g_clear_pointer(&node->link, redis_link_free);
    g_clear_pointer(&node->replica, redis_node_free);
    g_clear_error(&node->no_replica);
    node->memory = (RedisMemory){};
}

void redis_node_free(RedisNode *node)
{
    if (!node)
        return;
    node_disconnect(node);
    g_free(node->address.host);
    g_free(node->ip);
    g_free(node);
}

GPtrArray *redis_node_list(const char *list, unsigned default_port)
{
    GPtrArray *nodes = g_ptr_array_new_with_free_func((GDestroyNotify)redis_node_free);
    g_auto(GStrv) entries = g_strsplit_set(list ? list : "", ", ", -1);
    for (char **entry = entries; *entry; entry++) {
        if (!**entry)
            continue;
        unsigned port = default_port;
        g_autofree char *host = server_split_address(*entry, &port);
        g_ptr_array_add(nodes,
                        **entry == '/' ? redis_node_new(*entry, 0) : redis_node_new(host, port));
    }
    return nodes;
}

RedisNodes *redis_nodes_new(const Server *server, unsigned db, SocketCanceller *canceller)
{
    RedisNodes *nodes = g_new(RedisNodes, 1);
    *nodes = (RedisNodes){server, db, canceller, .all = redis_node_list(NULL, 0)};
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
        node_disconnect(node);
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
    RedisNode *node = redis_node_new(host, port);
    node->number = nodes->all->len;
    g_ptr_array_add(nodes->all, node);
    return node;
}

/* "" if there is none. The pairs end at `modules`, whose list was flattened. */
static const char *hello_field(char **fields, const char *name)
{
    for (; fields[0] && fields[1] && !g_str_equal(*fields, "modules"); fields += 2)
        if (g_str_equal(*fields, name))
            return fields[1];
    return "";
}

/* HELLO tells what ROLE and INFO would, and no ACL forbids it. */
static bool link_greet(RedisLink *link, Greeting *greeting, GError **error)
{
    g_auto(GStrv) fields = redis_link_ask(link, error, "HELLO", "2", NULL);
    *greeting = (Greeting){};
    if (!fields)
        return false;
    const char *role = hello_field(fields, "role"), *mode = hello_field(fields, "mode");
    const char *version = hello_field(fields, "version");
    bool valkey = g_str_equal(hello_field(fields, "server"), "valkey");
    *greeting = (Greeting){.master = g_str_equal(role, "master"),
                           .cluster = g_str_equal(mode, "cluster"),
                           .sentinel = g_str_equal(mode, "sentinel"),
                           .has_no_touch = strverscmp(version, "7.2") >= 0,
                           .fields_expire = strverscmp(version, valkey ? "9" : "7.4") >= 0};
    if (greeting->sentinel)
        return true;
    if (!g_ascii_isdigit(*version) || !(greeting->master || g_str_equal(role, "replica")) ||
        !(greeting->cluster || g_str_equal(mode, "standalone")))
        return redis_link_reject(link, error, "HELLO");
    g_autofree char *shown = text_printable(version, strlen(version));
    return strverscmp(version, REDIS_LEAST_VERSION) >= 0 ||
           redis_link_fail(link, error, ERROR_FAILED, "version %s " REDIS_TOO_OLD, shown);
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
    if (!reply)
        return NULL;
    g_autoptr(GPtrArray) members = reply[0] && !reply[1] ? cluster_members_parse(reply[0]) : NULL;
    for (unsigned i = 0; members && i < members->len; i++)
        if (((const ClusterMember *)members->pdata[i])->myself)
            return g_steal_pointer(&members);
    redis_link_reject(link, error, "CLUSTER NODES");
    return NULL;
}

static RedisLink *node_open(RedisNodes *nodes, const RedisNode *node, Greeting *greeting,
                            GError **error)
{
    const Server *server = nodes->server;
    g_autoptr(RedisLink) link = redis_link_open(server, node->address, server->user,
                                                server->password, nodes->canceller, error);
    if (!link || !link_greet(link, greeting, error))
        return NULL;
    nodes->offers_no_touch |= greeting->has_no_touch;
    nodes->fields_expire |= greeting->fields_expire;
    nodes->cluster_met |= greeting->cluster;
    return g_steal_pointer(&link);
}

/* Readies a new connection for data, and gives it to the node. */
static bool node_adopt(RedisNodes *nodes, RedisNode *node, RedisLink **link,
                       const Greeting *greeting, GError **error)
{
    g_autoptr(GError) cause = NULL;
    node->no_touch =
        greeting->has_no_touch && redis_link_order(*link, &cause, "CLIENT", "NO-TOUCH", "ON", NULL);
    if (cause && !redis_is_denial(cause))
        return fail_with(error, &cause);
    g_autofree char *number = g_strdup_printf("%u", nodes->db);
    if (nodes->db > 0 && !redis_link_order(*link, error, "SELECT", number, NULL))
        return false;
    node->link = g_steal_pointer(link);
    node->connection = ++nodes->connections;
    return true;
}

RedisLink *redis_nodes_link(RedisNodes *nodes, RedisNode *node, GError **error)
{
    if (node->link)
        return node->link;
    Greeting greeting;
    g_autoptr(RedisLink) link = node_open(nodes, node, &greeting, error);
    return link && link_require_master(link, &greeting, error) &&
                   node_adopt(nodes, node, &link, &greeting, error)
               ? node->link
               : NULL;
}

bool redis_nodes_open_replica(RedisNodes *nodes, RedisNode *node, GError **error)
{
    Greeting greeting;
    g_autoptr(RedisLink) link = node_open(nodes, node, &greeting, error);
    return link && (!greeting.cluster || redis_link_order(link, error, "READONLY", NULL)) &&
           node_adopt(nodes, node, &link, &greeting, error);
}

bool redis_nodes_measure(RedisNodes *nodes, RedisNode *node, double since, GError **error)
{
    RedisLink *link = redis_nodes_link(nodes, node, error);
    return link && redis_memory_measure(&node->memory, link, nodes->db, since, error);
}

const char *redis_member_host(const Server *server, const ClusterMember *member)
{
    /* Certificates are mostly made out to names. */
    return member->hostname && server_needs_tls(server, member->ip) ? member->hostname : member->ip;
}

static RedisNode *nodes_add_member(RedisNodes *nodes, const ClusterMember *member,
                                   const RedisNode *seed)
{
    if (!*member->ip)
        return redis_nodes_at(nodes, seed->address.host, seed->address.port ? member->port : 0);
    RedisNode *node = redis_nodes_at(nodes, redis_member_host(nodes->server, member), member->port);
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
    if (!link_require_master(link, &greeting, error) ||
        !node_adopt(nodes, node, &link, &greeting, error))
        return false;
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
    if (!reply[0])
        return redis_link_fail(link, error, ERROR_FAILED,
                               "this sentinel watches no master named \"%s\": check master in "
                               "[redis]",
                               server->master);
    guint64 port;
    if (g_strv_length(reply) != 2 || !*reply[0] ||
        !g_ascii_string_to_unsigned(reply[1], 10, 1, UINT16_MAX, &port, NULL))
        return redis_link_reject(link, error, "SENTINEL");
    return nodes_ask_server(nodes, redis_nodes_at(nodes, reply[0], (unsigned)port), error);
}

/* Adds the configured addresses, which come first in `all`. Returns how many nodes they are. */
static unsigned nodes_add_configured(RedisNodes *nodes)
{
    const Server *server = nodes->server;
    if (server->socket && !server->sentinels)
        return redis_nodes_at(nodes, server->socket, 0)->number + 1;
    g_autoptr(GPtrArray) listed = server->sentinels
                                      ? redis_node_list(server->sentinels, SENTINEL_PORT)
                                      : redis_node_list(server->host ? server->host : "127.0.0.1",
                                                        server->port ? server->port : REDIS_PORT);
    unsigned count = 0;
    for (unsigned i = 0; i < listed->len; i++) {
        RedisAddress address = ((const RedisNode *)listed->pdata[i])->address;
        const RedisNode *node = redis_nodes_at(nodes, address.host, address.port);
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
