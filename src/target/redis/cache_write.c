/* Changing sets: one script call for each key and piece, in one pipeline. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/thread.h"
#include "target/redis/cache.h"
#include "truth/lookup.h"

/* ARGV: S or Z; the lifetime of a key that may be created (0: for ever; -1: it may not); how many
 * words add; those; the members to remove. Adding comes first, as an emptied key loses its TTL.
 * Returns whether it added, whether it removed, and any error. Errors are caught, so that they
 * cannot hide what was done; Redis 6.2 puts a line number before their code. */
static const char SCRIPT[] =
    "local key, kind, life, last = KEYS[1], ARGV[1], ARGV[2], 3 + ARGV[3]\n"
    "local failure\n"
    "local function try(command, ...)\n"
    "  local reply = redis.pcall(command, key, ...)\n"
    "  if type(reply) == 'number' then return reply end\n"
    "  failure = {err = (reply.err:gsub('^@user_script: %d+: %-?', ''))}\n"
    "end\n"
    "local exists = try('EXISTS')\n"
    "if not exists or (exists == 0 and life == '-1') then return {0, 0, failure} end\n"
    "local added = last == 3 or try(kind .. 'ADD', unpack(ARGV, 4, last))\n"
    "if added and exists == 0 and life ~= '0' then try('PEXPIRE', life) end\n"
    "local removes = #ARGV > last\n"
    "if removes and not added then removes = (try(kind .. 'CARD') or 0) > #ARGV - last end\n"
    "if removes then removes = try(kind .. 'REM', unpack(ARGV, last + 1)) end\n"
    "return {added and 1 or 0, removes and 1 or 0, failure}";

/* More than Redis needs for a key, and for a member of a large sorted set, beside their text. */
enum { KEY_OVERHEAD = 256, MEMBER_OVERHEAD = 160 };

/* One more member can turn a compact set of 512 into a hash table. */
enum { CONVERSION_OVERHEAD = 64 * 1024 };

#define NO_ROOM "Redis has no room for it under maxmemory; give Redis more, or set `mode = lazy`"

/* Held from measuring a server's room until it has been used, so that it is given out once. */
static pthread_mutex_t room_mutex = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
    Entry *entry;
    Bytes key, member, score;
    bool adds;
} MemberChange;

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
        const MemberChange *change = &g_array_index(writing->changes, MemberChange, i);
        if (value->type == REDIS_INTEGER && value->position == !change->adds)
            change->entry->made = value->integer;
        else if (value->type == REDIS_ERROR && !change->entry->made)
            change->entry->problem = batch_keep(writing->batch, value->text).data;
    }
}

static void call_queue(const Cache *cache, Redis *redis, const MemberChange *changes, size_t count)
{
    g_autoptr(GArray) adds = g_array_new(FALSE, FALSE, sizeof(Bytes));
    g_autoptr(GArray) removes = g_array_new(FALSE, FALSE, sizeof(Bytes));
    int64_t lifetime = -1;
    for (size_t i = 0; i < count; i++) {
        const MemberChange *change = &changes[i];
        if (change->adds && change->entry->may_create)
            lifetime = change->entry->lifetime;
        /* NX: a member that the application added meanwhile keeps its score. */
        if (change->adds && cache->sorted && adds->len == 0)
            g_array_append_vals(adds, (Bytes[]){bytes_of("NX")}, 1);
        if (change->adds && cache->sorted)
            g_array_append_vals(adds, &change->score, 1);
        g_array_append_vals(change->adds ? adds : removes, &change->member, 1);
    }
    char life[24], added[24];
    g_snprintf(life, sizeof life, "%" PRId64, lifetime);
    g_snprintf(added, sizeof added, "%u", adds->len);
    const Bytes head[] = {bytes_of("EVAL"), {SCRIPT, sizeof SCRIPT - 1},         bytes_of("1"),
                          changes->key,     bytes_of(cache->sorted ? "Z" : "S"), bytes_of(life),
                          bytes_of(added)};
    g_array_prepend_vals(adds, head, G_N_ELEMENTS(head));
    g_array_append_vals(adds, removes->data, removes->len);
    redis_queue(redis, (Bytes *)(void *)adds->data, adds->len, 3, (RedisReply){REPLY_OUTCOME, 0});
}

