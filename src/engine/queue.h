/* The suspects that wait, by due time. One thread at a time uses it.
 *
 * Each target has a backlog, which spills to disk, and a bounded number of suspects in memory.
 * There a pair stands only once, so no two workers ever have it: a second suspect merges with the
 * first. */
#pragma once

#include "engine/host.h"
#include "engine/suspect.h"
#include "store/state/profile.h"

/* How much the differences would add to and remove from each target, and take out of its counts. */
enum { LOWERING = WAYS, PLAN_PARTS };

typedef struct {
    uint64_t amounts[CONFIG_MAX_TARGETS][PLAN_PARTS];
} Plan;

static inline Way way_of(int64_t have, int64_t want)
{
    return want < have ? REMOVAL : ADDITION;
}

/* With `sign` 1 to add a change, and UINT64_MAX to take it away. */
static inline void plan_count(Plan *plan, const Target *target, int64_t have, int64_t want,
                              uint64_t sign)
{
    plan->amounts[target->index][way_of(have, want)] += sign * change_amount(target, have, want);
    plan->amounts[target->index][LOWERING] += sign * change_lowering(target, have, want);
}

/* A suspect in memory. Whoever has taken it may change all but the queue's own part. */
typedef struct {
    Suspect suspect;
    SuspectLog log;
    double look_at;  /* when it wants a look, even if it has not settled */
    bool backs_off;  /* and none before that, even if it has */
    bool ready;      /* it is to be written, in a turn */
    GArray *members; /* a moving counter's, at its last sample */
    size_t reserved; /* bytes set aside for those */
    GString *image;  /* from before a write that has not been looked at */

    /* The queue's own. */
    double due, planned_since;
    int64_t planned; /* the change, with its sign */
    Way planned_way;
    bool unconfirmed;
    guint place;      /* in its line */
    GArray *arrivals; /* of Suspect: those for its pair that came while it was taken */
} Slot;

/* Each target has a line. Those that may have been written wrongly have one that goes first. */
enum { QUEUE_URGENT = CONFIG_MAX_TARGETS };

typedef struct Queue Queue;

/* `room` is how many suspects of each target it keeps in memory. */
Queue *queue_new(Host *host, const size_t *room, int64_t backlog_bytes);
void queue_free(Queue *queue);

/* Whether that entry has left the backlog, and is not finished. */
bool queue_has_slot(const Queue *queue, const Suspect *suspect);

/* Adds to the backlog. Keep each owner's together, additions first. */
bool queue_add(Queue *queue, const Suspect *suspect, GError **error);

/* Moves the backlog into memory as far as there is room. They are due at once. */
bool queue_admit(Queue *queue, double now, GError **error);

bool queue_can_admit(const Queue *queue, double now);

/* The first of a line, by due time and then by owner; NULL if it is empty. */
const Slot *queue_first(const Queue *queue, size_t line);
bool slot_is_before(const Slot *a, const Slot *b);

/* A suspect that was taken stays in the queue's counts until it is put back or finished. Another
 * for its pair that came meanwhile then merges with it, or takes its place. */
Slot *queue_take(Queue *queue, size_t index);
bool queue_put(Queue *queue, Slot *slot, double due, GError **error);
void queue_finish(Queue *queue, Slot *slot);

/* Makes all due at once. To `confirm` them, all also want a look. */
bool queue_hurry(Queue *queue, bool confirm, GError **error);

uint64_t queue_total(const Queue *queue);
uint64_t queue_length(const Queue *queue, size_t target);
uint64_t queue_backlog(const Queue *queue, size_t target);
uint64_t queue_unconfirmed(const Queue *queue, size_t target);

/* The differences that began by `until`, for each target. */
void queue_plan(const Queue *queue, const double *until, Plan *plan);

/* Whether the plan has grown since the last call. */
bool queue_plan_grew(Queue *queue);

/* The earliest `origin` in memory. */
double queue_oldest(const Queue *queue);

/* Visits and drops all. None may be taken. */
typedef void (*SuspectVisit)(const Suspect *suspect, void *data);
bool queue_drain(Queue *queue, SuspectVisit visit, void *data, GError **error);

/* For a queue with no backlog, and none taken. */
typedef Pair (*Renumber)(const Target *target, Pair pair, void *data);
void queue_move(Queue *queue, Host *host, Renumber renumber, void *data);
