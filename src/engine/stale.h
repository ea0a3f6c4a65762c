/* Deleting the cached pages that embed what was changed. Their keys are stored with the journal's
 * batch, before the change, and stay until Redis has deleted them: no crash or outage loses one. */
#pragma once

#include "engine/host.h"
#include "store/state/retries.h"

/* Stores the keys for one target's part of a batch, kept in that. Call it within the journal's
 * transaction. `stale->id` is 0 if there are none. */
bool stale_note(Host *host, const Batch *part, StaleKeys *stale, GError **error);

/* After the writes. Returns whether the keys need no longer be stored. */
bool stale_delete(Host *host, Connections *connections, const Batch *part, const StaleKeys *stale);

/* Deletes all that are still stored, by any run. If Redis fails, so does the target that they were
 * for, and they wait for a retry. */
bool stale_catch_up(Host *host, Connections *connections, GError **error);
