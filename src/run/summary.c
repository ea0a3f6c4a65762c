#include "run/summary.h"

#include "base/clock.h"
#include "base/thread.h"
#include "config/sections.h"
#include "store/state/retries.h"

enum { FIRST_RETRY_SECONDS = 5 };

static TargetReport summary_target(Job *job, size_t index)
{
    const Tally *tally = &job->host.tallies[index];
    WITH_LOCK(&job->host.mutex);
    const Section *section = job->config->targets->pdata[index];
    TargetReport target = {g_strdup(section->name),
                           tally->failed ? g_strdup(tally->error->message) : NULL,
                           section->kind == SECTION_COUNTER,
                           {tally->checked, tally->missing, tally->extra, tally->fixed, tally->left,
                            tally->busy, tally->strangers, audit_missed(job->audit, index)}};
    /* Any save may be the watch's last, so each counts as left what is not finished. */
    uint64_t *counts = target.counts, found = counts[MISSING] + counts[EXTRA];
    if (job->host.endless && found > counts[FIXED] + counts[LEFT])
        counts[LEFT] = found - counts[FIXED];
    return target;
}

/* Counters with filters see a relation each in their own way; this is the most that any saw. */
static uint64_t relation_rows(const Job *job, const Section *section)
{
    const Schema *schema = job->host.schema;
    uint64_t rows = 0;
    for (size_t i = 0; schema && i < schema->relations->len; i++)
        if (schema_relation_at(schema, i)->section == section)
            rows = MAX(rows, job->host.truth_sizes[i][PART_ROWS]);
    return rows;
}

static Report *summary_counts(Job *job)
{
    Report *report = report_new();
    report->kind = job->request->kind;
    report->trigger = g_strdup(job->request->trigger);
    report->undoes = job->request->undo;
    report->started = job->record.started;
    report->full = job->host.full;
    report->seconds = control_progress(job->control).seconds;
    report->waited = job->waited;
    for (Phase phase = 0; phase < PHASES; phase++)
        report->phases[phase] = control_phase_seconds(job->control, phase);
    report->follow_rows = relation_rows(job, job->config->follow);
    g_autoptr(GPtrArray) used = config_truth_sections(job->config);
    for (size_t i = 0; job->host.full && i < used->len; i++) {
        const Section *relation = used->pdata[i];
        if (relation->kind == SECTION_RELATION)
            g_array_append_vals(
                report->relations,
                &(RelationReport){g_strdup(relation->name), relation_rows(job, relation)}, 1);
    }
    report->self_follows = job->self_follows;
    report->duplicate_follows = job->duplicate_follows;
    report->null_follows = job->null_follows;
    for (size_t i = 0; i < job->config->targets->len; i++)
        g_array_append_vals(report->targets, (TargetReport[]){summary_target(job, i)}, 1);
    report->notes = job->host.schema ? notes_list(job->host.schema->notes) : NULL;
    return report;
}

static Cause find_cause(Job *job, const Report *report, GString *reason)
{
    Cause cause = CAUSE_NONE;
    const char *said = NULL;
    WITH_LOCK(&job->host.mutex);
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        const GError *error = job->host.tallies[i].error;
        if (!error)
            continue;
        bool repeats = g_strcmp0(said, error->message) == 0;
        g_string_append(reason, reason->len ? "; " : "");
        if (!error_is(error, ERROR_GUARD))
            g_string_append_printf(reason, "%s is not complete: ", job_target(job, i)->name);
        g_string_append(reason, repeats ? "the same cause" : error->message);
        said = error->message;
        cause = MAX(cause, error_is(error, ERROR_GUARD) ? CAUSE_HELD : CAUSE_TARGET_FAILED);
    }
    uint64_t left = report_total(report, LEFT), busy = report_total(report, BUSY);
    if (cause || left + busy == 0)
        return cause;
    g_string_printf(
        reason, "%s %s", text_count(left ? left : busy).text,
        !left ? "busy: counters that changed too fast to be proved right or wrong; look "
                "again at a quieter time"
        : report->kind == RUN_UNDO ? "skipped: changed since that run, or locked; see the notes"
                                   : "left unrepaired; the notes say why");
    return left ? CAUSE_LEFT : CAUSE_BUSY;
}

