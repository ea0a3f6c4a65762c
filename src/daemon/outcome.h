/* What the daemon makes of a run's report. */
#pragma once

#include "run/report.h"

typedef enum {
    OUTCOME_CLEAN,
    OUTCOME_REPAIRED,
    OUTCOME_DRIFT,
    OUTCOME_INCOMPLETE,
    OUTCOME_REFUSED,
    OUTCOME_CANCELLED,
    OUTCOME_FAILED,
    OUTCOMES,
} Outcome;

extern const char *const OUTCOME_WORDS[OUTCOMES];

Outcome outcome_of(const json_t *report);

/* For the log. */
int outcome_priority(const json_t *report);

/* Whether the run came to its end and reached every target, even if it left some pairs. */
bool outcome_did_the_work(const json_t *report);
