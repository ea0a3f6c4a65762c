#include "store/redis/memory.h"

#include "base/clock.h"
#include "store/redis/info.h"

constexpr double RECENT_SECONDS = 0.1;

enum {
    SHARES = 256,            /* the most workers there can be take a quarter of the room */
    LEAST_SHARE = 16 * 1024, /* Redis gives every connection a reply buffer of this size */
    LEAST_RESERVE = 256 * 1024,
};

static bool memory_read_policy(RedisMemory *memory, const RedisInfo *info, GError **error)
{
    const char *policy = redis_info_text(info, "maxmemory_policy", error);
    if (!policy)
        return false;
    memory->evicts_only_expiring = g_str_has_prefix(policy, "volatile-");
    /* A policy that is newer than this list may go by use too. */
    memory->evicts_by_use = !g_str_equal(policy, "noeviction") &&
                            !g_str_has_suffix(policy, "-random") &&
                            !g_str_has_suffix(policy, "-ttl") && !g_str_has_suffix(policy, "-lrm");
    return true;
}

/* From a part of a line, such as "keys=3". */
static bool number_after(const char *part, const char *name, int64_t *number)
{
    return part && g_str_has_prefix(part, name) &&
           g_ascii_string_to_signed(part + strlen(name), 10, 0, INT64_MAX / 64, number, NULL);
}

/* A database without keys has no line. */
static bool memory_read_keys(RedisMemory *memory, RedisLink *link, unsigned db, GError **error)
{
    g_autoptr(RedisInfo) info = redis_info_ask(link, "keyspace", error);
    if (!info)
        return false;
    g_autofree char *name = g_strdup_printf("db%u", db);
    const char *line = g_hash_table_lookup(info->fields, name);
    g_auto(GStrv) parts = line ? g_strsplit(line, ",", 3) : NULL;
    return !line ||
           (number_after(parts[0], "keys=", &memory->keys) &&
            number_after(parts[1], "expires=", &memory->expiring)) ||
           redis_info_reject(info, name, error);
}

static bool memory_read(RedisMemory *memory, RedisLink *link, unsigned db, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(RedisInfo) info = redis_info_ask(link, "memory", &cause);
    if (!info) {
        memory->hidden = true;
        return redis_is_denial(cause) || fail_with(error, &cause);
    }
    int64_t used, exempt = 0;
    if (!redis_info_number(info, "used_memory", &used, error))
        return false;
    /* Hosted services leave out what they manage themselves. */
    memory->hidden = !redis_info_has(info, "maxmemory");
    if (memory->hidden)
        return true;
    if (!redis_info_number(info, "maxmemory", &memory->limit, error))
        return false;
    if (redis_info_has(info, "mem_not_counted_for_evict") &&
        !redis_info_number(info, "mem_not_counted_for_evict", &exempt, error))
        return false;
    memory->room = memory->limit - (used - MIN(exempt, used));
    g_autoptr(RedisInfo) stats =
        memory_read_policy(memory, info, error) ? redis_info_ask(link, "stats", error) : NULL;
    return stats && redis_info_number(stats, "evicted_keys", &memory->evicted, error) &&
           (memory->limit == 0 || memory_read_keys(memory, link, db, error));
}

bool redis_memory_measure(RedisMemory *memory, RedisLink *link, unsigned db, double since,
                          GError **error)
{
    /* Each refusal would be an entry in the server's ACL LOG. */
    if (memory->measured_at > 0 && (memory->measured_at >= since || memory->hidden))
        return true;
    RedisMemory fresh = {.measured_at = clock_monotonic()};
    if (!memory_read(&fresh, link, db, error))
        return false;
    *memory = fresh;
    return true;
}

double redis_recently(void)
{
    return clock_monotonic() - RECENT_SECONDS;
}

size_t redis_memory_share(const RedisMemory *memory)
{
    if (!memory->hidden && memory->limit == 0)
        return SIZE_MAX;
    return (size_t)MAX(memory->room / SHARES, LEAST_SHARE);
}

bool redis_memory_minds_use(const RedisMemory *memory)
{
    return memory->limit > 0 && memory->evicts_by_use && memory->room < memory->limit / 4;
}

/* A full table of keys gets another of twice the size beside it, at eight bytes a place. */
static int64_t table_growth(int64_t keys)
{
    return (keys & (keys - 1)) == 0 ? keys * 2 * 8 : 0;
}

bool redis_memory_take(RedisMemory *memory, size_t bytes, KeyNovelty key)
{
    if (memory->limit == 0)
        return true;
    int64_t cost = (int64_t)bytes + (key != KEY_EXISTS ? table_growth(memory->keys) : 0) +
                   (key == KEY_NEW_EXPIRING ? table_growth(memory->expiring) : 0);
    if (memory->room - cost < MAX(memory->limit / 100, LEAST_RESERVE))
        return false;
    memory->room -= cost;
    memory->keys += key != KEY_EXISTS;
    memory->expiring += key == KEY_NEW_EXPIRING;
    return true;
}
