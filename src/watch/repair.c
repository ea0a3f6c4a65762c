#include "watch/repair.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "engine/converge_private.h"
#include "run/report.h"
#include "run/summary.h"
#include "watch/budget.h"
#include "watch/suspects.h"

enum { RUN_SECONDS = 3600, REVIVE_SECONDS = 3, MOST_IDS = 100000 };

/* Steps are spaced so that each has a batch, and so that scans take a tenth of the time at most. */
#define REST 0.05
#define REST_AFTER_SCANS 9
#define LONGEST_RETRY 1.0

static const RunRequest REQUEST = {.kind = RUN_WATCH, .trigger = "watch", .unattended = true};

struct WatchRepair {
    Config *config;
    Lease *lease;
    WatchHooks hooks;
    Job *job;
    Converge *converge; /* empty between steps */
    GArray *waiting;    /* of Suspect; for one that is not sighted, `since` is the last try */
    json_t *report;     /* of the job's run, once it has one */
    GError *refusal;    /* the guard's */
    double renew_at, revive_at, write_at, rest;

    pthread_mutex_t mutex; /* for the rest */
    Control *control;
    bool cancelled;
    char *obstacle;
};

WatchRepair *watch_repair_new(Config *config, Lease *lease, WatchHooks hooks)
{
    WatchRepair *repair = g_new0(WatchRepair, 1);
    repair->config = config_ref(config);
    repair->lease = lease;
    repair->hooks = hooks;
    repair->waiting = suspects_new();
    repair->control = control_new();
    pthread_mutex_init(&repair->mutex, NULL);
    return repair;
}

static void heal_end_run(WatchRepair *repair)
{
    g_clear_pointer(&repair->converge, converge_free);
    if (!repair->report)
        return;
    g_autofree char *line = report_line(repair->report);
    log_line(report_exit_status(repair->report) == EXIT_OK ? LOG_INFO : LOG_WARNING, "%s", line);
    g_clear_pointer(&repair->report, json_decref);
}

void watch_repair_close(WatchRepair *repair)
{
    heal_end_run(repair);
    g_clear_pointer(&repair->job, job_free);
}

void watch_repair_free(WatchRepair *repair)
{
    g_array_unref(repair->waiting);
    control_free(repair->control);
    config_unref(repair->config);
    g_clear_error(&repair->refusal);
    g_free(repair->obstacle);
    g_free(repair);
}

static void on_healed(const Suspect *suspect, void *data)
{
    const WatchRepair *repair = data;
    repair->hooks.healed(suspect_age(suspect_clock(), suspect->origin), repair->hooks.data);
}

/* Returns the old one. A run's time is counted from its control's making. */
static Control *heal_replace_control(WatchRepair *repair)
{
    WITH_LOCK(&repair->mutex);
    if (repair->cancelled)
        return NULL;
    Control *old = repair->control;
    repair->control = control_new();
    return old;
}

static bool heal_begin_run(WatchRepair *repair, GError **error)
{
    g_autoptr(Control) old_control = heal_replace_control(repair);
    if (!old_control)
        return control_check(repair->control, error);
    heal_end_run(repair);
    g_autoptr(Job) old = repair->job;
    Job *job = repair->job = job_new(repair->config, &REQUEST, repair->control, repair->lease);
    repair->renew_at = clock_monotonic() + RUN_SECONDS;
    for (size_t i = 0; i < repair->waiting->len; i++) {
        Suspect *suspect = &g_array_index(repair->waiting, Suspect, i);
        suspect->counted = 0;
        suspect->flags &= (uint8_t)~SUSPECT_EXTRA;
    }
    return job_open_state(job, error) && job_connect(job, error) && job_survey(job, error) &&
           (!old || suspects_renumber(job, old->schema->ids, repair->waiting, error));
}

/* A target that failed is out of a run for good, but this one goes on. */
static bool heal_revive(WatchRepair *repair, GError **error)
{
    Job *job = repair->job;
    bool any = false;
    for (size_t i = 0; clock_monotonic() >= repair->revive_at && i < job->schema->targets->len;
         i++) {
        any |= job->tallies[i].failed;
        job->tallies[i].failed = false;
        g_clear_error(&job->tallies[i].error);
    }
    for (size_t i = 0; any && i < job->schema->targets->len; i++)
        job_target_answered(job, job_target(job, i));
    if (!any)
        return true;
    bool ok = job_survey(job, error);
    repair->revive_at = clock_monotonic() + REVIVE_SECONDS;
    return ok;
}

