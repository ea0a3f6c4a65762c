#include "target/redis/changes.h"

#include "base/clock.h"
#include "base/thread.h"

/* More than Redis needs for a key, and for a member of a large sorted set, beside their text. */
enum { KEY_OVERHEAD = 256, MEMBER_OVERHEAD = 160 };

/* One more member can turn a compact set of 512 into a hash table. */
enum { CONVERSION_OVERHEAD = 64 * 1024 };

/* So many for one key, in a whole run, take no more room than the application's own writes would
 * have, had they not been lost. */
enum { FEW_MEMBERS = 100 };

#define NO_ROOM "Redis has no room for it; "
#define ROOM_FOR_MIRROR "give Redis more maxmemory, or set `mode = lazy`"
#define ROOM_FOR_OTHERS                                                                            \
    "give Redis more maxmemory, or delete the key for the application to make again"

/* Held from measuring a server's room until it has been used, so that it is given out once. */
static pthread_mutex_t room_mutex = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
    const Batch *batch;
    GArray *changes;
    GArray *call_starts; /* of size_t, with the end of the last */
} Writing;

static void call_visit(const RedisValue *value, void *data)
{
    const Writing *writing = data;
    const size_t *start = &g_array_index(writing->call_starts, size_t, value->command);
    for (size_t i = start[0]; i < start[1]; i++) {
        const KeyChange *change = &g_array_index(writing->changes, KeyChange, i);
        if (value->type == REDIS_INTEGER && value->position == !change->adds)
            change->entry->made = value->integer;
        else if (value->type == REDIS_ERROR && !change->entry->made)
            change->entry->problem = batch_keep(writing->batch, value->text).data;
    }
}

static bool changes_send(const Cache *cache, Redis *redis, const Batch *batch, GArray *changes,
                         ChangeCall call, GError **error)
{
    g_autoptr(GArray) call_starts = g_array_new(FALSE, FALSE, sizeof(size_t));
    const KeyChange *all = (KeyChange *)(void *)changes->data;
    size_t first = 0;
    for (size_t end; first < changes->len; first = end) {
        for (end = first + 1; end < MIN(changes->len, first + (cache->single ? 1 : CACHE_PIECE)) &&
                              bytes_equal(all[end].key, all[first].key);)
            end++;
        g_array_append_val(call_starts, first);
        call(cache, redis, all + first, end - first);
    }
    g_array_append_val(call_starts, first);
    return redis_flush(redis, REDIS_MASTER, call_visit, &(Writing){batch, changes, call_starts},
                       error);
}

static KeyChange *change_at(const GArray *changes, size_t index)
{
    return &g_array_index(changes, KeyChange, index);
}

/* Whether a change must fit into the server's free memory. A new key must. So must a new member of
 * a mirror whose sets can be evicted, as it would push out a right one; and one of `many` for any
 * other set. But a right member that we removed ourselves is always given back. */
static bool change_needs_room(const Cache *cache, const KeyChange *change, bool many,
                              const RedisMemory *memory)
{
    const Entry *entry = change->entry;
    if (!change->adds || (entry->wanted_image.data && entry->least > 0))
        return false;
    return entry->may_create || cache->single ||
           (cache->target.mode == MODE_MIRROR ? !memory->evicts_only_expiring || entry->lifetime > 0
                                              : many);
}

/* Notes `more` members for a key, and returns how many this run has given it. */
static size_t count_additions(const Cache *cache, Bytes key, size_t more)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    WITH_LOCK(&mutex);
    return *pair_map_at(cache->additions, (Pair){(User)bytes_hash(key), 0}) += (uint32_t)more;
}

/* A key that grew on a server, and what that server had evicted before. */
typedef struct {
    Bytes key;
    int64_t evicted;
} Growth;

