/* What the watch remembers: its place in the log, its last gap, and whether it is held. Calls that
 * take an error use the disk; the others are quick, and for any thread. */
#pragma once

#include <jansson.h>

#include "store/binlog/binlog.h"
#include "watch/repair.h"

typedef struct WatchState WatchState;

WatchState *watch_state_open(const char *directory, GError **error);
void watch_state_close(WatchState *saved);

/* They count heals, and note gaps for the next save. */
WatchHooks watch_state_hooks(WatchState *saved);

/* Where to read from: the saved position or, noting a gap if that is of no use, the log's end. */
bool watch_state_find_start(WatchState *saved, Db *db, const char *database, BinlogPosition *start,
                            GError **error);

/* Saves the last gap and `position` (optional) together, if either is news. */
bool watch_state_save(WatchState *saved, const BinlogPosition *position, GError **error);

/* Gives up the saved position, so that the next start is a gap. */
bool watch_state_lose_place(WatchState *saved, const char *why, GError **error);

/* Stores why the watch is held. NULL releases it, with a whole budget. */
bool watch_state_set_held(WatchState *saved, const char *why, GError **error);
bool watch_state_get_held(WatchState *saved, char **why, GError **error);

/* Whether a full run has measured the targets, of whose sizes the limits are shares. */
bool watch_state_knows_sizes(WatchState *saved, GError **error);

/* When the last gap was noted, in seconds since 1970, or 0; and why. */
int64_t watch_state_gap(WatchState *saved, char **why);

/* {count, seconds, buckets: {upper bound: how many healed within it}} */
json_t *watch_state_describe_heals(WatchState *saved);
