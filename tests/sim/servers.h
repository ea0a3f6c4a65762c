/* The world as the engine's host and its targets. Every operation takes time and may meet a fault,
 * and every write is checked. */
#pragma once

#include "world.h"

typedef struct {
    Host host;
    bool undoing;
    bool strict; /* the application keeps to what the engine assumes of it */
    bool in_turn;
    size_t log_asked[RELATIONS]; /* how much of the log later_follows has given */
    GArray *left;                /* of Event */
} SimHost;

extern SimHost sim;
extern const HostOps SIM_OPS;
extern const TargetKind SIM_TARGET;

/* Over all seeds. */
typedef struct {
    uint64_t writes, takings_back, early_writes, fooled, crashes, refusals, busy, undone, pages;
} Figures;

extern Figures figures;

/* Observes one entry as a scan would, without taking time. */
void sim_peek(Entry *entry);
