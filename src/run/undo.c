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
    Past past = {0};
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

typedef struct {
    Undo *undo;
    const Target *target;
    bool (*step)(Undo *undo, const Target *target, Connections *connections, GError **error);
} UndoTask;

static bool undo_target(Job *job, void *data, Connections *connections, GError **error)
{
    const UndoTask *task = data;
    while (task->step(task->undo, task->target, connections, error))
        control_advance(job->control, 1);
    return !*error;
}

static bool undo_targets(Job *job, UndoTask model, GError **error)
{
    UndoTask tasks[CONFIG_MAX_TARGETS];
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        tasks[i] = model;
        tasks[i].target = job_target(job, i);
        workers_submit(job, undo_target, &tasks[i]);
        /* A flag or a counter may lock the very rows that another target's undo goes by. */
        if (model.step == undo_reverse)
            workers_wait(job);
    }
    workers_wait(job);
    return !job->failure || fail_with(error, &job->failure);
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
              "unattended runs are paused until `mutualctl resume`");
    control_begin_phase(job->control, PHASE_CONVERGE, undo_size(undo) * 2);
    return undo_targets(job, (UndoTask){.undo = undo, .step = undo_look}, error) &&
           undo_targets(job, (UndoTask){.undo = undo, .step = undo_reverse}, error);
}
