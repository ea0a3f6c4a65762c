#include "engine/pace.h"

#include <math.h>

#include "config/config.h"

enum {
    LEAST_TO_OVERTAKE = 20,
    /* Writes that were lost in a burst never arrive. It takes many later ones to tell that from one
     * partition of a queue that has stopped. */
    ENOUGH_AFTER_A_BURST = 100,
    LEAST_UNCLEAR = 10,
    LEAST_TO_DOUBT_QUIET = 10,
    FAR_BEHIND_SECONDS = 15,
    /* Of the witnesses offered at one time; fewer while many are pending, since each costs looks.
     * Most follows make no friends, but each one moves a counter, which costs a count. */
    PAIRS_TAKEN = 80,
    COUNTERS_TAKEN = 20,
    TAKEN_WHILE_BEHIND = 2,
    MANY_PENDING = 40,
};

void pace_init(Pace *pace)
{
    *pace = (Pace){.quiet_from = INFINITY,
                   .quiet_until = -INFINITY,
                   .witnesses = g_array_new(FALSE, FALSE, sizeof(Witness)),
                   .held = pair_filter_new(0),
                   .overtaken_until = -INFINITY,
                   .settled_until = -INFINITY};
}

void pace_set_held(Pace *pace, PairFilter *held)
{
    g_free(pace->held);
    pace->held = held;
}

void pace_clear(Pace *pace)
{
    g_array_unref(pace->witnesses);
    g_free(pace->held);
}

static Witness *witness_at(const Pace *pace, size_t place)
{
    return &g_array_index(pace->witnesses, Witness, place);
}

Witness *pace_witness(const Pace *pace, uint64_t number)
{
    bool kept = number >= pace->dropped && number - pace->dropped < pace->witnesses->len;
    return kept ? witness_at(pace, number - pace->dropped) : NULL;
}

static bool shows_pace(const Witness *witness)
{
    return witness->state != WITNESS_IRRELEVANT && !witness->earlier;
}

/* One that had arrived at its first look was never late. */
static bool was_prompt(const Witness *witness)
{
    return witness->state == WITNESS_ARRIVED && !witness->version;
}

static void discount_held(const Pace *pace)
{
    for (size_t i = 0; i < pace->witnesses->len; i++) {
        Witness *witness = witness_at(pace, i);
        if (was_prompt(witness) && !witness->earlier &&
            pair_filter_may_have(pace->held, held_key(witness->pair, witness->have)))
            witness->state = WITNESS_IRRELEVANT;
    }
}

static bool has_arrived(const Witness *witness, double now)
{
    return shows_pace(witness) && witness->state == WITNESS_ARRIVED &&
           witness->arrived <= now - PACE_MARGIN;
}

/* Whether nine in ten have arrived, of some `least` or more witnesses in a row from `first`. */
static bool overtakes(const Pace *pace, size_t first, unsigned least, unsigned most, double now)
{
    unsigned count = 0, arrived = 0;
    for (size_t i = first; i < pace->witnesses->len && count < most; i++) {
        count += shows_pace(witness_at(pace, i));
        arrived += has_arrived(witness_at(pace, i), now);
        if (count >= least && arrived * 10 >= count * 9)
            return true;
    }
    return false;
}

static void find_overtaken(Pace *pace, double now)
{
    size_t passed = 0;
    for (size_t i = 0; i < pace->witnesses->len; i++)
        if (i == passed ? overtakes(pace, i, LEAST_TO_OVERTAKE, G_MAXUINT, now)
                        : i % 10 == 0 &&
                              overtakes(pace, i, ENOUGH_AFTER_A_BURST, ENOUGH_AFTER_A_BURST, now))
            passed = i + 1;
    if (passed > 0)
        pace->overtaken_until = fmax(pace->overtaken_until, witness_at(pace, passed - 1)->after);
}

static bool is_behind(const Pace *pace, double seconds, double now)
{
    unsigned count = 0, arrived = 0, unclear = 0;
    for (size_t i = 0; i < pace->witnesses->len; i++) {
        const Witness *witness = witness_at(pace, i);
        if (!shows_pace(witness) || witness->after > now - seconds)
            continue;
        count++;
        arrived += was_prompt(witness) || has_arrived(witness, now);
        unclear += witness->state == WITNESS_UNCLEAR;
    }
    return (count - arrived - unclear) * 10 > count ||
           (unclear >= LEAST_UNCLEAR && arrived * 10 < count);
}