static bool changes_send(const Cache *cache, Redis *redis, const Batch *batch, GArray *changes,
                         GError **error)
{
    g_autoptr(GArray) call_starts = g_array_new(FALSE, FALSE, sizeof(size_t));
    const MemberChange *all = (MemberChange *)(void *)changes->data;
    size_t first = 0;
    for (size_t end; first < changes->len; first = end) {
        for (end = first + 1; end < MIN(changes->len, first + CACHE_PIECE) &&
                              bytes_equal(all[end].key, all[first].key);)
            end++;
        g_array_append_val(call_starts, first);
        call_queue(cache, redis, all + first, end - first);
    }
    g_array_append_val(call_starts, first);
    return redis_flush(redis, REDIS_MASTER, call_visit, &(Writing){batch, changes, call_starts},
                       error);
}

static MemberChange *change_at(const GArray *changes, size_t index)
{
    return &g_array_index(changes, MemberChange, index);
}

/* Whether a change must fit into the server's free memory. A new key must. So must a new member of
 * a mirror whose sets can be evicted: it would push out a right one. But a right member that we
 * removed ourselves is always given back. */
static bool change_needs_room(const Cache *cache, const MemberChange *change,
                              const RedisMemory *memory)
{
    const Entry *entry = change->entry;
    if (!change->adds || (entry->wanted_image.data && entry->least > 0))
        return false;
    return entry->may_create || (cache->target.mode == MODE_MIRROR &&
                                 (!memory->evicts_only_expiring || entry->lifetime > 0));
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
        size_t bytes = 0;
        for (end = first; end < waiting->len && bytes_equal(change_at(waiting, end)->key, key);
             end++)
            if (change_needs_room(cache, change_at(waiting, end), memory))
                bytes += change_at(waiting, end)->member.length + MEMBER_OVERHEAD;
        size_t beside = change_at(waiting, first)->entry->may_create ? key.length + KEY_OVERHEAD
                                                                     : CONVERSION_OVERHEAD;
        if (bytes > 0 && !redis_memory_take(memory, bytes + beside)) {
            while (first < end)
                *change_at(waiting, kept++) = *change_at(waiting, first++);
            continue;
        }
        g_array_append_vals(chosen, change_at(waiting, first), (guint)(end - first));
        if (bytes > 0 && !g_hash_table_contains(growths, memory))
            g_hash_table_insert(growths, memory,
                                g_memdup2(&(Growth){key, memory->evicted}, sizeof(Growth)));
    }
    g_array_set_size(waiting, (guint)kept);
    return true;
}

/* The room can go between measuring and writing: to the application, or with a lower limit. */
static bool growths_check(Redis *redis, GHashTable *growths, GError **error)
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
                        "Redis evicted keys while it was being filled, so the repair stopped; give "
                        "it more maxmemory, or set `mode = lazy`");
    }
    return true;
}

/* The estimates are high, so what did not fit is tried again after each new measurement. */
static bool changes_send_while_room(const Cache *cache, Redis *redis, const Batch *batch,
                                    GArray *waiting, GError **error)
{
    g_autoptr(GArray) chosen = g_array_new(FALSE, FALSE, sizeof(MemberChange));
    do {
        g_autoptr(GHashTable) growths = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        if (!changes_choose(cache, redis, waiting, g_array_set_size(chosen, 0), growths, error) ||
            !changes_send(cache, redis, batch, chosen, error) ||
            !growths_check(redis, growths, error))
            return false;
    } while (chosen->len > 0 && waiting->len > 0);
    g_array_set_size(chosen, 0);
    for (size_t i = 0; i < waiting->len; i++) {
        if (change_at(waiting, i)->adds)
            change_at(waiting, i)->entry->problem = NO_ROOM;
    }
    /* An entry that is being replaced keeps what it has. */
    for (size_t i = 0; i < waiting->len; i++)
        if (!change_at(waiting, i)->entry->problem)
            g_array_append_vals(chosen, change_at(waiting, i), 1);
    return changes_send(cache, redis, batch, chosen, error);
}

static bool changes_apply(const Cache *cache, Connections *connections, const Batch *batch,
                          GArray *changes, GError **error)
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
        return changes_send(cache, redis, batch, changes, error);
    if (!limited)
        return changes_send_while_room(cache, redis, batch, changes, error);
    WITH_LOCK(&room_mutex);
    return changes_send_while_room(cache, redis, batch, changes, error);
}

