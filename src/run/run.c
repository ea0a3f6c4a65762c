#include "run/run.h"

#include <malloc.h>

#include "base/clock.h"
#include "engine/pace.h"
#include "engine/stale.h"
#include "run/gather.h"
#include "run/scan.h"
#include "run/summary.h"
#include "run/undo.h"
#include "run/workers.h"
#include "target/kinds.h"
#include "truth/overview.h"

enum { FURTHER_LOOKS = 2, RECENT_FOLLOWS = 20 };

static Gathering gathering_for(Job *job)
{
    return (Gathering){.job = job, .model = suspect_new(0, (Pair){}, clock_monotonic())};
}

/* While the application has writes under way, a wrong counter can be right by chance. */
static bool count_further_looks(Job *job, const Relation *relation, uint8_t *looks, GError **error)
{
    double settle = job->config->settle == CONFIG_AUTO ? PACE_MARGIN : job->config->settle;
    double quiet = settle;
    bool counters = false;
    for (size_t i = 0; i < host_targets(&job->host); i++)
        counters |=
            job_target(job, i)->accumulates && target_relation(job_target(job, i)) == relation;
    bool ok = !counters || settle == 0 || truth_quiet_seconds(&job->lead, relation, &quiet, error);
    *looks = quiet < settle ? FURTHER_LOOKS : *looks;
    return ok;
}

/* The scan saw them only once. */
static bool gather_recent_counters(Job *job, void *relation, GError **error)
{
    Gathering gathering = gathering_for(job);
    g_autoptr(GArray) follows = pairs_new();
    g_autofree char *newest = NULL;
    bool ok = count_further_looks(job, relation, &gathering.model.looks, error) &&
              (!gathering.model.looks ||
               truth_newest_follows(&job->lead, relation, &newest, RECENT_FOLLOWS, follows, error));
    for (size_t i = 0; ok && i < follows->len; i++)
        ok =
            gather_counters_of_follow(&gathering, relation, g_array_index(follows, Pair, i), error);
    return ok;
}

static bool wait_for_replica(void *data, const GError *why, double seconds, GError **error)
{
    Job *job = data;
    control_set_throttled(job->control, why->message);
    bool ok = control_wait(job->control, seconds, error);
    control_set_throttled(job->control, "");
    return ok;
}

static bool open_replica(Job *job, void *, GError **error)
{
    g_autoptr(GPtrArray) tables = schema_tables(job->host.schema);
    g_clear_pointer(&job->replica, replica_close);
    return replica_open(job->config, job->lead.db, tables, control_canceller(job->control),
                        &job->replica, error) &&
           (!job->replica ||
            replica_await(job->replica, job->lead.db, wait_for_replica, job, error));
}

/* It may have been given another source while it was being read. */
static bool confirm_replica(Job *job, void *, GError **error)
{
    g_autoptr(Db) db = replica_connect(job->replica, error);
    return db != NULL;
}

static void workers_use_replica(Job *job, const Replica *replica)
{
    for (unsigned i = 0; i < pool_size(job->context.pool); i++)
        connections_use_replica(&job->context.workers[i], replica);
}

/* All that a full run reads in bulk. */
static bool compare_everyone(Job *job, GError **error)
{
    if (!job_insist(job, open_replica, NULL, error))
        return false;
    job->host.read_replica = job->replica != NULL;
    connections_use_replica(&job->lead, job->replica);
    bool surveyed = job_survey(job, error);
    connections_use_replica(&job->lead, NULL);
    if (!surveyed || !connections_db(&job->lead, error))
        return false;
    job->audit = audit_begin(&job->host, &job->lead);
    workers_use_replica(job, job->replica);
    g_autoptr(Load) load = load_perform(job, error);
    bool ok = load && workers_new_engine(job) && scan_perform(job, load, error);
    workers_use_replica(job, NULL);
    return ok && (!job->replica || job_insist(job, confirm_replica, NULL, error));
}