/* MariaDB dates a change from the start of its transaction, so an import that has only just been
 * committed looks old. But its follows are the newest, and they have not arrived. */
static bool doubts_quiet(const Pace *pace)
{
    unsigned count = 0, arrived = 0;
    for (size_t i = 0; i < pace->witnesses->len; i++) {
        const Witness *witness = witness_at(pace, i);
        if (!witness->earlier || witness->state == WITNESS_IRRELEVANT)
            continue;
        if (witness->state == WITNESS_PENDING && !witness->version)
            return true; /* until it has been looked at */
        count++;
        arrived += witness->state == WITNESS_ARRIVED;
    }
    return count >= LEAST_TO_DOUBT_QUIET && arrived * 2 < count;
}

void pace_update(Pace *pace, double now)
{
    if (pace->settle != CONFIG_AUTO) {
        pace->longest_wait = pace->settle;
        pace->settled_until = now - pace->settle;
        return;
    }
    discount_held(pace);
    find_overtaken(pace, now);
    double usual = fmax(PACE_USUAL_WAIT, pace->lag);
    bool seen_behind = !pace->empty && is_behind(pace, PACE_MARGIN, now);
    pace->far_behind = seen_behind && is_behind(pace, FAR_BEHIND_SECONDS, now);
    pace->behind = seen_behind || (pace->was_behind && isinf(pace->overtaken_until));
    pace->quiet = !pace->behind && pace->quiet_until - pace->quiet_from >= usual &&
                  (pace->empty || !doubts_quiet(pace));
    pace->longest_wait = pace->empty ? PACE_MARGIN : pace->behind ? PACE_LONGEST_WAIT : usual;
    double until = fmax(now - pace->longest_wait, fmin(pace->overtaken_until, now - pace->lag));
    if (pace->quiet)
        until = fmax(until, pace->quiet_until - (pace->leads ? PACE_MARGIN : 0));
    pace->settled_until = fmax(pace->settled_until, until);

    /* Our own repair must not pass for the arrival of a witness. */
    guint done = 0;
    while (done < pace->witnesses->len && witness_at(pace, done)->after <= pace->settled_until)
        done++;
    if (done > 0)
        g_array_remove_range(pace->witnesses, 0, done);
    pace->dropped += done;
}

void pace_add_witnesses(Pace *pace, const GArray *pairs, bool arrived, double after, double now)
{
    g_autoptr(PairMap) known = pair_map_new(pace->witnesses->len);
    unsigned pending = 0;
    for (size_t i = 0; i < pace->witnesses->len; i++) {
        pending += witness_at(pace, i)->state == WITNESS_PENDING;
        *pair_map_at(known, witness_at(pace, i)->pair) = 1;
    }
    bool counters = pairs->len > 0 && g_array_index(pairs, Pair, 0).member == NO_USER;
    unsigned room = pending >= MANY_PENDING ? TAKEN_WHILE_BEHIND
                    : counters              ? COUNTERS_TAKEN
                                            : PAIRS_TAKEN;
    for (size_t i = 0; room > 0 && i < pairs->len; i++) {
        Witness witness = {.pair = g_array_index(pairs, Pair, i),
                           .state = arrived ? WITNESS_ARRIVED : WITNESS_PENDING,
                           .earlier = isnan(after),
                           .after = fmin(after, now),
                           .look_at = now,
                           .arrived = now};
        if (!arrived && (*pair_map_at(known, witness.pair))++ > 0)
            continue;
        g_array_append_val(pace->witnesses, witness);
        room--;
    }
}

void witness_observe(Witness *witness, bool relevant, int64_t have, int64_t want, uint32_t version,
                     double now)
{
    if (!relevant) {
        witness->state = WITNESS_IRRELEVANT;
    } else if (witness->version && version != witness->version) {
        if (have == want || have != witness->have)
            witness->state = WITNESS_UNCLEAR;
    } else if (have == want) {
        witness->state = WITNESS_ARRIVED;
        witness->arrived = now;
        witness->have = have;
    } else {
        witness->version = version;
        witness->have = have;
    }
}
