#include "target/redis/cache.h"

bool cache_is_marker_id(const Cache *cache, Id id)
{
    for (size_t i = 0; i < cache->marker_ids->len; i++)
        if (id_compare(g_array_index(cache->marker_ids, Id, i), id) == 0)
            return true;
    return false;
}

bool cache_is_marker(const Cache *cache, Bytes member)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    MemberFormat format;
    Id text = {.text = member};
    if (member_recognise(ID_TEXT, member, &format))
        member_decode(&format, member, scratch, &text);
    for (char **marker = cache->markers; *marker; marker++)
        if (bytes_equal(bytes_of(*marker), member) || bytes_equal(bytes_of(*marker), text.text))
            return true;
    Id id;
    return member_recognise(cache->member_format.kind, member, &format) &&
           member_decode(&format, member, scratch, &id) && cache_is_marker_id(cache, id);
}

Bytes cache_key(const Cache *cache, const Batch *batch, Pair pair)
{
    Ids *ids = cache->target.schema->ids;
    g_autoptr(GString) key = g_string_new(NULL);
    key_encode_pair(&cache->key_format, ids_get(ids, pair.owner),
                    cache->key_format.pairs ? ids_get(ids, pair.member) : (Id){}, key);
    return batch_keep(batch, bytes_in(key));
}

bool cache_read_key(const KeyFormat *format, Bytes key, GString *scratch[2], Id ends[2])
{
    return format->pairs ? key_decode_pair(format, key, scratch, ends)
                         : key_decode(format, key, scratch[0], ends);
}

bool count_decode(Bytes value, int64_t *count, MemberFormat *format)
{
    MemberFormat found = {FORMAT_PLAIN, JAVA_LONG, ID_INTEGER};
    Id number;
    bool read = id_from_bytes(ID_INTEGER, value, &number);
    if (!read && member_recognise(ID_INTEGER, value, &found)) {
        g_autoptr(GString) scratch = g_string_new(NULL);
        read = member_decode(&found, value, scratch, &number);
    }
    if (!read || (!number.negative && number.value > INT64_MAX))
        return false;
    *count = (int64_t)number.value;
    if (format)
        *format = found;
    return true;
}

void cache_queue_value(const Cache *cache, Redis *redis, Bytes key)
{
    const Bytes words[] = {bytes_of(cache->field ? "HGET" : "GET"), key, bytes_in(cache->field)};
    redis_queue(redis, words, cache->field ? 3 : 2, 1, (RedisReply){REPLY_VALUE, 1});
}

bool cache_open(Target *target, Db *db, GError **error)
{
    Cache *cache = (Cache *)target;
    const Section *section = target->section;
    const PairTable *follow = target_relation(target)->rows;
    const Entity *members = target_members(target);
    bool counts = section->kind == SECTION_COUNTER, pairs = section->type == CACHE_KEY;
    cache->single = counts || pairs;
    cache->sorted = section->type == CACHE_ZSET;
    /* The absence of a pair's key says no more in a lazy cache than in a partial one. */
    target->mode = pairs && section->mode == MODE_LAZY ? MODE_PARTIAL : section->mode;
    target->shape = counts ? SHAPE_COUNT : SHAPE_PAIRS;
    target->accumulates = counts;
    target->keyed = !cache->single;
    target->remote = target->no_rollback = true;
    target->limit = section->newest;
    cache->key_format = (KeyFormat){section->key, section->key_format, target_owners(target)->kind,
                                    pairs, members->kind};
    if (section->field) {
        cache->field = g_string_new(NULL);
        key_encode(&(KeyFormat){.pattern = "{id}", .format = section->key_format, .kind = ID_TEXT},
                   (Id){.text = bytes_of(section->field)}, cache->field);
    }

    IdKind kind = cache->single ? ID_INTEGER : members->kind;
    Bytes value = bytes_of(section->value ? section->value : "1");
    if (!id_from_bytes(ID_INTEGER, value, &cache->value)) {
        cache->value = (Id){.text = value};
        kind = ID_TEXT;
    }
    /* Until `survey` has seen members, Java's class is guessed from the column. */
    JavaClass guess = !counts && members->model->greatest <= INT32_MAX ? JAVA_INTEGER : JAVA_LONG;
    cache->member_format =
        (MemberFormat){section->member_format, kind == ID_INTEGER ? guess : JAVA_STRING, kind};
    pack_number(target->layout, cache->member_format.java_class);
    cache->markers = g_strsplit(section->keep ? section->keep : "", ",", -1);
    cache->marker_ids = g_array_new(FALSE, FALSE, sizeof(Id));
    cache->additions = pair_map_new(0);
    for (char **marker = cache->markers; *marker; marker++) {
        Id id;
        if (id_from_bytes(kind, bytes_of(g_strstrip(*marker)), &id))
            g_array_append_val(cache->marker_ids, id);
    }

    if (!section->score || pair_table_try(follow, db, "", section->score, NULL))
        return true;
    return fail(error, ERROR_CONFIG, "%s score: `%s` is not SQL on a row of `%s`", section->title,
                section->score, follow->table->name);
}

void cache_close(Target *target)
{
    Cache *cache = (Cache *)target;
    g_clear_pointer(&cache->field, bytes_free_string);
    g_strfreev(cache->markers);
    g_array_unref(cache->marker_ids);
    pair_map_free(cache->additions);
}

bool cache_adopt(Target *target, Bytes layout, GError **error)
{
    (void)error;
    bytes_append(g_string_truncate(target->layout, 0), layout);
    ((Cache *)target)->member_format.java_class =
        (JavaClass)(unpack_number(&layout) % JAVA_CLASSES);
    return true;
}
