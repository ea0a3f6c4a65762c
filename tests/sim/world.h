/* An application in memory, with a clock that skips ahead. It knows what it has yet to write, and
 * so what is really drift. */
#pragma once

#include "engine/host.h"

enum { MOST_USERS = 48, MOST_TARGETS = 5, RELATIONS = 2, ALONE = MOST_USERS };

typedef enum {
    KIND_TABLE,
    KIND_PAIR_TABLE,
    KIND_FEED, /* a partial table, with several rows a pair */
    KIND_FLAG,
    KIND_MIRROR,
    KIND_LAZY,
    KIND_PARTIAL,
    KIND_PAIR_KEYS,
    KIND_PARTIAL_KEYS,
    KIND_COUNTER,
    KIND_COUNTER_ROWS,      /* a row is made on first use */
    KIND_LAZY_COUNTER_ROWS, /* nobody makes a row that is absent */
    KIND_REDIS_COUNTER,
    KIND_LAZY_REDIS_COUNTER,
    KINDS
} Kind;

/* When the application's derived writes land. */
typedef enum {
    LAG_NONE,
    LAG_QUEUE,     /* `lag` seconds after the follow */
    LAG_FLUSH,     /* together, every `lag` seconds */
    LAG_OUTAGE,    /* at once, but not for the `lag` seconds from `outage` on */
    LAG_PARTITION, /* the same for one user in four */
    LAG_SOME,      /* at once, but `lag` seconds later for one in twenty writes to a counter */
} Lag;

typedef struct {
    int64_t value;
    uint32_t remark;       /* what a user has written on the row, 0 on one of ours; or a score */
    int pending;           /* the application's writes that have not landed */
    int64_t pending_value; /* the last of those, or a counter's sum of them */
    int64_t ahead;         /* what a counter has been sent for follows that are not committed yet */

    double changed, observed, written; /* when its truth last changed; when we last did each */
    double sampled;                    /* when we last observed it as a suspect, not as a witness */
    double agreed;                     /* when we last saw it agree */
    double hidden;                     /* when a follow last came and went between two samples */
    double spoiled;                    /* since when a write of ours has made it wrong, or 0 */
    uint32_t version_written;          /* of its truth, at our last repair */
    int last_write;                    /* the direction of ours */
    bool looked_at_later;              /* a later look is owed to it */
} Cell;

typedef struct {
    Target target;
    Section section;
    Kind kind;
    bool present[MOST_USERS]; /* its keys, or its counters */
    double
        outdated[MOST_USERS]; /* when we last wrote to an owner whose page is still cached; or 0 */
    uint64_t removed;         /* by unattended work, since a person last repaired */
    Cell cells[MOST_USERS][MOST_USERS + 1];
} SimTarget;

typedef struct {
    Relation relation;
    uint32_t follows[MOST_USERS][MOST_USERS]; /* row ids */
    double flipped[MOST_USERS][MOST_USERS], locked_until[MOST_USERS][MOST_USERS];
    bool begun[MOST_USERS][MOST_USERS]; /* its counters in Redis are written, and its row is not */
    double last_change;
    double share; /* of the application's changes */
} SimRelation;

typedef struct {
    double time;
    SimTarget *target; /* NULL for a follow */
    Pair pair;
    int64_t value;
    SimRelation *relation; /* of a follow */
    uint32_t score;
    uint32_t
        transaction; /* in the log: shared by a follow and the writes that land with it; or 0 */
} Event;

typedef struct {
    uint32_t seed;
    bool verbose, crashed;
    uint64_t chance;
    double now;

    User users;
    uint32_t last_id;
    uint32_t transaction; /* of the follow that is being committed, or 0 */
    SimRelation relations[RELATIONS];
    size_t target_count;
    SimTarget targets[MOST_TARGETS];

    /* The application. */
    Lag lags;
    User hot;  /* who gets half of the follows, or NO_USER */
    bool rush; /* that user gets them all, and none is withdrawn */
    double lag, outage, rate, loss, next_change, next_landing;
    double lead;           /* how long before its row a counter in Redis is written */
    GArray *pending, *log; /* of Event */

    /* Faults, as chances, and their state. */
    double locks, lost_replies, evictions, races;
    double cache_down_from, cache_down_until;
    int64_t crash_in; /* operations; negative for never */
} World;

extern World world;

double chance(void);
uint32_t below(uint32_t limit);

/* Ends the program, with the seed that replays it. */
void sim_fail(const char *format, ...) G_GNUC_PRINTF(1, 2) G_GNUC_NORETURN;
void sim_trace(const char *format, ...) G_GNUC_PRINTF(1, 2);
#define REQUIRE(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))

static inline bool is_counter(const SimTarget *target)
{
    return target->kind >= KIND_COUNTER;
}

static inline SimRelation *relation_of(const SimTarget *target)
{
    return &world.relations[target_relation(&target->target)->index];
}

/* Nobody writes to it for that owner. */
static inline bool is_uncached(const SimTarget *target, User owner)
{
    return target->target.mode == MODE_LAZY && !target->present[owner];
}

static inline Cell *cell_at(SimTarget *target, Pair pair)
{
    return &target->cells[pair.owner][pair.member == NO_USER ? ALONE : pair.member];
}

/* The first entry of a target, and the one after `pair`; the owner is NO_USER past the last. */
Pair entry_first(const SimTarget *target);
Pair entry_after(const SimTarget *target, Pair pair);
#define EACH_ENTRY(target, pair)                                                                   \
    for (Pair pair = entry_first(target); (pair).owner != NO_USER;                                 \
         (pair) = entry_after(target, pair))
#define EACH_TARGET(target)                                                                        \
    for (SimTarget * (target) = world.targets; (target) < world.targets + world.target_count;      \
         (target)++)

#define EACH_RELATION(each)                                                                        \
    for (SimRelation * (each) = world.relations; (each) < world.relations + RELATIONS; (each)++)

/* What the follows imply, but for a limit, and its version. `members` is optional. */
int64_t world_truth(const SimTarget *target, Pair pair, uint32_t *version, GArray *members);

/* The same within the target's limit. */
int64_t world_wanted(const SimTarget *target, Pair pair);

/* The id of the newest row behind a pair, if the target has a limit and the pair is true; or 0. */
uint32_t world_score(const SimTarget *target, Pair pair);

/* How wrong an entry will be once the application's writes have landed. */
int64_t world_drift(SimTarget *target, Pair pair);

void world_set(SimTarget *target, Pair pair, int64_t value, uint32_t remark);
void world_remove_counter(SimTarget *target, User owner);
void world_evict(SimTarget *target, User owner);

/* The application follows or unfollows, and sends its derived writes. */
void world_flip(SimRelation *relation, Pair follow);

/* Lets time pass, and the application work. */
void world_advance(double seconds);

/* Stops the application, and waits until all that it has sent has landed. */
void world_rest(void);
