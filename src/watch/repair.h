/* Feeding an endless engine with changed keys.
 *
 * Most suspects are right at their first look, and are forgotten. Only for one that has settled and
 * is still wrong is the lease taken, for as long as the writes take. An hour's writes are one run
 * in the history, which is closed between them. */
#pragma once

#include "watch/keys.h"

typedef struct WatchRepair WatchRepair;

/* Connects to nothing yet. */
WatchRepair *watch_repair_new(Config *config, Lease *lease, WatchHooks hooks);

/* Drops the connections, and the suspects that wait. Call it before watch_repair_free. */
void watch_repair_close(WatchRepair *repair);
void watch_repair_free(WatchRepair *repair);

/* Takes in `keys`, oldest first, and starts what is due. They are `recent` unless the log is read
 * with a delay. After a failure only watch_repair_close is of use. ERROR_TOO_BIG if more would wait
 * than [watch] queue allows. */
bool watch_repair_step(WatchRepair *repair, const GPtrArray *keys, bool recent, GError **error);

/* Has a later step read the schema again. */
void watch_repair_rebind(WatchRepair *repair);

/* Whether all that came of keys from `origin` or earlier is finished, or queued for a retry. */
bool watch_repair_is_past(WatchRepair *repair, double origin);

/* The rest is for any thread. See control_cancel and control_abort. */
void watch_repair_cancel(WatchRepair *repair);
void watch_repair_abort(WatchRepair *repair);

/* As of the last step. */
typedef struct {
    double delay; /* seconds until a step has work without keys */
    bool hungry;  /* it can take more keys */
    uint64_t suspects;
    bool held;          /* by the guard */
    char obstacle[512]; /* why writes that are due must wait, or empty */
    char waiting[160];
} WatchView;

WatchView watch_repair_view(WatchRepair *repair);
