/* What feeds the engine, as run/ and watch/ do for real servers. Each checks what it promises. */
#pragma once

#include "servers.h"

typedef struct {
    Schema schema;
    State *state;
    uint64_t memory;
} Setup;

extern Setup setup;

typedef enum { BY_PERSON, BY_FORCE, BY_SCHEDULE, AS_CHECK } Start;

typedef struct {
    int64_t run;
    bool complete; /* it came to its end, and left nothing */
    bool refused;
    uint64_t found;
} Result;

/* Fails if a cached page is older than a write of ours to its owner, made at `since` or later. */
void require_fresh_pages(double since, const char *when);

Result run_full(Start start);

/* What was left, and what is owed a later look. */
Result run_retry(void);

/* Follows the log from now on for `seconds`, through crashes; then while the application comes to
 * rest, until nothing is left to do. It is not complete if the guard holds it. */
Result run_watch(double seconds);

/* `*first` is the run that a refusal names. */
Result run_undo(int64_t run, int64_t *first);
