/* When the guard judges the plan, and what follows from its verdict. */
#include <math.h>

#include "base/thread.h"
#include "engine/engine_private.h"

/* While it is held, all that waits is looked at again and again, at about this pace. */
constexpr int LOOKS_A_SECOND = 2000;
constexpr double LONGEST_HOLD_WAIT = 30.0;

bool engine_plan_is_confirmed(const Engine *engine)
{
    Host *host = engine->host;
    for (size_t i = 0; i < host_targets(host); i++)
        if (queue_unconfirmed(engine->queue, i) > 0 &&
            host_retry_at(host, host_target(host, i)) == 0)
            return false;
    return true;
}

/* False if no judgement is due. */
static bool take_plan(Engine *engine, Plan *waiting, Plan *total, bool *reloads)
{
    Host *host = engine->host;
    WITH_LOCK(&engine->mutex);
    double now = engine_now(engine), until[CONFIG_MAX_TARGETS];
    if (!host->endless)
        engine->unjudged |= queue_plan_grew(engine->queue);
    else if (engine->held)
        engine->unjudged |= now >= engine->refusals.not_before;
    if (!engine->unjudged || !engine_plan_is_confirmed(engine))
        return false;
    engine->unjudged = false;
    /* Beside an application that lags, the newest differences are many, and are no drift. */
    for (size_t i = 0; i < host_targets(host); i++) {
        const Pace *pace = &engine->lanes[i].pace;
        until[i] = host->endless ? pace->settled_until + fmax(pace->settle, PACE_MARGIN) : INFINITY;
    }
    queue_plan(engine->queue, until, waiting);
    *total = engine->written;
    /* Others draw on the same budgets, and full runs change the profiles. */
    *reloads = host->endless && engine->writing == 0;
    if (*reloads)
        engine->written = (Plan){};
    return true;
}

/* The report shows what the guard has stopped. */
static void count_plan(Host *host, const Plan *waiting, size_t target)
{
    Tally *tally = &host->tallies[target];
    if (tally->missing + tally->extra > 0)
        return;
    tally->missing = waiting->amounts[target][ADDITION];
    tally->extra = waiting->amounts[target][REMOVAL];
}

static bool judge_run(Engine *engine, Connections *connections, const Plan *waiting,
                      const Plan *total, GError **error)
{
    Host *host = engine->host;
    g_autoptr(GError) cause = NULL;
    guard_judge(&engine->guard, connections, total, &cause);
    for (size_t i = 0; i < host_targets(host); i++) {
        g_autoptr(GError) hold = NULL;
        if (!cause && !host->tallies[i].failed)
            guard_judge_target(&engine->guard, host_target(host, i), total, &hold);
        if (hold || error_is(cause, ERROR_GUARD))
            count_plan(host, waiting, i);
        if (hold)
            host_fail_target(host, host_target(host, i), &hold);
    }
    return !cause || fail_with(error, &cause);
}

static bool judge_endless(Engine *engine, Connections *connections, const Plan *total,
                          GError **error)
{
    Host *host = engine->host;
    g_autoptr(GError) cause = NULL;
    uint64_t held = guard_judge(&engine->guard, connections, total, &cause) ? 0 : UINT64_MAX;
    if (cause && !error_is(cause, ERROR_GUARD))
        return fail_with(error, &cause);
    bool needs_full_run = engine->guard.needs_full_run;
    for (size_t i = 0; held != UINT64_MAX && i < host_targets(host); i++) {
        g_autoptr(GError) hold = NULL;
        held |= (uint64_t)!guard_judge_target(&engine->guard, host_target(host, i), total, &hold)
                << i;
        if (hold && (!cause || engine->guard.needs_full_run > needs_full_run)) {
            g_clear_error(&cause);
            cause = g_steal_pointer(&hold);
            needs_full_run = engine->guard.needs_full_run;
        }
    }
    WITH_LOCK(&engine->mutex);
    double now = engine_now(engine);
    /* Some of what it saw may have landed since, so a hold is announced after a second look. */
    bool again = engine->held != 0, looks = held && now >= engine->refusals.not_before;
    engine->held = held;
    if (again && (!held || looks || engine->obstacle)) {
        g_free(engine->obstacle);
        engine->obstacle = cause ? g_strdup(cause->message) : NULL;
        engine->obstacle_kind = needs_full_run ? OBSTACLE_NEEDS_FULL_RUN : OBSTACLE_HELD;
    }
    if (!held)
        engine->refusals = (Backoff){};
    if (looks)
        backoff_fail(
            &engine->refusals, now, 0.05,
            CLAMP((double)queue_total(engine->queue) / LOOKS_A_SECOND, 2, LONGEST_HOLD_WAIT));
    return !(looks || (again && !held)) || queue_hurry(engine->queue, looks, error);
}

bool engine_judge(Engine *engine, Connections *connections, GError **error)
{
    Host *host = engine->host;
    Plan waiting, total;
    bool reloads;
    if (!take_plan(engine, &waiting, &total, &reloads))
        return true;
    bool ok = !reloads || guard_load(&engine->guard, &total, error);
    for (size_t i = 0; i < host_targets(host); i++)
        for (size_t part = 0; part < PLAN_PARTS; part++)
            total.amounts[i][part] = (reloads ? 0 : total.amounts[i][part]) +
                                     (host->tallies[i].failed ? 0 : waiting.amounts[i][part]);
    if (ok && host->writes)
        ok = host->ops->connect(connections, error) &&
             (host->endless ? judge_endless(engine, connections, &total, error)
                            : judge_run(engine, connections, &waiting, &total, error));
    WITH_LOCK(&engine->mutex);
    engine->unjudged |= !ok;
    bool first = ok && !engine->admitted;
    engine->admitted |= ok;
    return ok && (!first || queue_hurry(engine->queue, false, error));
}

char *engine_obstacle(Engine *engine, Obstacle *kind)
{
    WITH_LOCK(&engine->mutex);
    *kind = engine->obstacle_kind;
    bool past = *kind == OBSTACLE_TURN && engine_now(engine) > engine->turn_at + 2;
    return past ? NULL : g_strdup(engine->obstacle);
}