static void changes_add_image(GArray *changes, Entry *entry, Bytes image, bool adds)
{
    while (image.length > 0) {
        MemberChange change = {.entry = entry, .adds = adds};
        change.key = unpack_bytes(&image);
        change.member = unpack_bytes(&image);
        change.score = unpack_bytes(&image);
        g_array_append_val(changes, change);
    }
}

/* Gives each addition the score of its follow row; for friends, the greater of the two. */
static bool changes_score(const Cache *cache, Connections *connections, const Batch *batch,
                          GArray *changes, GError **error)
{
    const Section *section = cache->target.section;
    g_autoptr(PairMap) places = pair_map_new(changes->len);
    g_autoptr(GArray) pairs = pairs_new();
    for (guint i = 0; i < changes->len; i++) {
        MemberChange *change = &g_array_index(changes, MemberChange, i);
        if (!change->adds)
            continue;
        *pair_map_at(places, change->entry->pair) = i + 1;
        if (section->holds != HOLDS_FOLLOWERS)
            pairs_add(pairs, change->entry->pair);
        if (section->holds != HOLDS_FOLLOWING)
            pairs_add(pairs, pair_reversed(change->entry->pair));
    }
    g_autofree char *score = g_strdup_printf("(%s) * 1e0", section->score);
    g_autoptr(Found) found = found_new();
    if (!lookup_rows(cache->target.schema->follow, connections, &(Lookup){.columns = score}, pairs,
                     found, error))
        return false;
    for (size_t i = 0; i < found->rows->len * 2; i++) {
        const Row *row = &g_array_index(found->rows, Row, i / 2);
        bool reversed = i % 2;
        Bytes values = row->values, value = unpack_bytes(&values);
        uint32_t place = pair_map_get(places, reversed ? pair_reversed(row->pair) : row->pair);
        if (!place || !value.data || !(row->state & ROW_LIVE) ||
            section->holds == (reversed ? HOLDS_FOLLOWING : HOLDS_FOLLOWERS))
            continue;
        MemberChange *change = &g_array_index(changes, MemberChange, place - 1);
        value = batch_keep(batch, value);
        if (!change->score.data ||
            g_ascii_strtod(value.data, NULL) > g_ascii_strtod(change->score.data, NULL))
            change->score = value;
    }
    for (guint i = 0; i < changes->len; i++)
        if (!g_array_index(changes, MemberChange, i).score.data)
            g_array_index(changes, MemberChange, i).score = bytes_of("0");
    return true;
}

bool cache_write(Target *target, Connections *connections, const Batch *batch, GError **error)
{
    const Cache *cache = (Cache *)target;
    Ids *ids = target->schema->ids;
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(MemberChange));
    g_autoptr(GString) scratch = g_string_new(NULL);
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        if (!entry_is_due(entry))
            continue;
        if (entry->want == 0) {
            changes_add_image(changes, entry, entry->image, false);
            continue;
        }
        MemberChange change = {.entry = entry, .adds = true};
        key_encode(&cache->key_format, ids_get(ids, entry->spelt.owner),
                   g_string_truncate(scratch, 0));
        change.key = batch_keep(batch, bytes_in(scratch));
        member_encode(&cache->member_format, ids_get(ids, entry->spelt.member),
                      g_string_truncate(scratch, 0));
        change.member = batch_keep(batch, bytes_in(scratch));
        g_array_append_val(changes, change);
    }
    return (!target->section->score || changes_score(cache, connections, batch, changes, error)) &&
           changes_apply(cache, connections, batch, changes, error);
}

bool cache_restore(Target *target, Connections *connections, const Batch *batch, GError **error)
{
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(MemberChange));
    for (size_t first = 0, count; first < batch->count; first += count) {
        count = cache_same_owner(batch, first);
        for (size_t i = 0; i < 2 * count; i++) {
            Entry *entry = batch->entries[first + (i < count ? i : i - count)];
            bool adds = i < count;
            if (entry_is_due(entry))
                changes_add_image(changes, entry, adds ? entry->wanted_image : entry->image, adds);
        }
    }
    return changes_apply((Cache *)target, connections, batch, changes, error);
}
