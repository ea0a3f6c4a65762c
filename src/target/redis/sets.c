/* Reading sets and sorted sets, one an owner.
 *
 * An entry's image is a packed list of key, member and score (NULL in a set), one for each spelling
 * that is present. */
#include "target/kinds.h"
#include "target/redis/cache.h"

/* A question about some members of one key: a membership command, then PTTL. */
typedef struct {
    Batch entries;
    User owner;
    Bytes key;
    size_t first_member;
} KeyQuery;

typedef struct {
    Entry *entry;
    User spelling;
    Bytes bytes;
} Asked;

typedef struct {
    const Cache *cache;
    const Batch *batch;
    GArray *questions, *asked;
    GString *scratch;
} Inquiry;

static void image_add(const Inquiry *inquiry, Entry *entry, Bytes key, Bytes member, Bytes score)
{
    GString *image = g_string_truncate(inquiry->scratch, 0);
    bytes_append(image, entry->image);
    pack_bytes(image, key);
    pack_bytes(image, member);
    pack_bytes(image, score);
    entry->image = batch_keep(inquiry->batch, bytes_in(image));
}

static void inquiry_visit(const RedisValue *value, void *data)
{
    const Inquiry *inquiry = data;
    const KeyQuery *question = &g_array_index(inquiry->questions, KeyQuery, value->command / 2);
    bool about_key = value->command % 2;
    if (value->type != REDIS_ERROR && !about_key) {
        const Asked *asked =
            &g_array_index(inquiry->asked, Asked, question->first_member + value->position);
        if (value->type == REDIS_TEXT || (value->type == REDIS_INTEGER && value->integer)) {
            asked->entry->have = 1;
            asked->entry->spelt.member = asked->spelling;
            image_add(inquiry, asked->entry, question->key, asked->bytes,
                      value->type == REDIS_TEXT ? value->text : (Bytes){});
        }
        return;
    }
    for (size_t i = 0; i < question->entries.count; i++) {
        Entry *entry = question->entries.entries[i];
        if (value->type == REDIS_ERROR) {
            entry->problem = batch_keep(inquiry->batch, value->text).data;
            entry->absent = entry->needs_all = false;
        } else if (value->integer != LIFETIME_NO_KEY && entry->absent) {
            entry->absent = entry->needs_all = false;
            entry->lifetime = value->integer < 0 ? 0 : MAX(value->integer, 1);
            entry->spelt.owner = question->owner;
        }
    }
}

static void inquiry_ask(Inquiry *inquiry, Redis *redis, Batch entries, User owner)
{
    const Cache *cache = inquiry->cache;
    Ids *ids = cache->target.schema->ids;
    KeyQuery question = {entries, owner, cache_key(cache, &entries, (Pair){owner, NO_USER}),
                         inquiry->asked->len};
    g_autoptr(GArray) words = g_array_new(FALSE, FALSE, sizeof(Bytes));
    g_array_append_vals(
        words, (Bytes[]){bytes_of(cache->sorted ? "ZMSCORE" : "SMISMEMBER"), question.key}, 2);
    for (size_t i = 0; i < entries.count; i++) {
        Entry *entry = entries.entries[i];
        for (User each = entry->pair.member; each != NO_USER; each = ids_next_spelling(ids, each)) {
            Id id = ids_get(ids, each);
            entry->exempt |= cache_is_marker_id(cache, id);
            if (!member_encode(&cache->member_format, id, g_string_truncate(inquiry->scratch, 0))) {
                entry->problem = "the id does not fit member_format";
                continue;
            }
            Asked asked = {entry, each, batch_keep(&entries, bytes_in(inquiry->scratch))};
            g_array_append_val(inquiry->asked, asked);
            g_array_append_val(words, asked.bytes);
        }
    }
    if (words->len == 2)
        return;
    g_array_append_val(inquiry->questions, question);
    redis_queue(redis, (Bytes *)(void *)words->data, words->len, 1,
                (RedisReply){cache->sorted ? REPLY_SCORES : REPLY_FLAGS, words->len - 2});
    redis_queue_lifetime(redis, question.key);
}

size_t cache_same_owner(const Batch *batch, size_t first)
{
    size_t count = 1;
    while (first + count < batch->count && count < CACHE_PIECE &&
           batch->entries[first + count]->pair.owner == batch->entries[first]->pair.owner)
        count++;
    return count;
}

static bool sets_observe(Target *target, Connections *connections, const Batch *batch,
                         GError **error)
{
    Ids *ids = target->schema->ids;
    Redis *redis = target_redis(connections, target);
    g_autoptr(GArray) questions = g_array_new(FALSE, FALSE, sizeof(KeyQuery));
    g_autoptr(GArray) asked = g_array_new(FALSE, FALSE, sizeof(Asked));
    g_autoptr(GString) scratch = g_string_new(NULL);
    Inquiry inquiry = {(Cache *)target, batch, questions, asked, scratch};
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        cache_reset_lifetime(entry);
        entry->have = 0;
        entry->absent = entry->needs_all = true;
        entry->image = bytes_of("");
        entry->spelt = (Pair){ids_best_spelling(ids, entry->pair.owner),
                              ids_best_spelling(ids, entry->pair.member)};
    }
    /* Redis holds a command's arguments at several times their size. */
    size_t fit = 0;
    if (batch->count > CACHE_LEAST_PIECE && !redis_members_that_fit(redis, &fit, error))
        return false;
    size_t piece = CLAMP(fit / 4, CACHE_LEAST_PIECE, CACHE_PIECE);
    for (size_t first = 0, count; first < batch->count; first += count) {
        Batch rest = batch_part(batch, first, piece);
        count = cache_same_owner(&rest, 0);
        for (User owner = batch->entries[first]->pair.owner; owner != NO_USER;
             owner = ids_next_spelling(ids, owner))
            if (ids_is_known(ids, owner))
                inquiry_ask(&inquiry, redis, batch_part(batch, first, count), owner);
    }
    return redis_flush(redis, REDIS_FEW_KEYS, inquiry_visit, &inquiry, error) &&
           (!target->limit || sets_apply_limit((Cache *)target, connections, batch, error));
}

const TargetKind SETS_TARGET = {
    .size = sizeof(Cache),
    .open = cache_open,
    .close = cache_close,
    .survey = cache_survey,
    .adopt = cache_adopt,
    .scan = cache_scan,
    .gather = sets_gather,
    .review = sets_review,
    .observe = sets_observe,
    .write = sets_write,
    .restore = sets_restore,
};
