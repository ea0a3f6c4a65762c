/* Shared by engine.c and the files engine_*.c. */
#pragma once

#include "engine/engine.h"
#include "engine/pace.h"

enum { SLICE_SUSPECTS = 1000, FEWEST_WRITES = 100, MOST_SUSPECTS_A_SCAN = 200000 };

/* The engine's view of one target. */
typedef struct {
    Pace pace;
    bool witnesses_out; /* a slice is looking at them */
    unsigned running;   /* slices drawn from it */
    double rest_until;
    double idle_until;          /* when it last got a suspect after having none */
    double balance, balance_at; /* see lane_note_change */
    /* Pairs that a write did no good. Its own entry in the log is no reason to retry. */
    PairMap *futile;
} Lane;

/* Whether nine in ten of a counter's latest changes came in one transaction with their follows. */
static inline bool lane_changes_together(const Lane *lane)
{
    return lane->balance > 0 && !lane->pace.leads;
}

/* What is known of the latest changes to one relation. */
typedef struct {
    double asked;        /* when later follows were last asked for; NAN if nothing waits */
    double said_changed; /* by the server's word */
    double seen_changed; /* by what we saw */
} TruthNews;

struct Engine {
    Host *host;
    EngineLimits limits;
    Owners *owners;
    RecentWrites *recent;

    /* The asking thread's. */
    Guard guard;
    int64_t said_behind_until[CONFIG_MAX_TARGETS]; /* what it has put in each profile */
    Backoff refusals;

    pthread_mutex_t mutex; /* for the rest */
    Queue *queue;
    Lane lanes[CONFIG_MAX_TARGETS];
    TruthNews news[MOST_RELATIONS];
    size_t next_lane;
    unsigned running, writing;
    size_t quick_writes;  /* how many a slice can make in good time */
    uint64_t member_room; /* bytes for the members of moving counters */

    bool admitted, unjudged;
    uint64_t held; /* a bit for each target */
    Plan written;  /* since the guard was loaded */
    char *obstacle;
    Obstacle obstacle_kind;
    double log_read_at; /* all that was read by then is in the queue */
    double turn_at;     /* not before, after one was refused */
};

static inline double engine_now(const Engine *engine)
{
    return engine->host->ops->now(engine->host);
}

/* The last step of engine_next. */
bool engine_take(Engine *engine, Slice **taken, double *delay, GError **error);
void engine_free_slice(Slice *slice);

/* Whether the plan is whole enough to be judged. Hold the mutex. */
bool engine_plan_is_confirmed(const Engine *engine);

/* Has the guard judge the plan if that is due. */
bool engine_judge(Engine *engine, Connections *connections, GError **error);

/* Asks how the truth has changed of late, if that is due. Then brings each pace up to date. */
bool engine_follow_application(Engine *engine, Connections *connections, GError **error);

/* The rest need the mutex. */
void engine_finish_slot(Engine *engine, Slot *slot);

/* With `sign` 1 as it goes out, and -1 as it comes back. */
void engine_count_slice(Engine *engine, const Slice *slice, int sign);

Rules engine_rules(const Engine *engine, const Target *target);

/* Sets when a suspect that has just been stepped wants its next look. One `chance` for a whole
 * slice keeps its suspects together. */
void engine_plan_look(Engine *engine, Slot *slot, Action action, double now, double chance);

/* When a suspect will have settled, or when to ask again if that is not known. */
double engine_settles_at(const Engine *engine, const Slot *slot, double now);

/* Adds the witnesses that want a look, and returns when the next will. */
double engine_take_witnesses(Engine *engine, Target *target, Slice *slice, double now);
void engine_return_witness(Engine *engine, const Case *each, double now);
