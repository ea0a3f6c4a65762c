/* One run, from connecting to its report. */
#pragma once

#include "run/lease.h"
#include "run/request.h"

/* Blocks until the run ends, and always returns a report. Runs that share `lease`
 * may overlap, each on its own thread. Nothing is logged: that is for the caller. */
Report *run_perform(Config *config, const RunRequest *request, Control *control, Lease *lease);
