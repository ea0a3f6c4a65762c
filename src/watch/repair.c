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

struct Heal {
    Config *config;
    Lease *lease;
    HealHooks hooks;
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

Heal *heal_new(Config *config, Lease *lease, HealHooks hooks)
{
    Heal *heal = g_new0(Heal, 1);
    heal->config = config_ref(config);
    heal->lease = lease;
    heal->hooks = hooks;
    heal->waiting = suspects_new();
    heal->control = control_new();
    pthread_mutex_init(&heal->mutex, NULL);
    return heal;
}

static void heal_end_run(Heal *heal)
{
    g_clear_pointer(&heal->converge, converge_free);
    if (!heal->report)
        return;
    g_autofree char *line = report_line(heal->report);
    log_line(report_exit_status(heal->report) == EXIT_OK ? LOG_INFO : LOG_WARNING, "%s", line);
    g_clear_pointer(&heal->report, json_decref);
}

void heal_close(Heal *heal)
{
    heal_end_run(heal);
    g_clear_pointer(&heal->job, job_free);
}

void heal_free(Heal *heal)
{
    g_array_unref(heal->waiting);
    control_free(heal->control);
    config_unref(heal->config);
    g_clear_error(&heal->refusal);
    g_free(heal->obstacle);
    g_free(heal);
}

static void on_healed(const Suspect *suspect, void *data)
{
    const Heal *heal = data;
    heal->hooks.healed(suspect_age(suspect_clock(), suspect->origin), heal->hooks.data);
}

/* Returns the old one. A run's time is counted from its control's making. */
static Control *heal_replace_control(Heal *heal)
{
    WITH_LOCK(&heal->mutex);
    if (heal->cancelled)
        return NULL;
    Control *old = heal->control;
    heal->control = control_new();
    return old;
}

static bool heal_begin_run(Heal *heal, GError **error)
{
    g_autoptr(Control) old_control = heal_replace_control(heal);
    if (!old_control)
        return control_check(heal->control, error);
    heal_end_run(heal);
    g_autoptr(Job) old = heal->job;
    Job *job = heal->job = job_new(heal->config, &REQUEST, heal->control, heal->lease);
    heal->renew_at = clock_monotonic() + RUN_SECONDS;
    for (size_t i = 0; i < heal->waiting->len; i++) {
        Suspect *suspect = &g_array_index(heal->waiting, Suspect, i);
        suspect->counted = 0;
        suspect->flags &= (uint8_t)~SUSPECT_EXTRA;
    }
    return job_open_state(job, error) && job_connect(job, error) && job_survey(job, error) &&
           (!old || suspects_renumber(job, old->site->ids, heal->waiting, error));
}

/* A target that failed is out of a run for good, but this one goes on. */
static bool heal_revive(Heal *heal, GError **error)
{
    Job *job = heal->job;
    bool any = false;
    for (size_t i = 0; clock_monotonic() >= heal->revive_at && i < job->site->targets->len; i++) {
        any |= job->tallies[i].failed;
        job->tallies[i].failed = false;
        g_clear_error(&job->tallies[i].error);
    }
    for (size_t i = 0; any && i < job->site->targets->len; i++)
        job_target_answered(job, job_target(job, i));
    if (!any)
        return true;
    bool ok = job_survey(job, error);
    heal->revive_at = clock_monotonic() + REVIVE_SECONDS;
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
static bool heal_refresh(Heal *heal, GError **error)
{
    if (!heal->job || (clock_monotonic() >= heal->renew_at && heal->job->left->len == 0)) {
        if (!heal_begin_run(heal, error))
            return false;
    } else if (!heal_revive(heal, error)) {
        return false;
    }
    if (ids_count(heal->job->site->ids) > MOST_IDS + 2 * heal->waiting->len) {
        g_autoptr(Ids) old = site_renew_ids(heal->job->site);
        if (!suspects_renumber(heal->job, old, heal->waiting, error))
            return false;
    }
    if (heal->converge && has_flag(heal->waiting, SUSPECT_WHOLE))
        return true;
    g_clear_pointer(&heal->converge, converge_free);
    heal->converge = converge_new(heal->job);
    converge_on_healed(heal->converge, on_healed, heal);
    return true;
}

/* Seconds until the suspect is to be observed again. */
static double suspect_delay(const Heal *heal, const Suspect *suspect, uint32_t now)
{
    double waited = suspect_age(now, suspect->since);
    if (suspect->flags & SUSPECT_SIGHTED)
        return converge_settle(heal->converge, job_target(heal->job, suspect->target)) - waited;
    return MIN(suspect_age(suspect->since, suspect->origin) / 4, LONGEST_RETRY) - waited;
}

static bool suspect_is_blocked(const Heal *heal, const Suspect *suspect)
{
    return (suspect->flags & SUSPECT_SIGHTED) && clock_monotonic() < heal->write_at;
}

static GArray *heal_take_due(Heal *heal)
{
    GArray *due = suspects_new();
    uint32_t now = suspect_clock();
    for (guint i = heal->waiting->len; i-- > 0;) {
        const Suspect *suspect = &g_array_index(heal->waiting, Suspect, i);
        if (suspect_delay(heal, suspect, now) > 0 || suspect_is_blocked(heal, suspect))
            continue;
        g_array_append_vals(due, suspect, 1);
        g_array_remove_index_fast(heal->waiting, i);
    }
    return due;
}

typedef bool (*Pass)(Heal *heal, GError **error);

/* Has `pass` converge on `suspects`, and leaves there those that remain. */
static bool heal_pass(Heal *heal, GArray *suspects, Pass pass, GError **error)
{
    /* The suspects gathered for an absent key stand for the clue that led to it. */
    g_autoptr(PairMap) ages = pair_map_new(0);
    uint32_t began = suspect_clock();
    for (size_t i = 0; i < suspects->len; i++) {
        const Suspect *suspect = &g_array_index(suspects, Suspect, i);
        uint32_t *age = pair_map_at(ages, (Pair){suspect->pair.owner, suspect->target});
        *age = MAX(*age, began - suspect->origin);
    }
    suspects_sort(suspects);
    g_autoptr(GArray) kept = converge_add(heal->converge, suspects, error) && pass(heal, error)
                                 ? converge_take(heal->converge, error)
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
         * clue, which would have the other end settle afresh. */
        if (!(suspect->flags & SUSPECT_SIGHTED) || suspect_age(suspect->since, began) >= 0)
            suspect->since = now;
    }
    suspects_merge(suspects, kept, false);
    return true;
}

static bool heal_look(Heal *heal, GError **error)
{
    return converge_sift(heal->converge, error);
}

/* An undo pauses the daemon through the state, and we must not undo the undo meanwhile. */
static bool check_not_paused(State *state, GError **error)
{
    g_autofree char *reason = NULL;
    return state_get(state, STATE_PAUSED, &reason, error) &&
           (!reason || fail(error, ERROR_REFUSED, "paused (%s)", reason));
}

static void heal_set_obstacle(Heal *heal, const GError *cause)
{
    WITH_LOCK(&heal->mutex);
    g_free(heal->obstacle);
    heal->obstacle = cause ? g_strdup(cause->message) : NULL;
    heal->write_at = cause ? clock_monotonic() + LONGEST_RETRY : 0;
}

/* The differences that a run has confirmed, and has neither fixed nor left yet. */
static uint64_t tally_unfinished(const Tally *tally)
{
    uint64_t found = tally->missing + tally->extra, finished = tally->fixed + tally->left;
    return found > finished ? found - finished : 0;
}

/* Any save may be the run's last, so each counts as left what is not finished. */
static bool heal_save_run(Heal *heal, GError **failure, GError **error)
{
    Job *job = heal->job;
    uint64_t unfinished[CONFIG_MAX_TARGETS];
    for (size_t i = 0; i < CONFIG_MAX_TARGETS; i++)
        job->tallies[i].left += unfinished[i] = tally_unfinished(&job->tallies[i]);
    json_decref(heal->report);
    heal->report = summary_finish(job, *failure);
    job_drop_lease(job);
    for (size_t i = 0; i < CONFIG_MAX_TARGETS; i++)
        job->tallies[i].left -= unfinished[i];
    if (*failure)
        return fail_with(error, failure);
    return report_exit_status(heal->report) != EXIT_FAILED ||
           fail(error, ERROR_FAILED, "%s", json_text_at(heal->report, "reason"));
}

/* A write that met trouble is often found by a later look to have been made. */
static bool heal_update_run(Heal *heal, GError **error)
{
    uint64_t fixed = 0;
    for (size_t i = 0; i < heal->job->site->targets->len; i++)
        fixed += heal->job->tallies[i].fixed;
    return !heal->report || (uint64_t)report_total(heal->report, "fixed") == fixed ||
           heal_save_run(heal, &(GError *){NULL}, error);
}

static bool heal_write(Heal *heal, GError **error)
{
    Job *job = heal->job;
    Budget budget;
    g_autoptr(GError) cause = NULL;
    if (!budget_admit(&budget, job, converge_plan(heal->converge), &cause)) {
        if (!error_is(cause, ERROR_REFUSED))
            return fail_with(error, &cause);
        heal->refusal = g_steal_pointer(&cause);
        return true;
    }
    bool may = check_not_paused(job->state, &cause) && job_take_lease(job, &cause) &&
               check_not_paused(job->state, &cause);
    heal_set_obstacle(heal, cause);
    if (may) {
        converge_step(heal->converge, INFINITY, &cause);
        budget_charge(&budget, job, cause ? NULL : &cause);
    } else if (error_is(cause, ERROR_REFUSED)) {
        g_clear_error(&cause);
    }
    if (job->holds_lease)
        return heal_save_run(heal, &cause, error);
    return !cause || fail_with(error, &cause);
}

/* The guard is shown all that waits, so that it sees a flood before the first part is written. */
static bool heal_act(Heal *heal, GError **error)
{
    if (!heal_pass(heal, heal->waiting, heal_write, error))
        return false;
    if (!heal->refusal)
        return true;
    /* Some of what it saw may have been only the application at work. */
    g_clear_error(&heal->refusal);
    return heal_pass(heal, heal->waiting, heal_look, error) &&
           heal_pass(heal, heal->waiting, heal_write, error) &&
           (!heal->refusal || fail(error, ERROR_REFUSED, "%s", heal->refusal->message));
}

static bool heal_has_writes(const Heal *heal, const GArray *observed, uint32_t before)
{
    for (size_t i = 0; i < observed->len; i++) {
        const Suspect *suspect = &g_array_index(observed, Suspect, i);
        if ((suspect->flags & SUSPECT_SIGHTED) && suspect_delay(heal, suspect, before) <= 0)
            return true;
    }
    return heal->job->left->len > 0;
}

static void heal_report_failed_targets(const Heal *heal)
{
    for (size_t i = 0; i < heal->job->site->targets->len; i++) {
        const Tally *tally = &heal->job->tallies[i];
        if (!tally->failed)
            continue;
        g_autofree char *why =
            g_strdup_printf("%s was not watched: %s", job_target(heal->job, i)->section->name,
                            tally->error->message);
        heal->hooks.missed(why, heal->hooks.data);
    }
}

/* Counting takes this long only for a user with very many follows, who will soon have another. */
#define SLOW_COUNT_SECONDS 0.25

bool heal_step(Heal *heal, const GPtrArray *clues, GError **error)
{
    heal->rest = 0;
    if (clues->len == 0 && heal_delay(heal) > 0)
        return true;
    double began = clock_monotonic();
    g_autoptr(GArray) fresh = suspects_new();
    if (!heal_refresh(heal, error) || !suspects_of_clues(heal->job, clues, fresh, error))
        return false;
    for (size_t i = 0; i < fresh->len; i++)
        g_array_index(fresh, Suspect, i).since = g_array_index(fresh, Suspect, i).origin;
    suspects_merge(heal->waiting, fresh, true);
    g_autoptr(GArray) due = heal_take_due(heal);
    bool counts = false;
    for (size_t i = 0; i < due->len; i++)
        counts |= g_array_index(due, Suspect, i).pair.member == NO_USER;
    uint32_t before = suspect_clock();
    if (!heal_pass(heal, due, heal_look, error))
        return false;
    bool writes = clock_monotonic() >= heal->write_at && heal_has_writes(heal, due, before);
    suspects_merge(heal->waiting, due, false);
    if ((writes && !heal_act(heal, error)) || !heal_update_run(heal, error))
        return false;
    if (heal->waiting->len == 0)
        heal_set_obstacle(heal, NULL);
    heal_report_failed_targets(heal);
    double worked = clock_monotonic() - began;
    bool heavy = heal->converge->any_scans || (counts && worked > SLOW_COUNT_SECONDS);
    heal->rest = REST + (heavy ? worked * REST_AFTER_SCANS : 0);
    return heal->waiting->len <= heal->config->watch_queue ||
           fail(error, ERROR_TOO_BIG, "more differences waited than [watch] queue allows");
}

bool heal_was_guarded(const Heal *heal)
{
    return heal->refusal != NULL;
}

void heal_rebind(Heal *heal)
{
    heal->renew_at = 0;
}

double heal_delay(const Heal *heal)
{
    if (!heal->job)
        return INFINITY;
    double blocked = heal->write_at - clock_monotonic();
    double least = heal->job->left->len > 0 ? blocked : INFINITY;
    uint32_t now = suspect_clock();
    for (size_t i = 0; i < heal->waiting->len; i++) {
        const Suspect *suspect = &g_array_index(heal->waiting, Suspect, i);
        double delay = suspect_delay(heal, suspect, now);
        least = fmin(least, suspect->flags & SUSPECT_SIGHTED ? fmax(delay, blocked) : delay);
    }
    return least;
}

double heal_rest(const Heal *heal)
{
    return heal->rest;
}

size_t heal_waiting(const Heal *heal)
{
    return heal->waiting->len;
}

bool heal_is_past(const Heal *heal, uint32_t origin)
{
    for (size_t i = 0; i < heal->waiting->len; i++)
        if (suspect_age(origin, g_array_index(heal->waiting, Suspect, i).origin) >= 0)
            return false;
    return !heal->job || heal->job->left->len == 0;
}

void heal_cancel(Heal *heal)
{
    WITH_LOCK(&heal->mutex);
    heal->cancelled = true;
    control_cancel(heal->control, "the watch was stopped");
}

void heal_abort(Heal *heal)
{
    WITH_LOCK(&heal->mutex);
    control_abort(heal->control);
}

char *heal_obstacle(Heal *heal)
{
    WITH_LOCK(&heal->mutex);
    Progress progress = control_progress(heal->control);
    return g_strdup(*progress.throttled ? progress.throttled : heal->obstacle);
}
