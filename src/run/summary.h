/* Turning a job into its report, and keeping that in the history. */
#pragma once

#include "run/job.h"

/* Keeps the counts so far, as those of a run that goes on. Does not wait for the disk. */
bool summary_save_interim(Job *job, GError **error);

/* The final report, of a run that `failure` (optional) cut short. Saves it if the run is recorded.
 */
json_t *summary_finish(Job *job, const GError *failure);

void summary_set_outcome(json_t *report, const char *outcome, ExitStatus status,
                         const char *reason);

/* The report as the state stores it. */
char *summary_text(const json_t *report);

/* Updates STATE_LAST_RUN and its kin. */
bool summary_remember(State *state, const json_t *report, GError **error);
