/* How long a difference waits, and when it is looked at meanwhile. */
#include <math.h>

#include "base/text.h"
#include "base/thread.h"
#include "engine/engine_private.h"

/* A busy counter passes through the same values again and again, so it is always watched a while.
 */
constexpr double LEAST_COUNTER_WINDOW = 0.1;
constexpr double ASK_SECONDS = 0.5;
constexpr double POLL_SECONDS = 0.25;
constexpr int CLOCK_SLACK = 3;    /* the server tells whole seconds */
constexpr double LOG_SLACK = 1.0; /* for its way to us; with `auto`, PACE_MARGIN covers that */
constexpr int MOVING_SAMPLES = 16;

enum {
    REMEMBER_EVERY_SECONDS = 30,
    MOST_TO_CONFIRM = 100000,
    MOST_TO_LOOK_AT_EARLY = 5000,
};

static double settle_of(const Engine *engine, const Target *target)
{
    double settle = engine->host->schema->config->settle;
    return settle != CONFIG_AUTO && target->accumulates ? fmax(settle, LEAST_COUNTER_WINDOW)
                                                        : settle;
}

static bool may_lead(const Target *target)
{
    return (target->remote || target->sharded) && target->accumulates;
}

bool engine_start(Engine *engine, GError **error)
{
    Host *host = engine->host;
    if (!guard_load(&engine->guard, &(Plan){}, error))
        return false;
    WITH_LOCK(&engine->mutex);
    for (size_t i = 0; i < host_targets(host); i++) {
        engine->lanes[i].pace.settle = settle_of(engine, host_target(host, i));
        /* Counters that were flushed may still have increments on their way. */
        engine->lanes[i].pace.empty =
            host_found_empty(host, i) &&
            !(host_target(host, i)->accumulates && engine->guard.targets[i].profile.size > 0);
        engine->lanes[i].pace.leads = may_lead(host_target(host, i));
    }
    /* Some of what a scan found was only the application at work, which the guard must not count.
     * Among very many, that is too little to matter. */
    bool confirms =
        host->schema->config->settle != 0 && queue_total(engine->queue) <= MOST_TO_CONFIRM;
    return !confirms || queue_hurry(engine->queue, true, error);
}

static bool engine_waits_on(Engine *engine, const Relation *relation)
{
    WITH_LOCK(&engine->mutex);
    for (size_t i = 0; engine->admitted && i < host_targets(engine->host); i++)
        if (target_relation(host_target(engine->host, i)) == relation &&
            queue_length(engine->queue, i) > 0)
            return true;
    return false;
}

/* A follow that is not returned changes nobody's friends. A counter of friends that is right after
 * it would pass for one that the application has reached. */
static bool needs_returned_follows(const Target *target)
{
    return target->accumulates && !target->scans && target->meaning.holds == HOLDS_FRIENDS;
}

static bool ask_about_truth(Engine *engine, Connections *connections, const Relation *relation,
                            GError **error)
{
    Host *host = engine->host;
    TruthNews *news = &engine->news[relation->index];
    double now = engine_now(engine), after = news->asked, quiet = 0;
    g_autoptr(GArray) follows = pairs_new();
    if (!host->ops->connect(connections, error) ||
        !host->ops->later_follows(host, connections, relation, follows, error))
        return false;
    /* At the first asking, nobody knows how old those are. */
    if ((isnan(after) || follows->len == 0) &&
        !host->ops->quiet_seconds(connections, relation, &quiet, error))
        return false;
    if (isnan(after) && quiet < PACE_MARGIN)
        g_array_set_size(follows, 0);
    bool wanted = false;
    for (size_t i = 0; i < host_targets(host); i++)
        wanted |= target_relation(host_target(host, i)) == relation &&
                  needs_returned_follows(host_target(host, i));
    g_autoptr(GArray) returned = pairs_new();
    if (wanted && follows->len > 0 &&
        !host->ops->returned_follows(connections, relation, follows, returned, error))
        return false;
    news->asked = now;
    WITH_LOCK(&engine->mutex);
    /* A new date means a commit since the last asking, however old that date is. */
    double changed = engine_now(engine) - quiet;
    if (!isnan(after) && fabs(changed - news->said_changed) > CLOCK_SLACK)
        news->seen_changed = now;
    news->said_changed = changed;
    for (size_t i = 0; i < host_targets(host); i++) {
        const Target *target = host_target(host, i);
        if (target_relation(target) != relation)
            continue;
        Pace *pace = &engine->lanes[i].pace;
        pace->quiet_from = fmax(changed, news->seen_changed);
        pace->quiet_until = now;
        if (queue_length(engine->queue, i) == 0 || target->scans)
            continue;
        g_autoptr(GArray) pairs = pairs_new();
        const GArray *shown = needs_returned_follows(target) ? returned : follows;
        for (size_t j = shown->len; j-- > 0;) {
            Pair entries[2];
            g_array_append_vals(
                pairs, entries,
                (guint)target_entries_of(target, g_array_index(shown, Pair, j), entries));
        }
        pace_add_witnesses(pace, pairs, lane_changes_together(&engine->lanes[i]), after, now);
    }
    return true;
}

