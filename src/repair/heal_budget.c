#include "repair/heal_budget.h"

#include <math.h>

#include "base/clock.h"
#include "repair/report.h"

#define STATE_BUDGET "watch_budget"
#define REFILL_SECONDS 86400.0

bool budget_admit(Budget *budget, Job *job, const Plan *plan, GError **error)
{
    g_autofree char *text = NULL;
    if (!state_get(job->state, STATE_BUDGET, &text, error))
        return false;
    g_autoptr(json_t) saved = text ? json_loads(text, 0, NULL) : NULL;
    double days = (double)(clock_wall() - json_integer_at(saved, "time")) / REFILL_SECONDS;
    Plan limits = guard_limits(job), total = *plan;
    size_t targets = job->site->targets->len;
    for (size_t i = 0; i < targets; i++) {
        const json_t *ways =
            json_object_get(json_object_get(saved, "spent"), job_target(job, i)->section->name);
        for (size_t way = 0; way < WAYS; way++) {
            double spent = json_number_value(json_array_get(ways, way)) -
                           fmax(days, 0) * (double)limits.amounts[i][way];
            budget->spent[i][way] = fmax(spent, 0);
            total.amounts[i][way] += (uint64_t)ceil(budget->spent[i][way]);
        }
    }
    if (!guard_admit(job, &total, error))
        return false;
    for (size_t i = 0; i < targets; i++) {
        for (size_t way = 0; way < WAYS; way++) {
            job->tallies[i].budget[way] -= (int64_t)ceil(budget->spent[i][way]);
            budget->granted[i][way] = job->tallies[i].budget[way];
        }
    }
    return true;
}

bool budget_charge(const Budget *budget, Job *job, GError **error)
{
    json_t *spent = json_object();
    for (size_t i = 0; i < job->site->targets->len; i++) {
        json_t *ways = json_array();
        for (size_t way = 0; way < WAYS; way++) {
            int64_t drawn = budget->granted[i][way] - job->tallies[i].budget[way];
            json_array_append_new(ways, json_real(budget->spent[i][way] + (double)drawn));
        }
        json_object_set_new(spent, job_target(job, i)->section->name, ways);
    }
    g_autoptr(json_t) saved =
        json_pack("{sI so}", "time", (json_int_t)clock_wall(), "spent", spent);
    g_autofree char *text = json_dumps(saved, JSON_COMPACT);
    return state_begin(job->state, false, error) &&
           state_end(job->state, state_set(job->state, STATE_BUDGET, text, error), error);
}

bool budget_reset(State *state, GError **error)
{
    return state_set(state, STATE_BUDGET, NULL, error);
}
