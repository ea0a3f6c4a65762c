/* Keys with one value: a counter in a string or in a field of a hash, and a key for each pair.
 *
 * An entry's image is a packed list of key and value, one for each spelling that is present. */
#include <inttypes.h>
#include <stdckdint.h>

#include "target/kinds.h"
#include "target/redis/changes.h"

/* ARGV: what it must hold and what it is to hold, each after a letter, or empty for nothing; the
 * lifetime of a key that is created; what to add instead, or empty; how far it may have moved for
 * that; the field, if it is a hash. Setting a field clears its own lifetime, on servers that have
 * such. */
static const char SCRIPT[] = SCRIPT_START
    "local before, after, life, step, slack, field = unpack(ARGV)\n"
    "local function on(plain, hash, ...)\n"
    "  if field then return try(hash, field, ...) end\n"
    "  return try(plain, ...)\n"
    "end\n"
    "local now, done = on('GET', 'HGET'), false\n"
    "if failure then return {0, 0, failure} end\n"
    "local same = (now and 'v' .. now or '') == before\n"
    "if step ~= '' then\n"
    "  local plain = now and (now == '0' or now:match('^%-?[1-9]%d*$'))\n"
    "  local near = plain and slack ~= '0' and math.abs(now - before:sub(2)) <= slack + 0\n"
    "  done = (same or near) and on('INCRBY', 'HINCRBY', step)\n"
    "elseif same and after == '' then\n"
    "  done = on('DEL', 'HDEL')\n"
    "elseif same then\n"
    "  local creates = try('EXISTS') == 0\n"
    "  local ends = field and now and try('HPEXPIRETIME', 'FIELDS', 1, field)\n"
    "  if failure and not failure.err:find('[Uu]nknown') then return {0, 0, failure} end\n"
    "  failure = nil\n"
    "  if field then done = try('HSET', field, after:sub(2))\n"
    "  else done = try('SET', after:sub(2), 'KEEPTTL') end\n"
    "  if done and ends and ends[1] > 0 then try('HPEXPIREAT', ends[1], 'FIELDS', 1, field) end\n"
    "  if done and creates and life ~= '0' then try('PEXPIRE', life) end\n"
    "end\n"
    "return {done and 1 or 0, done and 1 or 0, failure}";

/* One key is asked for its value, then for its lifetime. */
typedef struct {
    Entry *entry;
    Pair spelling;
    Bytes key;
} Asked;

typedef struct {
    const Batch *batch;
    GArray *asked;
} Inquiry;

/* Only a mirror needs the place that it takes. */
static void take_stranger(Entry *entry, const char *problem)
{
    entry->problem = problem;
    entry->absent = false;
    entry->exempt = entry->target->mode != MODE_MIRROR;
}

static void take_value(const Inquiry *inquiry, const Asked *asked, Bytes value)
{
    Entry *entry = asked->entry;
    bool counts = entry->target->shape == SHAPE_COUNT;
    if (counts && !entry->absent)
        entry->problem = "it has a key for each of several spellings of its id; delete all but one";
    entry->absent = false;
    entry->have = counts ? -1 : 1;
    entry->spelt = asked->spelling;
    if (counts && !count_decode(value, &entry->have, NULL))
        take_stranger(entry, "its value is no whole number");
    g_autoptr(GString) image = g_string_new_len(entry->image.data, (gssize)entry->image.length);
    pack_bytes(image, asked->key);
    pack_bytes(image, value);
    entry->image = batch_keep(inquiry->batch, bytes_in(image));
}

static void inquiry_visit(const RedisValue *value, void *data)
{
    const Inquiry *inquiry = data;
    const Asked *asked = &g_array_index(inquiry->asked, Asked, value->command / 2);
    Entry *entry = asked->entry;
    if (value->type == REDIS_TEXT) {
        take_value(inquiry, asked, value->text);
    } else if (value->type == REDIS_ERROR) {
        take_stranger(entry, batch_keep(inquiry->batch, value->text).data);
    } else if (value->type == REDIS_INTEGER && value->integer != LIFETIME_NO_KEY) {
        entry->lifetime = value->integer < 0 ? 0 : MAX(value->integer, 1);
    }
}

/* Ids that hold the text between them could make one key of two pairs. */
static bool names_one_pair(const Cache *cache, Bytes key)
{
    g_autoptr(GString) owner = g_string_new(NULL);
    g_autoptr(GString) member = g_string_new(NULL);
    return cache_read_key(&cache->key_format, key, (GString *[]){owner, member}, (Id[2]){});
}

static void inquiry_ask(const Inquiry *inquiry, Redis *redis, Entry *entry, Pair spelling)
{
    const Cache *cache = (const Cache *)entry->target;
    Ids *ids = cache->target.schema->ids;
    bool pairs = cache->key_format.pairs;
    if (!ids_is_known(ids, spelling.owner) || (pairs && !ids_is_known(ids, spelling.member)))
        return;
    Asked asked = {entry, spelling, cache_key(cache, inquiry->batch, spelling)};
    if (pairs && !names_one_pair(cache, asked.key))
        entry->problem = "its key could also be that of another pair";
    g_array_append_val(inquiry->asked, asked);
    cache_queue_value(cache, redis, asked.key);
    redis_queue_lifetime(redis, asked.key);
}