static bool suspect_everyone(Job *job, GError **error)
{
    if (!compare_everyone(job, error))
        return false;
    audit_end_scan(job->audit, &job->lead);
    const GPtrArray *relations = job->host.schema->relations;
    for (size_t i = 0; i < relations->len; i++)
        if (!job_insist(job, gather_recent_counters, relations->pdata[i], error))
            return false;
    return true;
}

static bool gather_some(Job *job, void *, GError **error)
{
    /* A try that failed may have added a part. */
    g_clear_pointer(&job->engine, engine_free);
    workers_new_engine(job);
    Gathering gathering = gathering_for(job);
    gathering.model.unchecked = gathering.model.unconfirmed = true;
    gathering.model.looks = SUSPECT_WHOLE_WINDOW;
    char **typed = job->request->users;
    if (!typed)
        return gather_retries(&gathering, error);
    g_autoptr(GArray) users = g_array_new(FALSE, FALSE, sizeof(User));
    for (; *typed; typed++)
        if (!gather_find_users(job, *typed, users, error))
            return false;
    gathering.model.looks = 0;
    for (size_t i = 0; i < job->host.schema->relations->len; i++)
        if (!count_further_looks(job, schema_relation_at(job->host.schema, i),
                                 &gathering.model.looks, error))
            return false;
    return gather_users(&gathering, (User *)(void *)users->data, users->len, error);
}

static bool suspect_some(Job *job, GError **error)
{
    if (!job_survey(job, error))
        return false;
    control_begin_phase(job->control, PHASE_SCAN, 0);
    return job_insist(job, gather_some, NULL, error);
}

/* Only at the end, so that each is counted once however many of its rows were changed. */
static bool recheck_touched_counters(Job *job, GError **error)
{
    g_autoptr(GByteArray) touched = g_steal_pointer(&job->touched);
    Gathering gathering = gathering_for(job);
    for (User user = 0; touched && user < touched->len; user++)
        if (touched->data[user] && !gather_counters(&gathering, NULL, user, error))
            return false;
    return !touched || workers_drain(job, true, error);
}

static bool run_steps(Job *job, GError **error)
{
    if (!job_connect(job, error) || (job->host.writes && !summary_open(job, &job->lead, error)) ||
        !(job->host.full ? suspect_everyone : suspect_some)(job, error))
        return false;
    uint64_t suspects = engine_status(job->engine).suspects;
    if (suspects > 0)
        malloc_trim(0);
    control_begin_phase(job->control, PHASE_GUARD, 0);
    if (!engine_start(job->engine, error) || !workers_drain(job, false, error))
        return false;
    control_begin_phase(job->control, PHASE_CONVERGE, engine_status(job->engine).suspects);
    return workers_drain(job, true, error) && recheck_touched_counters(job, error);
}

bool run_preview(Job *job, SuspectVisit visit, void *data, GError **error)
{
    bool ok = job_connect(job, error) && suspect_everyone(job, error) &&
              engine_drain(job->engine, visit, data, error);
    g_clear_pointer(&job->engine, engine_free);
    return ok;
}

Report *run_perform(Config *config, const RunRequest *request, Control *control, Lease *lease)
{
    g_autoptr(Job) job = job_new(config, request, control, lease);
    control_set_max_duration(control, config->max_duration);
    g_autoptr(GError) failure = NULL;
    if (job_open_state(job, &failure))
        (request->kind == RUN_UNDO ? undo_perform : run_steps)(job, &failure);
    g_clear_pointer(&job->engine, engine_free);
    if (job->holds_lease)
        stale_catch_up(&job->host, &job->lead, failure ? NULL : &failure);
    if (!failure)
        audit_judge(job->audit, &job->host, &job->lead);
    if (!failure && job->host.full && !job->host.writes)
        guard_forewarn(&job->host);
    return summary_finish(job, failure);
}
