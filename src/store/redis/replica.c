#include "store/redis/replica.h"

#include "base/clock.h"
#include "store/redis/info.h"

constexpr double MOST_LAG_SECONDS = 5.0;
constexpr double SEARCH_PAUSE_SECONDS = 10.0;
constexpr int POLL_MICROSECONDS = 1000;

/* A place in a master's stream of changes. */
typedef struct {
    const char *stream;
    int64_t offset;
} Position;

/* Fails unless the field has this value. */
static bool info_require(const RedisInfo *info, const char *name, const char *value, ErrorCode code,
                         const char *otherwise, GError **error)
{
    const char *text = redis_info_text(info, name, error);
    return text &&
           (g_str_equal(text, value) || redis_link_fail(info->link, error, code, "%s", otherwise));
}

static bool replica_read_offset(RedisLink *link, const char *stream, int64_t *offset,
                                GError **error)
{
    g_autoptr(RedisInfo) info = redis_info_ask(link, "replication", error);
    return info && info_require(info, "role", "slave", ERROR_FAILED, "it is no replica", error) &&
           info_require(info, "slave_read_only", "1", ERROR_FAILED,
                        "it allows writes, so its data may differ", error) &&
           info_require(info, "master_link_status", "up", ERROR_CONNECTION,
                        "it has lost its master", error) &&
           info_require(info, "master_replid", stream, ERROR_FAILED, "it copies another master",
                        error) &&
           redis_info_number(info, "slave_repl_offset", offset, error);
}

static bool replica_catch_up(const Server *server, RedisLink *link, Position position,
                             GError **error)
{
    double patience = MIN(server->timeout, MOST_LAG_SECONDS), began = clock_monotonic();
    for (int64_t offset; replica_read_offset(link, position.stream, &offset, error);) {
        double waited = clock_monotonic() - began;
        if (offset >= position.offset)
            return true;
        if (waited > patience)
            return redis_link_fail(link, error, ERROR_CONNECTION,
                                   "it is over %g s behind its master", patience);
        g_usleep(POLL_MICROSECONDS + (gulong)(waited * G_USEC_PER_SEC / 4));
    }
    return false;
}

/* The master's own list: "slave0:ip=10.0.0.2,port=6379,state=online,...". */
static bool candidates_add_listed(GPtrArray *candidates, const RedisInfo *info, GError **error)
{
    int64_t count;
    if (!redis_info_number(info, "connected_slaves", &count, error))
        return false;
    for (int64_t i = 0; i < count; i++) {
        g_autofree char *name = g_strdup_printf("slave%" G_GINT64_FORMAT, i);
        if (!redis_info_has(info, name)) /* one that is still in its handshake is only counted */
            break;
        g_autoptr(GHashTable) parts = g_uri_parse_params(redis_info_text(info, name, NULL), -1, ",",
                                                         G_URI_PARAMS_PARSE_RELAXED, NULL);
        const char *ip = parts ? g_hash_table_lookup(parts, "ip") : NULL;
        const char *digits = parts ? g_hash_table_lookup(parts, "port") : NULL;
        guint64 port;
        if (!ip || !digits || !g_ascii_string_to_unsigned(digits, 10, 0, UINT16_MAX, &port, NULL))
            return redis_info_reject(info, name, error);
        if (port > 0)
            g_ptr_array_add(candidates, redis_node_new(ip, (unsigned)port));
    }
    return true;
}

/* A cluster knows the addresses that are meant for clients, and the names on certificates. */
static bool candidates_add_members(GPtrArray *candidates, const RedisNodes *nodes,
                                   const RedisNode *master, GError **error)
{
    g_autoptr(GPtrArray) members = redis_link_members(master->link, error);
    const char *id = NULL;
    for (unsigned i = 0; members && i < members->len; i++)
        if (((const ClusterMember *)members->pdata[i])->myself)
            id = ((const ClusterMember *)members->pdata[i])->id;
    for (unsigned i = 0; id && i < members->len; i++) {
        const ClusterMember *member = members->pdata[i];
        if (g_str_equal(member->master_id, id) && !member->failing)
            g_ptr_array_add(candidates,
                            redis_node_new(redis_member_host(nodes->server, member), member->port));
    }
    return members != NULL;
}

static bool replica_search(RedisNodes *nodes, RedisNode *master, const RedisInfo *info,
                           Position position, GError **error)
{
    const Server *server = nodes->server;
    g_autoptr(GPtrArray) candidates = redis_node_list(server->replicas, REDIS_PORT);
    if (!server->replicas &&
        !(nodes->owners ? candidates_add_members(candidates, nodes, master, error)
                        : candidates_add_listed(candidates, info, error)))
        return false;
    g_autoptr(GError) best = NULL;
    for (unsigned i = 0; i < candidates->len; i++) {
        RedisNode *node = candidates->pdata[i];
        g_autoptr(GError) cause = NULL;
        if (redis_nodes_open_replica(nodes, node, &cause) &&
            replica_catch_up(server, node->link, position, &cause)) {
            master->replica = g_ptr_array_steal_index(candidates, i);
            return true;
        }
        if (!error_is(best, ERROR_CONNECTION)) {
            g_clear_error(&best);
            best = g_steal_pointer(&cause);
        }
    }
    if (!best)
        return fail(error, ERROR_REFUSED, "it lists no replica");
    return fail(error, error_is(best, ERROR_CONNECTION) ? ERROR_CONNECTION : ERROR_REFUSED,
                "no replica can be read (%s)", best->message);
}

static bool replica_renew(RedisNodes *nodes, RedisNode *master, GError **error)
{
    g_autoptr(RedisInfo) info = redis_info_ask(master->link, "replication", error);
    Position position = {info ? redis_info_text(info, "master_replid", error) : NULL, 0};
    if (!position.stream ||
        !info_require(info, "role", "master", ERROR_CONNECTION, "it is no longer a master",
                      error) ||
        !redis_info_number(info, "master_repl_offset", &position.offset, error))
        return false;
    if (master->replica && replica_catch_up(nodes->server, master->replica->link, position, NULL))
        return true;
    return replica_search(nodes, master, info, position, error);
}

bool redis_replica_prepare(RedisNodes *nodes, RedisNode *master, GError **error)
{
    RedisNode *old = master->replica;
    /* A search can take as long as a timeout, so one that failed is not repeated at once. */
    if (!master->no_replica || clock_monotonic() > master->searched_at + SEARCH_PAUSE_SECONDS) {
        g_clear_error(&master->no_replica);
        if (!replica_renew(nodes, master, &master->no_replica))
            master->replica = NULL;
        master->searched_at = clock_monotonic();
    }
    if (old != master->replica)
        redis_node_free(old);
    if (master->no_replica)
        g_propagate_error(error, g_error_copy(master->no_replica));
    return master->replica != NULL;
}
