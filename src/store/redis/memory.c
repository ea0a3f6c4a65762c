#include "store/redis/memory.h"

#include "base/clock.h"
#include "store/redis/info.h"

#define RECENT_SECONDS 0.1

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

static bool memory_read(RedisMemory *memory, RedisLink *link, GError **error)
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
    return stats && redis_info_number(stats, "evicted_keys", &memory->evicted, error);
}

bool redis_memory_measure(RedisMemory *memory, RedisLink *link, double since, GError **error)
{
    /* Each refusal would be an entry in the server's ACL LOG. */
    if (memory->measured_at > 0 && (memory->measured_at >= since || memory->hidden))
        return true;
    RedisMemory fresh = {.measured_at = clock_monotonic()};
    if (!memory_read(&fresh, link, error))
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

bool redis_memory_take(RedisMemory *memory, size_t bytes)
{
    if (memory->limit == 0)
        return true;
    if (memory->room - (int64_t)bytes < MAX(memory->limit / 100, LEAST_RESERVE))
        return false;
    memory->room -= (int64_t)bytes;
    return true;
}
