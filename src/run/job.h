/* What the steps of one run share: connections, workers, the lease and the counts. */
#pragma once

#include "run/run.h"
#include "run/throttle.h"
#include "store/state/journal.h"
#include "target/target.h"

typedef enum { ADDITION, REMOVAL, WAYS } Way;

/* One target's part in a run. */
typedef struct {
    _Atomic uint64_t checked, missing, extra, fixed, left, strangers;
    _Atomic int64_t budget[WAYS]; /* what the guard still allows */
    _Atomic bool failed;          /* it is out of the run, for the reason in `error` */
    GError *error;
    double troubled_since; /* 0 while its server answers */
} Tally;

typedef struct {
    Config *config;
    const RunRequest *request;
    Control *control;
    Lease *lease;
    bool holds_lease;
    State *state; /* NULL if the run is not recorded */
    JournalRun record;

    Schema *schema;
    Connections lead; /* the run's own thread's; the throttle borrows it while the pool works */
    ReadContext context;
    Throttle *throttle;
    uint64_t memory; /* what the run may use for its data */

    pthread_mutex_t mutex; /* for the errors in `tallies`, and the list */
    Tally tallies[CONFIG_MAX_TARGETS];
    _Atomic bool wrote;
    _Atomic uint64_t follow_rows, self_follows, duplicate_follows, null_follows;
    uint64_t listed;
    GPtrArray *left; /* of Retry */
} Job;

Job *job_new(Config *config, const RunRequest *request, Control *control, Lease *lease);
void job_free(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

static inline bool job_writes(const Job *job)
{
    return job->request->kind != RUN_CHECK;
}

/* Whether it looks at every user. */
static inline bool job_is_full(const Job *job)
{
    return job->request->kind <= RUN_REPAIR && !job->request->users;
}

static inline Target *job_target(const Job *job, size_t index)
{
    return job->schema->targets->pdata[index];
}

Target *job_find_target(const Job *job, const char *name);

/* Opens the state if the run is recorded. */
bool job_open_state(Job *job, GError **error);

/* Performs a step that can be repeated, again for a few seconds while it meets locks or loses its
 * connection. */
bool job_insist(Job *job, bool (*step)(Job *job, void *data, GError **error), void *data,
                GError **error);

/* Connects, binds the configuration, and starts the workers. */
bool job_connect(Job *job, GError **error);

/* Surveys the targets. One whose Redis fails is out of the run, which goes on. */
bool job_survey(Job *job, GError **error);

/* Takes the lease, and enters the run in the history as open. */
bool job_take_lease(Job *job, GError **error);
void job_drop_lease(Job *job);

/* Takes the target out of the run, and `*cause` with it. */
void job_fail_target(Job *job, const Target *target, GError **cause);

/* Deals with an error from a target's operation. One from Redis is absorbed: the target fails at
 * once or, if the trouble may pass, when it has lasted. Others are moved to `error`. */
bool job_absorb(Job *job, const Connections *connections, const Target *target, GError **cause,
                GError **error);

/* The target's server has answered. */
void job_target_answered(Job *job, const Target *target);

/* Whether some target is waiting for its server to come back. */
bool job_is_troubled(Job *job);
