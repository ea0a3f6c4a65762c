/* The daemon's answers, for a person. */
#pragma once

#include <jansson.h>

void view_status(const json_t *status);

/* Draws the progress bar for one of the daemon's progress lines. */
void view_progress(const json_t *run);
