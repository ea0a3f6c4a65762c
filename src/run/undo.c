#include "run/undo.h"

#include <inttypes.h>

#include "engine/undo.h"
#include "run/summary.h"
#include "run/workers.h"

typedef struct {
    bool found;
    char *database, *config;
} Past;

static void past_take(const JournalRun *run, void *data)
{
    *(Past *)data = (Past){true, g_strdup(run->database), g_strdup(run->config)};
}

/* `cascade` is a permission, which may have been given only now, for this undo. */
static void cascades_carry_over(const Config *today, Config *then)
{
    for (size_t i = 0; i < today->targets->len; i++) {
        const Section *given = today->targets->pdata[i];
        for (size_t j = 0; given->cascade && j < then->targets->len; j++) {
            Section *section = then->targets->pdata[j];
            if (!section->cascade && g_str_equal(section->name, given->name))
                section->cascade = true;
        }
    }
}

static bool undo_adopt_config(Job *job, GError **error)
{
    int64_t run = job->request->undo;
    Past past = {};
    if (!journal_visit_runs(job->host.state, run, false, past_take, &past, error))
        return false;
    g_autofree char *database = past.database;
    g_autofree char *data = past.config;
    if (!past.found)
        return fail(error, ERROR_CONFIG,
                    "there is no run %" PRId64 ", or it has expired; see mutuald history", run);
    if (g_strcmp0(database, job->config->mysql.database) != 0)
        return fail(error, ERROR_CONFIG,
                    "run %" PRId64 " was on the database %s; set that in [mysql] to undo it", run,
                    database);
    Config *config = data ? config_with_data(job->config, data, error) : config_ref(job->config);
    if (!config)
        return false;
    cascades_carry_over(job->config, config);
    config_unref(job->config);
    job->config = config;
    return true;
}

typedef bool (*UndoStep)(Undo *undo, uint64_t targets, Connections *connections, GError **error);

typedef struct {
    Undo *undo;
    UndoStep step;
    uint64_t targets;
} UndoTask;

static bool undo_task(Job *job, void *data, Connections *connections, GError **error)
{
    const UndoTask *task = data;
    while (task->step(task->undo, task->targets, connections, error))
        control_advance(job->control, 1);
    return !*error;
}

/* A bit for each target that lives in the table of `source` (optional). */
static uint64_t targets_in(const Job *job, const PairTable *source)
{
    uint64_t targets = 0;
    for (size_t i = 0; source && i < host_targets(&job->host); i++) {
        const PairTable *other = job_target(job, i)->source;
        if (other && g_str_equal(other->table->quoted, source->table->quoted))
            targets |= UINT64_C(1) << i;
    }
    return targets;
}

/* Side by side, but for targets in one table. */
static bool undo_targets(Job *job, Undo *undo, UndoStep step, uint64_t targets, GError **error)
{
    UndoTask tasks[CONFIG_MAX_TARGETS];
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        if (!(targets >> i & 1))
            continue;
        tasks[i] =
            (UndoTask){undo, step, targets_in(job, job_target(job, i)->source) | UINT64_C(1) << i};
        targets &= ~tasks[i].targets;
        workers_submit(job, undo_task, &tasks[i]);
    }
    workers_wait(job);
    return !job->failure || fail_with(error, &job->failure);
}

/* A target in one of the truth's tables locks the very rows that the others go by. */
static bool undo_all(Job *job, Undo *undo, GError **error)
{
    g_autoptr(GPtrArray) sources = schema_truth_tables(job->host.schema);
    uint64_t alone = 0;
    for (size_t i = 0; i < sources->len; i++)
        alone |= targets_in(job, sources->pdata[i]);
    for (size_t i = 0; i < host_targets(&job->host); i++)
        if (job_target(job, i)->source && job_target(job, i)->source->vetoes)
            alone |= targets_in(job, job_target(job, i)->source);
    if (!undo_targets(job, undo, undo_look, UINT64_MAX, error))
        return false;
    workers_submit(job, undo_task, &(UndoTask){undo, undo_reverse, alone});
    workers_wait(job);
    return undo_targets(job, undo, undo_reverse, job->failure ? 0 : ~alone, error);
}

bool undo_perform(Job *job, GError **error)
{
    int64_t run = job->request->undo;
    if (!undo_adopt_config(job, error) || !job_connect(job, error) ||
        !summary_open(job, &job->lead, error))
        return false;
    g_autoptr(Undo) undo = undo_open(&job->host, &job->lead, run, error);
    if (!undo || undo_size(undo) == 0)
        return undo != NULL;
    /* Otherwise the next night would do it all again. */
    g_autofree char *reason = g_strdup_printf("run %" PRId64 " was undone", run);
    if (!state_set(job->host.state, STATE_PAUSED, reason, error))
        return false;
    notes_add(job->host.schema->notes, NULL, NULL,
              "so that the daemon does not do it all again, it is paused until `mutualctl resume`");
    control_begin_phase(job->control, PHASE_CONVERGE, undo_size(undo) * 2);
    return undo_all(job, undo, error);
}
