/* Compares what was loaded, in passes over ranges of users, and hands the differences to the job's
 * engine. */
#pragma once

#include "run/load.h"

/* ERROR_MISFIT if a target's data shows that the configuration misdescribes it. */
bool scan_perform(Job *job, Load *load, GError **error);
