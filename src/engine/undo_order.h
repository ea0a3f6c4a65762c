/* What the runs after one mean for its undo. */
#pragma once

#include "engine/host.h"

typedef struct {
    int64_t after;
    const char *database;
    GArray *runs;
    bool any_changes; /* one of them may have changes that stand */
    bool any_undone;
    bool resumed; /* one was an undo of it, and may have done more than it recorded */
} LaterRuns;

bool later_runs_read(LaterRuns *later, Host *host, int64_t run, GError **error);
void later_runs_clear(LaterRuns *later);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LaterRuns, later_runs_clear)

/* ERROR_GUARD, naming the run, if one has changed any of `pairs` (by decision_key) and has not been
 * undone. Adds to `overwritten` those that its undo had to skip. */
bool later_runs_allow(const LaterRuns *later, Host *host, Connections *connections,
                      const PairMap *pairs, PairMap *overwritten, GError **error);
