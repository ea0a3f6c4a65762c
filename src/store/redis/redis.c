/* The queue, and whether its reads go to masters or to their replicas. */
#include "store/redis/redis.h"

#include "store/redis/info.h"
#include "store/redis/pipeline.h"
#include "store/redis/replica.h"

/* Members are taken for the longest ids until some have been seen. */
constexpr int FIRST_MEMBER_SIZE = 1024;

Redis *redis_new(const Server *server, unsigned db, SocketCanceller *canceller)
{
    Redis *redis = g_new(Redis, 1);
    *redis = (Redis){
        .nodes = redis_nodes_new(server, db, canceller),
        .text = g_string_new(NULL),
        .piece = g_string_new(NULL),
        .commands = g_array_new(FALSE, FALSE, sizeof(Command)),
        .member_size = FIRST_MEMBER_SIZE,
    };
    return redis;
}

void redis_free(Redis *redis)
{
    if (!redis)
        return;
    redis_nodes_free(redis->nodes);
    g_string_free(redis->text, TRUE);
    g_string_free(redis->piece, TRUE);
    g_array_unref(redis->commands);
    g_free(redis);
}

const RedisNodes *redis_nodes_of(const Redis *redis)
{
    return redis->nodes;
}

uint64_t redis_last_answerer(const Redis *redis)
{
    return redis->answerer;
}

void redis_queue(Redis *redis, const Bytes *words, size_t count, size_t key, RedisReply reply)
{
    Command command = {.start = redis->text->len, .key_length = words[key].length, .reply = reply};
    size_t key_offset = redis_command_append(redis->text, words, count, key);
    command.key = key ? key_offset : 0;
    command.length = redis->text->len - command.start;
    g_array_append_val(redis->commands, command);
}

static bool master_minds_reads(const RedisNodes *nodes, const RedisNode *master)
{
    return !master->no_touch && !nodes->server->touch_keys &&
           redis_memory_minds_use(&master->memory);
}

static bool master_refuse(const RedisNodes *nodes, const RedisNode *master, const GError *cause,
                          GError **error)
{
    return redis_link_fail(
        master->link, error, (ErrorCode)cause->code,
        "left unread: it is nearly full and evicts by use, so a read would keep cold keys in place "
        "of the application's, and %s. %s, give it a read-only replica (replicas in [redis]), keep "
        "a quarter of maxmemory free, or accept that with touch_keys = yes in [redis]",
        cause->message,
        nodes->offers_no_touch ? "Allow +client|no-touch in the user's ACL"
                               : "Upgrade to Redis 7.2 or later");
}

static void take_lifetime(const RedisValue *value, void *data)
{
    ((int64_t *)data)[value->command] = value->integer;
}

/* Marks the commands whose key a master could evict. PTTL tells that without touching the key, and
 * also follows a key that is being moved to another master, of which a replica knows nothing. */
static bool queue_mark_evictable(Redis *redis, GError **error)
{
    RedisNodes *nodes = redis->nodes;
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GArray) commands = g_array_new(FALSE, FALSE, sizeof(Command));
    g_autoptr(GPtrArray) asked = g_ptr_array_new();
    Redis probe = {nodes, text, redis->piece, commands, 0, 0};
    double since = redis_recently();
    for (size_t i = 0; i < redis->commands->len; i++) {
        Command *command = command_at(redis, i);
        RedisNode *master = command_master(redis, command);
        if (!redis_nodes_measure(nodes, master, since, error))
            return false;
        if (!master_minds_reads(nodes, master))
            continue;
        redis_queue_lifetime(&probe, command_key(redis, command));
        g_ptr_array_add(asked, command);
    }
    g_autofree int64_t *lifetimes = g_new0(int64_t, asked->len + 1);
    if (asked->len > 0 && !pipelines_run(&probe, take_lifetime, lifetimes, error))
        return false;
    for (unsigned i = 0; i < asked->len; i++) {
        Command *command = asked->pdata[i];
        RedisNode *master = command_master(redis, command);
        bool kept = lifetimes[i] == LIFETIME_FOR_EVER && master->memory.evicts_only_expiring;
        /* A key that has just been moved is fresh anyway. */
        if (lifetimes[i] != LIFETIME_NO_KEY && !kept && !command_at(&probe, i)->importer &&
            master_minds_reads(nodes, master))
            command->copied = master;
    }
    return true;
}

