/* The queue, and its pipelines: one for each master, all in flight together. */
#include "store/redis/redis.h"

#include "store/redis/nodes.h"

/* What one server is sent before its replies are read. */
#define PIECE_COMMANDS 2048
#define PIECE_BYTES (256 * 1024)

/* How often a command is redirected. Nodes disagree for a moment when a slot changes hands. */
#define MAX_ROUNDS 16
#define ROUND_PAUSE_MICROSECONDS 10000

typedef struct {
    size_t start, length;   /* in the queue's text */
    size_t key, key_length; /* likewise; `key` is 0 if it has none */
    RedisNode *importer;    /* where an ASK sent it */
    bool done;
} Command;

struct Redis {
    RedisNodes *nodes;
    GString *text, *piece;
    GArray *commands;
};

/* The commands for one server in one round. */
typedef struct {
    GArray *commands; /* of size_t */
    unsigned sent, received;
} NodeQueue;

typedef struct {
    Redis *redis;
    RedisVisit visit;
    void *data;
    RedisNode *node;        /* whose reply is being read */
    GHashTable *redirected; /* the keys, as GBytes, of the commands left for the next round */
} RoundTrip;

Redis *redis_new(const Server *server, unsigned db, SocketCanceller *canceller)
{
    Redis *redis = g_new(Redis, 1);
    *redis = (Redis){
        .nodes = redis_nodes_new(server, db, canceller),
        .text = g_string_new(NULL),
        .piece = g_string_new(NULL),
        .commands = g_array_new(FALSE, FALSE, sizeof(Command)),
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

void redis_queue(Redis *redis, const Bytes *words, size_t count, size_t key)
{
    Command command = {.start = redis->text->len, .key_length = words[key].length};
    size_t key_offset = redis_command_append(redis->text, words, count, key);
    command.key = key ? key_offset : 0;
    command.length = redis->text->len - command.start;
    g_array_append_val(redis->commands, command);
}

static Command *command_at(const Redis *redis, size_t index)
{
    return &g_array_index(redis->commands, Command, index);
}

static Bytes command_key(const Redis *redis, const Command *command)
{
    return (Bytes){redis->text->str + command->key, command->key_length};
}

static GBytes *command_key_boxed(const Redis *redis, const Command *command)
{
    Bytes key = command_key(redis, command);
    return g_bytes_new_static(key.data, key.length);
}

static RedisNode *command_route(const Redis *redis, const Command *command)
{
    const RedisNodes *nodes = redis->nodes;
    if (command->importer)
        return command->importer;
    RedisNode *owner = nodes->owners && command->key
                           ? nodes->owners[cluster_slot_of(command_key(redis, command))]
                           : NULL;
    return owner ? owner : nodes->first;
}

static void visit_nothing(G_GNUC_UNUSED const RedisValue *value, G_GNUC_UNUSED void *data)
{
}

/* Whether `reply` sends the command elsewhere or asks for patience; if so, notes where it goes. */
static bool round_redirect(const RoundTrip *round, Command *command, Bytes reply)
{
    RedisNodes *nodes = round->redis->nodes;
    command->importer = NULL;
    Redirection to;
    if (!cluster_redirection_parse(reply, &to))
        return redis_error_has_code(reply, "TRYAGAIN");
    RedisNode *node =
        redis_nodes_at(nodes, *to.host ? to.host : round->node->address.host, to.port);
    g_free(to.host);
    if (to.once)
        command->importer = node;
    else
        nodes->owners[to.slot] = node;
    return true;
}

static void round_visit_in_cluster(const RedisValue *value, void *data)
{
    RoundTrip *round = data;
    Command *command = command_at(round->redis, value->command);
    if (value->type == REDIS_ERROR && value->position == 0 &&
        round_redirect(round, command, value->text)) {
        command->done = false;
        g_hash_table_add(round->redirected, command_key_boxed(round->redis, command));
    } else {
        round->visit(value, round->data);
    }
}

static bool round_receive(RoundTrip *round, size_t index, GError **error)
{
    Command *command = command_at(round->redis, index);
    RedisLink *link = round->node->link;
    command->done = true;
    if (!round->redis->nodes->owners)
        return redis_link_receive(link, index, round->visit, round->data, error);
    if ((command->importer && !redis_link_receive(link, index, visit_nothing, NULL, error)) ||
        !redis_link_receive(link, index, round_visit_in_cluster, round, error))
        return false;
    if (!command->done || g_hash_table_size(round->redirected) == 0)
        return true;
    /* The slot arrived between two commands for one key: the first must not run after the second.
     */
    g_autoptr(GBytes) key = command_key_boxed(round->redis, command);
    return !g_hash_table_contains(round->redirected, key) ||
           redis_link_fail(link, error, ERROR_CONNECTION, "a key moved between two commands");
}

static bool lane_send(NodeQueue *lane, Redis *redis, RedisNode *node, GError **error)
{
    if (lane->sent == lane->commands->len)
        return true;
    GString *piece = g_string_truncate(redis->piece, 0);
    unsigned end = MIN(lane->commands->len, lane->sent + PIECE_COMMANDS);
    for (; lane->sent < end && piece->len < PIECE_BYTES; lane->sent++) {
        const Command *command =
            command_at(redis, g_array_index(lane->commands, size_t, lane->sent));
        if (command->importer)
            redis_command_append(piece, (Bytes[]){bytes_of("ASKING")}, 1, 0);
        bytes_append(piece, (Bytes){redis->text->str + command->start, command->length});
    }
    RedisLink *link = redis_nodes_link(redis->nodes, node, error);
    return link && redis_link_send(link, bytes_in(piece), error);
}

static void lane_clear(void *lane)
{
    g_array_unref(((NodeQueue *)lane)->commands);
}

/* Sends each command that is not done to the server that should have its key. */
static bool round_run(RoundTrip *round, GError **error)
{
    Redis *redis = round->redis;
    const GPtrArray *nodes = redis->nodes->all;
    g_autoptr(GArray) array = g_array_new(FALSE, FALSE, sizeof(NodeQueue));
    g_array_set_clear_func(array, lane_clear);
    for (unsigned i = 0; i < nodes->len; i++)
        g_array_append_vals(array,
                            &(NodeQueue){.commands = g_array_new(FALSE, FALSE, sizeof(size_t))}, 1);
    NodeQueue *lanes = &g_array_index(array, NodeQueue, 0);

    size_t waiting = 0;
    for (size_t i = 0; i < redis->commands->len; i++)
        if (!command_at(redis, i)->done) {
            g_array_append_val(lanes[command_route(redis, command_at(redis, i))->number].commands,
                               i);
            waiting++;
        }

    while (waiting > 0) {
        for (unsigned i = 0; i < array->len; i++)
            if (!lane_send(&lanes[i], redis, nodes->pdata[i], error))
                return false;
        for (unsigned i = 0; i < array->len; i++) {
            round->node = nodes->pdata[i];
            for (NodeQueue *lane = &lanes[i]; lane->received < lane->sent;
                 lane->received++, waiting--)
                if (!round_receive(round, g_array_index(lane->commands, size_t, lane->received),
                                   error))
                    return false;
        }
    }
    return true;
}

static bool queue_run(Redis *redis, RedisVisit visit, void *data, GError **error)
{
    if (!redis_nodes_discover(redis->nodes, error))
        return false;
    for (unsigned number = 0; number < MAX_ROUNDS; number++) {
        g_autoptr(GHashTable) redirected =
            g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
        if (!round_run(&(RoundTrip){redis, visit, data, .redirected = redirected}, error))
            return false;
        if (g_hash_table_size(redirected) == 0)
            return true;
        if (number > 1)
            g_usleep(number * ROUND_PAUSE_MICROSECONDS);
    }
    return fail(error, ERROR_CONNECTION,
                "Redis Cluster's nodes disagree on where a key is: see redis-cli --cluster check");
}

bool redis_flush(Redis *redis, RedisVisit visit, void *data, GError **error)
{
    bool ran =
        redis->commands->len == 0 || queue_run(redis, visit ? visit : visit_nothing, data, error);
    if (!ran)
        redis_nodes_forget(redis->nodes);
    g_string_truncate(redis->text, 0);
    g_array_set_size(redis->commands, 0);
    return ran;
}
