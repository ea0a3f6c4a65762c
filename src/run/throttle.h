/* Holds a run back while the server is busy or its replicas lag, and paces its writes. */
#pragma once

#include "run/control.h"
#include "truth/schema.h"

typedef struct Throttle Throttle;

/* Replicas matter only to runs that `write`. */
Throttle *throttle_new(const Config *config, Control *control, bool writes);
void throttle_free(Throttle *throttle);

/* Returns once the run may go on, and `writes` more fit the write rate; false if it must end. Hold
 * no transaction or result meanwhile. `connections` is used for a look at the server, under a lock.
 */
bool throttle_wait(Throttle *throttle, Connections *connections, size_t writes, GError **error);

typedef struct LagMeter LagMeter;

/* One for each of the replicas in [throttle]. */
GPtrArray *lag_meters_new(const Config *config);

/* Why its replica holds a run back, or NULL. One that cannot be asked does. */
char *lag_objection(LagMeter *meter, SocketCanceller *canceller);
