#include "watch/repair.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "run/summary.h"
#include "run/workers.h"
#include "truth/overview.h"
#include "watch/remote_reader.h"

constexpr int RUN_SECONDS = 3600;
enum { MOST_IDS = 100000, MOST_FOLLOWS_KEPT = 100 };

/* Nothing wakes the step when a task ends. */
constexpr double TASK_POLL_SECONDS = 0.005;
constexpr double REMOTE_POLL_SECONDS = 0.05;

static const RunRequest REQUEST = {
    .kind = RUN_WATCH, .trigger = "watch", .unattended = true, .rolling = true};

struct WatchRepair {
    HostOps ops; /* first, so that a host leads to its repair */
    Config *config;
    Lease *lease;
    WatchHooks hooks;
    Job *job;
    RemoteReader *reader;            /* the job's */
    GArray *follows[MOST_RELATIONS]; /* of Pair: the latest that changed */
    double renew_at;
    bool wants_full_run;

    pthread_mutex_t turn_mutex;
    unsigned in_turn;
    Report *report; /* of the job's run, once it has one */

    pthread_mutex_t mutex; /* for the rest */
    Control *control;
    bool cancelled;
    WatchView view;
};

static WatchRepair *repair_of(const Host *host)
{
    return (WatchRepair *)host->ops;
}

/* An undo pauses the daemon through the state, and we must not undo the undo meanwhile. */
static bool check_not_paused(State *state, GError **error)
{
    g_autofree char *reason = NULL;
    return state_get(state, STATE_PAUSED, &reason, error) &&
           (!reason || fail(error, ERROR_REFUSED, "paused (%s)", reason));
}

/* Hold turn_mutex. */
static bool save_run(WatchRepair *repair, const GError *failure, GError **error)
{
    report_free(repair->report);
    repair->report = summary_finish(repair->job, failure);
    job_drop_lease(repair->job);
    return repair->report->exit != EXIT_FAILED ||
           fail(error, ERROR_FAILED, "%s", repair->report->reason);
}

static bool join_turn(WatchRepair *repair, Connections *connections, GError **error)
{
    Job *job = repair->job;
    WITH_LOCK(&repair->turn_mutex);
    bool ok = repair->in_turn > 0 ||
              (check_not_paused(job->host.state, error) && summary_open(job, connections, error) &&
               check_not_paused(job->host.state, error));
    repair->in_turn += ok;
    if (!ok && job->holds_lease)
        save_run(repair, NULL, NULL);
    return ok;
}

static bool begin_turn(Host *host, Connections *connections, GError **error)
{
    return join_turn(repair_of(host), connections, error) &&
           JOB_OPS.begin_turn(host, connections, error);
}

static bool end_turn(Host *host, GError **error)
{
    WatchRepair *repair = repair_of(host);
    JOB_OPS.end_turn(host, NULL);
    WITH_LOCK(&repair->turn_mutex);
    return --repair->in_turn > 0 || save_run(repair, NULL, error);
}

static bool later_follows(Host *host, Connections *connections, const Relation *relation,
                          GArray *follows, GError **error)
{
    GArray *latest = repair_of(host)->follows[relation->index];
    g_array_append_vals(follows, latest->data, latest->len);
    g_array_set_size(latest, 0);
    return truth_drop_repeats(connections, relation, follows, error);
}

static void healed(Host *host, const Target *target, Pair pair, double seconds)
{
    const WatchHooks *hooks = &repair_of(host)->hooks;
    JOB_OPS.healed(host, target, pair, seconds);
    hooks->healed(seconds, hooks->data);
}

WatchRepair *watch_repair_new(Config *config, Lease *lease, WatchHooks hooks)
{
    WatchRepair *repair = g_new(WatchRepair, 1);
    *repair = (WatchRepair){.ops = JOB_OPS,
                            .config = config_ref(config),
                            .lease = lease,
                            .hooks = hooks,

                            .control = control_new(),
                            .view = {.delay = INFINITY, .hungry = true}};
    for (size_t i = 0; i < MOST_RELATIONS; i++)
        repair->follows[i] = pairs_new();
    repair->ops.begin_turn = begin_turn;
    repair->ops.end_turn = end_turn;
    repair->ops.later_follows = later_follows;
    repair->ops.healed = healed;
    pthread_mutex_init(&repair->turn_mutex, NULL);
    pthread_mutex_init(&repair->mutex, NULL);
    return repair;
}

/* A write that met trouble is often found by a later look to have been made, and a look can leave a
 * pair for a retry. Neither is in a turn. */
static bool update_run(WatchRepair *repair, GError **error)
{
    Job *job = repair->job;
    uint64_t fixed = 0;
    for (size_t i = 0; i < host_targets(&job->host); i++)
        fixed += job->host.tallies[i].fixed;
    WITH_LOCK(&repair->turn_mutex);
    return !repair->report || repair->in_turn > 0 ||
           (report_total(repair->report, FIXED) == fixed && job->retry_count == 0) ||
           save_run(repair, NULL, error);
}

