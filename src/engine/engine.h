/* Turns suspects into agreement while the application writes. A run adds its suspects and drains
 * it; the watch feeds it for ever.
 *
 * One thread asks for slices of work, and any thread performs them. No slice writes before the
 * guard has judged all that is to be written. Targets take turns, and a slow or troubled one has
 * slices of its own, so it delays no other. */
#pragma once

#include "engine/slice.h"

typedef struct Engine Engine;

typedef struct {
    unsigned workers;
    uint64_t memory;    /* that it may use, in bytes */
    size_t row_bytes;   /* of the widest target */
    size_t most_writes; /* in a slice */
} EngineLimits;

Engine *engine_new(Host *host, EngineLimits limits);
void engine_free(Engine *engine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Engine, engine_free)

/* Changes `most_writes` of its limits. */
void engine_set_most_writes(Engine *engine, size_t most);

/* Keep each owner's together, additions first. Thread-safe. */
bool engine_add(Engine *engine, const Suspect *suspects, size_t count, GError **error);

/* The watch has added all that it had read by `time`, and was not behind the log then. */
void engine_set_log_read_at(Engine *engine, double time);

/* If a target's suspects wait for later follows, a scan tells what it saw there; see pace.h. */
bool engine_awaits_witnesses(Engine *engine, const Target *target);
void engine_set_held(Engine *engine, const Target *target, PairFilter *held);

/* Call it once, when the first suspects are in. */
bool engine_start(Engine *engine, GError **error);

/* `*slice` is NULL if nothing is due; then ask again after `*delay` seconds, or when a slice ends.
 * ERROR_GUARD if the guard refuses a run. */
bool engine_next(Engine *engine, Connections *connections, Slice **slice, double *delay,
                 GError **error);

/* Performs a slice and frees it. With no connections, only gives its suspects back. */
bool engine_perform(Engine *engine, Slice *slice, Connections *connections, GError **error);

typedef struct {
    uint64_t suspects, slow_suspects; /* in all, and in slow targets */
    bool hungry;                      /* it has looked at what it was given, but for slow targets */
    bool movable;
    bool idle;     /* nothing is left to do, and no slice is out */
    bool admitted; /* the guard has seen the plan */
} EngineStatus;

EngineStatus engine_status(Engine *engine);

/* For whose writes it is waiting, and for how long; or NULL. */
char *engine_describe_wait(Engine *engine);

/* Why an endless engine does not write what is due, or NULL. A `held` one is held by the guard,
 * which may only be waiting for a full run. It goes on by itself when the cause has gone. */
typedef enum { OBSTACLE_TURN, OBSTACLE_HELD, OBSTACLE_NEEDS_FULL_RUN } Obstacle;
char *engine_obstacle(Engine *engine, Obstacle *kind);

/* The earliest time at which something that is unfinished became suspect. */
double engine_oldest(Engine *engine);

/* Ends a run that was cut short. What it has touched is left for a retry; with `all`, so is the
 * rest. No slice may be out. */
void engine_abandon(Engine *engine, bool all);

/* Visits and drops every suspect, in place of engine_start. */
bool engine_drain(Engine *engine, SuspectVisit visit, void *data, GError **error);

/* Goes on with a host that has the same configuration, perhaps the same host. `renumber` moves each
 * pair to its numbering. The status must be `movable`. */
void engine_move(Engine *engine, Host *host, Renumber renumber, void *data);
