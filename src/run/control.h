/* The link between a run and whoever started it: stop and pause go in, progress comes out.
 * Thread-safe, and no call from outside blocks. */
#pragma once

#include <stdint.h>

#include "base/socket_canceller.h"

typedef enum { PHASE_START, PHASE_LOAD, PHASE_SCAN, PHASE_GUARD, PHASE_CONVERGE, PHASES } Phase;

extern const char *const PHASE_NAMES[PHASES];

typedef struct {
    int64_t run; /* 0 until the run has a number */
    Phase phase;
    uint64_t done, total; /* within the phase; total is an estimate, and 0 if unknown */
    double seconds;       /* since the run began */
    double seconds_left;  /* in the phase; negative if unknown */
    char waiting[160];    /* for whose writes it waits, or empty */
    char throttled[160];  /* why the run is holding back, or empty */
} Progress;

typedef struct Control Control;

Control *control_new(void);
void control_free(Control *control);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Control, control_free)

/* Ends the run at its next safe point, as cancelled, giving `reason`. */
void control_cancel(Control *control, const char *reason);

/* Cuts the run's connections, for when a stalled server keeps it from a safe point. Call it about
 * CONTROL_GRACE seconds after control_cancel. What was in flight stays in the journal. */
void control_abort(Control *control);
constexpr double CONTROL_GRACE = 2.0;

/* A paused run waits at its next safe point, with no transaction open. */
void control_set_paused(Control *control, bool paused);

Progress control_progress(Control *control);

/* The rest is the run's side. */

SocketCanceller *control_canceller(Control *control);
void control_set_run(Control *control, int64_t run);
void control_set_max_duration(Control *control, double seconds);
void control_set_throttled(Control *control, const char *reason);
void control_set_waiting(Control *control, const char *reason); /* optional */
void control_begin_phase(Control *control, Phase phase, uint64_t total);
void control_advance(Control *control, uint64_t done);
double control_phase_seconds(Control *control, Phase phase);

/* Waits `seconds`, and for as long as the run is paused. False if the run must end. */
bool control_wait(Control *control, double seconds, GError **error);

/* False if the run must end; never waits. */
bool control_check(Control *control, GError **error);