static void end_run(WatchRepair *repair)
{
    if (!repair->job || !repair->report)
        return;
    update_run(repair, NULL);
    g_autofree char *line = report_line(repair->report);
    log_line(MAX(report_priority(repair->report), LOG_WARNING), "%s", line);
    g_clear_pointer(&repair->report, report_free);
}

void watch_repair_close(WatchRepair *repair)
{
    Job *job = repair->job;
    if (job && job->engine) {
        watch_repair_cancel(repair);
        workers_wait(job);
        /* It only reads, so there is no safe point to wait for. */
        if (repair->reader && !remote_reader_is_idle(repair->reader))
            watch_repair_abort(repair);
        g_clear_pointer(&repair->reader, remote_reader_free);
        g_clear_pointer(&job->engine, engine_free);
    }
    end_run(repair);
    g_clear_pointer(&repair->job, job_free);
}

void watch_repair_free(WatchRepair *repair)
{
    for (size_t i = 0; i < MOST_RELATIONS; i++)
        g_array_unref(repair->follows[i]);
    control_free(repair->control);
    config_unref(repair->config);
    g_free(repair);
}

/* Returns the old one. A run's time is counted from its control's making. */
static Control *replace_control(WatchRepair *repair)
{
    WITH_LOCK(&repair->mutex);
    if (repair->cancelled)
        return NULL;
    Control *old = repair->control;
    repair->control = control_new();
    return old;
}

static Pair number_anew(const Target *target, Pair pair, void *old)
{
    User *ends[] = {&pair.owner, &pair.member};
    for (size_t i = 0; i < G_N_ELEMENTS(ends) && *ends[i] != NO_USER; i++)
        *ends[i] =
            ids_number_one(ids_in_space(target->schema->ids, ids_space(ids_of(old, *ends[i]))),
                           ids_get(old, *ends[i]), ids_seen(old, *ends[i]));
    return pair;
}

static Pair to_entry_key(const Target *target, Pair pair, void *)
{
    return target_entry_key(target, pair);
}

static void keep_latest_follows(WatchRepair *repair, guint most)
{
    for (GArray **follows = repair->follows; follows < repair->follows + MOST_RELATIONS; follows++)
        if ((*follows)->len > most)
            g_array_remove_range(*follows, 0, (*follows)->len - most);
}

/* Moves the engine from the numbering `old` to the job's. */
static bool renumber(WatchRepair *repair, Ids *old, GError **error)
{
    Job *job = repair->job;
    keep_latest_follows(repair, 0);
    engine_move(job->engine, &job->host, number_anew, old);
    if (!connections_join_spellings(&job->lead, error))
        return false;
    engine_move(job->engine, &job->host, to_entry_key, NULL);
    return true;
}

/* The remote reader surveys the remote targets. Meanwhile they keep their old layout, since what we
 * have just written is looked at again. */
static bool survey_tables(Job *job, const Job *old, GError **error)
{
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        Target *target = job_target(job, i);
        if ((old && target->remote &&
             !target->kind->adopt(target, bytes_in(job_target(old, i)->layout), error)) ||
            !job_recall_layout(job, target, error) ||
            (!target->remote && !job_survey_target(job, target, &job->lead, error)))
            return false;
    }
    return true;
}

static bool begin_run(WatchRepair *repair, GError **error)
{
    g_autoptr(Control) old_control = replace_control(repair);
    if (!old_control)
        return control_check(repair->control, error);
    end_run(repair);
    g_clear_pointer(&repair->reader, remote_reader_free);
    g_autoptr(Job) old = repair->job;
    g_autoptr(Engine) engine = old ? old->engine : NULL;
    Job *job = repair->job = job_new(repair->config, &REQUEST, repair->control, repair->lease);
    job->host.ops = &repair->ops;
    job->record.spared_until = job->record.started + RUN_SECONDS * 5 / 4;
    repair->renew_at = clock_monotonic() + RUN_SECONDS;
    if (!job_open_state(job, error) || !job_connect(job, error) || !survey_tables(job, old, error))
        return false;
    job->engine = g_steal_pointer(&engine);
    if (old ? !renumber(repair, old->host.schema->ids, error)
            : !engine_start(workers_new_engine(job), error))
        return false;
    repair->reader = remote_reader_new(job);
    return true;
}

/* Nothing may grow with the time that we run: neither the run, nor the numbering. */
static bool refresh(WatchRepair *repair, GError **error)
{
    Job *job = repair->job;
    if (!job)
        return begin_run(repair, error);
    EngineStatus status = engine_status(job->engine);
    if (!status.movable || job->tasks > 0 || !remote_reader_is_idle(repair->reader))
        return true;
    if (clock_monotonic() >= repair->renew_at)
        return begin_run(repair, error);
    if (ids_count(job->host.schema->ids) <= MOST_IDS + 2 * status.suspects)
        return true;
    g_autoptr(Ids) old = schema_renew_ids(job->host.schema);
    return renumber(repair, old, error);
}

