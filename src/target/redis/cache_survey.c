/* Does the configuration describe these keys? A sample of them answers. */
#include "base/text.h"
#include "target/redis/cache.h"
#include "truth/overview.h"

enum { QUICK_KEYS = 40, QUICK_STEPS = 4, THOROUGH_KEYS = 200, LEAST_KEYS_FOR_MARKER = 5 };

typedef struct {
    const Cache *cache;
    GArray *keys;
    GHashTable *tally; /* from a member's GBytes to the number of keys that hold it */
    size_t wrong_types, expiring;
} KeySample;

/* With text ids, another family's keys may match: they must not speak for ours. */
static bool keep_known_owners(Connections *connections, const Entity *entity,
                              const KeyFormat *format, GArray *keys, GStringChunk *storage,
                              GError **error)
{
    if (format->kind == ID_INTEGER || keys->len == 0)
        return true;
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autoptr(GString) second = g_string_new(NULL);
    g_autofree Id *owners = g_new(Id, keys->len + 1);
    g_autofree bool *known = g_new0(bool, keys->len);
    for (size_t i = 0; i < keys->len; i++) {
        cache_read_key(format, g_array_index(keys, Bytes, i), (GString *[]){scratch, second},
                       &owners[i]);
        owners[i].text = batch_keep(&(Batch){.storage = storage}, owners[i].text);
    }
    if (!truth_has_spellings(connections, entity, owners, keys->len, known, error))
        return false;
    for (guint i = keys->len; i-- > 0;)
        if (!known[i])
            g_array_remove_index_fast(keys, i);
    return true;
}

/* Fills `keys` with Bytes that point into `storage`, and says whether those are `all`. */
static bool sample_keys(const Cache *cache, Connections *connections, const KeyFormat *format,
                        bool thorough, GStringChunk *storage, GArray *keys, bool *all,
                        GError **error)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autoptr(GString) second = g_string_new(NULL);
    key_glob(format, scratch);
    g_autoptr(RedisWalk) walk = redis_walk_new(bytes_in(scratch));
    size_t enough = thorough ? THOROUGH_KEYS : QUICK_KEYS;
    /* A member of the wrong Java class is another member, so that is not for guessing. */
    bool needs_one = cache->member_format.format == FORMAT_JDK &&
                     cache->member_format.kind == ID_INTEGER && !cache->target.layout_seen;
    for (unsigned step = 0; keys->len < enough && !redis_walk_is_done(walk) &&
                            (thorough || step < QUICK_STEPS || (needs_one && keys->len == 0));
         step++) {
        g_autoptr(GString) found = g_string_new(NULL);
        if (!redis_walk_step(walk, target_redis(connections, &cache->target),
                             (unsigned)enough << MIN(step, 4), found, error))
            return false;
        for (Bytes rest = bytes_in(found); rest.length > 0 && keys->len < enough;) {
            Bytes key = unpack_bytes(&rest);
            /* A walk may repeat a key, whose members would then seem to stand in several. */
            bool repeated = false;
            for (size_t i = 0; i < keys->len; i++)
                repeated |= bytes_equal(key, g_array_index(keys, Bytes, i));
            if (repeated || !cache_read_key(format, key, (GString *[]){scratch, second}, (Id[2]){}))
                continue;
            key.data = g_string_chunk_insert_len(storage, key.data, (gssize)key.length);
            g_array_append_val(keys, key);
        }
    }
    *all = redis_walk_is_done(walk);
    return keep_known_owners(connections, target_owners(&cache->target), format, keys, storage,
                             error);
}

static void sample_member(void *data, size_t key, Bytes member)
{
    (void)key;
    KeySample *sample = data;
    GBytes *bytes = g_bytes_new(member.data, member.length);
    unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(sample->tally, bytes));
    g_hash_table_insert(sample->tally, bytes, GUINT_TO_POINTER(count + 1));
}

static void sample_wrong_type(void *data, size_t key)
{
    (void)key;
    ((KeySample *)data)->wrong_types++;
}

static void sample_lifetime(const RedisValue *value, void *data)
{
    ((KeySample *)data)->expiring += value->integer >= 0;
}

static Bytes bytes_from(GBytes *bytes)
{
    gsize length;
    const char *data = g_bytes_get_data(bytes, &length);
    return (Bytes){data ? data : "", length};
}

