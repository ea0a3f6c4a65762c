/* Making changes, for repairs and undo alike: journal, verify, write, look, invalidate, record. */
#pragma once

#include "engine/observe.h"

/* Takes observed items to their `want`; or, if the first has one, each to its `wanted_image`. Call
 * it in a turn. A change that conflicts is passed over, and one that is rejected gets a problem.
 * Afterwards each item is observed anew by `look`, and its `write` says what was tried.
 * `look_later` is when to look at the changes again, in seconds since 1970, or 0. */
bool apply_changes(Host *host, Connections *connections, const Batch *batch, ItemsOperation look,
                   int64_t look_later, GError **error);
