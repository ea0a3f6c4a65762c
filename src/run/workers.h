/* Has a job's workers perform the engine's slices. */
#pragma once

#include "run/job.h"

/* Makes `job->engine`, which the caller frees. */
Engine *workers_new_engine(Job *job);

/* Starts a task, which counts among `job->tasks` until it ends. Its error becomes the job's. */
typedef bool (*JobTask)(Job *job, void *data, Connections *connections, GError **error);
void workers_submit(Job *job, JobTask task, void *data);

/* Starts what is due, as far as there is room. `*delay` is when to call again, unless a task ends
 * first. */
bool workers_dispatch(Job *job, double *delay, GError **error);

/* Waits for every task. */
void workers_wait(Job *job);

/* Goes on until the guard has admitted the plan; or, `to_the_end`, until the engine is idle. */
bool workers_drain(Job *job, bool to_the_end, GError **error);
