/* Which suspects make the next slice. */
#include <math.h>

#include "base/thread.h"
#include "engine/engine_private.h"

enum {
    BYTES_IN_A_SLICE = 1024,
    COPIES_OF_A_ROW = 10, /* in a slice: as read, as an image, as journalled, and read again */
};

constexpr double LONGEST_DELAY = 0.25;

/* Targets with the same number share slices, and with that their readings of the truth. In the
 * watch, a server that hangs must not hold up another's targets. */
static size_t lane_number(Host *host, const Target *target)
{
    if (host_retry_at(host, target) > 0 || (target->slow && !target->scans) ||
        (host->endless && target->remote))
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
    size_t shared =
        engine->host->endless ? SLICE_SUSPECTS : queue_total(engine->queue) / limits->workers + 1;
    size_t fitting = limits->memory / 2 / limits->workers /
                         (BYTES_IN_A_SLICE + COPIES_OF_A_ROW * limits->row_bytes) +
                     1;
    size_t size = scans ? MOST_SUSPECTS_A_SCAN : CLAMP(shared, SLICE_SUSPECTS / 4, SLICE_SUSPECTS);
    if (slice->writes > 0 && !scans)
        size = MIN(size, engine->quick_writes);
    bool paced = slice->writes > 0 && (!scans || engine->host->schema->config->write_rate);
    return MIN(MIN(size, fitting), paced ? limits->most_writes : SIZE_MAX);
}

static void reserve_members(Engine *engine, Slot *slot, Entry *entry)
{
    /* As held, as read, and as copied. */
    size_t bytes = ((size_t)MAX(slot->suspect.want, 0) + 64) * 4 * sizeof(uint32_t);
    if (slot->log.moving && !slot->reserved && bytes <= engine->member_room)
        engine->member_room -= slot->reserved = bytes;
    if (slot->log.moving && slot->reserved)
        entry->members = g_array_new(FALSE, FALSE, sizeof(uint32_t));
}

/* Adds a suspect that is due to the slice, or puts it back for later. */
static bool slice_consider(Engine *engine, Slice *slice, Slot *slot, double now, GError **error)
{
    Host *host = engine->host;
    const Suspect *suspect = &slot->suspect;
    Target *target = host_target(host, suspect->target);
    if (host->tallies[target->index].failed) {
        suspect_leave(host, suspect, NULL);
        engine_finish_slot(engine, slot);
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
        .image_before = slot->image ? bytes_in(slot->image) : (Bytes){},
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
    size_t weight = 0, owners = 0, sizes[2] = {};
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

bool engine_take(Engine *engine, Slice **taken, double *delay, GError **error)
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
        engine_free_slice(slice);
        return ok;
    }
    engine_count_slice(engine, slice, 1);
    *taken = slice;
    return ok;
}
