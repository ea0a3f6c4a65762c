/* What is remembered of each target: what the last finished full run learned, how far the
 * application has been seen to lag, and what unattended work has spent of the limits. */
#pragma once

#include "base/bytes.h"
#include "store/state/state.h"

typedef struct {
    int64_t vetted;         /* the hash of the configuration that the data was found to fit, or 0 */
    int64_t size;           /* rows, members or counters */
    int64_t truth_sizes[3]; /* by RelationPart; shrinking is judged against these */
    int64_t lag;            /* in seconds; 0 once it is forgotten */
    int64_t behind_until;   /* the application counts as behind up to this time */
} Profile;

/* `layout` is optional, and stays empty if no run has seen the target's. */
bool profile_read(State *state, const char *target, int64_t now, Profile *profile, GString *layout,
                  GError **error);

/* Stores all but `lag` and `behind_until`. An empty `layout` keeps the stored one. */
bool profile_save(State *state, const char *target, const Profile *profile, Bytes layout,
                  GError **error);

/* Remembers a lag for a week, unless a longer one is remembered. */
bool profile_learn_lag(State *state, const char *target, int64_t now, int64_t lag, GError **error);

bool profile_set_behind(State *state, const char *target, int64_t until, GError **error);

typedef enum { ADDITION, REMOVAL, WAYS } Way;

enum { SPENT_KEPT_SECONDS = 7 * 86400 };

/* A negative amount gives back. */
bool spent_add(State *state, const char *target, Way way, int64_t now, int64_t amount,
               GError **error);

/* The sum since a time, to the hour. */
bool spent_since(State *state, const char *target, Way way, int64_t time, int64_t *amount,
                 GError **error);
bool spent_reset(State *state, GError **error);
