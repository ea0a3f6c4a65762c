/* Works out a configuration from the data. Only reads, and each statement is short or time-limited.
 */
#pragma once

#include "init/draft.h"

/* `draft` holds [mysql] and perhaps [redis], and gets the rest. `*found` says whether there is a
 * follow table, or another relation with a target. */
bool init_describe(Draft *draft, bool *found, GError **error);
