/* Reading every key of the family. */
#include "base/text.h"
#include "base/thread.h"
#include "target/redis/cache.h"

enum { KEYS_A_STEP = 2000, COMMIT_WORDS = 65536 };

/* A pass over all keys. Each step hands the walk on before it reads the keys that it found. */
typedef struct {
    const Cache *cache;
    Reading *reading;
    RedisWalk *walk;
} ScanStep;

typedef struct {
    const ScanStep *step;
    GArray *keys;
    EdgeWriter *edges;
    GString *scratch;
    size_t current_key;
    uint64_t members, strangers;
} KeyBatch;

static void note_stranger(KeyBatch *batch, const char *what, Bytes bytes)
{
    const Target *target = &batch->step->cache->target;
    if (batch->strangers++ >= 10) /* the report counts them all */
        return;
    notes_add(target->schema->notes, target->name, what, "ignored %s",
              text_excerpt(bytes.data, bytes.length).text);
}

static void key_batch_owner(KeyBatch *batch, size_t key)
{
    Id owner;
    key_decode(&batch->step->cache->key_format, g_array_index(batch->keys, Bytes, key),
               batch->scratch, &owner);
    edge_writer_owner(batch->edges, &owner);
}

static void key_batch_enter_key(KeyBatch *batch, size_t key)
{
    key_batch_owner(batch, key);
    edge_writer_value(batch->edges, NO_USER);
    batch->current_key = key;
}

static void key_batch_member(void *data, size_t key, Bytes member)
{
    KeyBatch *batch = data;
    const Cache *cache = batch->step->cache;
    if (key != batch->current_key)
        key_batch_enter_key(batch, key);
    batch->members++;
    Id id;
    if (!member_decode(&cache->member_format, member, batch->scratch, &id)) {
        if (!cache_is_marker(cache, member))
            note_stranger(batch, "a member that is no id", member);
    } else if (!cache->marker_ids->len || !cache_is_marker_id(cache, id)) {
        edge_writer_member(batch->edges, &id);
    }
}

/* As in a table, a negative count goes in as NO_USER. */
static void key_batch_count(void *data, size_t key, Bytes value)
{
    KeyBatch *batch = data;
    int64_t count;
    if (!count_decode(value, &count, NULL)) {
        note_stranger(batch, "its value is no number", g_array_index(batch->keys, Bytes, key));
        return;
    }
    key_batch_owner(batch, key);
    edge_writer_value(batch->edges, count < 0 ? NO_USER : (uint32_t)MIN(count, NO_USER));
    batch->members++;
}

static void key_batch_wrong_type(void *data, size_t key)
{
    KeyBatch *batch = data;
    note_stranger(batch, "a key of another type", g_array_index(batch->keys, Bytes, key));
    if (batch->step->cache->target.keyed)
        key_batch_enter_key(batch, key);
}

static bool key_batch_commit(KeyBatch *batch, GError **error)
{
    const ReadContext *context = batch->step->reading->context;
    uint64_t members = batch->members;
    batch->step->reading->rows += members;
    batch->members = 0;
    batch->current_key = SIZE_MAX;
    return edge_writer_commit(batch->edges, error) &&
           context->wait(context->run, members, 0, error);
}

static bool key_batch_between(void *data, GError **error)
{
    KeyBatch *batch = data;
    return edge_writer_pending(batch->edges) < COMMIT_WORDS || key_batch_commit(batch, error);
}

/* Members may be read twice, so a try that fails half way does no harm. */
static bool key_batch_read(const ScanStep *step, Redis *redis, Bytes found, GError **error)
{
    g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(Bytes));
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autoptr(GString) second = g_string_new(NULL);
    const Target *target = &step->cache->target;
    g_autoptr(EdgeWriter) edges = edge_writer_new(step->reading->edges, target_owners(target)->ids,
                                                  target_members(target)->ids, 0, 0);
    KeyBatch batch = {
        .step = step, .keys = keys, .edges = edges, .scratch = scratch, .current_key = SIZE_MAX};
    while (found.length > 0) {
        Bytes key = unpack_bytes(&found);
        Id ends[2];
        if (!cache_read_key(&step->cache->key_format, key, (GString *[]){scratch, second}, ends)) {
            note_stranger(&batch, "a key that names no id", key);
        } else if (step->cache->key_format.pairs) {
            edge_writer_owner(edges, &ends[0]);
            edge_writer_member(edges, &ends[1]);
            batch.members++;
        } else {
            g_array_append_val(keys, key);
        }
    }
    MemberVisitor visitor = {target->keyed ? key_batch_member : key_batch_count,
                             key_batch_wrong_type, key_batch_between, &batch, false};
    if (!cache_read_keys(step->cache, redis, keys, &visitor, error))
        return false;
    step->reading->strangers += batch.strangers;
    return key_batch_commit(&batch, error);
}

static void step_free(void *data)
{
    ScanStep *step = data;
    g_clear_pointer(&step->walk, redis_walk_free);
    g_free(step);
}

static bool step_run(void *data, unsigned worker, GError **error);

static bool step_try(ScanStep *step, Redis *redis, GError **error)
{
    g_autoptr(GString) found = g_string_new(NULL);
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {};
    double patience = redis_patience(step->cache->target.schema->config);
    while (!redis_walk_step(step->walk, redis, KEYS_A_STEP, found, &cause))
        if (!read_may_retry(step->reading->context, &cause, &backoff, patience, error))
            return false;
    if (!redis_walk_is_done(step->walk)) {
        pool_submit(step->reading->context->pool, step_run, g_memdup2(step, sizeof *step),
                    step_free);
        step->walk = NULL;
    }
    while (!key_batch_read(step, redis, bytes_in(found), &cause))
        if (!read_may_retry(step->reading->context, &cause, &backoff, patience, error))
            return false;
    return true;
}

/* The tables can still be repaired when Redis fails, so that only fails this reading. */
static bool step_run(void *data, unsigned worker, GError **error)
{
    ScanStep *step = data;
    const ReadContext *context = step->reading->context;
    g_autoptr(GError) cause = NULL;
    if (step_try(step, target_redis(&context->workers[worker], &step->cache->target), &cause))
        return true;
    WITH_LOCK(&step->reading->mutex);
    if (!step->reading->error)
        step->reading->error = g_steal_pointer(&cause);
    return context->check(context->run, 0, error);
}

void cache_scan(Target *target, Reading *reading)
{
    g_autoptr(GString) glob = g_string_new(NULL);
    ScanStep *step = g_new(ScanStep, 1);
    key_glob(&((Cache *)target)->key_format, glob);
    *step = (ScanStep){(Cache *)target, reading, redis_walk_new(bytes_in(glob))};
    pool_submit(reading->context->pool, step_run, step, step_free);
}
