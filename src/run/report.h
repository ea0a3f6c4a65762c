/* What a run did. The history, the admin socket and --json carry it as JSON; see mutuald(8). */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "run/control.h"
#include "store/state/state.h"

typedef enum {
    RUN_CHECK,
    RUN_REPAIR,
    RUN_RETRY, /* a repair of what is due in the durable queue */
    RUN_UNDO,
    RUN_WATCH,
} RunKind;

typedef enum {
    OUTCOME_CLEAN,
    OUTCOME_REPAIRED,
    OUTCOME_DRIFT,
    OUTCOME_INCOMPLETE,
    OUTCOME_REFUSED,
    OUTCOME_CANCELLED,
    OUTCOME_FAILED,
    OUTCOME_RUNNING,
    OUTCOMES = OUTCOME_RUNNING, /* of runs that have ended */
} Outcome;

/* Why a run fell short. Up to CAUSE_HELD, it came to its end and has done what it may. */
typedef enum {
    CAUSE_NONE,
    CAUSE_BUSY,
    CAUSE_LEFT,
    CAUSE_HELD,
    CAUSE_TARGET_FAILED,
    CAUSE_GUARD,
    CAUSE_MISFIT,
    CAUSE_CONFIG,
    CAUSE_NOT_ALLOWED,
    CAUSE_TIME_LIMIT,
    CAUSE_CANCELLED,
    CAUSE_FAILURE,
} Cause;

typedef enum { CHECKED, MISSING, EXTRA, FIXED, LEFT, BUSY, STRANGERS, WATCH_MISSED, COUNTS } Count;

extern const char *const RUN_KIND_NAMES[], *const OUTCOME_NAMES[], *const COUNT_NAMES[];

typedef struct {
    char *name, *error;
    bool counter;
    uint64_t counts[COUNTS];
} TargetReport;

typedef struct {
    char *name;
    uint64_t rows;
} RelationReport;

typedef struct {
    int64_t run; /* 0 if it is not recorded */
    int64_t undoes, started;
    RunKind kind;
    char *trigger;
    bool full; /* it looked at every user */
    double seconds, phases[PHASES];
    double waited; /* for the application's late writes */
    Outcome outcome;
    Cause cause;
    ExitStatus exit;
    char *reason;
    uint64_t follow_rows, self_follows, duplicate_follows, null_follows;
    GArray *relations; /* of RelationReport: those beside [follow] */
    GArray *targets;   /* of TargetReport */
    GStrv notes;       /* may be NULL */
} Report;

Report *report_new(void);
void report_free(Report *report);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Report, report_free)

/* Makes it the report of a run that `failure` cut short, after it `wrote` or before. */
void report_set_failure(Report *report, const GError *failure, bool wrote);

uint64_t report_total(const Report *report, Count count);

/* NULL gives NULL. */
json_t *report_to_json(const Report *report);

/* As the state stores it. Text that is no report gives a failed one, and NULL gives NULL. */
char *report_to_text(const Report *report);
Report *report_from_text(const char *text);
Report *report_from_json(const json_t *json);

/* Updates STATE_LAST_RUN and its kin. */
bool report_remember(State *state, const Report *report, GError **error);

/* "repair (run 3): repaired in 2 s, after reading 20 follows" */
GString *report_headline(const Report *report);

/* The whole run in one line for the log, and that line's priority. */
char *report_line(const Report *report);
int report_priority(const Report *report);

/* A short summary for a person. */
void report_print(const Report *report, bool with_reason, FILE *out);

/* For the run that a person has just waited for. Why it was refused or failed goes to the log. */
void report_show(const Report *report, FILE *out);

/* Who started a run, in words for people. `trigger` is optional. */
const char *report_starter(const char *trigger);
