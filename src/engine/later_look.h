/* With `settle = auto`, what was written is looked at again minutes later, in case the application
 * was slower than it seemed and its own write has landed on ours. */
#pragma once

#include "engine/observe.h"

/* When that is due for what is written now, in seconds since 1970; 0 with a fixed `settle`. */
int64_t later_look_time(Host *host);

/* Visits the changes that are due at `time`. Ids are as spelt. */
typedef void (*EntryVisit)(const Target *target, Pair pair, void *data);
bool later_look_visit(Host *host, int64_t time, EntryVisit visit, void *data, GError **error);

/* The changes whose later look has not been made. Thread-safe. */
typedef struct RecentWrites RecentWrites;

RecentWrites *recent_writes_new(void);
void recent_writes_free(RecentWrites *recent);

/* Where one of `corrections` reverses such a change, though the truth is still the same, remembers
 * that the application lags so far, and says so. */
bool recent_writes_learn(RecentWrites *recent, Host *host, const Batch *corrections,
                         GError **error);
