#include <math.h>

#include "base/thread.h"
#include "engine/engine_private.h"

enum {
    SLICE_SUSPECTS = 1000,
    MOST_SUSPECTS_A_SCAN = 200000,
    MOST_IN_MEMORY = 50000, /* for each target that does not scan */
    BYTES_IN_MEMORY = 256,
    BYTES_IN_A_SLICE = 1024,
    COPIES_OF_A_ROW = 10, /* in a slice: as read, as an image, as journalled, and read again */
};

#define LONGEST_DELAY 0.25
#define TURN_WAIT 1.0

static double engine_now(const Engine *engine)
{
    return engine->host->ops->now(engine->host);
}

Engine *engine_new(Host *host, EngineLimits limits)
{
    Engine *engine = g_new(Engine, 1);
    *engine = (Engine){.host = host,
                       .limits = limits,
                       .owners = owners_new(),
                       .recent = recent_writes_new(),
                       .guard.host = host,
                       .follows_asked = NAN,
                       .member_room = limits.memory / 8,
                       .unjudged = true};
    pthread_mutex_init(&engine->mutex, NULL);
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

bool engine_add(Engine *engine, const Suspect *suspects, size_t count, GError **error)
{
    WITH_LOCK(&engine->mutex);
    for (const Suspect *suspect = suspects; suspect < suspects + count; suspect++)
        if ((suspect->changed ||
             !pair_map_get(engine->lanes[suspect->target].futile, suspect->pair)) &&
            !queue_add(engine->queue, suspect, error))
            return false;
    return true;
}

static bool gather_owners(Engine *engine, Connections *connections, GError **error)
{
    Host *host = engine->host;
    for (OwnerRequest request; owners_next(engine->owners, &request);) {
        g_autoptr(GArray) pairs = pairs_new();
        if (!host->ops->connect(connections, error) ||
            !host->ops->owner_pairs(connections, host_target(host, request.target), request.owner,
                                    pairs, error))
            return false;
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

/* Targets with the same number share slices, and with that their readings of the truth. */
static size_t lane_number(Host *host, const Target *target)
{
    if (host_retry_at(host, target) > 0 || (target->slow && !target->scans))
        return 2 + target->index;
    return target->scans;
}

/* When a slice may next be drawn from it. An endless engine has one at a time for each lane, and
 * keeps a worker for the quick one. */
static double lane_opens_at(const Engine *engine, const Target *target)
{
    Host *host = engine->host;
    const Lane *lane = &engine->lanes[target->index];
    bool full =
        target->slow && engine->running > 0 && engine->running + 1 >= engine->limits.workers;
    if (host->endless && (lane->running > 0 || full))
        return INFINITY;
    return fmax(lane->rest_until, host_retry_at(host, target));
}

static size_t slice_size(const Engine *engine, const Slice *slice, bool scans)
{
    const EngineLimits *limits = &engine->limits;
    uint64_t waiting = 0;
    for (size_t i = 0; i < host_targets(engine->host); i++)
        waiting += queue_length(engine->queue, i);
    size_t shared = engine->host->endless ? SLICE_SUSPECTS : waiting / limits->workers + 1;
    size_t fitting = limits->memory / 2 / limits->workers /
                         (BYTES_IN_A_SLICE + COPIES_OF_A_ROW * limits->row_bytes) +
                     1;
    size_t size = scans ? MOST_SUSPECTS_A_SCAN : CLAMP(shared, SLICE_SUSPECTS / 4, SLICE_SUSPECTS);
    bool paced = slice->writes > 0 && (!scans || engine->host->schema->config->write_rate);
    return MIN(MIN(size, fitting), paced ? limits->most_writes : SIZE_MAX);
}

static void reserve_members(Engine *engine, Slot *slot, Entry *entry)
{
    /* As held, as read, and as copied. */
    size_t bytes = ((size_t)MAX(slot->suspect.want, 0) + 64) * 4 * sizeof(uint32_t);
    if (slot->log.moving && !slot->reserved && bytes <= engine->member_room)
        engine->member_room -= slot->reserved = bytes;
    if (slot->reserved)
        entry->members = g_array_new(FALSE, FALSE, sizeof(uint32_t));
}

static void slot_finish(Engine *engine, Slot *slot)
{
    engine->member_room += slot->reserved;
    queue_finish(engine->queue, slot);
}

/* Adds a suspect that is due to the slice, or puts it back for later. */
static bool slice_consider(Engine *engine, Slice *slice, Slot *slot, double now, GError **error)
{
    Host *host = engine->host;
    const Suspect *suspect = &slot->suspect;
    Target *target = host_target(host, suspect->target);
    if (host->tallies[target->index].failed) {
        suspect_leave(host, suspect, NULL);
        slot_finish(engine, slot);
        return true;
    }
    bool permitted =
        !engine->unjudged && now >= engine->turn_at && !(engine->held >> target->index & 1);
    bool written = suspect->state == SUSPECT_WRITTEN;
    double settles =
        suspect->state == SUSPECT_DIFFERS ? engine_settles_at(engine, slot, now) : INFINITY;
    /* The watch takes no turn until a look has shown that it needs one. */
    bool writes = written ? now >= engine->turn_at
                          : permitted && settles <= now && (slot->ready || !host->endless);
    bool wants_look = slot->ready || (settles <= now && !slot->backs_off);
    if (slot->look_at > now && !(wants_look && (writes || (host->endless && !slot->ready)))) {
        double blocked = wants_look ? now + LONGEST_DELAY : INFINITY;
        return queue_put(engine->queue, slot,
                         fmin(slot->look_at, settles > now ? fmin(settles, blocked) : blocked),
                         error);
    }
    Case each = {
        .item = {.entry = {.target = target, .pair = suspect->pair, .crowded = suspect->crowded},
                 .was_locked = suspect->state == SUSPECT_UNREADABLE},
        .slot = slot,
        .image_before = slot->image ? bytes_in(slot->image) : (Bytes){0},
        .may_correct = writes && !written,
        .decision.action = ACTION_LOOK_AGAIN};
    reserve_members(engine, slot, &each.item.entry);
    g_array_append_val(slice->cases, each);
    slice->writes += writes && host->writes;
    return true;
}

/* The line among `lane` whose first suspect comes first; -1 if all are empty. */
static int first_line(const Engine *engine, uint64_t lane)
{
    int first = -1;
    for (size_t i = 0; i < host_targets(engine->host); i++) {
        const Slot *slot = lane >> i & 1 ? queue_first(engine->queue, i) : NULL;
        if (slot && (first < 0 || slot_is_before(slot, queue_first(engine->queue, (size_t)first))))
            first = (int)i;
    }
    return first;
}

/* With no lane, it draws from the urgent line. `*next` is lowered to when more is due. */
static bool slice_fill(Engine *engine, Slice *slice, bool scans, double now, double *next,
                       GError **error)
{
    size_t weight = 0, owners = 0, sizes[2] = {0};
    User owner = NO_USER;
    Way way = ADDITION;
    for (;;) {
        int line = slice->lane ? first_line(engine, slice->lane) : QUEUE_URGENT;
        const Slot *slot = line < 0 ? NULL : queue_first(engine->queue, (size_t)line);
        if (!slot || slot->due > now) {
            *next = fmin(*next, slot ? slot->due : INFINITY);
            return true;
        }
        size_t *most = &sizes[slice->writes > 0];
        *most = *most ? *most : slice_size(engine, slice, scans);
        bool new_owner = slot->suspect.pair.owner != owner;
        /* A huge owner is cut too, but never between the last addition and the first removal: a key
         * that is emptied first would lose its TTL. */
        if (new_owner
                ? weight >= *most * 2 || (!scans && owners >= engine->host->schema->config->slice)
                : weight >= *most * 3 && slot->planned_way == way)
            return true;
        guint before = slice->cases->len;
        Suspect suspect = slot->suspect;
        way = slot->planned_way;
        if (!slice_consider(engine, slice, queue_take(engine->queue, (size_t)line), now, error))
            return false;
        if (slice->cases->len > before) {
            owners += new_owner;
            owner = suspect.pair.owner;
            weight += suspect.crowded && !scans ? 1 : 2;
        }
    }
}

/* Each target in turn is the first to be asked. */
static bool slice_draw(Engine *engine, Slice *slice, double now, double *next, GError **error)
{
    Host *host = engine->host;
    size_t targets = host_targets(host);
    if (!slice_fill(engine, slice, false, now, next, error))
        return false;
    for (size_t turn = 0; slice->cases->len == 0 && turn < targets; turn++) {
        Target *target = host_target(host, engine->next_lane++ % targets);
        double opens = lane_opens_at(engine, target);
        if (opens > now) {
            *next = fmin(*next, opens);
            continue;
        }
        slice->lane = UINT64_C(1) << target->index;
        if (!host->tallies[target->index].failed)
            *next = fmin(*next, engine_take_witnesses(engine, target, slice, now));
        if (slice->cases->len > 0)
            break;
        size_t number = lane_number(host, target);
        for (size_t i = 0; i < targets; i++)
            if (lane_number(host, host_target(host, i)) == number &&
                lane_opens_at(engine, host_target(host, i)) <= now)
                slice->lane |= UINT64_C(1) << i;
        if (!slice_fill(engine, slice, target->scans, now, next, error))
            return false;
    }
    return true;
}

static void slice_count(Engine *engine, const Slice *slice, unsigned sign)
{
    engine->running += sign;
    engine->writing += slice->writes ? sign : 0;
    for (size_t i = 0; i < host_targets(engine->host); i++)
        engine->lanes[i].running += slice->lane >> i & 1 ? sign : 0;
}

static void slice_free(Slice *slice)
{
    for (size_t i = 0; i < slice->cases->len; i++)
        g_clear_pointer(&g_array_index(slice->cases, Case, i).item.entry.members, g_array_unref);
    g_array_unref(slice->cases);
    g_clear_pointer(&slice->storage, g_string_chunk_free);
    g_clear_error(&slice->obstacle);
    g_free(slice);
}

static bool engine_take(Engine *engine, Slice **taken, double *delay, GError **error)
{
    Host *host = engine->host;
    WITH_LOCK(&engine->mutex);
    double now = engine_now(engine), next = now + LONGEST_DELAY;
    if (!queue_admit(engine->queue, now, error))
        return false;
    if (!host->endless)
        engine->unjudged |= queue_plan_grew(engine->queue);
    if (engine->unjudged && engine_plan_is_confirmed(engine)) {
        *delay = 0;
        return true;
    }
    Slice *slice = g_new(Slice, 1);
    *slice = (Slice){.host = host,
                     .owners = engine->owners,
                     .recent = engine->recent,
                     .cases = g_array_new(FALSE, FALSE, sizeof(Case))};
    for (size_t i = 0; i < host_targets(host); i++)
        slice->rules[i] = engine_rules(engine, host_target(host, i));
    bool ok = slice_draw(engine, slice, now, &next, error);
    *delay = queue_can_admit(engine->queue, now) ? 0 : fmax(next - now, 0);
    if (slice->cases->len == 0) {
        slice_free(slice);
        return ok;
    }
    slice_count(engine, slice, 1);
    *taken = slice;
    return ok;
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

static bool case_return(Engine *engine, const Slice *slice, const Case *each, double now,
                        GError **error)
{
    Slot *slot = each->slot;
    Action action = each->decision.action;
    if (!slot) {
        engine_return_witness(engine, each, now);
        return true;
    }
    if (each->futile && engine->host->endless)
        *pair_map_at(engine->lanes[slot->suspect.target].futile, slot->suspect.pair) = 1;
    if (action == ACTION_FINISH) {
        slot_finish(engine, slot);
        return true;
    }
    GString *image =
        slot->suspect.state == SUSPECT_WRITTEN && each->image_before.data
            ? g_string_new_len(each->image_before.data, (gssize)each->image_before.length)
            : NULL;
    g_clear_pointer(&slot->image, bytes_free_string);
    slot->image = image;
    /* What the guard allowed for it has been used up. */
    engine->unjudged |= each->item.entry.made || each->item.doubtful;
    bool was_ready = slot->ready;
    slot->ready =
        slice->obstacle ? was_ready : action == ACTION_CORRECT || action == ACTION_TAKE_BACK;
    /* After a write that the guard stopped at the last moment, too. */
    engine->unjudged |=
        engine->host->endless && slot->ready && (!was_ready || slice->writes) && !slice->obstacle;
    engine_plan_look(engine, slot, slot->ready ? ACTION_CORRECT : action, now, slice->chance);
    if (each->item.unanswered)
        slot->look_at = fmax(slot->look_at, host_retry_at(engine->host, each->item.entry.target));
    bool waits = slot->suspect.state == SUSPECT_DIFFERS && !slot->backs_off;
    double due = slot->ready
                     ? now
                     : fmin(slot->look_at, waits ? engine_settles_at(engine, slot, now) : INFINITY);
    return queue_put(engine->queue, slot, due, error);
}

static bool slice_return(Engine *engine, Slice *slice, GError **error)
{
    Host *host = engine->host;
    WITH_LOCK(&engine->mutex);
    double now = engine_now(engine);
    bool ok = true;
    for (size_t i = 0; i < slice->cases->len; i++)
        ok &= case_return(engine, slice, &g_array_index(slice->cases, Case, i), now,
                          ok ? error : NULL);
    for (size_t i = 0; i < host_targets(host); i++) {
        for (Way way = 0; way < WAYS; way++)
            engine->written.amounts[i][way] += slice->written.amounts[i][way];
        /* Slow work gets a tenth of the time; half, rather than fall too far behind. */
        bool pressed = queue_length(engine->queue, i) > host->schema->config->watch_queue / 4;
        if (host->endless && (slice->lane >> i & 1) && host_target(host, i)->slow)
            engine->lanes[i].rest_until = now + (now - slice->began) * (pressed ? 1 : 9);
    }
    if (slice->obstacle)
        engine->turn_at = now + TURN_WAIT;
    if (slice->writes && !engine->held) {
        g_free(engine->obstacle);
        engine->obstacle = slice->obstacle ? g_strdup(slice->obstacle->message) : NULL;
        engine->obstacle_kind = OBSTACLE_TURN;
    }
    slice_count(engine, slice, UINT_MAX);
    return ok;
}

bool engine_perform(Engine *engine, Slice *slice, Connections *connections, GError **error)
{
    slice->began = engine_now(engine);
    slice->chance = engine->host->ops->chance(engine->host);
    slice->storage = g_string_chunk_new(65536);
    for (size_t i = 0; i < slice->cases->len; i++)
        g_array_index(slice->cases, Case, i).item.unanswered = true;
    bool ok = !connections || slice_perform(slice, connections, error);
    ok = slice_return(engine, slice, ok ? error : NULL) && ok;
    slice_free(slice);
    return ok;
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

void engine_abandon(Engine *engine, bool all)
{
    WITH_LOCK(&engine->mutex);
    queue_drain(engine->queue, abandon, &(Abandoning){engine->host, all}, NULL);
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