/* A target that fails is out of a run for good, but this one goes on. Returns whether any has. */
static bool note_failed_targets(WatchRepair *repair)
{
    bool any = false;
    Job *job = repair->job;
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        Target *target = job_target(job, i);
        g_autofree char *failure = host_describe_failure(&job->host, target);
        g_autofree char *why =
            failure ? g_strdup_printf("%s was not watched: %s", target->name, failure) : NULL;
        if (why)
            repair->hooks.missed(why, repair->hooks.data);
        any |= why != NULL;
    }
    return any;
}

static void update_view(WatchRepair *repair, EngineStatus status, double delay, bool reading)
{
    Job *job = repair->job;
    Obstacle kind;
    g_autofree char *obstacle = engine_obstacle(job->engine, &kind);
    g_autofree char *waiting = engine_describe_wait(job->engine);
    bool wants_full_run = obstacle && kind == OBSTACLE_NEEDS_FULL_RUN;
    if (wants_full_run && !repair->wants_full_run)
        repair->hooks.missed(obstacle, repair->hooks.data);
    repair->wants_full_run = wants_full_run;
    bool held = obstacle && kind == OBSTACLE_HELD;
    if (!obstacle)
        obstacle = remote_reader_describe_wait(repair->reader);
    WITH_LOCK(&repair->mutex);
    WatchView *view = &repair->view;
    if (held && !view->held)
        log_error("the watch is held: %s", obstacle);
    *view = (WatchView){.delay = job->tasks > 0             ? fmin(delay, TASK_POLL_SECONDS)
                                 : reading                  ? fmin(delay, REMOTE_POLL_SECONDS)
                                 : status.idle && !obstacle ? INFINITY
                                                            : delay,
                        .hungry = status.hungry,
                        .suspects = status.suspects,
                        .held = held};
    text_copy(view->obstacle, obstacle ? obstacle : "", sizeof view->obstacle);
    text_copy(view->waiting, waiting ? waiting : "", sizeof view->waiting);
}

bool watch_repair_step(WatchRepair *repair, const GPtrArray *keys, bool recent, GError **error)
{
    /* An idle watch holds no connections until it is first needed, and begins no run. */
    if (keys->len == 0 &&
        (!repair->job || (isinf(repair->view.delay) && !host_any_failed(&repair->job->host))))
        return true;
    if (!refresh(repair, error))
        return false;
    Job *job = repair->job;
    g_autoptr(GArray) users = pairs_new();
    if (!keys_suspect(job, keys, repair->follows, users, error))
        return false;
    if (recent && keys->len > 0)
        engine_set_log_read_at(job->engine,
                               ((const ChangedKey *)keys->pdata[keys->len - 1])->origin);
    if (users->len > 0)
        remote_reader_gather(repair->reader, users, ((const ChangedKey *)keys->pdata[0])->origin);
    /* Asked first, so that all that an idle reader has found is seen below. */
    bool reading = !remote_reader_is_idle(repair->reader);
    if (!remote_reader_check(repair->reader, error))
        return false;
    keep_latest_follows(repair, recent ? MOST_FOLLOWS_KEPT : 0);
    if (note_failed_targets(repair))
        remote_reader_revive(repair->reader);
    double delay;
    if (!workers_dispatch(job, &delay, error) || !update_run(repair, error))
        return false;
    EngineStatus status = engine_status(job->engine);
    update_view(repair, status, delay, reading);
    /* Slow targets are given longer to work theirs off. */
    uint64_t most = repair->config->watch_queue;
    return (status.suspects <= most * 3 &&
            (!status.hungry || status.suspects - status.slow_suspects <= most)) ||
           fail(error, ERROR_TOO_BIG, "more differences waited than [watch] queue allows");
}

void watch_repair_rebind(WatchRepair *repair)
{
    repair->renew_at = 0;
}

bool watch_repair_is_past(WatchRepair *repair, double origin)
{
    Job *job = repair->job;
    if (!job)
        return true;
    bool past = remote_reader_oldest(repair->reader) > origin &&
                engine_oldest(job->engine) > origin && job->retry_count == 0;
    /* One that failed since the last step has dropped its suspects. */
    note_failed_targets(repair);
    return past;
}

void watch_repair_cancel(WatchRepair *repair)
{
    WITH_LOCK(&repair->mutex);
    repair->cancelled = true;
    control_cancel(repair->control, "the watch was stopped");
}

void watch_repair_abort(WatchRepair *repair)
{
    WITH_LOCK(&repair->mutex);
    control_abort(repair->control);
}

WatchView watch_repair_view(WatchRepair *repair)
{
    WITH_LOCK(&repair->mutex);
    WatchView view = repair->view;
    Progress progress = control_progress(repair->control);
    if (*progress.throttled && !view.held)
        text_copy(view.obstacle, progress.throttled, sizeof view.obstacle);
    return view;
}
