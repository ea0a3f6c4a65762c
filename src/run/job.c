#include "run/job.h"

#include "base/clock.h"
#include "run/memory.h"
#include "target/kinds.h"

Job *job_new(Config *config, const RunRequest *request, Control *control, Lease *lease)
{
    Job *job = g_new0(Job, 1);
    job->host = (Host){.ops = &JOB_OPS,
                       .writes = request->kind != RUN_CHECK,
                       .force = request->force,
                       .full = request->kind <= RUN_REPAIR && !request->users,
                       .unattended = request->unattended,
                       .rolling = request->rolling,
                       .endless = request->kind == RUN_WATCH};
    job->config = config_ref(config);
    job->request = request;
    job->control = control;
    job->lease = lease;
    job->record = (JournalRun){.started = clock_wall(), .undoes = request->undo};
    job->retries = g_string_new(NULL);
    pthread_mutex_init(&job->host.mutex, NULL);
    pthread_mutex_init(&job->mutex, NULL);
    pthread_cond_init(&job->task_ended, NULL);
    return job;
}

void job_free(Job *job)
{
    if (job->context.pool) {
        unsigned workers = pool_size(job->context.pool);
        pool_free(job->context.pool);
        for (unsigned i = 0; i < workers; i++)
            connections_clear(&job->context.workers[i]);
        g_free(job->context.workers);
        g_ptr_array_unref(job->context.plans);
        throttle_free(job->throttle);
    }
    job_drop_lease(job);
    connections_clear(&job->lead);
    replica_close(job->replica);
    schema_close(job->host.schema);
    state_close(job->host.state);
    for (size_t i = 0; i < CONFIG_MAX_TARGETS; i++)
        g_clear_error(&job->host.tallies[i].error);
    g_clear_error(&job->failure);
    g_string_free(job->retries, TRUE);
    g_clear_pointer(&job->touched, g_byte_array_unref);
    for (size_t i = 0; i < MOST_RELATIONS; i++)
        g_free(job->newest_follows[i]);
    g_clear_pointer(&job->audit, audit_free);
    config_unref(job->config);
    g_free(job);
}

bool job_open_state(Job *job, GError **error)
{
    if (!job->host.writes && !job->request->recorded)
        return true;
    job->host.state = state_open(job->config->state_dir, error);
    return job->host.state != NULL;
}

static bool read_check(void *run, uint64_t rows, GError **error)
{
    Job *job = run;
    control_advance(job->control, rows);
    return control_check(job->control, error) &&
           memory_check_ids(job->host.schema->ids, 0, job->memory, error);
}

static bool read_wait(void *run, uint64_t rows, double seconds, GError **error)
{
    Job *job = run;
    return read_check(run, rows, error) && control_wait(job->control, seconds, error) &&
           throttle_wait(job->throttle, &job->lead, 0, error);
}

static bool insist_for(Job *job, Connections *connections, double patience,
                       bool (*step)(Job *job, void *data, GError **error), void *data,
                       GError **error)
{
    g_autoptr(GError) cause = NULL;
    for (Backoff backoff = {}; !connections_db(connections, &cause) || !step(job, data, &cause);
         g_clear_error(&cause)) {
        if (!backoff_may_retry(&backoff, cause, clock_monotonic(), patience, g_random_double()))
            return fail_with(error, &cause);
        if (!control_wait(job->control, backoff.wait, error))
            return false;
    }
    return true;
}

bool job_insist(Job *job, bool (*step)(Job *job, void *data, GError **error), void *data,
                GError **error)
{
    return insist_for(job, &job->lead, MYSQL_PATIENCE, step, data, error);
}

static bool bind_schema(Job *job, void *data, GError **error)
{
    (void)data;
    job->host.schema =
        schema_open_with_targets(job->config, job->lead.db, control_canceller(job->control), error);
    return job->host.schema != NULL;
}

bool job_connect(Job *job, GError **error)
{
    Config *config = job->config;
    if (config->targets->len == 0)
        return fail(error, ERROR_CONFIG,
                    "%s names nothing to check; add a [table], [cache], [flag] or [counter] "
                    "section, or answer the question above one that init has switched off",
                    config->path);
    SocketCanceller *canceller = control_canceller(job->control);
    job->lead.db = db_connect(&config->mysql, canceller, error);
    /* Enough of a schema to connect again. */
    Schema unbound = {.config = config, .canceller = canceller};
    job->lead.schema = &unbound;
    bool bound = job->lead.db && job_insist(job, bind_schema, NULL, error);
    job->lead.schema = job->host.schema;
    if (!bound)
        return false;
    unsigned workers = memory_plan(config, &job->memory);
    job->context =
        (ReadContext){pool_new(workers), g_new0(Connections, workers), job, read_wait, read_check,
                      g_ptr_array_new()};
    for (unsigned i = 0; i < workers; i++)
        job->context.workers[i].schema = job->host.schema;
    job->throttle = throttle_new(config, job->control, job->host.writes);
    return true;
}

/* A quick survey may meet none of the target's data, which the last full run has seen. */
bool job_recall_layout(Job *job, Target *target, GError **error)
{
    g_autoptr(GString) layout = g_string_new(NULL);
    Profile profile;
    if (!job->host.state ||
        !profile_read(job->host.state, target->name, 0, &profile, layout, error))
        return !job->host.state;
    bool vetted = profile.vetted == config_hash_target(job->config, target->section);
    target->found_empty = vetted && profile.size == 0;
    target->layout_seen = layout->len > 0 && vetted;
    return !target->layout_seen || target->kind->adopt(target, bytes_in(layout), error);
}

typedef struct {
    Target *target;
    Connections *connections;
} Surveying;

static bool survey(Job *job, void *data, GError **error)
{
    const Surveying *surveying = data;
    Target *target = surveying->target;
    return !target->kind->survey ||
           target->kind->survey(target, surveying->connections, job->host.full, error);
}

bool job_ask_target(Job *job, Target *target, Connections *connections,
                    bool (*step)(Job *job, void *data, GError **error), void *data, GError **error)
{
    /* A lone server that is down stays so; sentinels may be in the middle of a failover. */
    double patience = job->config->redis.sentinels ? redis_patience(job->config) : 1;
    g_autoptr(GError) cause = NULL;
    if (insist_for(job, connections, patience, step, data, &cause))
        return true;
    if (error_is(cause, ERROR_CONFIG))
        return fail(error, ERROR_MISFIT, "%s", cause->message);
    if (!connections->db || db_is_broken(connections->db) || !control_check(job->control, NULL))
        return fail_with(error, &cause);
    host_fail_target(&job->host, target, &cause);
    return true;
}

bool job_survey_target(Job *job, Target *target, Connections *connections, GError **error)
{
    return job_ask_target(job, target, connections, survey, &(Surveying){target, connections},
                          error);
}

bool job_survey(Job *job, GError **error)
{
    for (size_t i = 0; i < host_targets(&job->host); i++)
        if (!job_recall_layout(job, job_target(job, i), error) ||
            !job_survey_target(job, job_target(job, i), &job->lead, error))
            return false;
    return true;
}

void job_drop_lease(Job *job)
{
    if (job->holds_lease)
        lease_release(job->lease);
    job->holds_lease = false;
}