static void judge_counts(Job *job, Report *report)
{
    g_autoptr(GString) reason = g_string_new(NULL);
    Cause cause = find_cause(job, report, reason);
    bool found = report_total(report, MISSING) + report_total(report, EXTRA) > 0;
    report->outcome = !job->host.writes && cause == CAUSE_TARGET_FAILED ? OUTCOME_FAILED
                      : !job->host.writes && found                      ? OUTCOME_DRIFT
                      : cause == CAUSE_HELD && !job->host.wrote         ? OUTCOME_REFUSED
                      : cause                                           ? OUTCOME_INCOMPLETE
                      : found                                           ? OUTCOME_REPAIRED
                                                                        : OUTCOME_CLEAN;
    static const ExitStatus exits[OUTCOMES] = {[OUTCOME_DRIFT] = EXIT_DRIFT,
                                               [OUTCOME_INCOMPLETE] = EXIT_DRIFT,
                                               [OUTCOME_REFUSED] = EXIT_REFUSED,
                                               [OUTCOME_FAILED] = EXIT_FAILED};
    report->exit = exits[report->outcome];
    report->cause = report->outcome == OUTCOME_DRIFT ? CAUSE_NONE : cause;
    report->reason = report->cause ? g_strdup(reason->str) : NULL;
}

/* The report holds the run's number, which the first save gives it. */
static bool summary_save(Job *job, Report *report, GError **error)
{
    g_autofree char *config = job->record.open ? config_describe_data(job->config) : NULL;
    JournalRun record = job->record;
    record.database = job->config->mysql.database;
    record.config = config;
    record.report = "{}";
    if (!record.id && !journal_save_run(job->host.state, &record, error))
        return false;
    report->run = record.id;
    g_autofree char *text = report_to_text(report);
    record.report = text;
    return journal_save_run(job->host.state, &record, error);
}

static bool summary_commit(Job *job, Report *report, bool ok, GError **error)
{
    ok = state_end(job->host.state, ok, error);
    if (ok && !job->record.id)
        job->host.run = job->record.id = report->run;
    report->run = job->record.id;
    control_set_run(job->control, report->run);
    return ok;
}

bool summary_open(Job *job, Connections *connections, GError **error)
{
    Db *db = connections_db(connections, error);
    job->holds_lease = db && lease_acquire(job->lease, job->config, db, job->host.state, error);
    if (!job->holds_lease)
        return false;
    job->record.open = true;
    g_autoptr(Report) report = summary_counts(job);
    return state_begin(job->host.state, false, error) &&
           summary_commit(job, report, summary_save(job, report, error), error);
}

/* Settles the part of the durable queue that this run has covered. */
static bool conclude_retries(Job *job, int64_t run, bool finished, GError **error)
{
    Host *host = &job->host;
    bool retrying = job->request->kind == RUN_RETRY, whole = finished;
    if (!retrying && !(host->writes && host->full && finished))
        return true;
    int64_t covered = retrying ? job->record.started : INT64_MAX, now = clock_wall();
    for (size_t i = 0; finished && i < host_targets(host); i++) {
        whole &= !host->tallies[i].failed || retrying; /* a retry has queued each such pair */
        if (host->tallies[i].failed &&
            !retry_conclude(host->state, job_target(job, i)->name, covered, run, false, now, error))
            return false;
    }
    return retry_conclude(host->state, NULL, covered, run, finished, now, error) &&
           (!whole || later_look_conclude(host->state, job->record.started, error));
}

static bool summary_close(Job *job, Report *report, Bytes retries, GError **error)
{
    Host *host = &job->host;
    bool finished = job->record.finished, misfit = report->cause == CAUSE_MISFIT;
    return summary_save(job, report, error) && report_remember(host->state, report, error) &&
           retry_add(host->state, retries, clock_wall() + FIRST_RETRY_SECONDS, error) &&
           conclude_retries(job, report->run, finished, error) &&
           (!finished || audit_remember(job->audit, host, error)) &&
           (!host->full || !(finished || misfit) || guard_learn(host, misfit, error)) &&
           journal_expire(host->state, clock_wall(), (int64_t)job->config->keep, report->run,
                          error);
}

static GString *take_retries(Job *job)
{
    WITH_LOCK(&job->mutex);
    GString *retries = job->retries;
    job->retries = g_string_new(NULL);
    job->retry_count = 0;
    return retries;
}

Report *summary_finish(Job *job, const GError *failure)
{
    Report *report = summary_counts(job);
    /* A cancelled run often ends on the cut connection rather than at a safe point. */
    g_autoptr(GError) stop = NULL;
    control_check(job->control, &stop);
    if (failure)
        report_set_failure(report, error_is(stop, ERROR_CANCELLED) ? stop : failure,
                           job->host.wrote);
    else
        judge_counts(job, report);
    job->record.open = false;
    job->record.finished = !failure;
    g_autoptr(GString) retries = take_retries(job);
    g_autoptr(GError) error = NULL;
    bool mistyped = report->kind == RUN_UNDO && report->cause == CAUSE_CONFIG && !job->record.id;
    /* If a power cut takes this back, the run counts as failed; only pairs that were left would be
     * lost. */
    bool saved = !job->host.state || mistyped ||
                 (state_begin(job->host.state, retries->len > 0, &error) &&
                  summary_commit(job, report, summary_close(job, report, bytes_in(retries), &error),
                                 &error));
    if (!saved && !failure)
        report_set_failure(report, error, true);
    return report;
}
