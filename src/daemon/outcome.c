#include "daemon/outcome.h"

#include <syslog.h>

const char *const OUTCOME_WORDS[OUTCOMES] = {"clean",   "repaired",  "drift", "incomplete",
                                             "refused", "cancelled", "failed"};

Outcome outcome_of(const json_t *report)
{
    const char *word = json_string_value(json_object_get(report, "outcome"));
    Outcome outcome = OUTCOME_CLEAN;
    while (outcome < OUTCOME_FAILED && g_strcmp0(word, OUTCOME_WORDS[outcome]) != 0)
        outcome++;
    return outcome;
}

int outcome_priority(const json_t *report)
{
    if (report_exit_status(report) == EXIT_OK)
        return LOG_INFO;
    return outcome_of(report) == OUTCOME_FAILED ? LOG_ERR : LOG_WARNING;
}

bool outcome_did_the_work(const json_t *report)
{
    const char *name;
    json_t *target;
    json_object_foreach (json_object_get(report, "targets"), name, target)
        if (json_is_string(json_object_get(target, "error")))
            return false;
    return outcome_of(report) <= OUTCOME_INCOMPLETE;
}
