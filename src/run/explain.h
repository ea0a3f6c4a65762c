/* What the follow table says about a user or a pair, and what each target holds. Writes nothing. */
#pragma once

#include <jansson.h>

#include "config/config.h"

/* `second` is optional. The result has:
 *
 *   users        the ids
 *   follow       for a pair: follows, followed_back, excluded, vetoed, live [of each], friends
 *                for a user: following, followers, friends (counts), live
 *                It is left out if the ids are not of [follow].
 *   relations    for the others: [{name, table, filter, ends: [{column, id, entity, live}], count}]
 *   targets      {name: {error, or entries: [{owner, member, have, want, verdict}], right, more}}
 *   last_change  as in history.h, with `started`; or null
 *
 * A verdict is right, missing, extra, uncached or locked. For a user, the entries that are right
 * are only counted, and so are those past a limit (`more`). */
json_t *explain_perform(Config *config, const char *first, const char *second, GError **error);
