#include "daemon/dispatch.h"

#include <malloc.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/state_writer.h"

enum { LANE_FULL, LANE_USERS, LANES };
enum { FIRST_RETRY_WAIT = 5, LONGEST_RETRY_WAIT = 3600 };
constexpr double PROGRESS_INTERVAL = 0.2;

typedef struct Lane Lane;

typedef struct {
    Daemon *daemon;
    Lane *lane;
    QueuedRun *wanted;
    Config *config;
    Control *control;
    int64_t slot; /* the one that it serves, or CRON_NEVER */
    bool held, cancelled;
    ev_timer grace;
    Report *report;
} Run;

struct Lane {
    Pool *thread;
    GQueue queue;
    Run *run;
};

struct Dispatch {
    Daemon *daemon;
    Lane lanes[LANES];
    ev_timer progress;
    Backoff retry;
    unsigned winding_up; /* runs that have ended, but whose effects the snapshot may not show yet */
    json_int_t counts[OUTCOMES];
    Report *unrecorded;
};

static json_t *describe_run(const Run *run)
{
    Progress now = control_progress(run->control);
    return json_pack("{s:o, s:s, s:s, s:i, s:b, s:s, s:I, s:I, s:f, s:o, s:o, s:o}", "run",
                     now.run ? json_integer(now.run) : json_null(), "kind",
                     RUN_KIND_NAMES[run->wanted->kind], "trigger", run->wanted->trigger, "users",
                     run->wanted->users, "held", run->held, "phase", PHASE_NAMES[now.phase], "done",
                     (json_int_t)now.done, "total", (json_int_t)now.total, "seconds", now.seconds,
                     "seconds_left",
                     now.seconds_left >= 0 ? json_real(now.seconds_left) : json_null(), "throttled",
                     *now.throttled ? json_printable(now.throttled) : json_null(), "waiting",
                     *now.waiting ? json_printable(now.waiting) : json_null());
}

static ClientId waiter_at(const QueuedRun *wanted, unsigned index)
{
    return g_array_index(wanted->requesters, Requester, index).waiter;
}

static void send_progress(Admin *admin, const QueuedRun *wanted, json_t *progress)
{
    for (unsigned i = 0; i < wanted->requesters->len; i++)
        admin_send_progress(admin, waiter_at(wanted, i), progress);
}

/* Queued waiters hear from us too: that is how each side finds out that the other has gone. */
static void on_progress(struct ev_loop *loop, ev_timer *timer, int)
{
    Dispatch *dispatch = timer->data;
    ev_timer_stop(loop, timer);
    for (Lane *lane = dispatch->lanes; lane < dispatch->lanes + LANES; lane++) {
        if (!lane->run)
            continue;
        g_autoptr(json_t) progress = describe_run(lane->run);
        send_progress(dispatch->daemon->admin, lane->run->wanted, progress);
        json_object_set(progress, "ahead", json_true());
        for (GList *link = lane->queue.head; link; link = link->next)
            send_progress(dispatch->daemon->admin, link->data, progress);
        ev_timer_again(loop, timer);
    }
}

Dispatch *dispatch_new(Daemon *daemon)
{
    Dispatch *dispatch = g_new0(Dispatch, 1);
    dispatch->daemon = daemon;
    for (int i = 0; i < LANES; i++)
        dispatch->lanes[i].thread = pool_new(1);
    ev_timer_init(&dispatch->progress, on_progress, 0, PROGRESS_INTERVAL);
    dispatch->progress.data = dispatch;
    return dispatch;
}

void dispatch_free(Dispatch *dispatch)
{
    ev_timer_stop(dispatch->daemon->loop, &dispatch->progress);
    for (int i = 0; i < LANES; i++)
        pool_free(dispatch->lanes[i].thread);
    report_free(dispatch->unrecorded);
    g_free(dispatch);
}

static void perform(void *data)
{
    Run *run = data;
    g_auto(GStrv) users = queued_run_users(run->wanted);
    RunRequest request = {
        .kind = run->wanted->kind,
        .trigger = run->wanted->trigger,
        .rolling = run->wanted->unattended && g_str_equal(run->wanted->trigger, TRIGGER_GAP),
        .users = users,
        .force = run->wanted->force,
        .unattended = run->wanted->unattended,
        .recorded = true,
    };
    run->report = run_perform(run->config, &request, run->control, run->daemon->lease);
    malloc_trim(0);
}

