/* A progress bar on standard error, if that is a terminal. */
#pragma once

#include "run/control.h"

/* Its phase, in plain words. */
const char *progress_step(const Progress *progress);

void progress_draw(const Progress *progress);
void progress_erase(void);
