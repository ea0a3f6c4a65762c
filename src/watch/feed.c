#include "watch/feed.h"

#include <math.h>

#include "base/clock.h"
#include "base/thread.h"
#include "changes/tables.h"

enum { KEYS_A_STEP = 4000 };

/* A transaction reaches the log just before it reaches the tables, and the application's other
 * writes are close behind. Waiting for them spares most second looks. */
constexpr double RIPE_SECONDS = 0.03;

/* Between takings, so that each has a batch. */
constexpr double REST_SECONDS = 0.05;

/* A server can begin to replicate at any time, and what it gets may not be logged. */
constexpr double CHECK_SECONDS = 10.0;

struct Feed {
    Config *config;
    WatchHooks hooks;
    SocketCanceller *canceller;
    Tables *tables;
    pthread_t thread;
    bool started;
    uint32_t transaction; /* see ChangedKey */
    double began;         /* when that one's keys began to come */

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t changed;
    GQueue keys;
    GHashTable *queued;
    BinlogPosition position;
    bool reading, altered;
    double taken;         /* when keys last were */
    double behind, heard; /* how old the last event was, and when it came */
    GError *end;
};

static Bytes key_bytes(const ChangedKey *key)
{
    return (Bytes){key->packed, key->length};
}

static guint key_hash(const void *key)
{
    return (guint)bytes_hash(key_bytes(key));
}

static gboolean key_equal(const void *a, const void *b)
{
    return bytes_equal(key_bytes(a), key_bytes(b));
}

Feed *feed_new(Config *config, WatchHooks hooks)
{
    Feed *feed = g_new0(Feed, 1);
    feed->config = config_ref(config);
    feed->hooks = hooks;
    feed->canceller = canceller_new();
    feed->queued = g_hash_table_new(key_hash, key_equal);
    pthread_mutex_init(&feed->mutex, NULL);
    pthread_cond_init(&feed->changed, NULL);
    return feed;
}

void feed_free(Feed *feed)
{
    g_hash_table_unref(feed->queued);
    g_queue_clear_full(&feed->keys, g_free);
    g_clear_error(&feed->end);
    g_clear_pointer(&feed->tables, tables_free);
    canceller_free(feed->canceller);
    config_unref(feed->config);
    g_free(feed);
}

SocketCanceller *feed_canceller(Feed *feed)
{
    return feed->canceller;
}

static void feed_add(Bytes packed, int32_t step, void *data)
{
    Feed *feed = data;
    ChangedKey *key = g_malloc(sizeof *key + packed.length);
    key->length = (uint32_t)packed.length;
    key->repeated = false;
    key->transaction = feed->transaction;
    key->weight = step ? (uint32_t)step * feed->transaction : g_random_int();
    memcpy(key->packed, packed.data, packed.length);
    WITH_LOCK(&feed->mutex);
    /* A transaction's keys are to be taken together, so that their weights can cancel. */
    double now = clock_monotonic();
    key->origin = feed->began = now < feed->began + RIPE_SECONDS / 2 ? feed->began : now;
    ChangedKey *waiting = g_hash_table_lookup(feed->queued, key);
    bool has_room = feed->keys.length < MIN(KEYS_A_STEP, feed->config->watch_queue / 10);
    bool merges = waiting && !(step && has_room);
    if (waiting)
        waiting->repeated = key->repeated = true;
    if (merges) {
        waiting->weight += key->weight;
        waiting->transaction = waiting->transaction == key->transaction ? key->transaction : 0;
    }
    if (feed->end || merges) {
        g_free(key);
        return;
    }
    g_hash_table_add(feed->queued, key);
    g_queue_push_tail(&feed->keys, key);
    if (feed->keys.length > feed->config->watch_queue)
        fail(&feed->end, ERROR_TOO_BIG, "more changes came at once than [watch] queue allows");
    if (feed->keys.length == 1)
        pthread_cond_signal(&feed->changed);
}

/* False once the feed has ended, and the event's changed keys may have been dropped. */
static bool feed_pass(Feed *feed, const BinlogEvent *event, const BinlogPosition *position,
                      bool altered)
{
    if (!event->resume_at && event->kind != BINLOG_FORMAT && !altered)
        return true;
    WITH_LOCK(&feed->mutex);
    if (feed->end)
        return false;
    feed->position = *position;
    feed->reading |= event->kind == BINLOG_FORMAT;
    feed->altered |= altered;
    if (event->time && event->kind != BINLOG_FORMAT) {
        feed->behind = (double)(clock_wall() - 1 - event->time);
        feed->heard = clock_monotonic();
    }
    return true;
}