/* Returns a bit for each target that is seen to be far behind. */
static uint64_t update_paces(Engine *engine, const bool *relations_asked)
{
    Host *host = engine->host;
    uint64_t behind = 0;
    WITH_LOCK(&engine->mutex);
    double now = engine_now(engine);
    for (size_t i = 0; i < host_targets(host); i++) {
        bool asked = relations_asked[target_relation(host_target(host, i))->index];
        const Profile *profile = &engine->guard.targets[i].profile;
        Pace *pace = &engine->lanes[i].pace;
        pace->lag = (double)profile->lag;
        pace->was_behind = profile->behind_until > host->ops->wall(host);
        if (asked || pace->settle != CONFIG_AUTO)
            pace_update(pace, now);
        if (queue_length(engine->queue, i) == 0)
            continue;
        if (asked && pace->behind && (pace->far_behind || pace->was_behind))
            notes_add(host->schema->notes, host_target(host, i)->name, NULL,
                      "the application was behind with its own writes here, so the repair waited");
        behind |= (uint64_t)pace->far_behind << i;
    }
    return behind;
}

/* The watch, or another run, may see later follows that we do not. */
static bool recall_behind(Engine *engine, size_t target, GError **error)
{
    Host *host = engine->host;
    Profile stored;
    if (!profile_read(host->state, host_target(host, target)->name, 0, &stored, NULL, error))
        return false;
    engine->guard.targets[target].profile.behind_until = stored.behind_until;
    return true;
}

static bool remember_behind(Engine *engine, size_t target, bool behind, GError **error)
{
    Host *host = engine->host;
    int64_t *said = &engine->said_behind_until[target];
    int64_t until = behind ? host->ops->wall(host) + PACE_LONGEST_WAIT : 0;
    if (!host->state || (behind ? until < *said + REMEMBER_EVERY_SECONDS : !*said))
        return true;
    *said = engine->guard.targets[target].profile.behind_until = until;
    return profile_set_behind(host->state, host_target(host, target)->name, until, error);
}

bool engine_follow_application(Engine *engine, Connections *connections, GError **error)
{
    Host *host = engine->host;
    double now = engine_now(engine);
    bool asks[MOST_RELATIONS] = {};
    for (size_t i = 0;
         host->schema->config->settle == CONFIG_AUTO && i < host->schema->relations->len; i++) {
        const Relation *relation = schema_relation_at(host->schema, i);
        if (now < engine->news[i].asked + ASK_SECONDS)
            continue;
        asks[i] = engine_waits_on(engine, relation);
        if (!asks[i])
            engine->news[i].asked = NAN;
        else if (!ask_about_truth(engine, connections, relation, error))
            return false;
    }
    for (size_t i = 0; host->state && i < host_targets(host); i++)
        if (asks[target_relation(host_target(host, i))->index] && !recall_behind(engine, i, error))
            return false;
    uint64_t behind = update_paces(engine, asks);
    for (size_t i = 0; i < host_targets(host); i++)
        if (!remember_behind(engine, i, behind >> i & 1, error))
            return false;
    return true;
}

static unsigned still_samples(const Engine *engine, const Target *target)
{
    if (engine->lanes[target->index].pace.quiet || engine->host->schema->config->settle == 0)
        return 2;
    return target->scans ? 3 : 4;
}

Rules engine_rules(const Engine *engine, const Target *target)
{
    const Host *host = engine->host;
    const Pace *pace = &engine->lanes[target->index].pace;
    double settle = host->schema->config->settle;
    /* Enough for a pair to be unlocked, settle, lose a race and settle again. */
    double patience = 3 * (settle == CONFIG_AUTO ? PACE_MARGIN : settle) + 4;
    double log_delay =
        engine_now(engine) - engine->log_read_at + (settle == CONFIG_AUTO ? 0 : LOG_SLACK);
    return (Rules){.settled_until = pace->settled_until,
                   .logged_until = pace->settled_until - log_delay,
                   .patience = host->endless ? INFINITY : patience,
                   .samples = still_samples(engine, target),
                   .accumulates = target->accumulates,
                   .together = lane_changes_together(&engine->lanes[target->index]),
                   .may_lead = pace->leads,
                   .sole_look = host->endless && target->remote,
                   .writes_logged = host->endless && !target->remote};
}

double engine_settles_at(const Engine *engine, const Slot *slot, double now)
{
    const Pace *pace = &engine->lanes[slot->suspect.target].pace;
    if (slot->suspect.since <= pace->settled_until)
        return now;
    return pace->settle == CONFIG_AUTO ? now + POLL_SECONDS
                                       : fmax(slot->suspect.since + pace->settle, now) + 1e-4;
}

/* At uneven times, so that no rhythm of the application hides between them. How often depends on
 * this counter alone. */