static bool check_format(Cache *cache, const KeySample *sample, GError **error)
{
    MemberFormat *format = &cache->member_format;
    g_autoptr(GString) scratch = g_string_new(NULL);
    size_t formats[FORMAT_JACKSON + 1] = {}, classes[JAVA_CLASSES] = {}, unknown = 0;
    GHashTableIter members;
    void *key, *value;
    for (g_hash_table_iter_init(&members, sample->tally);
         g_hash_table_iter_next(&members, &key, &value);) {
        Bytes member = bytes_from(key);
        MemberFormat seen;
        if (cache_is_marker(cache, member))
            continue;
        bool readable = member_decode(format, member, scratch, &(Id){});
        if (!member_recognise(format->kind, member, &seen)) {
            *(readable ? &formats[format->format] : &unknown) += 1;
            continue;
        }
        /* Any text is a plain id, so there a more particular format wins. */
        bool ours = readable && (format->format != FORMAT_PLAIN || format->kind == ID_INTEGER);
        formats[ours ? format->format : seen.format]++;
        classes[seen.java_class] += seen.format == FORMAT_JDK;
    }
    for (JavaClass each = 0; each < JAVA_CLASSES; each++)
        if (classes[each] > classes[format->java_class])
            format->java_class = each;
    pack_number(g_string_truncate(cache->target.layout, 0), format->java_class);
    cache->target.layout_seen |= classes[format->java_class] > 0;
    Format most = format->format;
    for (Format each = 0; each < G_N_ELEMENTS(formats); each++)
        if (formats[each] > formats[most])
            most = each;
    const char *title = cache->target.section->title, *what = cache->single ? "values" : "members";
    if (most != format->format)
        return fail(error, ERROR_CONFIG, "%s: its %s are %s, not %s; set `member_format = %s`",
                    title, what, FORMAT_NAMES[most], FORMAT_NAMES[format->format],
                    FORMAT_NAMES[most]);
    if (unknown > 1 && unknown > formats[most] && !cache->key_format.pairs)
        return fail(error, ERROR_CONFIG,
                    "%s: most of its %s are not %s in any member_format; check `key`", title, what,
                    cache->single ? "numbers" : "ids");
    return true;
}

static bool check_markers(const Cache *cache, Connections *connections, const KeySample *sample,
                          GError **error)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    GHashTableIter members;
    void *key, *value;
    for (g_hash_table_iter_init(&members, sample->tally);
         g_hash_table_iter_next(&members, &key, &value);) {
        size_t count = GPOINTER_TO_UINT(value);
        Bytes member = bytes_from(key);
        if (count < LEAST_KEYS_FOR_MARKER || count * 2 <= sample->keys->len ||
            cache_is_marker(cache, member))
            continue;
        Id id;
        bool found = false, readable = member_decode(&cache->member_format, member, scratch, &id);
        uint64_t follows;
        if (!truth_count_live(connections, target_relation(&cache->target), PART_ROWS, 1, &follows,
                              error) ||
            (readable &&
             !truth_has_user(connections, target_members(&cache->target), id, &found, error)))
            return false;
        /* Beside an empty follow table nobody is a user; the guard has the better words for that.
         */
        if (found || follows == 0)
            continue;
        g_autofree char *text = readable ? id_display(cache->member_format.kind, id)
                                         : g_strdup(text_excerpt(member.data, member.length).text);
        return fail(error, ERROR_CONFIG,
                    "%s: the member %s is in %zu of %u sampled keys but is not a user, so it "
                    "looks like a marker; add `keep = %s`",
                    cache->target.section->title, *text ? text : "\"\"", count, sample->keys->len,
                    *text ? text : ",");
    }
    return true;
}

/* Whether it reads as 0, false or no in any format, unless that is the configured `value`. */
static bool is_denial(const Cache *cache, Bytes value)
{
    int64_t number;
    if (count_decode(value, &number, NULL))
        return number == 0 && g_strcmp0(cache->target.section->value, "0") != 0;
    g_autoptr(GString) scratch = g_string_new(NULL);
    MemberFormat format;
    Id text = {.text = value};
    if (jdk_is_false(value))
        return true;
    if (member_recognise(ID_TEXT, value, &format))
        member_decode(&format, value, scratch, &text);
    for (const char *const *word = (const char *const[]){"false", "False", "no", NULL}; *word;
         word++)
        if (bytes_equal(text.text, bytes_of(*word)))
            return !bytes_equal(text.text, cache->value.text);
    return false;
}

/* Some applications also cache that there is no such pair. And they must be able to read what is
 * put in a mirror. */
