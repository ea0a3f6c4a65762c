/* Reading back what past runs did. */
#pragma once

#include "engine/change.h"
#include "run/report.h"
#include "truth/schema.h"

/* The Report of each run that is kept, oldest first; or of run `id` alone. With no state, none. */
GPtrArray *history_reports(State *state, int64_t id, GError **error);

/* A change as JSON: run, target, action (add, remove or set), owner, member (not for counters),
 * have, want, and state: made, unknown (the run died, or no answer came) or undone. */
typedef void (*ChangeVisit)(json_t *change, void *data);

/* Visits a run's changes in order, but for those that are known not to have been made. */
bool history_visit_changes(State *state, int64_t run, ChangeVisit visit, void *data,
                           GError **error);

/* The last change to a pair, either way round, or to anything of a user if `pair.member` is
 * NO_USER.
 * `*change` is NULL if the journal has none. */
bool history_last_change(State *state, const Schema *schema, Pair pair, json_t **change,
                         GError **error);