static bool has_flag(const GArray *suspects, SuspectFlag flag)
{
    for (size_t i = 0; i < suspects->len; i++)
        if (g_array_index(suspects, Suspect, i).flags & flag)
            return true;
    return false;
}

/* Nothing may grow with the time that we run: neither the numbering, nor what is known of keys. */
static bool heal_refresh(WatchRepair *repair, GError **error)
{
    if (!repair->job || (clock_monotonic() >= repair->renew_at && repair->job->left->len == 0)) {
        if (!heal_begin_run(repair, error))
            return false;
    } else if (!heal_revive(repair, error)) {
        return false;
    }
    if (ids_count(repair->job->schema->ids) > MOST_IDS + 2 * repair->waiting->len) {
        g_autoptr(Ids) old = schema_renew_ids(repair->job->schema);
        if (!suspects_renumber(repair->job, old, repair->waiting, error))
            return false;
    }
    if (repair->converge && has_flag(repair->waiting, SUSPECT_MAY_CREATE_KEY))
        return true;
    g_clear_pointer(&repair->converge, converge_free);
    repair->converge = converge_new(repair->job);
    converge_on_healed(repair->converge, on_healed, repair);
    return true;
}

/* Seconds until the suspect is to be observed again. */
static double suspect_delay(const WatchRepair *repair, const Suspect *suspect, uint32_t now)
{
    double waited = suspect_age(now, suspect->since);
    if (suspect->flags & SUSPECT_DIFFERS)
        return converge_settle(repair->converge, job_target(repair->job, suspect->target)) - waited;
    return MIN(suspect_age(suspect->since, suspect->origin) / 4, LONGEST_RETRY) - waited;
}

static bool suspect_is_blocked(const WatchRepair *repair, const Suspect *suspect)
{
    return (suspect->flags & SUSPECT_DIFFERS) && clock_monotonic() < repair->write_at;
}

static GArray *heal_take_due(WatchRepair *repair)
{
    GArray *due = suspects_new();
    uint32_t now = suspect_clock();
    for (guint i = repair->waiting->len; i-- > 0;) {
        const Suspect *suspect = &g_array_index(repair->waiting, Suspect, i);
        if (suspect_delay(repair, suspect, now) > 0 || suspect_is_blocked(repair, suspect))
            continue;
        g_array_append_vals(due, suspect, 1);
        g_array_remove_index_fast(repair->waiting, i);
    }
    return due;
}

typedef bool (*Pass)(WatchRepair *repair, GError **error);

/* Has `pass` converge on `suspects`, and leaves there those that remain. */
static bool heal_pass(WatchRepair *repair, GArray *suspects, Pass pass, GError **error)
{
    /* The suspects gathered for an absent key stand for the changed key that led to it. */
    g_autoptr(PairMap) ages = pair_map_new(0);
    uint32_t began = suspect_clock();
    for (size_t i = 0; i < suspects->len; i++) {
        const Suspect *suspect = &g_array_index(suspects, Suspect, i);
        uint32_t *age = pair_map_at(ages, (Pair){suspect->pair.owner, suspect->target});
        *age = MAX(*age, began - suspect->origin);
    }
    suspects_sort(suspects);
    g_autoptr(GArray) kept = converge_add(repair->converge, suspects, error) && pass(repair, error)
                                 ? converge_take(repair->converge, error)
                                 : NULL;
    if (!kept)
        return false;
    uint32_t now = suspect_clock();
    for (size_t i = 0; i < kept->len; i++) {
        Suspect *suspect = &g_array_index(kept, Suspect, i);
        if (suspect_age(suspect->origin, began) >= 0)
            suspect->origin =
                began - pair_map_get(ages, (Pair){suspect->pair.owner, suspect->target});
        /* What was sighted together must come due together: our write to one end of a pair is a
         * changed key, which would have the other end settle afresh. */
        if (!(suspect->flags & SUSPECT_DIFFERS) || suspect_age(suspect->since, began) >= 0)
            suspect->since = now;
    }
    suspects_merge(suspects, kept, false);
    return true;
}

