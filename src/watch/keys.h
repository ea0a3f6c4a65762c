/* What a changed row in the log says: where to look. */
#pragma once

#include "changes/watched.h"
#include "run/job.h"

typedef struct {
    double origin; /* when it was read */
    uint32_t length;
    /* The sum of its steps, each times a random odd number that stands for its transaction. A step
     * that is not known adds a random number. */
    uint32_t weight;
    uint32_t transaction; /* that number; 0 if it changed in several */
    bool repeated;        /* it changed again while it waited, perhaps back */
    char packed[];        /* see KeyVisit */
} ChangedKey;

/* Gives the job's engine the suspects for `keys`, and adds the follows that changed once to
 * `follows`, by relation. `users` gets those who changed, as lone Pairs: what only a remote target
 * has of them is not suspect yet. ERROR_TOO_BIG if they are about more follows than [watch] queue.
 */
bool keys_suspect(Job *job, const GPtrArray *keys, GArray **follows, GArray *users, GError **error);

/* Both are called on any thread. */
typedef struct {
    void (*healed)(double seconds, void *data);
    void (*missed)(const char *why, void *data); /* only a full run can make up for it */
    void *data;
} WatchHooks;