/* Sends the reads that a master would mind to its replica. */
static bool queue_spare_masters(Redis *redis, RedisAccess access, GError **error)
{
    if (!queue_mark_evictable(redis, error))
        return false;
    g_autofree bool *prepared = g_new0(bool, redis->nodes->all->len);
    for (size_t i = 0; i < redis->commands->len; i++) {
        Command *command = command_at(redis, i);
        RedisNode *master = command->copied;
        if (!master)
            continue;
        g_autoptr(GError) cause = NULL;
        if (!prepared[master->number] && !redis_replica_prepare(redis->nodes, master, &cause) &&
            access == REDIS_ANY_KEYS)
            return master_refuse(redis->nodes, master, cause, error);
        prepared[master->number] = true;
        if (!master->replica)
            command->copied = NULL;
    }
    return true;
}

/* After a failure the servers may have changed roles. */
static bool redis_conclude(Redis *redis, bool succeeded)
{
    if (!succeeded)
        redis_nodes_forget(redis->nodes);
    return succeeded;
}

bool redis_flush(Redis *redis, RedisAccess access, RedisVisit visit, void *data, GError **error)
{
    bool ran = redis->commands->len == 0 ||
               (redis_nodes_discover(redis->nodes, error) &&
                (access == REDIS_MASTER || queue_spare_masters(redis, access, error)) &&
                pipelines_run(redis, visit, data, error));
    g_string_truncate(redis->text, 0);
    g_array_set_size(redis->commands, 0);
    return redis_conclude(redis, ran);
}

bool redis_members_that_fit(Redis *redis, size_t *members, GError **error)
{
    RedisNodes *nodes = redis->nodes;
    bool known = redis_nodes_discover(nodes, error);
    size_t share = SIZE_MAX;
    for (unsigned i = 0; known && i < nodes->all->len; i++) {
        RedisNode *node = nodes->all->pdata[i];
        if (!node->master)
            continue;
        known = redis_nodes_measure(nodes, node, redis_recently(), error);
        share = MIN(share, redis_memory_share(&node->memory));
    }
    *members = share / (redis->member_size + REDIS_VALUE_OVERHEAD);
    return redis_conclude(redis, known);
}

RedisMemory *redis_memory_for(Redis *redis, Bytes key, double since, GError **error)
{
    RedisNodes *nodes = redis->nodes;
    RedisNode *master = redis_nodes_discover(nodes, error) ? key_master(nodes, key) : NULL;
    if (master && redis_nodes_measure(nodes, master, since, error))
        return &master->memory;
    redis_nodes_forget(nodes);
    return NULL;
}

bool redis_list_databases(Redis *redis, GArray *numbers, GError **error)
{
    RedisNodes *nodes = redis->nodes;
    RedisLink *link =
        redis_nodes_discover(nodes, error) ? redis_nodes_link(nodes, nodes->first, error) : NULL;
    g_autoptr(RedisInfo) info = link ? redis_info_ask(link, "keyspace", error) : NULL;
    if (!info)
        return redis_conclude(redis, false);
    GHashTableIter fields;
    void *name;
    for (g_hash_table_iter_init(&fields, info->fields);
         g_hash_table_iter_next(&fields, &name, NULL);) {
        guint64 number;
        if (!g_str_has_prefix(name, "db") ||
            !g_ascii_string_to_unsigned((char *)name + 2, 10, 0, INT_MAX, &number, NULL))
            return redis_info_reject(info, "keyspace", error);
        g_array_append_vals(numbers, &(unsigned){(unsigned)number}, 1);
    }
    return true;
}
