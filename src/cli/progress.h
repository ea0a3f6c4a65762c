/* A progress bar on standard error, if that is a terminal. */
#pragma once

#include "repair/control.h"

void progress_draw(const Progress *progress);
void progress_erase(void);