static bool heal_look(WatchRepair *repair, GError **error)
{
    return converge_confirm_plan(repair->converge, error);
}

/* An undo pauses the daemon through the state, and we must not undo the undo meanwhile. */
static bool check_not_paused(State *state, GError **error)
{
    g_autofree char *reason = NULL;
    return state_get(state, STATE_PAUSED, &reason, error) &&
           (!reason || fail(error, ERROR_REFUSED, "paused (%s)", reason));
}

static void heal_set_obstacle(WatchRepair *repair, const GError *cause)
{
    WITH_LOCK(&repair->mutex);
    g_free(repair->obstacle);
    repair->obstacle = cause ? g_strdup(cause->message) : NULL;
    repair->write_at = cause ? clock_monotonic() + LONGEST_RETRY : 0;
}

/* The differences that a run has confirmed, and has neither fixed nor left yet. */
static uint64_t tally_unfinished(const Tally *tally)
{
    uint64_t found = tally->missing + tally->extra, finished = tally->fixed + tally->left;
    return found > finished ? found - finished : 0;
}

/* Any save may be the run's last, so each counts as left what is not finished. */
static bool heal_save_run(WatchRepair *repair, GError **failure, GError **error)
{
    Job *job = repair->job;
    uint64_t unfinished[CONFIG_MAX_TARGETS];
    for (size_t i = 0; i < CONFIG_MAX_TARGETS; i++)
        job->tallies[i].left += unfinished[i] = tally_unfinished(&job->tallies[i]);
    json_decref(repair->report);
    repair->report = summary_finish(job, *failure);
    job_drop_lease(job);
    for (size_t i = 0; i < CONFIG_MAX_TARGETS; i++)
        job->tallies[i].left -= unfinished[i];
    if (*failure)
        return fail_with(error, failure);
    return report_exit_status(repair->report) != EXIT_FAILED ||
           fail(error, ERROR_FAILED, "%s", json_text_at(repair->report, "reason"));
}

/* A write that met trouble is often found by a later look to have been made. */
static bool heal_update_run(WatchRepair *repair, GError **error)
{
    uint64_t fixed = 0;
    for (size_t i = 0; i < repair->job->schema->targets->len; i++)
        fixed += repair->job->tallies[i].fixed;
    return !repair->report || (uint64_t)report_total(repair->report, "fixed") == fixed ||
           heal_save_run(repair, &(GError *){NULL}, error);
}

static bool heal_write(WatchRepair *repair, GError **error)
{
    Job *job = repair->job;
    Budget budget;
    g_autoptr(GError) cause = NULL;
    if (!budget_admit(&budget, job, converge_plan(repair->converge), &cause)) {
        if (!error_is(cause, ERROR_REFUSED))
            return fail_with(error, &cause);
        repair->refusal = g_steal_pointer(&cause);
        return true;
    }
    bool may = check_not_paused(job->state, &cause) && job_take_lease(job, &cause) &&
               check_not_paused(job->state, &cause);
    heal_set_obstacle(repair, cause);
    if (may) {
        converge_step(repair->converge, INFINITY, &cause);
        budget_charge(&budget, job, cause ? NULL : &cause);
    } else if (error_is(cause, ERROR_REFUSED)) {
        g_clear_error(&cause);
    }
    if (job->holds_lease)
        return heal_save_run(repair, &cause, error);
    return !cause || fail_with(error, &cause);
}

/* The guard is shown all that waits, so that it sees a flood before the first part is written. */
static bool heal_act(WatchRepair *repair, GError **error)
{
    if (!heal_pass(repair, repair->waiting, heal_write, error))
        return false;
    if (!repair->refusal)
        return true;
    /* Some of what it saw may have been only the application at work. */
    g_clear_error(&repair->refusal);
    return heal_pass(repair, repair->waiting, heal_look, error) &&
           heal_pass(repair, repair->waiting, heal_write, error) &&
           (!repair->refusal || fail(error, ERROR_REFUSED, "%s", repair->refusal->message));
}

