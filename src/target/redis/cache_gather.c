/* Finding one user's pairs in a cache. */
#include "target/redis/cache.h"

/* Up to this many keys in all, asking each about the user is as quick as one user's run should be.
 */
enum { SMALL_DATABASE_KEYS = 1000 };

typedef struct {
    const Cache *cache;
    User owner;
    PairVisit visit;
    void *data;
    GString *scratch;
} Gathering;

static void gather_member(void *data, size_t key, Bytes member)
{
    (void)key;
    Gathering *gathering = data;
    Ids *ids = target_members(&gathering->cache->target)->ids;
    Id id;
    if (member_decode(&gathering->cache->member_format, member, gathering->scratch, &id) &&
        !cache_is_marker_id(gathering->cache, id))
        gathering->visit((Pair){gathering->owner, ids_number_one(ids, id, 0)}, gathering->data);
}

static void gather_nothing(void *data, size_t key)
{
    (void)data;
    (void)key;
}

/* Among the keys of others; and where each pair has its own, among all. */
static bool gather_by_search(Cache *cache, Connections *connections, User user, PairVisit visit,
                             void *data, GError **error)
{
    Target *target = &cache->target;
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autoptr(GString) second = g_string_new(NULL);
    g_autoptr(GString) found = g_string_new(NULL);
    key_glob(&cache->key_format, scratch);
    g_autoptr(RedisWalk) walk = redis_walk_new(bytes_in(scratch));
    if (!redis_walk_step(walk, target_redis(connections, target), SMALL_DATABASE_KEYS, found,
                         error))
        return false;
    cache->large = !redis_walk_is_done(walk);
    if (cache->large)
        notes_add(target->schema->notes, target->name, NULL,
                  "Redis has too many keys to search them all, so only a full run finds this user "
                  "in the keys of unrelated users");
    if (cache->large && cache->none_sampled && !target->found_empty)
        notes_add(target->schema->notes, target->name, NULL,
                  "no key matched %s in a sample of database %u; a full run looks at all keys",
                  target->section->key, target->section->db);
    g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(Entry));
    for (Bytes rest = bytes_in(found); !cache->large && rest.length > 0;) {
        Id ends[2];
        if (!cache_read_key(&cache->key_format, unpack_bytes(&rest), (GString *[]){scratch, second},
                            ends))
            continue;
        Pair pair = {ids_number_one(target_owners(target)->ids, ends[0], 0),
                     cache->single ? ids_number_one(target_members(target)->ids, ends[1], 0)
                                   : user};
        Pair canonical = pair_canonical(target->schema->ids, pair);
        if (canonical.owner == user || canonical.member == user)
            g_array_append_vals(entries, &(Entry){.target = target, .pair = pair}, 1);
    }
    g_autofree Entry **list = g_new(Entry *, entries->len + 1);
    for (size_t i = 0; i < entries->len; i++)
        list[i] = &g_array_index(entries, Entry, i);
    g_autoptr(GStringChunk) storage = g_string_chunk_new(16384);
    if (!target->kind->observe(target, connections, &(Batch){list, entries->len, storage}, error))
        return false;
    for (size_t i = 0; i < entries->len; i++)
        if (list[i]->have)
            visit(list[i]->pair, data);
    return true;
}

bool cache_read_owner(const Cache *cache, Connections *connections, User user, PairVisit visit,
                      void *data, GError **error)
{
    const Target *target = &cache->target;
    Ids *ids = target->schema->ids;
    g_autoptr(GString) key = g_string_new(NULL);
    g_autoptr(GString) scratch = g_string_new(NULL);
    Gathering gathering = {cache, user, visit, data, scratch};
    MemberVisitor visitor = {gather_member, gather_nothing, NULL, &gathering, false};
    for (User spelling = user; spelling != NO_USER; spelling = ids_next_spelling(ids, spelling)) {
        if (!ids_is_known(ids, spelling))
            continue;
        key_encode(&cache->key_format, ids_get(ids, spelling), g_string_truncate(key, 0));
        g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(Bytes));
        g_array_append_vals(keys, &(Bytes){key->str, key->len}, 1);
        if (!cache_read_keys(cache, target_redis(connections, target), keys, &visitor, error))
            return false;
    }
    return true;
}

bool cache_gather(Target *target, Connections *connections, User user, PairVisit visit, void *data,
                  GError **error)
{
    Cache *cache = (Cache *)target;
    bool searches = !cache->large && (cache->single || entity_has(target_members(target), user));
    return (cache->single || !target_takes_owner(target, user) ||
            cache_read_owner(cache, connections, user, visit, data, error)) &&
           (!searches || gather_by_search(cache, connections, user, visit, data, error));
}
