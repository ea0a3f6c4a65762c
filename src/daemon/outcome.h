/* What the daemon makes of a run's report. */
#pragma once

#include "repair/report.h"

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

/* Whether it was refused for what it found, and not for want of the primary or the lock. */
bool outcome_was_guarded(const json_t *report);

/* Whether the same run might do better a little later, with nobody's help. */
bool outcome_invites_another_try(const json_t *report, double max_duration);
