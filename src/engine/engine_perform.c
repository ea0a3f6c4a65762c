/* Performing a slice, and putting its suspects back. */
#include <math.h>

#include "base/thread.h"
#include "engine/engine_private.h"

constexpr double TURN_WAIT = 1.0;
constexpr double LONGEST_WRITING = 0.25;

/* If the application changes a pair after our look, our wrong write stands in its way until the
 * slice ends. So slices begin small, and grow only while they are quick. */
static void resize_writes(Engine *engine, size_t writes, double seconds)
{
    size_t size = engine->quick_writes;
    if (seconds > LONGEST_WRITING)
        size = (size_t)((double)MIN(size, writes) * LONGEST_WRITING / seconds);
    else if (writes >= size && seconds * 2 <= LONGEST_WRITING)
        size *= 2;
    engine->quick_writes = CLAMP(size, (size_t)FEWEST_WRITES, (size_t)SLICE_SUSPECTS);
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
    if (each->met_by_truth)
        pair_filter_add(engine->lanes[slot->suspect.target].pace.held,
                        held_key(slot->suspect.pair, each->seen.have));
    if (each->futile && engine->host->endless)
        *pair_map_at(engine->lanes[slot->suspect.target].futile, slot->suspect.pair) = 1;
    if (action == ACTION_FINISH) {
        engine_finish_slot(engine, slot);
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
        for (size_t part = 0; part < PLAN_PARTS; part++)
            engine->written.amounts[i][part] += slice->written.amounts[i][part];
        /* Slow work gets a tenth of the time; half, rather than fall too far behind, or where only
         * lost writes cause any. */
        bool pressed = queue_length(engine->queue, i) > host->schema->config->watch_queue / 4 ||
                       lane_changes_together(&engine->lanes[i]);
        if (host->endless && (slice->lane >> i & 1) && host_target(host, i)->slow)
            engine->lanes[i].rest_until = now + (now - slice->began) * (pressed ? 1 : 9);
    }
    if (slice->obstacle)
        engine->turn_at = now + TURN_WAIT;
    else if (slice->writes)
        resize_writes(engine, slice->writes, now - slice->began);
    if (slice->writes && !engine->held) {
        g_free(engine->obstacle);
        engine->obstacle = slice->obstacle ? g_strdup(slice->obstacle->message) : NULL;
        engine->obstacle_kind = OBSTACLE_TURN;
    }
    engine_count_slice(engine, slice, -1);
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
    engine_free_slice(slice);
    return ok;
}
