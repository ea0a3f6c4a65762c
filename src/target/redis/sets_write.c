/* Changing sets. */
#include <inttypes.h>

#include "target/redis/changes.h"

/* ARGV: S or Z; the lifetime of a key that may be created (0: for ever; -1: it may not); how many
 * words add; those; the members to remove. Adding comes first, as an emptied key loses its TTL. */
static const char SCRIPT[] = SCRIPT_START
    "local kind, life, last = ARGV[1], ARGV[2], 3 + ARGV[3]\n"
    "local exists = try('EXISTS')\n"
    "if not exists or (exists == 0 and life == '-1') then return {0, 0, failure} end\n"
    "local added = last == 3 or try(kind .. 'ADD', unpack(ARGV, 4, last))\n"
    "if added and exists == 0 and life ~= '0' then try('PEXPIRE', life) end\n"
    "local removes = #ARGV > last\n"
    "if removes and not added then removes = (try(kind .. 'CARD') or 0) > #ARGV - last end\n"
    "if removes then removes = try(kind .. 'REM', unpack(ARGV, last + 1)) end\n"
    "return {added and 1 or 0, removes and 1 or 0, failure}";

static void call_queue(const Cache *cache, Redis *redis, const KeyChange *changes, size_t count)
{
    g_autoptr(GArray) adds = g_array_new(FALSE, FALSE, sizeof(Bytes));
    g_autoptr(GArray) removes = g_array_new(FALSE, FALSE, sizeof(Bytes));
    int64_t lifetime = -1;
    for (size_t i = 0; i < count; i++) {
        const KeyChange *change = &changes[i];
        if (change->adds && change->entry->may_create)
            lifetime = change->entry->new_lifetime;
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

static void changes_add_image(GArray *changes, Entry *entry, Bytes image, bool adds)
{
    while (image.length > 0) {
        KeyChange change = {.entry = entry, .adds = adds};
        change.key = unpack_bytes(&image);
        change.member = unpack_bytes(&image);
        change.score = unpack_bytes(&image);
        g_array_append_val(changes, change);
    }
}

bool sets_write(Target *target, Connections *connections, const Batch *batch, GError **error)
{
    const Cache *cache = (Cache *)target;
    Ids *ids = target->schema->ids;
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(KeyChange));
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autofree char *score = cache_score(cache);
    if (score && !batch_read_row_values(connections, batch, score, error))
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        if (!entry_is_due(entry))
            continue;
        if (entry->want == 0) {
            changes_add_image(changes, entry, entry->image, false);
            continue;
        }
        Bytes values = entry->row_values;
        KeyChange change = {.entry = entry,
                            .key = cache_key(cache, batch, entry->spelt),
                            .score = values.data ? unpack_bytes(&values) : bytes_of("0"),
                            .adds = true};
        member_encode(&cache->member_format, ids_get(ids, entry->spelt.member),
                      g_string_truncate(scratch, 0));
        change.member = batch_keep(batch, bytes_in(scratch));
        g_array_append_val(changes, change);
    }
    return changes_apply(cache, connections, batch, changes, call_queue, error);
}

bool sets_restore(Target *target, Connections *connections, const Batch *batch, GError **error)
{
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(KeyChange));
    for (size_t first = 0, count; first < batch->count; first += count) {
        count = cache_same_owner(batch, first);
        for (size_t i = 0; i < 2 * count; i++) {
            Entry *entry = batch->entries[first + (i < count ? i : i - count)];
            bool adds = i < count;
            if (entry_is_due(entry))
                changes_add_image(changes, entry, adds ? entry->wanted_image : entry->image, adds);
        }
    }
    return changes_apply((Cache *)target, connections, batch, changes, call_queue, error);
}
