/* An undo as a run. */
#pragma once

#include "run/job.h"

/* The targets are those of that run, whatever the configuration says now. */
bool undo_perform(Job *job, GError **error);
