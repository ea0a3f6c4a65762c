/* Reversing a run from its journal.
 *
 * It decides once for a pair, in both directions and all targets. A pair is skipped if any of its
 * rows has changed since the run. So is one whose follows have, unless the undo makes it agree with
 * them: that is how rows come back after the follow table was restored. */
#pragma once

#include "engine/host.h"

typedef struct Undo Undo;

/* Makes sure that the run can be undone, and writes nothing. ERROR_GUARD, naming the run, if a
 * later one has changed the same pairs and must be undone first. */
Undo *undo_open(Host *host, Connections *connections, int64_t run, GError **error);
void undo_free(Undo *undo);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Undo, undo_free)

/* It takes this many calls of undo_step. */
size_t undo_steps(const Undo *undo);
bool undo_step(Undo *undo, Connections *connections, GError **error);
