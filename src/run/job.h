/* What the steps of one run share: connections, workers, the lease and the counts. To the engine it
 * is the real world. */
#pragma once

#include "engine/engine.h"
#include "run/audit.h"
#include "run/lease.h"
#include "run/request.h"
#include "run/throttle.h"
#include "store/state/journal.h"

typedef struct {
    Host host; /* first, so that the engine's host is the job */
    Config *config;
    const RunRequest *request;
    Control *control;
    Lease *lease;
    bool holds_lease;
    JournalRun record;

    Connections lead; /* the run's own thread's; the throttle borrows it during the load */
    ReadContext context;
    Throttle *throttle;
    Replica *replica;                     /* where a full run reads in bulk; NULL for the primary */
    uint64_t memory;                      /* what the run may use for its data */
    Engine *engine;                       /* borrowed */
    Audit *audit;                         /* NULL unless it is a full run beside a watch */
    char *newest_follows[MOST_RELATIONS]; /* see truth_newest_follows */
    _Atomic uint64_t self_follows, duplicate_follows, null_follows;

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t task_ended;
    _Atomic unsigned tasks;
    _Atomic uint64_t tasks_ended;
    GError *failure; /* of the first task that failed */
    uint64_t listed;
    double waited;    /* for the application's late writes */
    GString *retries; /* see retry_list_add */
    _Atomic size_t retry_count;
    GByteArray
        *touched; /* by user: we changed a row of theirs, and a trigger may have counted that */
} Job;

extern const HostOps JOB_OPS;

Job *job_new(Config *config, const RunRequest *request, Control *control, Lease *lease);
void job_free(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

static inline Target *job_target(const Job *job, size_t index)
{
    return host_target(&job->host, index);
}

/* Opens the state if the run is recorded. */
bool job_open_state(Job *job, GError **error);

/* Performs a step that can be repeated, again for a few seconds while it meets locks or loses its
 * connection. */
bool job_insist(Job *job, bool (*step)(Job *job, void *data, GError **error), void *data,
                GError **error);

/* Connects, binds the configuration, and starts the workers. */
bool job_connect(Job *job, GError **error);

/* Performs a step that reads a target, again for a moment if that fails. If its Redis goes on
 * failing, the target is out of the run, which goes on. For any thread. */
bool job_ask_target(Job *job, Target *target, Connections *connections,
                    bool (*step)(Job *job, void *data, GError **error), void *data, GError **error);

/* The two halves of job_survey, for one target. The second is for any thread. */
bool job_recall_layout(Job *job, Target *target, GError **error);
bool job_survey_target(Job *job, Target *target, Connections *connections, GError **error);

/* Surveys the targets. One whose Redis fails is out of the run, which goes on. */
bool job_survey(Job *job, GError **error);

void job_drop_lease(Job *job);
