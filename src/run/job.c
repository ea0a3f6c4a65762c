#include "run/job.h"

#include "base/clock.h"
#include "base/thread.h"
#include "run/memory.h"
#include "run/retry.h"
#include "run/summary.h"

Job *job_new(Config *config, const RunRequest *request, Control *control, Lease *lease)
{
    Job *job = g_new0(Job, 1);
    job->config = config_ref(config);
    job->request = request;
    job->control = control;
    job->lease = lease;
    job->record.started = clock_wall();
    job->left = g_ptr_array_new_with_free_func(retry_free);
    pthread_mutex_init(&job->mutex, NULL);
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
        throttle_free(job->throttle);
    }
    job_drop_lease(job);
    connections_clear(&job->lead);
    schema_close(job->schema);
    state_close(job->state);
    for (size_t i = 0; i < CONFIG_MAX_TARGETS; i++)
        g_clear_error(&job->tallies[i].error);
    g_ptr_array_unref(job->left);
    config_unref(job->config);
    g_free(job);
}

Target *job_find_target(const Job *job, const char *name)
{
    for (size_t i = 0; i < job->schema->targets->len; i++)
        if (g_str_equal(job_target(job, i)->section->name, name))
            return job_target(job, i);
    return NULL;
}

bool job_open_state(Job *job, GError **error)
{
    if (!job_writes(job) && !job->request->recorded)
        return true;
    job->state = state_open(job->config->state_dir, error);
    return job->state != NULL;
}

static bool read_check(void *run, uint64_t rows, GError **error)
{
    Job *job = run;
    control_advance(job->control, rows);
    return control_check(job->control, error) && memory_check_ids(job, 0, error);
}

static bool read_wait(void *run, uint64_t rows, double seconds, GError **error)
{
    Job *job = run;
    return read_check(run, rows, error) && control_wait(job->control, seconds, error) &&
           throttle_wait(job->throttle, error);
}

static bool start_wait(void *run, uint64_t rows, double seconds, GError **error)
{
    (void)rows;
    return control_wait(((Job *)run)->control, seconds, error);
}

bool job_insist(Job *job, bool (*step)(Job *job, void *data, GError **error), void *data,
                GError **error)
{
    const ReadContext waiter = {.run = job, .wait = start_wait};
    g_autoptr(GError) cause = NULL;
    Tries tries = {.patience = MYSQL_PATIENCE};
    while (!connections_db(&job->lead, &cause) || !step(job, data, &cause))
        if (!read_may_retry(&waiter, &cause, &tries, error))
            return false;
    return true;
}

static bool bind_schema(Job *job, void *data, GError **error)
{
    (void)data;
    job->schema =
        schema_open_with_targets(job->config, job->lead.db, control_canceller(job->control), error);
    return job->schema != NULL;
}

bool job_connect(Job *job, GError **error)
{
    Config *config = job->config;
    if (config->targets->len == 0)
        return fail(
            error, ERROR_CONFIG,
            "%s names nothing to check; add a [table], [cache], [flag] or [counter] section",
            config->path);
    SocketCanceller *canceller = control_canceller(job->control);
    job->lead.db = db_connect(&config->mysql, canceller, error);
    /* Enough of a site to connect again. */
    Schema unbound = {.config = config, .canceller = canceller};
    job->lead.schema = &unbound;
    bool bound = job->lead.db && job_insist(job, bind_schema, NULL, error);
    job->lead.schema = job->schema;
    if (!bound)
        return false;
    job->record.id_kind = (int)ids_kind(job->schema->ids);
    unsigned workers = memory_plan(config, &job->memory);
    job->context =
        (ReadContext){pool_new(workers), g_new0(Connections, workers), job, read_wait, read_check};
    for (unsigned i = 0; i < workers; i++)
        job->context.workers[i].schema = job->schema;
    job->throttle = throttle_new(config, job->control, &job->lead, job_writes(job));
    return true;
}

bool job_survey(Job *job, GError **error)
{
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        Target *target = job_target(job, i);
        g_autoptr(GError) cause = NULL;
        g_autoptr(GError) last = NULL;
        /* A lone server that is down stays so; sentinels may be in the middle of a failover. */
        Tries tries = {.patience = job->config->redis.sentinels ? redis_patience(job->config) : 1};
        while (target->kind->survey &&
               !target->kind->survey(target, &job->lead, job_is_full(job), &cause) &&
               read_may_retry(&job->context, &cause, &tries, &last))
            continue;
        if (!last)
            continue;
        if (error_is(last, ERROR_CONFIG) || !job->lead.db || db_is_broken(job->lead.db) ||
            !control_check(job->control, NULL))
            return fail_with(error, &last);
        job_fail_target(job, target, &last);
    }
    return true;
}

bool job_take_lease(Job *job, GError **error)
{
    Db *db = connections_db(&job->lead, error);
    job->holds_lease = db && lease_acquire(job->lease, job->config, db, job->state, error);
    if (!job->holds_lease)
        return false;
    job->record.open = true;
    return summary_save_interim(job, error);
}

void job_drop_lease(Job *job)
{
    if (job->holds_lease)
        lease_release(job->lease);
    job->holds_lease = false;
}

void job_fail_target(Job *job, const Target *target, GError **cause)
{
    Tally *tally = &job->tallies[target->index];
    WITH_LOCK(&job->mutex);
    if (!tally->error)
        tally->error = g_steal_pointer(cause);
    g_clear_error(cause);
    tally->failed = true;
}

static double job_trouble_seconds(Job *job, const Target *target)
{
    Tally *tally = &job->tallies[target->index];
    WITH_LOCK(&job->mutex);
    if (tally->troubled_since == 0)
        tally->troubled_since = clock_monotonic();
    return clock_monotonic() - tally->troubled_since;
}

void job_target_answered(Job *job, const Target *target)
{
    WITH_LOCK(&job->mutex);
    job->tallies[target->index].troubled_since = 0;
}

bool job_absorb(Job *job, const Connections *connections, const Target *target, GError **cause,
                GError **error)
{
    if (target->source || db_is_broken(connections->db)) {
        g_prefix_error(cause, "%s: ", target->section->name);
        return fail_with(error, cause);
    }
    if (!error_is(*cause, ERROR_CONNECTION) ||
        job_trouble_seconds(job, target) > redis_patience(job->config))
        job_fail_target(job, target, cause);
    g_clear_error(cause);
    return true;
}

bool job_is_troubled(Job *job)
{
    WITH_LOCK(&job->mutex);
    for (size_t i = 0; i < job->schema->targets->len; i++)
        if (job->tallies[i].troubled_since != 0 && !job->tallies[i].failed)
            return true;
    return false;
}
