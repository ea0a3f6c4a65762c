#include "store/redis/pipeline.h"

/* What one server is sent before its replies are read. */
constexpr int PIECE_COMMANDS = 2048;
constexpr int PIECE_BYTES = 256 * 1024;

#define ASKING "*1\r\n$6\r\nASKING\r\n"

/* Bytes in a reply. */
enum { SCORE_SIZE = 32, SHORT_REPLY_SIZE = 80 };

/* How often a command is redirected. Nodes disagree for a moment when a slot changes hands. */
constexpr int MAX_ROUNDS = 16;
constexpr int ROUND_PAUSE_MICROSECONDS = 10000;

/* The commands for one server in one round. */
typedef struct {
    RedisNode *node;
    GArray *commands; /* of size_t */
    unsigned sent, received;
} NodeQueue;

typedef struct {
    Redis *redis;
    RedisVisit visit;
    void *data;
    RedisNode *node;        /* whose reply is being read */
    Command *command;       /* to what */
    GHashTable *redirected; /* the keys, as GBytes, of the commands left for the next round */
} RoundTrip;

static GBytes *command_key_boxed(const Redis *redis, const Command *command)
{
    Bytes key = command_key(redis, command);
    return g_bytes_new_static(key.data, key.length);
}

static Bytes command_text(const Redis *redis, const Command *command)
{
    return (Bytes){redis->text->str + command->start, command->length};
}

/* What the server holds for a command until we have read its reply. */
static size_t command_cost(const Redis *redis, const Command *command)
{
    RedisShape shape = command->reply.shape;
    bool scored = shape == REPLY_SCORES || shape == REPLY_SCORED || shape == REPLY_SCORED_PAGE;
    return command->length + SHORT_REPLY_SIZE +
           redis_reply_members(command->reply) * redis->member_size +
           command->reply.count * (REDIS_VALUE_OVERHEAD + (size_t)scored * SCORE_SIZE);
}

/* Whether `reply` sends the command elsewhere or asks for patience; if so, notes where it goes. */
static bool round_redirect(Bytes reply, void *data)
{
    const RoundTrip *round = data;
    RedisNodes *nodes = round->redis->nodes;
    Command *command = round->command;
    command->importer = command->copied = NULL;
    Redirection to;
    if (cluster_redirection_parse(reply, &to)) {
        RedisNode *node =
            redis_nodes_at(nodes, *to.host ? to.host : round->node->address.host, to.port);
        g_free(to.host);
        if (to.once)
            command->importer = node;
        else
            nodes->owners[to.slot] = node;
    } else if (!redis_error_has_code(reply, "TRYAGAIN")) {
        return false;
    }
    command->done = false;
    g_hash_table_add(round->redirected, command_key_boxed(round->redis, command));
    return true;
}

static bool round_receive(RoundTrip *round, size_t index, GError **error)
{
    Command *command = round->command = command_at(round->redis, index);
    RedisLink *link = round->node->link;
    RedisReceipt receipt = {.sent = command_text(round->redis, command),
                            .reply = command->reply,
                            .command = index,
                            .visit = round->visit,
                            .data = round->data,
                            .intercept = round->redis->nodes->owners ? round_redirect : NULL,
                            .intercept_data = round};
    command->done = true;
    bool asked =
        !command->importer ||
        redis_link_receive(link, &(RedisReceipt){.sent = bytes_of(ASKING), .reply = {REPLY_OK, 0}},
                           error);
    if (!redis_link_receive(link, &receipt, asked ? error : NULL) || !asked)
        return false;
    if (!command->done || g_hash_table_size(round->redirected) == 0)
        return true;
    /* The slot arrived between two commands for one key: the first must not run after the second.
     */
    g_autoptr(GBytes) key = command_key_boxed(round->redis, command);
    return !g_hash_table_contains(round->redirected, key) ||
           redis_link_fail(link, error, ERROR_CONNECTION, "a key moved between two commands");
}

static bool lane_send(NodeQueue *lane, Redis *redis, GError **error)
{
    if (lane->sent == lane->commands->len)
        return true;
    if (!redis_nodes_measure(redis->nodes, lane->node, redis_recently(), error))
        return false;
    GString *piece = g_string_truncate(redis->piece, 0);
    size_t share = redis_memory_share(&lane->node->memory), cost = 0;
    unsigned end = MIN(lane->commands->len, lane->sent + PIECE_COMMANDS);
    for (; lane->sent < end && piece->len < PIECE_BYTES; lane->sent++) {
        const Command *command =
            command_at(redis, g_array_index(lane->commands, size_t, lane->sent));
        cost += command_cost(redis, command);
        if (cost > share && piece->len > 0)
            break;
        if (command->importer)
            g_string_append(piece, ASKING);
        bytes_append(piece, command_text(redis, command));
    }
    return redis_link_send(lane->node->link, bytes_in(piece), error);
}

/* Reads on after a failure, which is left in `failure`: later writes may have been made. */
static void lane_receive(NodeQueue *lane, RoundTrip *round, GError **failure)
{
    if (lane->received == lane->sent)
        return;
    round->node = lane->node;
    round->redis->answerer = lane->node->connection;
    for (; lane->received < lane->sent; lane->received++) {
        g_autoptr(GError) cause = NULL;
        if (round_receive(round, g_array_index(lane->commands, size_t, lane->received), &cause))
            continue;
        if (!*failure)
            *failure = g_steal_pointer(&cause);
    }
    size_t longest = redis_link_take_longest(lane->node->link);
    if (longest > 0)
        round->redis->member_size = MAX(longest, round->redis->member_size / 2);
}

static void lane_clear(void *lane)
{
    g_array_unref(((NodeQueue *)lane)->commands);
}

/* Two lanes for each node: its own, and its replica's. */
static GArray *lanes_new(const Redis *redis)
{
    const GPtrArray *nodes = redis->nodes->all;
    GArray *lanes = g_array_new(FALSE, FALSE, sizeof(NodeQueue));
    g_array_set_clear_func(lanes, lane_clear);
    for (unsigned i = 0; i < 2 * nodes->len; i++) {
        RedisNode *node = nodes->pdata[i / 2];
        NodeQueue lane = {.node = i % 2 ? node->replica : node,
                          .commands = g_array_new(FALSE, FALSE, sizeof(size_t))};
        g_array_append_val(lanes, lane);
    }
    for (size_t i = 0; i < redis->commands->len; i++) {
        const Command *command = command_at(redis, i);
        if (command->done)
            continue;
        unsigned lane = command->copied ? 2 * command->copied->number + 1
                                        : 2 * command_master(redis, command)->number;
        g_array_append_val(g_array_index(lanes, NodeQueue, lane).commands, i);
    }
    return lanes;
}

/* Sends each command that is not done to the server that should have its key. */
static bool round_run(RoundTrip *round, GError **error)
{
    g_autoptr(GArray) array = lanes_new(round->redis);
    NodeQueue *lanes = &g_array_index(array, NodeQueue, 0);
    g_autoptr(GError) failure = NULL;
    for (bool waiting = true; waiting && !failure;) {
        waiting = false;
        for (unsigned i = 0; i < array->len && lane_send(&lanes[i], round->redis, &failure); i++)
            waiting |= lanes[i].sent < lanes[i].commands->len;
        for (unsigned i = 0; i < array->len; i++)
            lane_receive(&lanes[i], round, &failure);
    }
    return !failure || fail_with(error, &failure);
}

bool pipelines_run(Redis *redis, RedisVisit visit, void *data, GError **error)
{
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