bool feed_prepare(Feed *feed, GError **error)
{
    feed->tables = tables_open(feed->config, feed->canceller, error);
    return feed->tables != NULL;
}

static bool feed_read(Feed *feed, const BinlogPosition *from, GError **error)
{
    Config *config = feed->config;
    g_autoptr(Binlog) binlog =
        binlog_open(&config->mysql, feed->canceller, config->watch_server_id, from, error);
    g_autoptr(GString) why = g_string_new(NULL);
    double check_at = 0;
    for (BinlogEvent event; binlog && binlog_next(binlog, &event, error);) {
        if (clock_monotonic() >= check_at) {
            if (!tables_check_server(feed->tables, binlog, check_at == 0, error))
                return false;
            check_at = clock_monotonic() + CHECK_SECONDS;
        }
        if (event.resume_at || !feed->transaction) {
            feed->transaction = g_random_int() | 1;
            feed->began = -INFINITY;
        }
        unsigned effect;
        bool ok =
            tables_interpret(feed->tables, binlog, &event, feed_add, feed, &effect, why, error);
        if (effect & EFFECT_GAP)
            feed->hooks.missed(why->str, feed->hooks.data);
        if (!ok || !feed_pass(feed, &event, binlog_position(binlog), effect & EFFECT_ALTERED))
            return ok;
    }
    return false;
}

static void feed_end(Feed *feed, GError *cause)
{
    WITH_LOCK(&feed->mutex);
    if (!feed->end)
        feed->end = g_steal_pointer(&cause);
    g_clear_error(&cause);
    feed->reading = false;
    pthread_cond_signal(&feed->changed);
}

static void *feed_run(void *feed)
{
    BinlogPosition from = feed_view(feed).position;
    GError *cause = NULL;
    feed_read(feed, &from, &cause);
    feed_end(feed, cause);
    return NULL;
}

void feed_start(Feed *feed, const BinlogPosition *from)
{
    WITH_LOCK(&feed->mutex);
    feed->position = *from;
    feed->thread = thread_start(feed_run, feed);
    feed->started = true;
}

void feed_interrupt(Feed *feed)
{
    feed_end(feed, g_error_new_literal(MUTUALD_ERROR, ERROR_CANCELLED, "the watch was stopped"));
    canceller_cancel(feed->canceller);
}

void feed_stop(Feed *feed)
{
    feed_interrupt(feed);
    if (feed->started)
        pthread_join(feed->thread, NULL);
    feed->started = false;
}

/* Seconds until the first changed key may be taken. */
static double feed_unripe(Feed *feed)
{
    const ChangedKey *first = g_queue_peek_head(&feed->keys);
    return first ? RIPE_SECONDS - (clock_monotonic() - first->origin) : INFINITY;
}

GPtrArray *feed_take(Feed *feed, bool hungry, double seconds, GError **error)
{
    WITH_LOCK(&feed->mutex);
    bool gives = false;
    for (double until = clock_monotonic() + seconds; !feed->end;) {
        double now = clock_monotonic();
        double unripe =
            hungry ? fmax(feed_unripe(feed), feed->taken + REST_SECONDS - now) : INFINITY;
        gives = unripe <= 0;
        if (gives || now >= until)
            break;
        clock_wait(&feed->changed, &feed->mutex, fmin(until - now, unripe));
    }
    if (feed->end) {
        g_propagate_error(error, g_error_copy(feed->end));
        return NULL;
    }
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);
    feed->taken = gives ? clock_monotonic() : feed->taken;
    while (gives && keys->len < KEYS_A_STEP && feed_unripe(feed) <= 0) {
        g_hash_table_remove(feed->queued, g_queue_peek_head(&feed->keys));
        g_ptr_array_add(keys, g_queue_pop_head(&feed->keys));
    }
    return keys;
}

bool feed_take_altered(Feed *feed)
{
    WITH_LOCK(&feed->mutex);
    bool altered = feed->altered;
    feed->altered = false;
    return altered;
}

FeedView feed_view(Feed *feed)
{
    WITH_LOCK(&feed->mutex);
    const ChangedKey *first = g_queue_peek_head(&feed->keys);
    double now = clock_monotonic(), oldest = first ? first->origin : now;
    double behind = clock_monotonic() - feed->heard < 1 ? fmax(feed->behind, 0) : 0;
    return (FeedView){.reading = feed->reading,
                      .position = feed->position,
                      .now = now,
                      .oldest = oldest,
                      .keys = feed->keys.length,
                      .lag = behind + now - oldest};
}
