/* Tables such as follow_0 to follow_7, which the application has split by itself. */
#pragma once

#include "init/study.h"

/* Takes them out of the study's samples, since a part would pass for a whole that has drifted, and
 * remarks on those that matter. Returns the names of a set that holds follows, or NULL. */
char *shards_set_aside(Study *study);
