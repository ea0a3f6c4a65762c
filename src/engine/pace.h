/* How far the application has got with its own writes to one target. It is told the time, and does
 * no I/O.
 *
 * A fixed `settle` says so outright. With `auto`, witnesses tell: later follows, which should show
 * in the target. A difference has been overtaken once nine in ten of those just after it have
 * arrived, and five more seconds have passed. With too few witnesses it waits a minute, unless the
 * truth has been quiet for that long already and its newest follows have mostly arrived. If later
 * ones are not arriving, the target is behind, and it waits ten minutes.
 *
 * A follow that only cancels an unfollow finds the target right, however far behind that is. So a
 * witness shows nothing if the target is known to have held the same before. */
#pragma once

#include "graph/pairs.h"

constexpr double PACE_MARGIN = 5.0;
constexpr int PACE_USUAL_WAIT = 60;
constexpr int PACE_LONGEST_WAIT = 600;

typedef enum {
    WITNESS_PENDING,
    WITNESS_ARRIVED,
    WITNESS_UNCLEAR,   /* a counter that moved on before it was seen to be right */
    WITNESS_IRRELEVANT /* that follow puts nothing in this target */
} WitnessState;

typedef struct {
    Pair pair;
    WitnessState state;
    bool earlier; /* it was among the newest when the waiting began, so it overtakes nothing */
    double after; /* the follow was made no earlier */
    double look_at, arrived;
    uint32_t version; /* of its truth at the first look, or 0 */
    int64_t have;
} Witness;

typedef struct {
    double settle;   /* or CONFIG_AUTO */
    double lag;      /* that the application has been seen to have */
    bool was_behind; /* of late, as some run saw it; that stands until witnesses overtake */
    bool empty;      /* the target holds nothing, so nobody writes to it */
    bool leads; /* it may be written before the truth, so even a quiet truth leaves the five seconds
                 */

    double quiet_from, quiet_until; /* the truth did not change between these */
    GArray *witnesses;              /* oldest first */
    uint64_t dropped;               /* from the front of those */
    PairFilter *held;               /* before their follows, by held_key */
    double overtaken_until;

    /* From pace_update. */
    double settled_until; /* the application's writes for changes up to then have landed */
    double longest_wait;
    bool behind, quiet;
    bool far_behind; /* by more than the few seconds that many applications always are */
} Pace;

/* A counter's value stands for the member, as in a load's edges. */
static inline Pair held_key(Pair pair, int64_t have)
{
    return (Pair){pair.owner, pair.member == NO_USER ? (User)have : pair.member};
}

/* Set the first five fields afterwards. */
void pace_init(Pace *pace);
void pace_clear(Pace *pace);
void pace_update(Pace *pace, double now);

/* Takes `held` over, in place of what it knew. */
void pace_set_held(Pace *pace, PairFilter *held);

/* Takes some of `pairs`, whose follows were made after that time; NAN if nobody knows when. They
 * need no look if the log has shown that they `arrived`. */
void pace_add_witnesses(Pace *pace, const GArray *pairs, bool arrived, double after, double now);

/* A witness is numbered by its place plus `dropped`. NULL once it is of no more use. */
Witness *pace_witness(const Pace *pace, uint64_t number);

/* `relevant`: the target would be wrong without anything for it. */
void witness_observe(Witness *witness, bool relevant, int64_t have, int64_t want, uint32_t version,
                     double now);
