#include "engine/guard.h"

#include <stdatomic.h>

#include "base/text.h"
#include "engine/item.h"
#include "run/report.h"

enum { LEAST_ALLOWED_BY_SHARE = 100 };

#define UNLIMITED (UINT64_C(1) << 62)

static const char *const SETTINGS[WAYS] = {"max_insert", "max_delete"};
static const char *const VERBS[WAYS] = {"add", "remove"};

static uint64_t size_in_report(State *state, const char *which, const Target *target)
{
    g_autofree char *text = NULL;
    g_autoptr(json_t) report =
        state_get(state, which, &text, NULL) && text ? json_loads(text, 0, NULL) : NULL;
    const json_t *counts =
        json_object_get(json_object_get(report, "targets"), target->section->name);
    return (uint64_t)json_integer_value(json_object_get(counts, "checked"));
}

static uint64_t target_size(Job *job, const Target *target)
{
    uint64_t seen = job->tallies[target->index].checked;
    if (job_is_full(job))
        return seen;
    uint64_t size = size_in_report(job->state, STATE_LAST_FULL_RUN, target);
    if (!size)
        size = size_in_report(job->state, STATE_LAST_SUCCESS, target);
    if (!size && target->source && !target->source->state)
        size = target->source->table->estimated_rows;
    return job->request->kind == RUN_WATCH ? size : MAX(size, seen);
}

static uint64_t limit_amount(Limit limit, uint64_t size)
{
    if (!limit.percent)
        return (uint64_t)MIN(limit.amount, (double)UNLIMITED);
    return MAX((uint64_t)((double)size * limit.amount / 100), LEAST_ALLOWED_BY_SHARE);
}

Plan guard_limits(Job *job)
{
    Plan limits = {0};
    const RunRequest *request = job->request;
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        uint64_t size = target_size(job, job_target(job, i));
        limits.amounts[i][REMOVAL] =
            request->force ? UNLIMITED : limit_amount(job->config->max_delete, size);
        limits.amounts[i][ADDITION] = request->force || !request->unattended
                                          ? UNLIMITED
                                          : limit_amount(job->config->max_insert, size);
    }
    return limits;
}

static bool check_not_empty(const Job *job, Db *db, GError **error)
{
    const PairTable *sources[] = {job->schema->follow, job->schema->users};
    for (size_t i = 0; !job->request->force && i < G_N_ELEMENTS(sources) && sources[i]; i++) {
        g_autoptr(Rows) rows = db_queryf(db, error, "SELECT 1 FROM %s WHERE %s LIMIT 1",
                                         sources[i]->table->quoted, sources[i]->live);
        if (!rows)
            return false;
        if (rows->count == 0)
            return fail(error, ERROR_REFUSED,
                        "the %s table `%s` is empty%s, and everything derived from it would be "
                        "removed. Restore it; if it should be empty, repair with --force",
                        i ? "users" : "follow", sources[i]->table->name,
                        sources[i]->state ? " of live rows" : "");
    }
    return true;
}

static bool check_limits(Job *job, const Plan *plan, GError **error)
{
    Plan limits = guard_limits(job);
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        for (int way = REMOVAL; way >= ADDITION; way--) {
            job->tallies[i].budget[way] = (int64_t)limits.amounts[i][way];
            if (plan->amounts[i][way] > limits.amounts[i][way])
                return fail(error, ERROR_REFUSED,
                            "%s: the repair would %s %s, but %s allows %s. See them with `mutuald "
                            "check --list`; if the follow table is right, repair with --force",
                            job_target(job, i)->section->name, VERBS[way],
                            text_count(plan->amounts[i][way]).text, SETTINGS[way],
                            text_count(limits.amounts[i][way]).text);
        }
    }
    return true;
}

bool guard_admit(Job *job, const Plan *plan, GError **error)
{
    Db *db = connections_db(&job->lead, error);
    if (!db)
        return false;
    bool removes = false;
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        Target *target = job_target(job, i);
        const uint64_t *amounts = plan->amounts[i];
        removes |= amounts[REMOVAL] > 0;
        if (target->kind->prepare &&
            !target->kind->prepare(target, &job->lead,
                                   amounts[REMOVAL] ? INTENT_REMOVE : INTENT_ADD, error))
            return false;
    }
    return (!removes || check_not_empty(job, db, error)) && check_limits(job, plan, error);
}

static Way way_of(const Entry *entry)
{
    return entry->want < entry->have ? REMOVAL : ADDITION;
}

/* Returns what is left. */
static int64_t budget_add(Job *job, const Entry *entry, int sign)
{
    int64_t amount = sign * (int64_t)change_amount(entry->target, entry->have, entry->want);
    return atomic_fetch_add(&job->tallies[entry->target->index].budget[way_of(entry)], amount) +
           amount;
}

bool guard_draw(Job *job, Connections *connections, const Batch *changes, GError **error)
{
    const Entry *excess = NULL;
    bool removes = false;
    for (size_t i = 0; i < changes->count; i++) {
        removes |= way_of(changes->entries[i]) == REMOVAL;
        if (budget_add(job, changes->entries[i], -1) < 0)
            excess = changes->entries[i];
    }
    if (removes && !check_not_empty(job, connections->db, error))
        return false;
    return !excess ||
           fail(error, ERROR_REFUSED,
                "%s: there is more to %s than %s allows. Make sure that the follow table is whole, "
                "then run again",
                excess->target->section->name, VERBS[way_of(excess)], SETTINGS[way_of(excess)]);
}

void guard_refund(Job *job, const Batch *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        if (!changes->entries[i]->made && !item_of(changes->entries[i])->doubtful)
            budget_add(job, changes->entries[i], 1);
}
