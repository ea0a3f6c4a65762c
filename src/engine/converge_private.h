/* Shared by converge.c, which decides when suspects are looked at, and slice.c, which looks. */
#pragma once

#include "engine/converge.h"

typedef struct {
    Spool *spool;
    uint64_t count, unsighted;
    Plan plan;
    bool any_sighted;
    uint32_t first_due; /* by suspect_clock */
} Pending;

typedef struct {
    bool acts;         /* it may confirm and write */
    bool observes_all; /* not only the suspects that are due or unsighted */
    bool glances;      /* at the targets of the others, to notice the application's writes */
    double patience;   /* in seconds: older suspects are left */
} Sweep;

struct Converge {
    Job *job;
    pthread_mutex_t mutex;
    Allowance allowance;
    Pending pending;
    bool scans[CONFIG_MAX_TARGETS]; /* its lookups take scans, so they are few and large */
    bool any_scans;
    Sweep sweep;
    double sweep_seconds;
    unsigned stuck_sweeps;
    _Atomic unsigned failures;            /* of connections to MySQL, in a row */
    _Atomic bool stuck, troubled;         /* in this sweep: by a lock; by a server */
    GByteArray *keys[CONFIG_MAX_TARGETS]; /* by user: KEY_SEEN, and above it the gatherings; or
                                             COUNTER_ bits */
    GArray *to_gather;                    /* of Pair: an owner, and a target's index */
    void (*healed)(const Suspect *suspect, void *data);
    void *healed_data;
};

enum { KEY_SEEN = 1, KEY_GATHERED = 2, MOST_GATHERINGS = 3, COUNTER_TOUCHED = 1, COUNTER_LEFT = 2 };

/* How long a difference in this target must last. */
double converge_settle(const Converge *converge, const Target *target);

/* The byte that `keys` has for an owner. Hold the mutex. */
uint8_t *converge_key(Converge *converge, size_t target, User owner);

/* Counts a suspect as left, and queues it for a retry. */
void suspect_leave(Converge *converge, const Suspect *suspect, const char *why);

/* Takes one slice through the sweep; those that are not finished are added again. */
bool slice_converge(Converge *converge, Connections *connections, const GArray *suspects,
                    GError **error);
