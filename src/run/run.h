/* One run, from connecting to its report. */
#pragma once

#include "run/job.h"

/* Blocks until the run ends, and always returns a report. Runs that share `lease`
 * may overlap, each on its own thread. Nothing is logged: that is for the caller. */
Report *run_perform(Config *config, const RunRequest *request, Control *control, Lease *lease);

/* The load and the scan of a full check. Its suspects are visited, not looked at, so a few may be
 * only the application at work. The job's connections stay open. */
bool run_preview(Job *job, SuspectVisit visit, void *data, GError **error);