static void on_grace_over(struct ev_loop *, ev_timer *timer, int)
{
    control_abort(timer->data);
}

static void end_run(void *data);

static void start_run(Daemon *daemon, Lane *lane, QueuedRun *wanted)
{
    Run *run = lane->run = g_new(Run, 1);
    bool serves_schedule = wanted->kind == RUN_REPAIR && !wanted->users;
    *run = (Run){
        .daemon = daemon,
        .lane = lane,
        .wanted = wanted,
        .config = config_ref(daemon->config),
        .control = control_new(),
        .slot = serves_schedule ? agenda_owed(&daemon->agenda, clock_wall()) : CRON_NEVER,
    };
    ev_timer_init(&run->grace, on_grace_over, CONTROL_GRACE, 0);
    run->grace.data = run->control;
    ev_timer_start(daemon->loop, &daemon->dispatch->progress);
    mailbox_errand(daemon->mailbox, lane->thread, perform, end_run, run);
}

static void answer_waiters(void *data)
{
    g_autofree Run *run = data;
    g_autoptr(json_t) report = report_to_json(run->report);
    for (unsigned i = 0; i < run->wanted->requesters->len; i++)
        admin_answer(run->daemon->admin, waiter_at(run->wanted, i), "report", report);
    queued_run_free(run->wanted);
    config_unref(run->config);
    control_free(run->control);
    report_free(run->report);
}

/* Waiters are answered last, so that the metrics file already shows their run. */
static void publish_run(Daemon *daemon, void *run, const GError *)
{
    daemon->dispatch->winding_up--;
    daemon->publish(daemon->status);
    state_writer_errand(daemon, NULL, answer_waiters, run);
}

/* Whether the same run might do better a little later, with nobody's help. */
static bool invites_another_try(const Run *run)
{
    Cause cause = run->report->cause;
    if (cause == CAUSE_CANCELLED)
        return run->daemon->stopping;
    return cause > CAUSE_HELD && cause != CAUSE_GUARD && cause != CAUSE_MISFIT &&
           cause != CAUSE_TIME_LIMIT;
}

static void plan_next_try(Dispatch *dispatch, const Run *run)
{
    if (run->wanted->kind == RUN_RETRY) {
        if (run->report->cause < CAUSE_HELD)
            dispatch->retry.wait = 0;
        backoff_fail(&dispatch->retry, clock_monotonic(), FIRST_RETRY_WAIT, LONGEST_RETRY_WAIT);
    }
    if (run->slot == CRON_NEVER)
        return;
    if (invites_another_try(run))
        agenda_fail(&run->daemon->agenda, run->slot, clock_monotonic());
    else
        agenda_settle(&run->daemon->agenda, run->slot);
}

/* One request's bad id, or its share of a guard's limit, must not sink the others. */
static bool should_split(const Run *run)
{
    return run->wanted->users && run->wanted->requesters->len > 1 && !run->cancelled &&
           (run->report->exit == EXIT_USAGE ||
            (run->report->cause == CAUSE_GUARD && run->report->exit == EXIT_REFUSED));
}

static void end_run(void *data)
{
    Run *run = data;
    Daemon *daemon = run->daemon;
    Dispatch *dispatch = daemon->dispatch;
    ev_timer_stop(daemon->loop, &run->grace);
    g_autofree char *line = report_line(run->report);
    log_line(report_priority(run->report), "%s: %s", run->wanted->trigger, line);
    dispatch->counts[run->report->outcome]++;
    if (run->wanted->kind != RUN_RETRY) {
        report_free(dispatch->unrecorded);
        g_autoptr(json_t) copy = run->report->run ? NULL : report_to_json(run->report);
        dispatch->unrecorded = copy ? report_from_json(copy) : NULL;
    }
    plan_next_try(dispatch, run);
    if (should_split(run)) {
        run_queue_split(&run->lane->queue, run->wanted);
        g_array_set_size(run->wanted->requesters, 0);
    }
    run->lane->run = NULL;
    dispatch->winding_up++;
    state_writer_sync(daemon, publish_run, run);
    if (run->lane->queue.length > 0)
        start_run(daemon, run->lane, g_queue_pop_head(&run->lane->queue));
}

