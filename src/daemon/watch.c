#include "daemon/watch.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/dispatch.h"
#include "watch/session.h"

#define HOW_TO_RELEASE                                                                             \
    "it goes on by itself once the cause has gone. If only a budget is used up, mutualctl resume " \
    "refills it"

constexpr double START_PATIENCE = 1.0;
constexpr double LONGEST_RECONNECT_WAIT = 8;
constexpr double LONGEST_FAILURE_WAIT = 300;
/* A session that lasted so long was not failing again and again. */
constexpr double STEADY_SECONDS = 10;
constexpr double FIRST_COVER_WAIT = 2;
constexpr double LONGEST_COVER_WAIT = 3600;
constexpr double COVER_REST = 5; /* times the last full run's length */

struct Watch {
    Daemon *daemon;
    Pool *thread;
    WatchState *saved;
    WatchSession *session;
    ev_timer grace;
    bool cancelled, stood_by, releases;
    char *held;    /* why the run that was to cover a gap was refused, or NULL */
    char *failure; /* or NULL */
    double session_began, last_reading;
    Backoff restart, cover;

    /* In seconds since 1970, when these full runs began. */
    int64_t covered, judged;
    bool gap_is_open;
    int64_t gap_opened;
    json_int_t gaps;
};

bool watch_is_possible(const Config *config, GError **error)
{
    return !config->watch || binlog_is_supported(error);
}

static void on_grace_over(struct ev_loop *, ev_timer *timer, int)
{
    watch_repair_abort(((Watch *)timer->data)->session->repair);
}

Watch *watch_new(Daemon *daemon, GError **error)
{
    WatchState *saved = watch_is_possible(daemon->config, error)
                            ? watch_state_open(daemon->config->state_dir, error)
                            : NULL;
    if (!saved)
        return NULL;
    Watch *watch = g_new(Watch, 1);
    *watch = (Watch){
        .daemon = daemon, .thread = pool_new(1), .saved = saved, .last_reading = clock_monotonic()};
    ev_init(&watch->grace, on_grace_over);
    watch->grace.data = watch;
    return watch;
}

void watch_free(Watch *watch)
{
    pool_free(watch->thread);
    watch_state_close(watch->saved);
    g_free(watch->held);
    g_free(watch->failure);
    g_free(watch);
}

static void note_failure(Watch *watch, const GError *error)
{
    if (g_strcmp0(watch->failure, error->message) != 0 && !error_is(error, ERROR_REFUSED))
        log_warning("the watch has stopped, and will try again: %s", error->message);
    g_free(watch->failure);
    watch->failure = g_strdup(error->message);
}

static void perform(void *watch)
{
    session_perform(((Watch *)watch)->session);
}

static void end_session(void *data)
{
    Watch *watch = data;
    WatchSession *session = g_steal_pointer(&watch->session);
    ev_timer_stop(watch->daemon->loop, &watch->grace);
    watch->stood_by |= session->stood_by && !session->began;
    watch->releases |= session->releases && !session->began;
    double now = clock_monotonic();
    if (now - watch->session_began > STEADY_SECONDS)
        watch->restart.wait = 0;
    if (!watch->cancelled) {
        bool may_pass = session->lost_place || error_is(session->error, ERROR_CONNECTION) ||
                        error_is(session->error, ERROR_CONFLICT) ||
                        error_is(session->error, ERROR_REFUSED);
        if (!session->lost_place)
            note_failure(watch, session->error);
        backoff_fail(&watch->restart, now, 0.25,
                     may_pass ? LONGEST_RECONNECT_WAIT : LONGEST_FAILURE_WAIT);
    }
    session_free(session);
    watch_tend(watch);
    watch->daemon->publish(watch->daemon->status);
}

static void start_session(Watch *watch)
{
    Daemon *daemon = watch->daemon;
    WatchSession *session = watch->session =
        session_new(daemon->config, watch->saved, daemon->lease);
    session->stood_by = watch->stood_by;
    session->releases = watch->releases;
    watch->stood_by = watch->releases = watch->cancelled = false;
    watch->session_began = clock_monotonic();
    mailbox_errand(daemon->mailbox, watch->thread, perform, end_session, watch);
}

static void cancel_session(Watch *watch)
{
    if (watch->cancelled)
        return;
    watch->cancelled = true;
    session_cancel(watch->session);
    ev_timer_set(&watch->grace, CONTROL_GRACE, 0);
    ev_timer_start(watch->daemon->loop, &watch->grace);
}

/* 0 for a report from the future: the clock has been set back, and it says nothing of gaps. */
static int64_t started(const Report *report)
{
    return report && report->started <= clock_wall() ? report->started : 0;
}

