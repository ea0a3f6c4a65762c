#include "run/run.h"

#include <malloc.h>

#include "run/gather.h"
#include "run/scan.h"
#include "run/summary.h"
#include "run/undo.h"
#include "watch/budget.h"

static bool suspect_everyone(Job *job, Converge *converge, GError **error)
{
    g_autoptr(Load) load = load_perform(job, error);
    return load && scan_perform(job, load, converge, error);
}

static bool gather_some(Job *job, void *converge, GError **error)
{
    char **typed = job->request->users;
    size_t count = typed ? g_strv_length(typed) : 0;
    g_autofree User *users = g_new(User, count + 1);
    for (size_t i = 0; i < count; i++)
        if (!gather_find_user(job, typed[i], &users[i], error))
            return false;
    g_autoptr(GArray) suspects = suspects_new();
    return (typed ? gather_users(job, users, count, suspects, error)
                  : gather_retries(job, suspects, error)) &&
           converge_add(converge, suspects, error);
}

static bool suspect_some(Job *job, Converge *converge, GError **error)
{
    control_begin_phase(job->control, PHASE_SCAN, 0);
    return job_insist(job, gather_some, converge, error);
}

typedef struct {
    const Plan *plan;
    Budget *budget;
} Admission;

static bool admit(Job *job, void *data, GError **error)
{
    const Admission *admission = data;
    return job->request->rolling ? budget_admit(admission->budget, job, admission->plan, error)
                                 : guard_admit(job, admission->plan, error);
}

static bool run_guard(Job *job, Converge *converge, Budget *budget, GError **error)
{
    control_begin_phase(job->control, PHASE_GUARD, 0);
    if (!converge_confirm_plan(converge, error))
        return false;
    const Plan *plan = converge_plan(converge);
    if (!job_writes(job) || job_insist(job, admit, &(Admission){plan, budget}, error))
        return true;
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        job->tallies[i].missing = plan->amounts[i][ADDITION];
        job->tallies[i].extra = plan->amounts[i][REMOVAL];
    }
    return false;
}

static bool run_steps(Job *job, GError **error)
{
    if (!job_connect(job, error) || (job_writes(job) && !job_take_lease(job, error)) ||
        !job_survey(job, error))
        return false;
    g_autoptr(Converge) converge = converge_new(job);
    Budget budget;
    if (!(job_is_full(job) ? suspect_everyone : suspect_some)(job, converge, error) ||
        !run_guard(job, converge, &budget, error))
        return false;
    if (converge_pending(converge) > 0)
        malloc_trim(0);
    control_begin_phase(job->control, PHASE_CONVERGE, converge_pending(converge));
    bool ok = converge_finish(converge, error);
    return (!job->request->rolling || budget_charge(&budget, job, ok ? error : NULL)) && ok;
}

json_t *run_perform(Config *config, const RunRequest *request, Control *control, Lease *lease)
{
    g_autoptr(Job) job = job_new(config, request, control, lease);
    control_set_max_duration(control, config->max_duration);
    g_autoptr(GError) failure = NULL;
    if (job_open_state(job, &failure))
        (request->kind == RUN_UNDO ? undo_perform : run_steps)(job, &failure);
    return summary_finish(job, failure);
}