static double next_sample(Engine *engine, const Slot *slot, double now, double chance)
{
    Host *host = engine->host;
    const Pace *pace = &engine->lanes[slot->suspect.target].pace;
    bool fixed = pace->settle != CONFIG_AUTO, moving = slot->log.moving;
    unsigned samples = still_samples(engine, host_target(host, slot->suspect.target));
    double waited = slot->suspect.since <= pace->settled_until ? 0 : now - slot->suspect.since;
    double window = fixed ? pace->settle : fmax(PACE_MARGIN, waited);
    double gap = slot->suspect.state == SUSPECT_NEW        ? fmin(window / MOVING_SAMPLES, 0.1)
                 : moving || (pace->quiet && !pace->leads) ? window / MOVING_SAMPLES
                                                           : window / (samples - 1);
    /* The log stands in for the samples between the first and the last. */
    if (slot->suspect.state == SUSPECT_DIFFERS && !moving &&
        lane_changes_together(&engine->lanes[slot->suspect.target]))
        return slot->suspect.since <= pace->settled_until
                   ? now + fmax(window / MOVING_SAMPLES, POLL_SECONDS)
                   : INFINITY;
    double at = now + gap * (moving ? 0.5 + chance : 1 - chance / 4);
    double still = slot->log.window.stirred + pace->settle + 1e-4;
    if (!fixed || still <= now || slot->suspect.state == SUSPECT_NEW)
        return at;
    /* The last sample of one that stands still comes just as it has settled. */
    bool last = !moving && slot->log.window.still_samples + 1 >= samples;
    return last ? still : fmin(at, still);
}

void engine_plan_look(Engine *engine, Slot *slot, Action action, double now, double chance)
{
    Host *host = engine->host;
    const Target *target = host_target(host, slot->suspect.target);
    /* A counter's look as it settles is only one of its samples. */
    slot->backs_off = action == ACTION_LOOK_AGAIN ||
                      (target->accumulates &&
                       slot->suspect.since <= engine->lanes[target->index].pace.settled_until);
    if (action == ACTION_LOOK_AGAIN) {
        double longest = host->endless || target->scans ? 1 : 0.2;
        slot->look_at = now + fmin(ldexp(0.002, (int)MIN(slot->log.setbacks, 10)), longest);
    } else if (action != ACTION_WAIT) {
        slot->look_at = INFINITY;
    } else if (target->accumulates) {
        slot->look_at = next_sample(engine, slot, now, chance);
    } else {
        /* Early looks end the wait if the application's write lands, and notice it changing its
         * mind. */
        bool early = !host->endless && !target->scans &&
                     queue_length(engine->queue, target->index) <= MOST_TO_LOOK_AT_EARLY;
        slot->look_at = early ? now + CLAMP((now - slot->suspect.since) / 2, 0.2, 10) : INFINITY;
    }
}

double engine_take_witnesses(Engine *engine, Target *target, Slice *slice, double now)
{
    Lane *lane = &engine->lanes[target->index];
    double next = INFINITY;
    const Witness *witness;
    for (uint64_t i = lane->pace.dropped;
         !lane->witnesses_out && (witness = pace_witness(&lane->pace, i)); i++) {
        if (witness->state != WITNESS_PENDING)
            continue;
        if (witness->look_at > now)
            next = fmin(next, witness->look_at);
        else
            g_array_append_vals(
                slice->cases,
                &(Case){.item.entry = {.target = target, .pair = witness->pair}, .witness = i}, 1);
    }
    lane->witnesses_out |= slice->cases->len > 0;
    return next;
}

void engine_return_witness(Engine *engine, const Case *each, double now)
{
    const Entry *entry = &each->item.entry;
    Lane *lane = &engine->lanes[entry->target->index];
    Witness *witness = pace_witness(&lane->pace, each->witness);
    lane->witnesses_out = false;
    if (!witness)
        return;
    witness->look_at = now + CLAMP((now - witness->after) / 16, ASK_SECONDS, PACE_MARGIN);
    if (item_was_read(&each->item))
        witness_observe(witness, entry_nearest_right(entry, 0) != 0, entry->have, entry->want,
                        entry->version, now);
}

char *engine_describe_wait(Engine *engine)
{
    Host *host = engine->host;
    WITH_LOCK(&engine->mutex);
    const Slot *longest = NULL;
    const Pace *its = NULL;
    for (size_t i = 0; i < host_targets(host); i++) {
        const Slot *slot = queue_first(engine->queue, i);
        const Pace *pace = &engine->lanes[i].pace;
        if (slot && slot->suspect.state == SUSPECT_DIFFERS && pace->longest_wait > 0 &&
            slot->suspect.since > pace->settled_until &&
            (!its || pace->longest_wait > its->longest_wait)) {
            longest = slot;
            its = pace;
        }
    }
    if (!longest)
        return NULL;
    double since = fmax(engine->lanes[longest->suspect.target].idle_until, its->settled_until);
    return g_strdup_printf(
        its->behind ? "the application is behind with its writes to %s (%s of %s%s)"
                    : "for the application's own writes to %s (%s of %s%s)",
        host_target(host, longest->suspect.target)->name,
        text_duration(floor(engine_now(engine) - since)).text,
        its->settle == CONFIG_AUTO ? "at most " : "", text_duration(its->longest_wait).text);
}
