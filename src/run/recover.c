#include "run/recover.h"

#include "engine/change.h"
#include "run/report.h"
#include "store/state/retries.h"

static void collect_run(const JournalRun *run, void *runs)
{
    Report *report = report_from_text(run->report);
    report->run = run->id;
    g_ptr_array_add(runs, report);
}

static void collect_changes(const JournalBatch *batch, void *retries)
{
    JournalBatch rest = *batch;
    for (Change change; change_next(&rest, &change);)
        retry_list_add(retries, batch->target, change.pair, false);
}

static bool recover_run(State *state, Report *report, GError **error)
{
    g_autoptr(GError) crash = NULL;
    fail(&crash, ERROR_FAILED,
         "the process ended during the run; its unfinished changes will be checked again");
    report_set_failure(report, crash, true);
    g_autofree char *text = report_to_text(report);
    if (!journal_save_run(state, &(JournalRun){.id = report->run, .report = text}, error) ||
        !report_remember(state, report, error))
        return false;
    /* An undo is finished by running it again: a repair would reverse it. */
    if (report->kind == RUN_UNDO)
        return true;
    g_autoptr(GArray) batches = journal_list_batches(state, report->run, true, error);
    for (size_t i = 0; batches && i < batches->len; i++) {
        g_autoptr(GString) retries = g_string_new(NULL);
        if (!journal_visit_batch(state, g_array_index(batches, int64_t, i), collect_changes,
                                 retries, error) ||
            !retry_add(state, bytes_in(retries), 0, error))
            return false;
    }
    return batches != NULL;
}

int recover_runs(State *state, GError **error)
{
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)report_free);
    bool ok = journal_visit_runs(state, 0, true, collect_run, runs, error);
    for (size_t i = 0; ok && i < runs->len; i++)
        ok = state_begin(state, true, error) &&
             state_end(state, recover_run(state, runs->pdata[i], error), error);
    return ok ? (int)runs->len : -1;
}
