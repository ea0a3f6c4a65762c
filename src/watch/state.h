/* What the watch remembers: its place in the log, and its last gap. Calls that
 * take an error use the disk; the others are quick, and for any thread. */
#pragma once

#include <jansson.h>

#include "store/binlog/binlog.h"
#include "watch/keys.h"

typedef struct WatchState WatchState;

WatchState *watch_state_open(const char *directory, GError **error);
void watch_state_close(WatchState *saved);

/* They count heals, and note gaps for the next save. */
WatchHooks watch_state_hooks(WatchState *saved);

/* Where to read from: the saved position or, noting a gap if that is of no use, the log's end. */
bool watch_state_find_start(WatchState *saved, Db *db, const Config *config, BinlogPosition *start,
                            GError **error);

/* Saves the last gap and `position` (optional) together, if either is news. */
bool watch_state_save(WatchState *saved, const BinlogPosition *position, GError **error);

/* Gives up the saved position, so that the next start is a gap. */
bool watch_state_lose_place(WatchState *saved, const char *why, GError **error);

bool watch_state_refill_budgets(WatchState *saved, GError **error);

/* When the last gap was noted, in seconds since 1970, or 0; and why. */
int64_t watch_state_gap(WatchState *saved, char **why);

/* {count, seconds, buckets: {upper bound: how many healed within it}} */
json_t *watch_state_describe_heals(WatchState *saved);
