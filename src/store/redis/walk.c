/* SCAN promises to return a key that stays on one server process from its first call to its last.
 *
 * The process: a walk has connections of its own and starts again when one fails, so a cursor never
 * reaches a server that did not make it.
 *
 * The key: in a cluster it may move from a part not yet scanned to a part already scanned. So the
 * masters are asked where each slot is before and after a pass over all of them, and passes go on
 * until each slot is covered: it lay still for a pass, or made one move and no other in two passes,
 * so that each of its keys lay still for one of them. Not noticed: a slot that leaves and comes
 * back within one pass. */
#include "store/redis/nodes.h"
#include "store/redis/redis.h"

constexpr int MAX_PASSES = 10;
constexpr int LEAST_PAGE = 10;
constexpr int KEY_OVERHEAD = 48; /* in a reply: an id, and the protocol's own bytes */

/* Node numbers plus one, or one of these. */
enum { NOBODY = 0, SEVERAL = UINT16_MAX };

typedef struct {
    uint16_t owner, importer;
} Place;

typedef struct {
    Place before, start, end; /* at the start of the last pass, and around this one */
    bool covered;
} WalkSlot;

struct RedisWalk {
    GString *pattern;
    RedisNodes *nodes;
    WalkSlot *slots; /* NULL outside a cluster */
    unsigned pass;   /* from 1; 0 before the first */
    unsigned node;
    GString *cursor;
    size_t longest_key;
    bool done;
};

RedisWalk *redis_walk_new(Bytes pattern)
{
    RedisWalk *walk = g_new0(RedisWalk, 1);
    walk->pattern = g_string_new_len(pattern.data, (gssize)pattern.length);
    walk->cursor = g_string_new(NULL);
    walk->longest_key = pattern.length;
    return walk;
}

void redis_walk_free(RedisWalk *walk)
{
    if (!walk)
        return;
    redis_nodes_free(walk->nodes);
    g_string_free(walk->pattern, TRUE);
    g_string_free(walk->cursor, TRUE);
    g_free(walk->slots);
    g_free(walk);
}

bool redis_walk_is_done(const RedisWalk *walk)
{
    return walk->done;
}

static void slots_claim(WalkSlot *slots, const GArray *ranges, bool importing,
                        const RedisNode *node)
{
    for (unsigned i = 0; i < ranges->len; i++) {
        SlotRange range = g_array_index(ranges, SlotRange, i);
        for (WalkSlot *slot = slots + range.first; slot <= slots + range.last; slot++) {
            uint16_t *holder = importing ? &slot->end.importer : &slot->end.owner;
            *holder = *holder == NOBODY ? (uint16_t)(node->number + 1) : SEVERAL;
        }
    }
}

/* Finds the masters anew and, in a cluster, takes each one's own word for what it holds. */
static bool walk_survey(RedisWalk *walk, GError **error)
{
    RedisNodes *nodes = walk->nodes;
    redis_nodes_forget(nodes);
    if (!redis_nodes_discover(nodes, error))
        return false;
    if (!nodes->owners)
        return true;
    if (!walk->slots)
        walk->slots = g_new0(WalkSlot, CLUSTER_SLOTS);
    for (WalkSlot *slot = walk->slots; slot < walk->slots + CLUSTER_SLOTS; slot++)
        *slot = (WalkSlot){.before = slot->start, .start = slot->end, .covered = slot->covered};
    for (unsigned i = 0; i < nodes->all->len; i++) {
        RedisNode *node = nodes->all->pdata[i];
        if (!node->master)
            continue;
        RedisLink *link = redis_nodes_link(nodes, node, error);
        g_autoptr(GPtrArray) members = link ? redis_link_members(link, error) : NULL;
        if (!members)
            return false;
        for (unsigned j = 0; j < members->len; j++) {
            const ClusterMember *member = members->pdata[j];
            if (member->myself) {
                slots_claim(walk->slots, member->owned, false, node);
                slots_claim(walk->slots, member->importing, true, node);
            }
        }
    }
    /* A slot that no master claims is between two of them, unless the cluster never had it. */
    for (unsigned i = 0; i < CLUSTER_SLOTS; i++)
        if (nodes->owners[i] && walk->slots[i].end.owner == NOBODY)
            walk->slots[i].end.owner = SEVERAL;
    return true;
}

static unsigned place_destination(Place place)
{
    return place.importer == NOBODY ? place.owner : place.importer;
}

static bool slot_is_covered(const WalkSlot *slot, unsigned pass)
{
    unsigned destination = place_destination(slot->start);
    if (slot->start.owner == SEVERAL || destination == SEVERAL ||
        destination != place_destination(slot->end))
        return false;
    if (slot->start.importer == NOBODY)
        return slot->end.importer == NOBODY;
    return pass > 1 && slot->before.owner == slot->start.owner;
}

