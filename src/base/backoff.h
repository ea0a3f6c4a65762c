/* The one policy for trying again: the wait doubles with each failure in a row. It is told the
 * time, which is monotonic. */
#pragma once

#include "base/error.h"

typedef struct {
    double wait, not_before;
    double first_failure; /* of this row of them */
} Backoff;

static inline void backoff_fail(Backoff *backoff, double now, double first, double longest)
{
    if (backoff->wait == 0)
        backoff->first_failure = now;
    backoff->wait = CLAMP(backoff->wait * 2, first, longest);
    backoff->not_before = now + backoff->wait;
}

/* After a server's error: whether it may pass, and has lasted no longer than `patience` seconds. If
 * so, try again at `not_before`. `chance`, from 0 to 1, keeps those who failed together apart. */
static inline bool backoff_may_retry(Backoff *backoff, const GError *cause, double now,
                                     double patience, double chance)
{
    backoff_fail(backoff, now, 0.02 * (1 + chance), 0.3 * (1 + chance));
    return (error_is(cause, ERROR_CONNECTION) || error_is(cause, ERROR_CONFLICT)) &&
           now - backoff->first_failure <= patience;
}
