/* Tidying up after a crash. */
#pragma once

#include "store/state/state.h"

/* For the holder of the state directory's lock: see lease_recover. */
int recover_runs(State *state, GError **error);
