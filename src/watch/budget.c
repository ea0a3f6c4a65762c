#include "watch/budget.h"

#include <math.h>

#include "base/clock.h"
#include "run/report.h"

#define STATE_BUDGET "watch_budget"
#define REFILL_SECONDS 86400.0

/* The opposite direction, a swapped flag and a lazy mirror show only in a full run. */
static bool check_vetted(Job *job, GError **error)
{
    g_autofree char *text = NULL;
    if (!state_get(job->state, STATE_LAST_FULL_RUN, &text, error))
        return false;
    g_autoptr(json_t) report = text ? json_loads(text, 0, NULL) : NULL;
    if (json_integer_at(report, "exit") == EXIT_USAGE)
        return fail(error, ERROR_REFUSED, "%s; then do a full run", json_text_at(report, "reason"));
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        const Target *target = job_target(job, i);
        const Section *section = target->section;
        bool doubtful = section->holds != HOLDS_FRIENDS || section->kind == SECTION_FLAG ||
                        (target->expires && target->mode == MODE_MIRROR);
        if (doubtful && !json_object_get(json_object_get(report, "targets"), section->name))
            return fail(error, ERROR_TOO_BIG, "no full run has tried %s against the data yet",
                        section->title);
    }
    return true;
}

typedef double Spent[CONFIG_MAX_TARGETS][WAYS];

static bool spent_read(Job *job, Spent spent, GError **error)
{
    g_autofree char *text = NULL;
    if (!state_get(job->state, STATE_BUDGET, &text, error))
        return false;
    g_autoptr(json_t) saved = text ? json_loads(text, 0, NULL) : NULL;
    double days = (double)(clock_wall() - json_integer_at(saved, "time")) / REFILL_SECONDS;
    Plan limits = guard_limits(job);
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        const json_t *ways =
            json_object_get(json_object_get(saved, "spent"), job_target(job, i)->section->name);
        for (size_t way = 0; way < WAYS; way++)
            spent[i][way] = fmax(0, json_number_value(json_array_get(ways, way)) -
                                        fmax(days, 0) * (double)limits.amounts[i][way]);
    }
    return true;
}

bool budget_admit(Budget *budget, Job *job, const Plan *plan, GError **error)
{
    Spent spent = {0};
    if ((!job_is_full(job) && !check_vetted(job, error)) || !spent_read(job, spent, error))
        return false;
    Plan total = *plan;
    size_t targets = job->schema->targets->len;
    for (size_t i = 0; i < targets; i++)
        for (size_t way = 0; way < WAYS; way++)
            total.amounts[i][way] += (uint64_t)ceil(spent[i][way]);
    if (!guard_admit(job, &total, error))
        return false;
    for (size_t i = 0; i < targets; i++) {
        for (size_t way = 0; way < WAYS; way++) {
            job->tallies[i].budget[way] -= (int64_t)ceil(spent[i][way]);
            budget->granted[i][way] = job->tallies[i].budget[way];
        }
    }
    return true;
}

/* Read afresh, since the watch and a gap's repair may both have drawn. */
static bool spent_add(const Budget *budget, Job *job, GError **error)
{
    Spent spent = {0};
    if (!spent_read(job, spent, error))
        return false;
    json_t *targets = json_object();
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        json_t *ways = json_array();
        for (size_t way = 0; way < WAYS; way++) {
            int64_t drawn = budget->granted[i][way] - job->tallies[i].budget[way];
            json_array_append_new(ways, json_real(spent[i][way] + (double)drawn));
        }
        json_object_set_new(targets, job_target(job, i)->section->name, ways);
    }
    g_autoptr(json_t) saved =
        json_pack("{sI so}", "time", (json_int_t)clock_wall(), "spent", targets);
    g_autofree char *text = json_dumps(saved, JSON_COMPACT);
    return state_set(job->state, STATE_BUDGET, text, error);
}

bool budget_charge(const Budget *budget, Job *job, GError **error)
{
    return state_begin(job->state, false, error) &&
           state_end(job->state, spent_add(budget, job, error), error);
}

bool budget_reset(State *state, GError **error)
{
    return state_set(state, STATE_BUDGET, NULL, error);
}
