#include "run/retry.h"

#include "base/clock.h"
#include "base/thread.h"
#include "engine/change.h"
#include "run/report.h"
#include "run/summary.h"

enum { MOST_RETRIES_A_RUN = 20000, FIRST_RETRY_SECONDS = 5 };

Retry *retry_new(const char *target, Bytes pair)
{
    Retry *retry = g_new(Retry, 1);
    *retry = (Retry){g_strdup(target), g_string_new_len(pair.data, (gssize)pair.length)};
    return retry;
}

void retry_free(void *data)
{
    Retry *retry = data;
    g_free(retry->target);
    g_string_free(retry->pair, TRUE);
    g_free(retry);
}

void retry_later(Job *job, const Target *target, Pair pair)
{
    WITH_LOCK(&job->mutex);
    if (!job_writes(job) || job->left->len >= MOST_RETRIES_A_RUN)
        return;
    Retry *retry = retry_new(target->section->name, bytes_of(""));
    change_pack_pair(retry->pair, job->schema->ids, pair);
    g_ptr_array_add(job->left, retry);
}

static bool retries_add(State *state, GPtrArray *retries, int64_t due, GError **error)
{
    for (size_t i = 0; i < retries->len; i++) {
        const Retry *retry = retries->pdata[i];
        if (!retry_add(state, retry->target, bytes_in(retry->pair), due, error))
            return false;
    }
    g_ptr_array_set_size(retries, 0);
    return true;
}

bool retry_save(Job *job, bool finished, GError **error)
{
    int64_t run = job->record.id;
    if (!retries_add(job->state, job->left, clock_wall() + FIRST_RETRY_SECONDS, error))
        return false;
    bool retrying = job->request->kind == RUN_RETRY;
    if (!retrying && !(job_writes(job) && job_is_full(job) && finished))
        return true;
    int64_t covered = retrying ? job->record.started : INT64_MAX;
    for (size_t i = 0; finished && i < job->schema->targets->len; i++)
        if (job->tallies[i].failed && !retry_conclude(job->state, job_target(job, i)->section->name,
                                                      covered, run, false, error))
            return false;
    return retry_conclude(job->state, NULL, covered, run, finished, error);
}

static void collect_run(const JournalRun *run, void *runs)
{
    json_t *report = json_loads(run->report, 0, NULL);
    if (!report)
        report = json_object();
    json_object_set_new(report, "run", json_integer(run->id));
    json_array_append_new(runs, json_pack("[oi]", report, run->id_kind));
}

static void collect_changes(const JournalBatch *batch, void *retries)
{
    JournalBatch rest = *batch;
    for (Change change; change_next(&rest, &change);)
        g_ptr_array_add(retries, retry_new(batch->target, change.pair));
}

static bool run_recover(State *state, json_t *report, int id_kind, GError **error)
{
    int64_t id = json_integer_value(json_object_get(report, "run"));
    summary_set_outcome(
        report, "failed", EXIT_FAILED,
        "the process ended during the run; what it had in flight is looked at again");
    g_autofree char *text = summary_text(report);
    if (!journal_save_run(state, &(JournalRun){.id = id, .id_kind = id_kind, .report = text},
                          error) ||
        !summary_remember(state, report, error))
        return false;
    /* An undo is finished by running it again: a repair would reverse it. */
    if (g_strcmp0(json_string_value(json_object_get(report, "kind")), RUN_KIND_NAMES[RUN_UNDO]) ==
        0)
        return true;
    g_autoptr(GArray) batches = journal_list_batches(state, id, true, error);
    g_autoptr(GPtrArray) retries = g_ptr_array_new_with_free_func(retry_free);
    for (size_t i = 0; batches && i < batches->len; i++)
        if (!journal_visit_batch(state, g_array_index(batches, int64_t, i), collect_changes,
                                 retries, error) ||
            !retries_add(state, retries, 0, error))
            return false;
    return batches != NULL;
}

int retry_recover(State *state, GError **error)
{
    g_autoptr(json_t) runs = json_array();
    if (!journal_visit_runs(state, 0, true, collect_run, runs, error))
        return -1;
    size_t index;
    json_t *run;
    json_array_foreach (runs, index, run) {
        int id_kind = (int)json_integer_value(json_array_get(run, 1));
        if (!state_begin(state, true, error) ||
            !state_end(state, run_recover(state, json_array_get(run, 0), id_kind, error), error))
            return -1;
    }
    return (int)json_array_size(runs);
}
