/* Converging without end, on changed keys that say where to look.
 *
 * A changed key's suspects are observed at once, and most are right and forgotten. The rest wait
 * out `settle` here and are observed again. Only if one is still wrong is the lease taken, for as
 * long as the writes take. An hour's writes are one run in the history, which is closed between
 * them. */
#pragma once

#include "run/lease.h"

typedef enum {
    KEY_PAIR,
    KEY_COUNTER, /* a user's counters */
    KEY_USER,    /* all of a user's pairs */
} KeyKind;

typedef struct {
    uint32_t origin; /* by suspect_clock */
    uint32_t length;
    char packed[]; /* the ClueKind; then for each id, where it was Seen and its bytes */
} ChangedKey;

/* Both are called on any thread. */
typedef struct {
    void (*healed)(double seconds, void *data);
    void (*missed)(const char *why, void *data); /* only a full run can make up for it */
    void *data;
} WatchHooks;

typedef struct WatchRepair WatchRepair;

/* Connects to nothing yet. */
WatchRepair *watch_repair_new(Config *config, Lease *lease, WatchHooks hooks);

/* Drops the connections, and the suspects that wait. Call it before watch_repair_free. */
void watch_repair_close(WatchRepair *repair);
void watch_repair_free(WatchRepair *repair);

/* Takes in `changed keys`, oldest first, and does what is due. After a failure only
 * watch_repair_close is of use. ERROR_TOO_BIG if more would wait than [watch] queue allows. */
bool watch_repair_step(WatchRepair *repair, const GPtrArray *keys, GError **error);

/* Whether the failure was the guard's refusal. */
bool watch_repair_was_guarded(const WatchRepair *repair);

/* Has the next step read the schema again. */
void watch_repair_rebind(WatchRepair *repair);

/* Seconds until a step has work without changed keys, and the least to rest before any step. */
double watch_repair_delay(const WatchRepair *repair);
double watch_repair_rest(const WatchRepair *repair);

size_t watch_repair_waiting(const WatchRepair *repair);

/* Whether all that came of changed keys from `origin` or earlier is finished, or queued for a
 * retry. */
bool watch_repair_is_past(const WatchRepair *repair, uint32_t origin);

/* These are for any thread. See control_cancel and control_abort. */
void watch_repair_cancel(WatchRepair *repair);
void watch_repair_abort(WatchRepair *repair);

/* Why writes that are due must wait, or NULL. */
char *watch_repair_obstacle(WatchRepair *repair);
