/* What the watch remembers: its place in the log, its last gap, and whether it is held. Calls that
 * take an error use the disk; the others are quick, and for any thread. */
#pragma once

#include <jansson.h>

#include "store/binlog/binlog.h"
#include "watch/repair.h"

typedef struct Ledger Ledger;

Ledger *ledger_open(const char *directory, GError **error);
void ledger_close(Ledger *ledger);

/* They count heals, and note gaps for the next save. */
HealHooks ledger_hooks(Ledger *ledger);

/* Where to read from: the saved position or, noting a gap if that is of no use, the log's end. */
bool ledger_find_start(Ledger *ledger, Db *db, const char *database, BinlogPosition *start,
                       GError **error);

/* Saves the last gap and `position` (optional) together, if either is news. */
bool ledger_save(Ledger *ledger, const BinlogPosition *position, GError **error);

/* Gives up the saved position, so that the next start is a gap. */
bool ledger_lose_place(Ledger *ledger, const char *why, GError **error);

/* Stores why the watch is held. NULL releases it, with a whole budget. */
bool ledger_set_held(Ledger *ledger, const char *why, GError **error);
bool ledger_get_held(Ledger *ledger, char **why, GError **error);

/* Whether a full run has measured the targets, of whose sizes the limits are shares. */
bool ledger_knows_sizes(Ledger *ledger, GError **error);

/* When the last gap was noted, in seconds since 1970, or 0; and why. */
int64_t ledger_gap(Ledger *ledger, char **why);

/* {count, seconds, buckets: {upper bound: how many healed within it}} */
json_t *ledger_describe_heals(Ledger *ledger);