/* Moves the changes of each key that has room, or needs none, from `waiting` to `chosen`. */
static bool changes_choose(const Cache *cache, Redis *redis, GArray *waiting, GArray *chosen,
                           GHashTable *growths, GError **error)
{
    double since = clock_monotonic();
    size_t kept = 0;
    for (size_t first = 0, end; first < waiting->len; first = end) {
        Bytes key = change_at(waiting, first)->key;
        RedisMemory *memory = redis_memory_for(redis, key, since, error);
        if (!memory)
            return false;
        size_t adds = 0, bytes = 0;
        for (end = first; end < waiting->len && bytes_equal(change_at(waiting, end)->key, key);)
            adds += change_at(waiting, end++)->adds;
        bool counted = memory->limit > 0 && cache->target.mode != MODE_MIRROR && !cache->single;
        bool many = counted && count_additions(cache, key, 0) + adds > FEW_MEMBERS;
        for (size_t i = first; i < end; i++)
            if (change_needs_room(cache, change_at(waiting, i), many, memory))
                bytes += change_at(waiting, i)->member.length +
                         change_at(waiting, i)->after.length + MEMBER_OVERHEAD;
        const Entry *entry = change_at(waiting, first)->entry;
        KeyNovelty novelty = !entry->may_create && !cache->single ? KEY_EXISTS
                             : entry->new_lifetime > 0            ? KEY_NEW_EXPIRING
                                                                  : KEY_NEW;
        size_t beside = novelty == KEY_EXISTS ? CONVERSION_OVERHEAD : key.length + KEY_OVERHEAD;
        if (bytes > 0 && !redis_memory_take(memory, bytes + beside, novelty)) {
            while (first < end)
                *change_at(waiting, kept++) = *change_at(waiting, first++);
            continue;
        }
        g_array_append_vals(chosen, change_at(waiting, first), (guint)(end - first));
        if (counted)
            count_additions(cache, key, adds);
        if (bytes > 0 && !g_hash_table_contains(growths, memory))
            g_hash_table_insert(growths, memory,
                                g_memdup2(&(Growth){key, memory->evicted}, sizeof(Growth)));
    }
    g_array_set_size(waiting, (guint)kept);
    return true;
}

/* The room can go between measuring and writing: to the application, or with a lower limit. */
static bool growths_check(const Cache *cache, Redis *redis, GHashTable *growths, GError **error)
{
    double since = clock_monotonic();
    GHashTableIter each;
    void *value;
    for (g_hash_table_iter_init(&each, growths); g_hash_table_iter_next(&each, NULL, &value);) {
        const Growth *growth = value;
        const RedisMemory *memory = redis_memory_for(redis, growth->key, since, error);
        if (!memory)
            return false;
        if (memory->evicted > growth->evicted)
            return fail(error, ERROR_FAILED,
                        "Redis evicted keys while it was being filled, so the repair stopped; %s",
                        cache->target.mode == MODE_MIRROR ? ROOM_FOR_MIRROR : ROOM_FOR_OTHERS);
    }
    return true;
}

/* The estimates are high, so what did not fit is tried again after each new measurement. */
static bool changes_send_while_room(const Cache *cache, Redis *redis, const Batch *batch,
                                    GArray *waiting, ChangeCall call, GError **error)
{
    g_autoptr(GArray) chosen = g_array_new(FALSE, FALSE, sizeof(KeyChange));
    do {
        g_autoptr(GHashTable) growths = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        if (!changes_choose(cache, redis, waiting, g_array_set_size(chosen, 0), growths, error) ||
            !changes_send(cache, redis, batch, chosen, call, error) ||
            !growths_check(cache, redis, growths, error))
            return false;
    } while (chosen->len > 0 && waiting->len > 0);
    g_array_set_size(chosen, 0);
    const char *no_room =
        cache->target.mode == MODE_MIRROR ? NO_ROOM ROOM_FOR_MIRROR : NO_ROOM ROOM_FOR_OTHERS;
    for (size_t i = 0; i < waiting->len; i++)
        if (change_at(waiting, i)->adds)
            change_at(waiting, i)->entry->problem = no_room;
    /* An entry that is being replaced keeps what it has. */
    for (size_t i = 0; i < waiting->len; i++)
        if (!change_at(waiting, i)->entry->problem)
            g_array_append_vals(chosen, change_at(waiting, i), 1);
    return changes_send(cache, redis, batch, chosen, call, error);
}

bool changes_apply(const Cache *cache, Connections *connections, const Batch *batch,
                   GArray *changes, ChangeCall call, GError **error)
{
    Redis *redis = target_redis(connections, &cache->target);
    bool adds = false, limited = false;
    double since = redis_recently();
    for (size_t i = 0; i < changes->len && !limited; i++) {
        if (!change_at(changes, i)->adds)
            continue;
        const RedisMemory *memory =
            redis_memory_for(redis, change_at(changes, i)->key, since, error);
        if (!memory)
            return false;
        adds = true;
        limited = memory->limit > 0;
    }
    if (!adds)
        return changes_send(cache, redis, batch, changes, call, error);
    if (!limited)
        return changes_send_while_room(cache, redis, batch, changes, call, error);
    WITH_LOCK(&room_mutex);
    return changes_send_while_room(cache, redis, batch, changes, call, error);
}
