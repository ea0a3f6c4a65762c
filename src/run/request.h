/* What a run is asked to do. */
#pragma once

#include "run/report.h"

typedef struct {
    RunKind kind;
    const char *trigger; /* for the history: "command", "schedule", "signal", "admin", "retry" */
    char **users;        /* ids as typed, NULL-ended; NULL for everyone */
    bool force;
    bool unattended; /* no person started it, so max_insert and the week's budget apply */
    bool rolling;    /* it stands in for the watch, and its additions draw on the day's budget */
    bool recorded;   /* a check that goes into the history; other kinds always do */
    int64_t undo;    /* the run to reverse */
    FILE *list;      /* optional: gets a line for each confirmed difference */
    bool list_json;  /* as JSON objects, with commas between */
} RunRequest;
