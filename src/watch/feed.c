#include "watch/feed.h"

#include <math.h>

#include "base/clock.h"
#include "base/thread.h"
#include "engine/suspect.h"
#include "watch/tables.h"

enum { CLUES_A_STEP = 4000 };

/* A transaction reaches the log just before it reaches the tables, and the application's other
 * writes are close behind. Waiting for them spares most second looks. */
#define RIPE_SECONDS 0.03

struct Feed {
    Config *config;
    HealHooks hooks;
    Breaker *breaker;
    pthread_t thread;
    bool started;

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t changed;
    GQueue clues;
    GHashTable *queued;
    BinlogPosition position;
    bool reading, altered;
    double behind, heard; /* how old the last event was, and when it came */
    GError *end;
};

static Bytes clue_bytes(const Clue *clue)
{
    return (Bytes){clue->packed, clue->length};
}

static guint clue_hash(const void *clue)
{
    return (guint)bytes_hash(clue_bytes(clue));
}

static gboolean clue_equal(const void *a, const void *b)
{
    return bytes_equal(clue_bytes(a), clue_bytes(b));
}

Feed *feed_new(Config *config, HealHooks hooks)
{
    Feed *feed = g_new0(Feed, 1);
    feed->config = config_ref(config);
    feed->hooks = hooks;
    feed->breaker = breaker_new();
    feed->queued = g_hash_table_new(clue_hash, clue_equal);
    pthread_mutex_init(&feed->mutex, NULL);
    clock_condition_init(&feed->changed);
    return feed;
}

void feed_free(Feed *feed)
{
    g_hash_table_unref(feed->queued);
    g_queue_clear_full(&feed->clues, g_free);
    g_clear_error(&feed->end);
    breaker_free(feed->breaker);
    config_unref(feed->config);
    g_free(feed);
}

Breaker *feed_breaker(Feed *feed)
{
    return feed->breaker;
}

static void feed_add(Bytes packed, void *data)
{
    Feed *feed = data;
    Clue *clue = g_malloc(sizeof *clue + packed.length);
    clue->length = (uint32_t)packed.length;
    memcpy(clue->packed, packed.data, packed.length);
    WITH_LOCK(&feed->mutex);
    clue->origin = suspect_clock();
    if (feed->end || g_hash_table_contains(feed->queued, clue)) {
        g_free(clue);
        return;
    }
    g_hash_table_add(feed->queued, clue);
    g_queue_push_tail(&feed->clues, clue);
    if (feed->clues.length > feed->config->watch_queue)
        fail(&feed->end, ERROR_TOO_BIG, "more changes came at once than [watch] queue allows");
    if (feed->clues.length == 1)
        pthread_cond_signal(&feed->changed);
}

/* False once the feed has ended, and the event's clues may have been dropped. */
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

static bool feed_read(Feed *feed, const BinlogPosition *from, GError **error)
{
    Config *config = feed->config;
    unsigned server_id = config->watch_server_id;
    if (!server_id)
        server_id = (unsigned)g_random_int_range(1 << 30, INT32_MAX);
    g_autoptr(Tables) tables = tables_read(config, feed->breaker, error);
    g_autoptr(Binlog) binlog =
        tables ? binlog_open(&config->mysql, feed->breaker, server_id, from, error) : NULL;
    g_autoptr(GString) why = g_string_new(NULL);
    for (BinlogEvent event; binlog && tables && binlog_next(binlog, &event, error);) {
        unsigned effect = tables_interpret(tables, &event, feed_add, feed, why);
        if (effect & EFFECT_GAP)
            feed->hooks.missed(why->str, feed->hooks.data);
        if (!feed_pass(feed, &event, binlog_position(binlog), effect & EFFECT_ALTERED))
            return true;
        if (effect & EFFECT_ALTERED) {
            tables_free(tables);
            tables = tables_read(config, feed->breaker, error);
        }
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
    breaker_trip(feed->breaker);
}

void feed_stop(Feed *feed)
{
    feed_interrupt(feed);
    if (feed->started)
        pthread_join(feed->thread, NULL);
    feed->started = false;
}

/* Seconds until the first clue may be taken. */
static double feed_unripe(Feed *feed)
{
    const Clue *first = g_queue_peek_head(&feed->clues);
    return first ? RIPE_SECONDS - suspect_age(suspect_clock(), first->origin) : INFINITY;
}

GPtrArray *feed_take(Feed *feed, double least, double most, GError **error)
{
    WITH_LOCK(&feed->mutex);
    for (double began = clock_monotonic(); !feed->end;) {
        double waited = clock_monotonic() - began;
        double left = fmax(least - waited, fmin(most - waited, feed_unripe(feed)));
        if (left <= 0)
            break;
        clock_wait(&feed->changed, &feed->mutex, left);
    }
    if (feed->end) {
        g_propagate_error(error, g_error_copy(feed->end));
        return NULL;
    }
    GPtrArray *clues = g_ptr_array_new_with_free_func(g_free);
    while (clues->len < CLUES_A_STEP && feed_unripe(feed) <= 0) {
        g_hash_table_remove(feed->queued, g_queue_peek_head(&feed->clues));
        g_ptr_array_add(clues, g_queue_pop_head(&feed->clues));
    }
    return clues;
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
    const Clue *first = g_queue_peek_head(&feed->clues);
    uint32_t now = suspect_clock(), oldest = first ? first->origin : now;
    double behind = clock_monotonic() - feed->heard < 1 ? fmax(feed->behind, 0) : 0;
    return (FeedView){.reading = feed->reading,
                      .position = feed->position,
                      .now = now,
                      .oldest = oldest,
                      .clues = feed->clues.length,
                      .lag = behind + suspect_age(now, oldest)};
}
