#include <math.h>

#include "base/thread.h"
#include "engine/engine_private.h"

enum {
    MOST_IN_MEMORY = 50000, /* for each target that does not scan */
    BYTES_IN_MEMORY = 256,
};

Engine *engine_new(Host *host, EngineLimits limits)
{
    Engine *engine = g_new(Engine, 1);
    *engine = (Engine){.host = host,
                       .limits = limits,
                       .owners = owners_new(),
                       .recent = recent_writes_new(),
                       .guard.host = host,
                       .quick_writes = FEWEST_WRITES,
                       .member_room = limits.memory / 8,
                       .unjudged = true};
    pthread_mutex_init(&engine->mutex, NULL);
    for (size_t i = 0; i < MOST_RELATIONS; i++)
        engine->news[i] = (TruthNews){.asked = NAN, .seen_changed = -INFINITY};
    size_t room[CONFIG_MAX_TARGETS];
    for (size_t i = 0; i < host_targets(host); i++) {
        size_t most = host_target(host, i)->scans ? MOST_SUSPECTS_A_SCAN : MOST_IN_MEMORY;
        size_t fitting = limits.memory / 8 / BYTES_IN_MEMORY / host_targets(host) + 1;
        /* Whoever feeds an endless engine bounds it. */
        room[i] = host->endless ? G_MAXINT : MIN(most, fitting);
        pace_init(&engine->lanes[i].pace);
        engine->lanes[i].futile = pair_map_new(0);
    }
    engine->queue = queue_new(host, room, (int64_t)MIN(limits.memory / 32, 8 << 20));
    return engine;
}

void engine_free(Engine *engine)
{
    for (size_t i = 0; i < host_targets(engine->host); i++) {
        pace_clear(&engine->lanes[i].pace);
        pair_map_free(engine->lanes[i].futile);
    }
    queue_free(engine->queue);
    owners_free(engine->owners);
    recent_writes_free(engine->recent);
    g_free(engine->obstacle);
    g_free(engine);
}

void engine_set_most_writes(Engine *engine, size_t most)
{
    WITH_LOCK(&engine->mutex);
    engine->limits.most_writes = most;
}

void engine_set_log_read_at(Engine *engine, double time)
{
    WITH_LOCK(&engine->mutex);
    engine->log_read_at = time;
}

/* Older changes count half as much every half second, since the application may change its ways. */
static void lane_note_change(Lane *lane, const Suspect *suspect)
{
    lane->balance *= exp2(2 * fmin(lane->balance_at - suspect->since, 0));
    lane->balance += suspect->balanced ? 1 : -9;
    lane->balance_at = suspect->since;
}

bool engine_add(Engine *engine, const Suspect *suspects, size_t count, GError **error)
{
    WITH_LOCK(&engine->mutex);
    for (const Suspect *suspect = suspects; suspect < suspects + count; suspect++) {
        TruthNews *news =
            &engine->news[target_relation(host_target(engine->host, suspect->target))->index];
        if (suspect->changed) {
            news->seen_changed = fmax(news->seen_changed, suspect->since);
            lane_note_change(&engine->lanes[suspect->target], suspect);
        }
        if (suspect->balanced && !queue_has_slot(engine->queue, suspect))
            continue;
        if (queue_length(engine->queue, suspect->target) == 0)
            engine->lanes[suspect->target].idle_until = suspect->since;
        if ((suspect->changed ||
             !pair_map_get(engine->lanes[suspect->target].futile, suspect->pair)) &&
            !queue_add(engine->queue, suspect, error))
            return false;
    }
    return true;
}

bool engine_awaits_witnesses(Engine *engine, const Target *target)
{
    WITH_LOCK(&engine->mutex);
    return engine->host->schema->config->settle == CONFIG_AUTO && !target->scans &&
           queue_length(engine->queue, target->index) > 0;
}

void engine_set_held(Engine *engine, const Target *target, PairFilter *held)
{
    WITH_LOCK(&engine->mutex);
    pace_set_held(&engine->lanes[target->index].pace, held);
}

static bool gather_owners(Engine *engine, Connections *connections, GError **error)
{
    Host *host = engine->host;
    for (OwnerRequest request; owners_next(engine->owners, &request);) {
        g_autoptr(GArray) pairs = pairs_new();
        Target *target = host_target(host, request.target);
        g_autoptr(GError) cause = NULL;
        if (!host->ops->connect(connections, error))
            return false;
        /* With a limit, its own server is asked too. */
        if (!host->tallies[request.target].failed &&
            !host->ops->owner_pairs(connections, target, request.owner, pairs, &cause))
            return target->limit ? host_absorb(host, connections, target, &cause, error)
                                 : fail_with(error, &cause);
        WITH_LOCK(&engine->mutex);
        for (size_t i = 0; i < pairs->len; i++) {
            Suspect suspect =
                suspect_new(request.target, g_array_index(pairs, Pair, i), request.origin);
            suspect.may_create = true;
            if (!queue_add(engine->queue, &suspect, error))
                return false;
        }
        owners_gathered(engine->owners, &request);
    }
    return true;
}