/* A count's truth is read last, so that it has the row behind any write that Redis showed. */
static bool values_observe(Target *target, Connections *connections, const Batch *batch,
                           GError **error)
{
    Ids *ids = target->schema->ids;
    bool counts = target->shape == SHAPE_COUNT;
    Redis *redis = target_redis(connections, target);
    g_autoptr(GArray) asked = g_array_new(FALSE, FALSE, sizeof(Asked));
    Inquiry inquiry = {batch, asked};
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        Pair pair = entry->pair;
        cache_reset_lifetime(entry);
        entry->have = 0;
        entry->absent = counts;
        entry->problem = NULL;
        entry->image = bytes_of("");
        entry->spelt = (Pair){ids_best_spelling(ids, pair.owner),
                              counts ? NO_USER : ids_best_spelling(ids, pair.member)};
        for (User owner = pair.owner; owner != NO_USER; owner = ids_next_spelling(ids, owner)) {
            User member = pair.member;
            do
                inquiry_ask(&inquiry, redis, entry, (Pair){owner, member});
            while (!counts && (member = ids_next_spelling(ids, member)) != NO_USER);
        }
    }
    return redis_flush(redis, REDIS_FEW_KEYS, inquiry_visit, &inquiry, error) &&
           (!counts || batch_read_counts(connections, batch, error));
}

static GString *marked(Bytes value)
{
    GString *word = g_string_new(value.data ? "v" : "");
    bytes_append(word, value);
    return word;
}

static void call_queue(const Cache *cache, Redis *redis, const KeyChange *change, size_t)
{
    const Entry *entry = change->entry;
    g_autoptr(GString) before = marked(change->before);
    g_autoptr(GString) after = marked(change->after);
    char life[24], step[24] = "", slack[24];
    g_snprintf(life, sizeof life, "%" PRId64, entry->new_lifetime);
    g_snprintf(slack, sizeof slack, "%" PRId64, entry->slack);
    int64_t difference;
    if (cache->target.accumulates && id_from_bytes(ID_INTEGER, change->before, &(Id){}) &&
        id_from_bytes(ID_INTEGER, change->after, &(Id){}) &&
        !ckd_sub(&difference, entry->want, entry->have))
        g_snprintf(step, sizeof step, "%" PRId64, difference);
    const Bytes words[] = {bytes_of("EVAL"), {SCRIPT, sizeof SCRIPT - 1},
                           bytes_of("1"),    change->key,
                           bytes_in(before), bytes_in(after),
                           bytes_of(life),   bytes_of(step),
                           bytes_of(slack),  bytes_in(cache->field)};
    redis_queue(redis, words, G_N_ELEMENTS(words) - !cache->field, 3,
                (RedisReply){REPLY_OUTCOME, 0});
}

static Bytes value_in(Bytes image, Bytes key)
{
    while (image.length > 0) {
        bool found = bytes_equal(unpack_bytes(&image), key);
        Bytes value = unpack_bytes(&image);
        if (found)
            return value;
    }
    return (Bytes){};
}

/* Adds a change for each key in which the entry's image differs from `wanted`. */
static void changes_add(GArray *changes, Entry *entry, Bytes wanted)
{
    const Bytes images[] = {wanted, entry->image};
    for (size_t i = 0; i < G_N_ELEMENTS(images); i++) {
        for (Bytes rest = images[i]; rest.length > 0; unpack_bytes(&rest)) {
            Bytes key = unpack_bytes(&rest);
            KeyChange change = {.entry = entry,
                                .key = key,
                                .before = value_in(entry->image, key),
                                .after = value_in(wanted, key)};
            change.adds = !change.before.data;
            if (i == 0 || !change.after.data)
                g_array_append_val(changes, change);
        }
    }
}

/* A count keeps the format that it has. */
static Bytes image_wanted(const Cache *cache, const Batch *batch, Entry *entry)
{
    bool counts = cache->target.shape == SHAPE_COUNT;
    Bytes key = cache_key(cache, batch, entry->spelt), now = value_in(entry->image, key);
    g_autoptr(GString) value = g_string_new(NULL);
    MemberFormat format = cache->member_format;
    Id content = counts ? id_of_signed(entry->want) : cache->value;
    if (counts && now.data)
        count_decode(now, &(int64_t){}, &format);
    if (!member_encode(&format, content, value))
        entry->problem = "the value does not fit member_format";
    g_autoptr(GString) image = g_string_new(NULL);
    pack_bytes(image, key);
    pack_bytes(image, bytes_in(value));
    return counts || entry->want ? batch_keep(batch, bytes_in(image)) : bytes_of("");
}

/* For repairs and undo alike. */
static bool values_write(Target *target, Connections *connections, const Batch *batch,
                         GError **error)
{
    const Cache *cache = (Cache *)target;
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(KeyChange));
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        Bytes wanted = entry->wanted_image.data || !entry_is_due(entry)
                           ? entry->wanted_image
                           : image_wanted(cache, batch, entry);
        if (entry_is_due(entry))
            changes_add(changes, entry, wanted);
    }
    return changes_apply(cache, connections, batch, changes, call_queue, error);
}

#define VALUES_TARGET                                                                              \
    .size = sizeof(Cache), .open = cache_open, .close = cache_close, .survey = cache_survey,       \
    .adopt = cache_adopt, .scan = cache_scan, .observe = values_observe, .write = values_write,    \
    .restore = values_write

const TargetKind REDIS_COUNTER_TARGET = {VALUES_TARGET};
const TargetKind PAIR_KEYS_TARGET = {VALUES_TARGET, .gather = cache_gather};