static bool check_pair_values(Cache *cache, const KeySample *sample, GError **error)
{
    const char *title = cache->target.section->title;
    size_t denials = 0, objects = 0;
    GHashTableIter values;
    void *key, *count;
    for (g_hash_table_iter_init(&values, sample->tally);
         g_hash_table_iter_next(&values, &key, &count);) {
        Bytes value = bytes_from(key);
        MemberFormat seen;
        if (is_denial(cache, value))
            denials += GPOINTER_TO_UINT(count);
        if (jdk_is_serialised(value) &&
            !(member_recognise(cache->member_format.kind, value, &seen) &&
              seen.format == FORMAT_JDK))
            objects += GPOINTER_TO_UINT(count);
    }
    if (denials >= LEAST_KEYS_FOR_MARKER && denials * 10 >= sample->keys->len)
        return fail(error, ERROR_CONFIG,
                    "%s: %zu of %u sampled keys hold 0, false or no, so a key does not mean that "
                    "there is such a pair; name them in another target's `invalidate` instead",
                    title, denials, sample->keys->len);
    if (cache->target.mode != MODE_MIRROR)
        return true;
    if (objects * 2 > sample->keys->len)
        return fail(error, ERROR_CONFIG,
                    "%s: its values are Java objects of another class than `value` would have; set "
                    "`mode = lazy`, which creates no keys",
                    title);
    return check_format(cache, sample, error);
}

static bool check_key_format(const Cache *cache, Connections *connections, GStringChunk *storage,
                             GError **error)
{
    KeyFormat other = cache->key_format;
    other.format = other.format == FORMAT_PLAIN ? FORMAT_JDK : FORMAT_PLAIN;
    g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(Bytes));
    return sample_keys(cache, connections, &other, true, storage, keys, &(bool){}, error) &&
           (keys->len == 0 ||
            fail(error, ERROR_CONFIG, "%s: its keys are %s; set `key_format = %s`",
                 cache->target.section->title, FORMAT_NAMES[other.format],
                 FORMAT_NAMES[other.format]));
}

bool cache_survey(Target *target, Connections *connections, bool thorough, GError **error)
{
    Cache *cache = (Cache *)target;
    Redis *redis = target_redis(connections, target);
    g_autoptr(GStringChunk) storage = g_string_chunk_new(4096);
    g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(Bytes));
    bool all;
    if (!connections_db(connections, error) ||
        !sample_keys(cache, connections, &cache->key_format, thorough, storage, keys, &all, error))
        return false;
    const RedisMemory *memory = redis_memory_for(redis, bytes_of(""), redis_recently(), error);
    if (!memory)
        return false;
    if (memory->hidden)
        notes_add(target->schema->notes, target->name, NULL,
                  "Redis does not tell its memory limit, so it is read slowly and evictions go "
                  "unseen; allow the user INFO");
    target->found_empty = keys->len == 0 && (all || target->found_empty);
    cache->none_sampled = keys->len == 0;
    if (target->found_empty)
        notes_add(target->schema->notes, target->name, NULL,
                  "no key matched %s in database %u; if the application has such keys, check `key` "
                  "and `db`",
                  target->section->key, target->section->db);
    if (keys->len == 0)
        return !thorough || check_key_format(cache, connections, storage, error);

    g_autoptr(GHashTable) tally =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    KeySample sample = {.cache = cache, .keys = keys, .tally = tally};
    MemberVisitor visitor = {sample_member, sample_wrong_type, NULL, &sample, true};
    if (!cache_read_keys(cache, redis, keys, &visitor, error))
        return false;
    for (size_t i = 0; i < keys->len; i++)
        redis_queue_lifetime(redis, g_array_index(keys, Bytes, i));
    if (!redis_flush(redis, REDIS_MASTER, sample_lifetime, &sample, error))
        return false;
    target->expires = sample.expiring * 2 > keys->len;
    if (sample.wrong_types > 1 && sample.wrong_types * 2 > keys->len)
        return fail(error, ERROR_CONFIG,
                    "%s: %zu of %u sampled keys are not a %s; check `%s` and `key`",
                    target->section->title, sample.wrong_types, keys->len,
                    cache->field    ? "hash"
                    : cache->single ? "string"
                    : cache->sorted ? "zset"
                                    : "set",
                    target->shape == SHAPE_COUNT ? "field" : "type");
    if (cache->field && g_hash_table_size(tally) == 0)
        notes_add(
            target->schema->notes, target->name, NULL,
            "no sampled key has the field %s; if the application keeps such counts, check `field`",
            target->section->field);
    if (cache->key_format.pairs)
        return check_pair_values(cache, &sample, error);
    return check_format(cache, &sample, error) &&
           (cache->single || check_markers(cache, connections, &sample, error));
}
