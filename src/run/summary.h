/* Turning a job into its report, and keeping that in the history. */
#pragma once

#include "run/job.h"

/* Takes the lease, and enters the run in the history as open. */
bool summary_open(Job *job, Connections *connections, GError **error);

/* The report of a run that ends here, or that `failure` (optional) cut short. Saves it if the run
 * is recorded, with what is to be tried again and what a full run has learned. */
Report *summary_finish(Job *job, const GError *failure);
