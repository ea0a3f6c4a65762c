#include "run/workers.h"

#include "base/clock.h"
#include "base/thread.h"

/* Where each row is a transaction of its own, so that the look after the first is not long after.
 */
enum { MOST_SINGLE_WRITES = 250 };

static bool any_is_sharded(const Job *job)
{
    bool any = false;
    for (size_t i = 0; i < host_targets(&job->host); i++)
        any |= job_target(job, i)->sharded;
    return any;
}

static size_t most_writes(const Job *job)
{
    bool together = job->lead.db && db_is_mariadb(job->lead.db)
                        ? !any_is_sharded(job)
                        : activity_is_only_ours(job->host.schema->activity);
    unsigned rate = job->config->write_rate;
    return MIN(together ? SIZE_MAX : MOST_SINGLE_WRITES, rate ? rate / 10 + 1 : SIZE_MAX);
}

Engine *workers_new_engine(Job *job)
{
    uint64_t ids = ids_memory(job->host.schema->ids);
    EngineLimits limits = {.workers = pool_size(job->context.pool),
                           .memory = job->memory - MIN(ids, job->memory * 7 / 8),
                           .most_writes = most_writes(job)};
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        const Target *target = job_target(job, i);
        if (target->section->kind == SECTION_TABLE)
            limits.row_bytes = MAX(limits.row_bytes, target->source->table->estimated_row_bytes);
    }
    return job->engine = engine_new(&job->host, limits);
}

typedef struct {
    Job *job;
    JobTask task;
    void *data;
} Submitted;

static bool perform(void *data, unsigned worker, GError **)
{
    const Submitted *submitted = data;
    Job *job = submitted->job;
    g_autoptr(GError) cause = NULL;
    submitted->task(job, submitted->data, &job->context.workers[worker], &cause);
    WITH_LOCK(&job->mutex);
    if (!job->failure)
        job->failure = g_steal_pointer(&cause);
    job->tasks--;
    job->tasks_ended++;
    pthread_cond_signal(&job->task_ended);
    return true;
}

void workers_submit(Job *job, JobTask task, void *data)
{
    WITH_LOCK(&job->mutex);
    job->tasks++;
    pool_submit(job->context.pool, perform,
                g_memdup2(&(Submitted){job, task, data}, sizeof(Submitted)), g_free);
}

static bool perform_slice(Job *job, void *slice, Connections *connections, GError **error)
{
    return engine_perform(job->engine, slice, connections, error);
}

/* Unlike a bulk read, lookups and writes keep a server thread on its processor throughout. So while
 * anyone else uses the server, they get half of the processors: a quarter of the default workers.
 * Who uses a shard cannot be seen. The watch paces itself. */
static unsigned tasks_at_a_time(const Job *job)
{
    unsigned workers = pool_size(job->context.pool);
    bool quiet = activity_is_low(job->host.schema->activity) && !any_is_sharded(job);
    return job->config->workers || job->host.endless || quiet ? workers : MAX(workers / 4, 1);
}

static bool has_room(Job *job, GError **error, bool *room)
{
    unsigned most = tasks_at_a_time(job);
    WITH_LOCK(&job->mutex);
    *room = job->tasks < most;
    if (job->failure)
        g_propagate_error(error, g_error_copy(job->failure));
    return !job->failure;
}

bool workers_dispatch(Job *job, double *delay, GError **error)
{
    engine_set_most_writes(job->engine, most_writes(job));
    for (bool room; has_room(job, error, &room);) {
        Slice *slice = NULL;
        *delay = 0.25;
        if (room && !engine_next(job->engine, &job->lead, &slice, delay, error))
            return false;
        if (slice)
            workers_submit(job, perform_slice, slice);
        else if (*delay > 0)
            return true;
    }
    return false;
}

void workers_wait(Job *job)
{
    pool_wait(job->context.pool, NULL);
}

/* Returns how many have ended. */
static uint64_t await_task(Job *job, uint64_t ended, double seconds)
{
    WITH_LOCK(&job->mutex);
    if (job->tasks_ended == ended && seconds > 0)
        clock_wait(&job->task_ended, &job->mutex, seconds);
    return job->tasks_ended;
}

bool workers_drain(Job *job, bool to_the_end, GError **error)
{
    g_autoptr(GError) cause = NULL;
    uint64_t least = engine_status(job->engine).suspects, ended = await_task(job, 0, 0);
    double delay;
    while (control_wait(job->control, 0, &cause) && workers_dispatch(job, &delay, &cause)) {
        EngineStatus status = engine_status(job->engine);
        control_advance(job->control, least - MIN(least, status.suspects));
        least = MIN(least, status.suspects);
        g_autofree char *waiting = engine_describe_wait(job->engine);
        control_set_waiting(job->control, waiting);
        if (!to_the_end && status.admitted)
            return true;
        if (status.idle)
            break;
        double before = clock_monotonic();
        ended = await_task(job, ended, delay);
        job->waited += waiting ? clock_monotonic() - before : 0;
    }
    workers_wait(job);
    if (!cause && !job->failure)
        return true;
    cause = cause ? cause : g_error_copy(job->failure);
    engine_abandon(job->engine, error_is(cause, ERROR_CONNECTION));
    return fail_with(error, &cause);
}
