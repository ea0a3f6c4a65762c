#include "engine/undo_order.h"

#include <inttypes.h>

#include "engine/undo_batch.h"

typedef struct {
    int64_t id, undoes;
    bool undone; /* an undo of it has come to its end */
} LaterRun;

static LaterRun *later_run_find(const LaterRuns *later, int64_t id)
{
    for (size_t i = 0; i < later->runs->len; i++)
        if (g_array_index(later->runs, LaterRun, i).id == id)
            return &g_array_index(later->runs, LaterRun, i);
    return NULL;
}

static void later_run_take(const JournalRun *run, void *data)
{
    const LaterRuns *later = data;
    if (run->id <= later->after || g_strcmp0(run->database, later->database) != 0)
        return;
    LaterRun *undone = later_run_find(later, run->undoes);
    if (undone)
        undone->undone |= run->finished;
    g_array_append_vals(later->runs, &(LaterRun){run->id, run->undoes, false}, 1);
}

/* An undo only takes away what stood, unless it undoes another such undo. */
static bool later_run_adds_changes(const LaterRuns *later, const LaterRun *run)
{
    const LaterRun *undone = later_run_find(later, run->undoes);
    return undone ? !later_run_adds_changes(later, undone) : run->undoes != later->after;
}

/* The newest first, which is the one to name. */
bool later_runs_allow(const LaterRuns *later, Host *host, Connections *connections,
                      const PairMap *pairs, PairMap *overwritten, GError **error)
{
    for (size_t place = later->runs->len; place-- > 0;) {
        const LaterRun *run = &g_array_index(later->runs, LaterRun, place);
        if (!later_run_adds_changes(later, run))
            continue;
        g_autoptr(GArray) batches = journal_list_batches(host->state, run->id, false, error);
        for (size_t i = 0; batches && i < batches->len; i++) {
            g_auto(UndoBatch) batch = {};
            if (!undo_batch_read(&batch, host, connections, g_array_index(batches, int64_t, i),
                                 error))
                return false;
            for (size_t j = 0; j < batch.standing.count; j++) {
                Pair key = decision_key(batch.standing.entries[j]);
                uint32_t bit = decision_bit(batch.standing.entries[j]);
                if (!(pair_map_get(pairs, key) & bit))
                    continue;
                if (!run->undone)
                    return fail(error, ERROR_GUARD,
                                "run %" PRId64
                                " has changed some of the same pairs since; undo run "
                                "%" PRId64 " first",
                                run->id, run->id);
                /* What its own undo had to skip would otherwise block this one for ever. */
                *pair_map_at(overwritten, key) |= bit;
            }
        }
        if (!batches)
            return false;
    }
    return true;
}

bool later_runs_read(LaterRuns *later, Host *host, int64_t run, GError **error)
{
    *later = (LaterRuns){.after = run,
                         .database = host->schema->config->mysql.database,
                         .runs = g_array_new(FALSE, FALSE, sizeof(LaterRun))};
    if (!journal_visit_runs(host->state, 0, false, later_run_take, later, error))
        return false;
    for (size_t i = 0; i < later->runs->len; i++) {
        const LaterRun *each = &g_array_index(later->runs, LaterRun, i);
        later->any_changes |= later_run_adds_changes(later, each);
        later->any_undone |= each->undone;
        later->resumed |= each->undoes == run && each->id != host->run;
    }
    return true;
}

void later_runs_clear(LaterRuns *later)
{
    g_array_unref(later->runs);
}