static bool walk_end_pass(RedisWalk *walk, GError **error)
{
    if (!walk->slots) {
        /* A master that became a replica may have been emptied under the cursor. */
        walk->done = redis_link_confirm_master(walk->nodes->first->link, error);
        return walk->done;
    }
    if (!walk_survey(walk, error))
        return false;
    bool covered = walk->nodes->owners != NULL;
    for (WalkSlot *slot = walk->slots; slot < walk->slots + CLUSTER_SLOTS; slot++) {
        slot->covered |= slot_is_covered(slot, walk->pass);
        covered &= slot->covered;
    }
    walk->done = covered;
    walk->node = 0;
    return covered || ++walk->pass <= MAX_PASSES ||
           fail(error, ERROR_CONNECTION,
                "Redis Cluster's slots keep moving: see redis-cli --cluster check");
}

typedef struct {
    GString *cursor, *keys;
} ScanReply;

static void page_visit(const RedisValue *value, void *data)
{
    ScanReply *page = data;
    if (value->position == 0)
        bytes_append(g_string_truncate(page->cursor, 0), value->text);
    else
        pack_bytes(page->keys, value->text);
}

static bool walk_scan(RedisWalk *walk, RedisLink *link, unsigned effort, GString *keys,
                      GError **error)
{
    g_autofree char *count = g_strdup_printf("%u", effort);
    const Bytes words[] = {bytes_of("SCAN"),        bytes_in(walk->cursor), bytes_of("MATCH"),
                           bytes_in(walk->pattern), bytes_of("COUNT"),      bytes_of(count)};
    g_autoptr(GString) command = g_string_new(NULL);
    redis_command_append(command, words, G_N_ELEMENTS(words), 0);
    ScanReply page = {.cursor = walk->cursor, .keys = keys};
    RedisReceipt receipt = {
        bytes_in(command), {REPLY_PAGE, effort}, .visit = page_visit, .data = &page};
    if (!redis_link_send(link, receipt.sent, error) || !redis_link_receive(link, &receipt, error))
        return false;
    size_t longest = redis_link_take_longest(link);
    walk->longest_key = MAX(walk->longest_key, longest);
    return true;
}

/* Spends `effort` on one master, in pages that it has room for. */
static bool walk_scan_pages(RedisWalk *walk, RedisNode *master, unsigned effort, GString *keys,
                            GError **error)
{
    do {
        if (!redis_nodes_measure(walk->nodes, master, redis_recently(), error))
            return false;
        size_t fit = redis_memory_share(&master->memory) / (walk->longest_key + KEY_OVERHEAD);
        unsigned page = (unsigned)MIN(effort, MAX(fit, LEAST_PAGE));
        if (!walk_scan(walk, master->link, page, keys, error))
            return false;
        effort -= page;
    } while (effort > 0 && !g_str_equal(walk->cursor->str, "0"));
    return true;
}

/* The master whose turn it is, or NULL at the end of a pass. */
static RedisNode *walk_master(RedisWalk *walk)
{
    for (; walk->node < walk->nodes->all->len; walk->node++) {
        RedisNode *node = walk->nodes->all->pdata[walk->node];
        if (node->master)
            return node;
    }
    return NULL;
}

static bool walk_advance(RedisWalk *walk, unsigned effort, GString *keys, GError **error)
{
    if (walk->pass == 0) {
        g_clear_pointer(&walk->slots, g_free);
        g_string_assign(walk->cursor, "0");
        walk->node = 0;
        walk->pass = 1;
        if (!walk_survey(walk, error))
            return false;
    }
    RedisNode *master = walk_master(walk);
    g_assert(master);
    if (!walk_scan_pages(walk, master, MAX(effort, 1), keys, error))
        return false;
    if (g_str_equal(walk->cursor->str, "0"))
        walk->node++;
    return walk_master(walk) || walk_end_pass(walk, error);
}

bool redis_walk_step(RedisWalk *walk, Redis *redis, unsigned effort, GString *keys, GError **error)
{
    if (walk->done)
        return true;
    if (!walk->nodes)
        walk->nodes = redis_nodes_copy(redis_nodes_of(redis));
    size_t length = keys->len;
    bool advanced = walk_advance(walk, effort, keys, error);
    if (!advanced) {
        g_string_truncate(keys, length);
        walk->pass = 0;
    }
    /* A finished walk holds no socket, so it may outlive the breaker. */
    if (!advanced || walk->done)
        redis_nodes_forget(walk->nodes);
    return advanced;
}