const char *dispatch_submit(Dispatch *dispatch, QueuedRun *wanted, GError **error)
{
    Lane *lane = &dispatch->lanes[wanted->users ? LANE_USERS : LANE_FULL];
    if (dispatch->daemon->stopping) {
        queued_run_free(wanted);
        fail(error, ERROR_FAILED, "the daemon is stopping");
        return NULL;
    }
    if (!lane->run) {
        start_run(dispatch->daemon, lane, wanted);
        dispatch->daemon->publish(dispatch->daemon->status);
        return daemon_paused(dispatch->daemon)
                   ? "started; a pause does not stop a run that you ask for"
                   : "started";
    }
    if (!run_queue_add(&lane->queue, wanted, error))
        return NULL;
    ev_invoke(dispatch->daemon->loop, &dispatch->progress, EV_TIMER);
    return lane->run->held ? "queued behind a paused run; resume that, or cancel and ask again"
                           : "queued behind the run in progress";
}

static bool schedule_is_due(const Daemon *daemon)
{
    return agenda_is_due(&daemon->agenda, clock_wall(), clock_monotonic());
}

bool dispatch_is_busy(const Dispatch *dispatch)
{
    return dispatch->lanes[LANE_FULL].run || dispatch->winding_up;
}

bool dispatch_has_unattended(const Dispatch *dispatch)
{
    const Daemon *daemon = dispatch->daemon;
    if (daemon->stopping || daemon->standby || daemon_paused(daemon) || dispatch_is_busy(dispatch))
        return false;
    return schedule_is_due(daemon) ||
           (daemon->snapshot.first_retry > 0 && daemon->snapshot.first_retry <= clock_wall() &&
            clock_monotonic() >= dispatch->retry.not_before && !dispatch->lanes[LANE_USERS].run);
}

void dispatch_start_unattended(Dispatch *dispatch)
{
    Daemon *daemon = dispatch->daemon;
    if (dispatch->lanes[LANE_FULL].run)
        return;
    int64_t missed = agenda_expire(&daemon->agenda, clock_wall());
    if (missed != CRON_NEVER && !daemon->standby) {
        g_autofree char *when = cron_format(daemon->agenda.cron, missed);
        log_warning("the run of %s was not made up within catch_up, and is given up", when);
    }
    if (!dispatch_has_unattended(dispatch))
        return;
    QueuedRun *wanted = schedule_is_due(daemon)
                            ? queued_run_new(RUN_REPAIR, "schedule", false, NULL, 0)
                            : queued_run_new(RUN_RETRY, "retry", false, NULL, 0);
    wanted->unattended = true;
    start_run(daemon, &dispatch->lanes[LANE_FULL], wanted);
}

unsigned dispatch_cancel(Dispatch *dispatch, const char *reason)
{
    g_autoptr(GError) error = NULL;
    fail(&error, ERROR_CANCELLED, "the run never began: %s", reason);
    unsigned count = 0;
    for (Lane *lane = dispatch->lanes; lane < dispatch->lanes + LANES; lane++) {
        for (; lane->queue.length > 0; count++) {
            g_autoptr(QueuedRun) wanted = g_queue_pop_head(&lane->queue);
            for (unsigned i = 0; i < wanted->requesters->len; i++)
                admin_fail(dispatch->daemon->admin, waiter_at(wanted, i), error);
        }
        if (lane->run) {
            lane->run->cancelled = true;
            control_cancel(lane->run->control, reason);
            ev_timer_start(dispatch->daemon->loop, &lane->run->grace);
            count++;
        }
    }
    return count;
}

void dispatch_hold(Dispatch *dispatch, bool held)
{
    for (Lane *lane = dispatch->lanes; lane < dispatch->lanes + LANES; lane++)
        if (lane->run) {
            lane->run->held = held;
            control_set_paused(lane->run->control, held);
        }
}

void dispatch_describe(const Dispatch *dispatch, json_t *status)
{
    json_t *running = json_array(), *counts = json_object();
    json_int_t queued = 0;
    for (const Lane *lane = dispatch->lanes; lane < dispatch->lanes + LANES; lane++) {
        if (lane->run)
            json_array_append_new(running, describe_run(lane->run));
        queued += lane->queue.length;
    }
    for (int i = 0; i < OUTCOMES; i++)
        json_object_set_new(counts, OUTCOME_NAMES[i], json_integer(dispatch->counts[i]));
    json_object_update_new(
        status, json_pack("{s:o, s:I, s:o}", "running", running, "queued", queued, "runs", counts));
}

const Report *dispatch_unrecorded(const Dispatch *dispatch)
{
    return dispatch->unrecorded;
}
