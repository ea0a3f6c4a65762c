#include "run/summary.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "run/report.h"
#include "run/retry.h"

const char *const RUN_KIND_NAMES[] = {"check", "repair", "retry", "undo", "watch"};

static json_t *json_seconds(double seconds)
{
    return json_real(round(seconds * 1000) / 1000);
}

static json_t *summary_targets(const Job *job)
{
    json_t *targets = json_object();
    for (size_t i = 0; i < job->config->targets->len; i++) {
        const Tally *tally = &job->tallies[i];
        json_t *counts =
            json_pack("{sI sI sI sI sI sI so*}", "checked", (json_int_t)tally->checked, "missing",
                      (json_int_t)tally->missing, "extra", (json_int_t)tally->extra, "fixed",
                      (json_int_t)tally->fixed, "left", (json_int_t)tally->left, "strangers",
                      (json_int_t)tally->strangers, "error",
                      tally->failed ? report_text(tally->error->message) : NULL);
        json_object_set_new(targets, ((const Section *)job->config->targets->pdata[i])->name,
                            counts);
    }
    return targets;
}

static json_t *summary_counts(const Job *job)
{
    const RunRequest *request = job->request;
    json_t *phases = json_object(), *notes = json_array();
    for (Phase phase = 0; phase < PHASES; phase++)
        json_object_set_new(phases, PHASE_NAMES[phase],
                            json_seconds(control_phase_seconds(job->control, phase)));
    g_auto(GStrv) texts = job->schema ? notes_list(job->schema->notes) : NULL;
    for (size_t i = 0; texts && texts[i]; i++)
        json_array_append_new(notes, report_text(texts[i]));
    return json_pack("{sn ss ss ss sI so sb so* sI sI sI sI so so so}", "run", "outcome", "running",
                     "kind", RUN_KIND_NAMES[request->kind], "trigger",
                     request->trigger ? request->trigger : "command", "started",
                     (json_int_t)job->record.started, "seconds",
                     json_seconds(control_progress(job->control).seconds), "full", job_is_full(job),
                     "undoes", request->undo ? json_integer(request->undo) : NULL, "follow_rows",
                     (json_int_t)job->follow_rows, "self_follows", (json_int_t)job->self_follows,
                     "duplicate_follows", (json_int_t)job->duplicate_follows, "null_follows",
                     (json_int_t)job->null_follows, "targets", summary_targets(job), "phases",
                     phases, "notes", notes);
}

void summary_set_outcome(json_t *report, const char *outcome, ExitStatus status, const char *reason)
{
    json_object_set_new(report, "outcome", json_string(outcome));
    json_object_set_new(report, "exit", json_integer(status));
    if (reason)
        json_object_set_new(report, "reason", report_text(reason));
}

static void judge_failure(const Job *job, json_t *report, const GError *failure)
{
    /* A cancelled run often ends on the cut connection rather than at a safe point. */
    g_autoptr(GError) stop = NULL;
    if (!control_check(job->control, &stop) && error_is(stop, ERROR_CANCELLED))
        failure = stop;
    ExitStatus status = job->wrote ? EXIT_FAILED : error_exit_status(failure);
    const char *outcome = error_is(failure, ERROR_CANCELLED) ? "cancelled"
                          : status == EXIT_FAILED            ? "failed"
                                                             : "refused";
    summary_set_outcome(report, outcome, status, failure->message);
}

static void judge_counts(const Job *job, json_t *report)
{
    g_autoptr(GString) reason = g_string_new(NULL);
    for (size_t i = 0; i < job->schema->targets->len; i++)
        if (job->tallies[i].failed)
            g_string_append_printf(reason, "%s%s is not complete: %s", reason->len ? "; " : "",
                                   job_target(job, i)->section->name,
                                   job->tallies[i].error->message);
    bool found = report_total(report, "missing") + report_total(report, "extra") > 0;
    uint64_t left = (uint64_t)report_total(report, "left");
    if (reason->len && !job_writes(job)) {
        summary_set_outcome(report, "failed", EXIT_FAILED, reason->str);
    } else if (found && !job_writes(job)) {
        summary_set_outcome(report, "drift", EXIT_DRIFT, NULL);
    } else if (reason->len || left) {
        if (!reason->len)
            g_string_printf(
                reason, "%s left: %s", text_count(left).text,
                job->request->kind == RUN_UNDO
                    ? "changed since that run, or locked; see the notes"
                    : "locked, still changing or not writable; see the notes, and run again");
        summary_set_outcome(report, "incomplete", EXIT_DRIFT, reason->str);
    } else {
        summary_set_outcome(report, found ? "repaired" : "clean", EXIT_OK, NULL);
    }
}

char *summary_text(const json_t *report)
{
    return json_dumps(report, JSON_COMPACT | JSON_REAL_PRECISION(8));
}

bool summary_remember(State *state, const json_t *report, GError **error)
{
    const char *kind = json_string_value(json_object_get(report, "kind"));
    if (g_strcmp0(kind, RUN_KIND_NAMES[RUN_RETRY]) == 0 ||
        g_strcmp0(kind, RUN_KIND_NAMES[RUN_WATCH]) == 0)
        return true;
    g_autofree char *text = summary_text(report);
    bool full = json_is_true(json_object_get(report, "full"));
    return state_set(state, STATE_LAST_RUN, text, error) &&
           (!full || state_set(state, STATE_LAST_FULL_RUN, text, error)) &&
           (!full || report_exit_status(report) != EXIT_OK ||
            state_set(state, STATE_LAST_SUCCESS, text, error));
}

/* The report holds the run's number, which the first save gives it. */
static bool summary_save(Job *job, json_t *report, GError **error)
{
    g_autofree char *config = job->record.open ? config_describe_data(job->config) : NULL;
    JournalRun record = job->record;
    record.database = job->config->mysql.database;
    record.config = config;
    record.report = "{}";
    if (!record.id && !journal_save_run(job->state, &record, error))
        return false;
    job->record.id = record.id;
    control_set_run(job->control, record.id);
    json_object_set_new(report, "run", json_integer(record.id));
    g_autofree char *text = summary_text(report);
    record.report = text;
    return journal_save_run(job->state, &record, error);
}

bool summary_save_interim(Job *job, GError **error)
{
    g_autoptr(json_t) report = summary_counts(job);
    bool numbered = job->record.id != 0;
    if (state_begin(job->state, false, error) &&
        state_end(job->state, summary_save(job, report, error), error))
        return true;
    if (!numbered)
        job->record.id = 0;
    return false;
}

static bool summary_close(Job *job, json_t *report, bool finished, GError **error)
{
    job->record.open = false;
    return summary_save(job, report, error) && summary_remember(job->state, report, error) &&
           retry_save(job, finished, error) &&
           journal_expire(job->state, clock_wall() - (int64_t)job->config->keep, job->record.id,
                          error);
}

json_t *summary_finish(Job *job, const GError *failure)
{
    json_t *report = summary_counts(job);
    if (failure)
        judge_failure(job, report, failure);
    else
        judge_counts(job, report);
    g_autoptr(GError) error = NULL;
    /* If a power cut takes this back, the run counts as failed; only pairs that were left would be
     * lost. */
    bool durable = job->left->len > 0;
    bool saved = !job->state ||
                 (state_begin(job->state, durable, &error) &&
                  state_end(job->state, summary_close(job, report, !failure, &error), &error));
    if (!saved && !failure)
        summary_set_outcome(report, "failed", EXIT_FAILED, error->message);
    return report;
}
