/* Compares what was loaded, in passes over ranges of users, and hands the differences on. */
#pragma once

#include "engine/converge.h"
#include "run/load.h"

/* ERROR_CONFIG if a target's data shows that the configuration misdescribes it. */
bool scan_perform(Job *job, Load *load, Converge *converge, GError **error);
