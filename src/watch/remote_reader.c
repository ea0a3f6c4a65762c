#include "watch/remote_reader.h"

#include <math.h>

#include "base/clock.h"
#include "base/thread.h"
#include "run/gather.h"

/* A sound Redis answers within this, and the targets then begin together. */
constexpr double SURVEY_MOMENT = 0.25;
constexpr double LONG_WAIT = 1.0;
constexpr double REVIVE_SECONDS = 3.0;

typedef struct RemoteTask RemoteTask;

struct RemoteTask {
    RemoteReader *reader;
    bool (*visit)(const RemoteTask *task, Target *target, GError **error);
    GArray *users;
    double origin;
};

struct RemoteReader {
    Job *job;
    Pool *thread;
    Connections connections;

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t finished;
    GQueue tasks;         /* the first is under way */
    const Target *asking; /* or NULL */
    double asked, revive_at;
    GError *failure;
};

static void set_asking(RemoteReader *reader, const Target *target)
{
    WITH_LOCK(&reader->mutex);
    reader->asking = target;
    reader->asked = clock_monotonic();
}

static bool perform(void *data, unsigned, GError **)
{
    g_autofree RemoteTask *task = data;
    RemoteReader *reader = task->reader;
    Job *job = reader->job;
    g_autoptr(GError) cause = NULL;
    for (size_t i = 0; !cause && i < host_targets(&job->host); i++) {
        Target *target = job_target(job, i);
        set_asking(reader, target);
        if (control_check(job->control, &cause))
            task->visit(task, target, &cause);
    }
    WITH_LOCK(&reader->mutex);
    if (!reader->failure)
        reader->failure = g_steal_pointer(&cause);
    reader->asking = NULL;
    if (!task->users)
        reader->revive_at = clock_monotonic() + REVIVE_SECONDS;
    g_queue_pop_head(&reader->tasks);
    g_clear_pointer(&task->users, g_array_unref);
    pthread_cond_signal(&reader->finished);
    return true;
}

/* Hold the mutex. */
static void submit(RemoteTask task)
{
    RemoteTask *copy = g_memdup2(&task, sizeof task);
    g_queue_push_tail(&task.reader->tasks, copy);
    pool_submit(task.reader->thread, perform, copy, NULL);
}

static bool survey(const RemoteTask *task, Target *target, GError **error)
{
    Job *job = task->reader->job;
    if (!target->remote)
        return true;
    if (!job_survey_target(job, target, &task->reader->connections, error))
        return false;
    host_answered(&job->host, target);
    return true;
}

RemoteReader *remote_reader_new(Job *job)
{
    RemoteReader *reader = g_new(RemoteReader, 1);
    *reader = (RemoteReader){.job = job,
                             .thread = pool_new(1),
                             .connections.schema = job->host.schema,
                             .revive_at = INFINITY};
    pthread_mutex_init(&reader->mutex, NULL);
    pthread_cond_init(&reader->finished, NULL);
    for (size_t i = 0; i < host_targets(&job->host); i++)
        if (job_target(job, i)->remote)
            job->host.tallies[i].trouble.not_before = INFINITY;
    WITH_LOCK(&reader->mutex);
    submit((RemoteTask){reader, survey, NULL, INFINITY});
    clock_wait(&reader->finished, &reader->mutex, SURVEY_MOMENT);
    return reader;
}

void remote_reader_free(RemoteReader *reader)
{
    pool_free(reader->thread);
    connections_clear(&reader->connections);
    g_clear_error(&reader->failure);
    g_free(reader);
}

static bool gather(const RemoteTask *task, Target *target, GError **error)
{
    Job *job = task->reader->job;
    Connections *connections = &task->reader->connections;
    Gathering gathering = {.job = job, .model = suspect_new(0, (Pair){}, clock_monotonic())};
    gathering.model.origin = task->origin;
    gathering.model.unchecked = gathering.model.changed = true;
    for (size_t i = 0; target->remote && target->kind->gather && i < task->users->len; i++) {
        User user = g_array_index(task->users, Pair, i).owner;
        g_autoptr(GArray) pairs = pairs_new();
        g_autoptr(GError) cause = NULL;
        if (job->host.tallies[target->index].failed)
            return true;
        if (!target_takes_owner(target, user) && !entity_has(target_members(target), user))
            continue;
        set_asking(task->reader, target);
        if (!target->kind->gather(target, connections, user, pairs_collect, pairs, &cause)) {
            if (!control_check(job->control, error))
                return false;
            host_fail_target(&job->host, target, &cause);
        }
        if (!connections_join_spellings(connections, error))
            return false;
        for (size_t j = 0; j < pairs->len; j++) {
            Pair pair = g_array_index(pairs, Pair, j);
            if (!gather_entry(&gathering, target, pair, error) ||
                (target_takes_owner(target, pair.member) &&
                 !gather_entry(&gathering, target, pair_reversed(pair), error)))
                return false;
        }
    }
    return true;
}

void remote_reader_gather(RemoteReader *reader, GArray *users, double origin)
{
    WITH_LOCK(&reader->mutex);
    submit((RemoteTask){reader, gather, g_array_ref(users), origin});
}

static bool revive(const RemoteTask *task, Target *target, GError **)
{
    Host *host = &task->reader->job->host;
    if (host->tallies[target->index].failed &&
        (!target->kind->survey ||
         target->kind->survey(target, &task->reader->connections, false, NULL)))
        host_revive_target(host, target);
    return true;
}

void remote_reader_revive(RemoteReader *reader)
{
    WITH_LOCK(&reader->mutex);
    if (clock_monotonic() < reader->revive_at)
        return;
    reader->revive_at = INFINITY;
    submit((RemoteTask){reader, revive, NULL, INFINITY});
}

bool remote_reader_check(RemoteReader *reader, GError **error)
{
    WITH_LOCK(&reader->mutex);
    if (reader->failure)
        g_propagate_error(error, g_error_copy(reader->failure));
    return !reader->failure;
}

bool remote_reader_is_idle(RemoteReader *reader)
{
    WITH_LOCK(&reader->mutex);
    return reader->tasks.length == 0;
}

double remote_reader_oldest(RemoteReader *reader)
{
    WITH_LOCK(&reader->mutex);
    double oldest = reader->failure ? -INFINITY : INFINITY;
    for (const GList *link = reader->tasks.head; link; link = link->next)
        oldest = fmin(oldest, ((const RemoteTask *)link->data)->origin);
    return oldest;
}

char *remote_reader_describe_wait(RemoteReader *reader)
{
    WITH_LOCK(&reader->mutex);
    return reader->asking && reader->asking->remote && clock_monotonic() - reader->asked > LONG_WAIT
               ? g_strdup_printf("%s waits for its Redis to answer; the tables are still healed",
                                 reader->asking->name)
               : NULL;
}