void engine_finish_slot(Engine *engine, Slot *slot)
{
    engine->member_room += slot->reserved;
    queue_finish(engine->queue, slot);
}

void engine_count_slice(Engine *engine, const Slice *slice, int sign)
{
    unsigned step = (unsigned)sign;
    engine->running += step;
    engine->writing += slice->writes ? step : 0;
    for (size_t i = 0; i < host_targets(engine->host); i++)
        engine->lanes[i].running += slice->lane >> i & 1 ? step : 0;
}

void engine_free_slice(Slice *slice)
{
    for (size_t i = 0; i < slice->cases->len; i++)
        g_clear_pointer(&g_array_index(slice->cases, Case, i).item.entry.members, g_array_unref);
    g_array_unref(slice->cases);
    g_clear_pointer(&slice->storage, g_string_chunk_free);
    g_clear_error(&slice->obstacle);
    g_free(slice);
}

bool engine_next(Engine *engine, Connections *connections, Slice **slice, double *delay,
                 GError **error)
{
    Host *host = engine->host;
    g_autoptr(GError) cause = NULL;
    *slice = NULL;
    *delay = host_retry_at(host, NULL) - engine_now(engine);
    if (*delay > 0)
        return true;
    *delay = 0;
    if (!gather_owners(engine, connections, &cause) || !engine_judge(engine, connections, &cause) ||
        !engine_follow_application(engine, connections, &cause))
        return host_bear(host, &cause, error);
    return engine_take(engine, slice, delay, error);
}

EngineStatus engine_status(Engine *engine)
{
    WITH_LOCK(&engine->mutex);
    EngineStatus status = {.admitted = engine->admitted};
    status.hungry = true;
    status.movable = engine->running == 0 && isinf(owners_oldest(engine->owners));
    for (size_t i = 0; i < host_targets(engine->host); i++) {
        const Target *target = host_target(engine->host, i);
        const Slot *first = queue_first(engine->queue, i);
        uint64_t length = queue_length(engine->queue, i), backlog = queue_backlog(engine->queue, i);
        status.suspects += length;
        status.slow_suspects += target->slow ? length : 0;
        status.movable &= backlog == 0;
        status.hungry &= target->slow || length < SLICE_SUSPECTS ||
                         host_retry_at(engine->host, target) > 0 ||
                         (backlog == 0 && (!first || first->suspect.state != SUSPECT_NEW));
    }
    status.idle = status.suspects == 0 && status.movable && engine->admitted;
    return status;
}

double engine_oldest(Engine *engine)
{
    WITH_LOCK(&engine->mutex);
    queue_admit(engine->queue, engine_now(engine), NULL);
    return fmin(queue_oldest(engine->queue), owners_oldest(engine->owners));
}

typedef struct {
    Host *host;
    bool all;
} Abandoning;

static void abandon(const Suspect *suspect, void *data)
{
    const Abandoning *abandoning = data;
    Host *host = abandoning->host;
    if (suspect->counted || suspect->writes)
        suspect_leave(host, suspect, NULL);
    else if (abandoning->all)
        host->ops->left(host, host_target(host, suspect->target), suspect->pair, false);
}

bool engine_drain(Engine *engine, SuspectVisit visit, void *data, GError **error)
{
    WITH_LOCK(&engine->mutex);
    return queue_drain(engine->queue, visit, data, error);
}

void engine_abandon(Engine *engine, bool all)
{
    engine_drain(engine, abandon, &(Abandoning){engine->host, all}, NULL);
}

void engine_move(Engine *engine, Host *host, Renumber renumber, void *data)
{
    WITH_LOCK(&engine->mutex);
    queue_move(engine->queue, host, renumber, data);
    for (size_t i = 0; i < host_targets(host); i++) {
        Lane *lane = &engine->lanes[i];
        Witness *witness;
        for (uint64_t n = lane->pace.dropped; (witness = pace_witness(&lane->pace, n)); n++)
            witness->pair = renumber(host_target(host, i), witness->pair, data);
        pace_set_held(&lane->pace, pair_filter_new(0));
        pair_map_free(lane->futile);
        lane->futile = pair_map_new(0);
        memset(engine->guard.targets[i].prepared, 0, sizeof engine->guard.targets[i].prepared);
    }
    owners_free(engine->owners);
    engine->owners = owners_new();
    recent_writes_free(engine->recent);
    engine->recent = recent_writes_new();
    engine->host = engine->guard.host = host;
}
