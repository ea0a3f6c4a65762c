/* What a changed row in the log says: where to look. */
#pragma once

#include "run/job.h"

typedef enum {
    KEY_FOLLOW,
    KEY_EXCLUSION,
    KEY_TARGET_PAIR,
    KEY_USER,    /* all of a user's pairs */
    KEY_COUNTER, /* plus the target's index */
} KeyKind;

typedef struct {
    double origin; /* when it was read */
    uint32_t length;
    char packed[]; /* the KeyKind; then for each id, where it was Seen and its bytes */
} ChangedKey;

/* Gives the job's engine the suspects for `keys`, and adds the changed follows to `follows`.
 * ERROR_TOO_BIG if they are about more follows than [watch] queue. */
bool keys_suspect(Job *job, const GPtrArray *keys, GArray *follows, GError **error);

/* Both are called on any thread. */
typedef struct {
    void (*healed)(double seconds, void *data);
    void (*missed)(const char *why, void *data); /* only a full run can make up for it */
    void *data;
} WatchHooks;