static bool heal_has_writes(const WatchRepair *repair, const GArray *observed, uint32_t before)
{
    for (size_t i = 0; i < observed->len; i++) {
        const Suspect *suspect = &g_array_index(observed, Suspect, i);
        if ((suspect->flags & SUSPECT_DIFFERS) && suspect_delay(repair, suspect, before) <= 0)
            return true;
    }
    return repair->job->left->len > 0;
}

static void heal_report_failed_targets(const WatchRepair *repair)
{
    for (size_t i = 0; i < repair->job->schema->targets->len; i++) {
        const Tally *tally = &repair->job->tallies[i];
        if (!tally->failed)
            continue;
        g_autofree char *why =
            g_strdup_printf("%s was not watched: %s", job_target(repair->job, i)->section->name,
                            tally->error->message);
        repair->hooks.missed(why, repair->hooks.data);
    }
}

/* Counting takes this long only for a user with very many follows, who will soon have another. */
#define SLOW_COUNT_SECONDS 0.25

bool watch_repair_step(WatchRepair *repair, const GPtrArray *keys, GError **error)
{
    repair->rest = 0;
    if (keys->len == 0 && watch_repair_delay(repair) > 0)
        return true;
    double began = clock_monotonic();
    g_autoptr(GArray) fresh = suspects_new();
    if (!heal_refresh(repair, error) || !suspects_of_keys(repair->job, keys, fresh, error))
        return false;
    for (size_t i = 0; i < fresh->len; i++)
        g_array_index(fresh, Suspect, i).since = g_array_index(fresh, Suspect, i).origin;
    suspects_merge(repair->waiting, fresh, true);
    g_autoptr(GArray) due = heal_take_due(repair);
    bool counts = false;
    for (size_t i = 0; i < due->len; i++)
        counts |= g_array_index(due, Suspect, i).pair.member == NO_USER;
    uint32_t before = suspect_clock();
    if (!heal_pass(repair, due, heal_look, error))
        return false;
    bool writes = clock_monotonic() >= repair->write_at && heal_has_writes(repair, due, before);
    suspects_merge(repair->waiting, due, false);
    if ((writes && !heal_act(repair, error)) || !heal_update_run(repair, error))
        return false;
    if (repair->waiting->len == 0)
        heal_set_obstacle(repair, NULL);
    heal_report_failed_targets(repair);
    double worked = clock_monotonic() - began;
    bool heavy = repair->converge->any_scans || (counts && worked > SLOW_COUNT_SECONDS);
    repair->rest = REST + (heavy ? worked * REST_AFTER_SCANS : 0);
    return repair->waiting->len <= repair->config->watch_queue ||
           fail(error, ERROR_TOO_BIG, "more differences waited than [watch] queue allows");
}

bool watch_repair_was_guarded(const WatchRepair *repair)
{
    return repair->refusal != NULL;
}

void watch_repair_rebind(WatchRepair *repair)
{
    repair->renew_at = 0;
}

double watch_repair_delay(const WatchRepair *repair)
{
    if (!repair->job)
        return INFINITY;
    double blocked = repair->write_at - clock_monotonic();
    double least = repair->job->left->len > 0 ? blocked : INFINITY;
    uint32_t now = suspect_clock();
    for (size_t i = 0; i < repair->waiting->len; i++) {
        const Suspect *suspect = &g_array_index(repair->waiting, Suspect, i);
        double delay = suspect_delay(repair, suspect, now);
        least = fmin(least, suspect->flags & SUSPECT_DIFFERS ? fmax(delay, blocked) : delay);
    }
    return least;
}

double watch_repair_rest(const WatchRepair *repair)
{
    return repair->rest;
}

size_t watch_repair_waiting(const WatchRepair *repair)
{
    return repair->waiting->len;
}

bool watch_repair_is_past(const WatchRepair *repair, uint32_t origin)
{
    for (size_t i = 0; i < repair->waiting->len; i++)
        if (suspect_age(origin, g_array_index(repair->waiting, Suspect, i).origin) >= 0)
            return false;
    return !repair->job || repair->job->left->len == 0;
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

char *watch_repair_obstacle(WatchRepair *repair)
{
    WITH_LOCK(&repair->mutex);
    Progress progress = control_progress(repair->control);
    return g_strdup(*progress.throttled ? progress.throttled : repair->obstacle);
}
