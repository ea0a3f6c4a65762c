#include "watch/session.h"

#include <malloc.h>
#include <math.h>

#include "base/clock.h"
#include "run/primary.h"

constexpr double CHECKPOINT_SECONDS = 1.0;
constexpr double RECENT_SECONDS = 1.0;
#define NOT_PRIMARY "this server was not the primary for a time"

WatchSession *session_new(Config *config, WatchState *saved, Lease *lease)
{
    WatchSession *session = g_new0(WatchSession, 1);
    session->config = config_ref(config);
    session->saved = saved;
    session->starting = true;
    session->feed = feed_new(config, watch_state_hooks(saved));
    session->repair = watch_repair_new(config, lease, watch_state_hooks(saved));
    return session;
}

void session_free(WatchSession *session)
{
    watch_repair_free(session->repair);
    feed_free(session->feed);
    config_unref(session->config);
    g_clear_error(&session->error);
    g_free(session);
}

static bool session_begin(WatchSession *session, GError **error)
{
    const Config *config = session->config;
    if ((session->releases && !watch_state_refill_budgets(session->saved, error)) ||
        (session->stood_by && !watch_state_lose_place(session->saved, NOT_PRIMARY, error)))
        return false;
    session->began = true;
    g_autoptr(Db) db = db_connect(&config->mysql, feed_canceller(session->feed), error);
    if (!db)
        return false;
    g_autoptr(GError) cause = NULL;
    if (!primary_verify(config, db, &cause)) {
        if (error_is(cause, ERROR_REFUSED))
            watch_state_lose_place(session->saved, NOT_PRIMARY, NULL);
        return fail_with(error, &cause);
    }
    BinlogPosition start;
    if (!feed_prepare(session->feed, &cause)) {
        session->blind = error_is(cause, ERROR_MISFIT);
        return fail_with(error, &cause);
    }
    if (!watch_state_find_start(session->saved, db, config, &start, error))
        return false;
    feed_start(session->feed, &start);
    return true;
}

/* Whether all that was read before the view `mark` is finished. */
static bool session_is_past(const WatchSession *session, const FeedView *mark, const FeedView *now)
{
    return (now->keys == 0 || now->oldest > mark->now) &&
           watch_repair_is_past(session->repair, mark->now);
}

static bool session_checkpoint(WatchSession *session, FeedView *mark, GError **error)
{
    FeedView now = feed_view(session->feed);
    if (session_is_past(session, &now, &now))
        *mark = now;
    else if (!session_is_past(session, mark, &now))
        return watch_state_save(session->saved, NULL, error);
    bool ok = watch_state_save(session->saved, &mark->position, error);
    *mark = now;
    return ok;
}

static void session_follow(WatchSession *session, GError **error)
{
    WatchRepair *repair = session->repair;
    FeedView mark = feed_view(session->feed);
    for (double checkpoint_at = 0;;) {
        g_autoptr(GError) end = NULL;
        WatchView view = watch_repair_view(repair);
        g_autoptr(GPtrArray) keys =
            feed_take(session->feed, view.hungry, fmin(view.delay, CHECKPOINT_SECONDS), &end);
        if (!keys) {
            session_checkpoint(session, &mark, NULL);
            session->lost_place = error_is(end, ERROR_REJECTED);
            session->blind = error_is(end, ERROR_MISFIT);
            fail_with(error, &end);
            return;
        }
        if (feed_take_altered(session->feed))
            watch_repair_rebind(repair);
        if (!watch_repair_step(repair, keys, feed_view(session->feed).lag < RECENT_SECONDS, error))
            return;
        if (clock_monotonic() < checkpoint_at)
            continue;
        checkpoint_at = clock_monotonic() + CHECKPOINT_SECONDS;
        if (!session_checkpoint(session, &mark, error))
            return;
    }
}

void session_perform(WatchSession *session)
{
    bool placed = session_begin(session, &session->error);
    session->starting = false;
    if (placed)
        session_follow(session, &session->error);
    feed_stop(session->feed);
    watch_repair_close(session->repair);
    session->lost_place |= error_is(session->error, ERROR_TOO_BIG);
    /* If this cannot be stored, the next session reads the same and comes to the same end. */
    if (session->lost_place || session->blind)
        watch_state_lose_place(session->saved, session->error->message, NULL);
    malloc_trim(0);
}

void session_cancel(WatchSession *session)
{
    watch_repair_cancel(session->repair);
    feed_interrupt(session->feed);
}