/* Any full repair that began after a gap covers it, whoever started that. */
static void judge_gap(Watch *watch)
{
    const StateSnapshot *snapshot = &watch->daemon->snapshot;
    const Report *last = snapshot->last_full_run;
    int64_t success = started(snapshot->last_success);
    int64_t worked =
        last && last->kind == RUN_REPAIR && last->cause < CAUSE_HELD ? started(last) : 0;
    watch->covered = MAX(watch->covered, MAX(success, worked));
    if (watch->covered > clock_wall())
        watch->covered = 0;
    g_autofree char *why = NULL;
    int64_t time = watch_state_gap(watch->saved, &why);
    bool open = why && time >= watch->covered;
    if (open && !watch->gap_is_open) {
        watch->gaps++;
        watch->gap_opened = time;
        log_warning("the watch has missed changes, which a full run will cover: %s", why);
    }
    watch->gap_is_open = open;
    /* The hold lasts as long as the gap does, and runs go on trying to cover that. */
    bool refused = open && started(last) > MAX(watch->gap_opened, watch->judged) &&
                   (last->cause == CAUSE_GUARD || last->cause == CAUSE_MISFIT);
    if (refused && !watch->held)
        log_error("the watch is held: %s; " HOW_TO_RELEASE, last->reason);
    if (refused || !open) {
        g_free(watch->held);
        watch->held = refused ? g_strdup(last->reason) : NULL;
    }
}

/* Gaps that keep coming must not keep the server under full runs. */
static void cover_gap(Watch *watch)
{
    Daemon *daemon = watch->daemon;
    double now = clock_monotonic();
    /* A run in the gap's own second could not be told to come after it. */
    if (!watch->gap_is_open || watch->gap_opened == clock_wall() || now < watch->cover.not_before ||
        daemon->unreachable || dispatch_is_busy(daemon->dispatch))
        return;
    if (now > watch->cover.not_before + watch->cover.wait)
        watch->cover.wait = 0;
    const Report *last = daemon->snapshot.last_full_run;
    double rest = last ? COVER_REST * last->seconds : 0;
    backoff_fail(&watch->cover, now, FIRST_COVER_WAIT + rest, LONGEST_COVER_WAIT + rest);
    QueuedRun *wanted = queued_run_new(RUN_REPAIR, TRIGGER_GAP, false, NULL, 0);
    wanted->unattended = true;
    dispatch_submit(daemon->dispatch, wanted, NULL);
}

void watch_tend(Watch *watch)
{
    const Daemon *daemon = watch->daemon;
    watch->stood_by |= daemon->standby != NULL;
    if (daemon->config->watch)
        judge_gap(watch);
    bool active =
        daemon->config->watch && !daemon->stopping && !daemon->standby && !daemon_paused(daemon);
    bool wanted = active && !watch->held;
    if (watch->session && feed_view(watch->session->feed).reading) {
        watch->last_reading = clock_monotonic();
        if (watch->last_reading - watch->session_began > STEADY_SECONDS)
            g_clear_pointer(&watch->failure, g_free);
    }
    if (watch->session && (!wanted || watch->session->config != daemon->config))
        cancel_session(watch);
    else if (wanted && !watch->session && clock_monotonic() >= watch->restart.not_before)
        start_session(watch);
    if (active)
        cover_gap(watch);
}

void watch_start(Watch *watch)
{
    watch_tend(watch);
    while (watch->session && watch->session->starting &&
           clock_monotonic() < watch->session_began + START_PATIENCE)
        g_usleep(1000);
}

void watch_retry(Watch *watch)
{
    watch->restart = watch->cover = (Backoff){};
    watch_tend(watch);
}

void watch_release(Watch *watch)
{
    WatchSession *session = watch->session;
    bool held = watch->held || (session && watch_repair_view(session->repair).held);
    watch->releases |= held;
    if (held && session)
        cancel_session(watch);
    watch->judged = started(watch->daemon->snapshot.last_full_run);
    g_clear_pointer(&watch->held, g_free);
    watch_retry(watch);
}

json_t *watch_describe(const Watch *watch)
{
    const Daemon *daemon = watch->daemon;
    if (!daemon->config->watch)
        return json_null();
    WatchSession *session = watch->session;
    FeedView view = session ? feed_view(session->feed) : (FeedView){};
    WatchView work =
        view.reading && !watch->cancelled ? watch_repair_view(session->repair) : (WatchView){};
    const char *held = watch->held ? watch->held : work.held ? work.obstacle : NULL;
    g_autofree char *reason = held             ? g_strdup_printf("%s; " HOW_TO_RELEASE, held)
                              : *work.obstacle ? g_strdup(work.obstacle)
                              : view.reading   ? NULL
                                               : g_strdup(watch->failure);
    const char *state = held                    ? "held"
                        : daemon_paused(daemon) ? "paused"
                        : daemon->standby       ? "standby"
                        : view.reading          ? (reason ? "throttled" : "following")
                        : reason                ? "failing"
                                                : "starting";
    g_autofree char *gap = NULL;
    bool open = watch_state_gap(watch->saved, &gap) >= watch->covered && gap;
    g_autofree char *position =
        view.reading ? g_strdup_printf("%s:%u", view.position.file, view.position.offset) : NULL;
    double lag = view.reading      ? view.lag
                 : daemon->standby ? 0
                                   : floor(clock_monotonic() - watch->last_reading);
    return json_pack(
        "{ss so? so? so? sf sI so? sI so}", "state", state, "reason", json_printable(reason),
        "waiting", *work.waiting ? json_printable(work.waiting) : NULL, "position",
        json_printable(position), "lag_seconds", lag, "queue",
        (json_int_t)view.keys + (json_int_t)work.suspects, "gap", open ? json_printable(gap) : NULL,
        "gaps", watch->gaps, "healed", watch_state_describe_heals(watch->saved));
}
