/* One run, from connecting to its report. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "config/config.h"
#include "run/control.h"
#include "run/lease.h"

typedef enum {
    RUN_CHECK,
    RUN_REPAIR,
    RUN_RETRY, /* a repair of the pairs that are due in the retry queue */
    RUN_UNDO,
    RUN_WATCH,
} RunKind;

extern const char *const RUN_KIND_NAMES[];

typedef struct {
    RunKind kind;
    const char *trigger; /* for the history: "command", "schedule", "signal", "admin", "retry" */
    char **users;        /* ids as typed, NULL-ended; NULL for everyone */
    bool force;
    bool unattended; /* no person started it, so max_insert applies */
    bool rolling;    /* it stands in for the watch, and draws on the watch's budget */
    bool recorded;   /* a check that goes into the history; other kinds always do */
    int64_t undo;    /* the run to reverse */
    FILE *list;      /* optional: gets a line for each confirmed difference */
    bool list_json;  /* as JSON objects, with commas between */
} RunRequest;

/* Blocks until the run ends, and always returns a report (see report.h). Runs that share `lease`
 * may overlap, each on its own thread. Nothing is logged: that is for the caller. */
json_t *run_perform(Config *config, const RunRequest *request, Control *control, Lease *lease);
