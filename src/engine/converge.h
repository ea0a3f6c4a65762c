/* Turns suspects into agreement while the application writes.
 *
 * A suspect is observed: its follow rows under a shared NOWAIT lock, then the target. A difference
 * is acted on only if it was also seen at least `settle` earlier, so that an application between
 * two of its own writes is left alone. After a write the pair is observed again, and only an
 * observation that agrees finishes it. That is enough: after our last write we see every change
 * that the application has begun, and any later one brings its own write. */
#pragma once

#include "engine/guard.h"
#include "engine/suspect.h"

typedef struct Converge Converge;

Converge *converge_new(Job *job);
void converge_free(Converge *converge);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Converge, converge_free)

/* Takes suspects, each owner's together, and empties the array. Thread-safe. */
bool converge_add(Converge *converge, GArray *suspects, GError **error);

uint64_t converge_pending(const Converge *converge);

/* The differences last seen. */
const Plan *converge_plan(const Converge *converge);

/* Observes without acting, so that the plan covers the suspects that came without a sighting, and
 * no longer those that were only the application at work. */
bool converge_confirm_plan(Converge *converge, GError **error);

/* Goes on until every suspect is finished, or has been locked or changing for too long and is left.
 * In a check, a confirmed difference is finished. */
bool converge_finish(Converge *converge, GError **error);

/* One pass, for callers with a loop of their own. It acts on what is due, and leaves the suspects
 * that are older than `patience` seconds. Then converge_delay says when the next pass has work. */
bool converge_step(Converge *converge, double patience, GError **error);
double converge_delay(const Converge *converge);

/* Hands over the suspects that remain (of Suspect). */
GArray *converge_take(Converge *converge, GError **error);

/* `healed` is called, on any worker, for each difference that a write has ended. */
void converge_on_healed(Converge *converge, void (*healed)(const Suspect *suspect, void *data),
                        void *data);
