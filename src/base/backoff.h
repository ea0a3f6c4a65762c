/* When to try again: the wait doubles with each failure in a row. Times are monotonic. */
#pragma once

#include <glib.h>

typedef struct {
    double wait, not_before;
} Backoff;

static inline void backoff_fail(Backoff *backoff, double now, double first, double longest)
{
    backoff->wait = CLAMP(backoff->wait * 2, first, longest);
    backoff->not_before = now + backoff->wait;
}
