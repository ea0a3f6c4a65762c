/* Asks the server whether it may be repaired, then reads the state. Unattended runs start only at
 * the end of a survey, so that they never act on an old view of either. */
#pragma once

#include "daemon/core.h"

Survey *survey_new(Daemon *daemon);
void survey_free(Survey *survey);

/* Begins one, unless one is under way. */
void survey_begin(Survey *survey);

/* Begins one if the last is some seconds old, or if unattended work is due. */
void survey_tick(Survey *survey);

/* Cuts short the one under way. */
void survey_abort(Survey *survey);
