/* Reversing a run from its journal.
 *
 * It decides once for a pair, in both directions and all targets. A pair is skipped if any of its
 * rows has changed since the run. So is one whose follows have, unless the undo makes it agree with
 * them, or brings a wrong counter a step back towards them: that is how rows and counts come back
 * after the follow table was restored. */
#pragma once

#include "engine/host.h"

typedef struct Undo Undo;

/* Makes sure that the run can be undone, and writes nothing. ERROR_GUARD, naming the run, if a
 * later one has changed the same pairs and must be undone first. */
Undo *undo_open(Host *host, Connections *connections, int64_t run, GError **error);
void undo_free(Undo *undo);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Undo, undo_free)

/* How many batches of the journal it has; 0 if none of their changes stands. */
size_t undo_size(const Undo *undo);

/* Look at every target before any is reversed. `targets` has a bit for each, and calls for other
 * targets may run side by side. Each call does one batch, and returns false with no error when
 * these targets have none left. */
bool undo_look(Undo *undo, uint64_t targets, Connections *connections, GError **error);
bool undo_reverse(Undo *undo, uint64_t targets, Connections *connections, GError **error);
