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

/* Whether the server has been seen to run hardly any statement but ours, of late. */
bool throttle_server_is_quiet(Throttle *throttle);

typedef struct Replica Replica;

/* The replicas that the configuration names. */
GPtrArray *replicas_new(const Config *config);

/* Why the replica holds a run back, or NULL. One that cannot be asked does. */
char *replica_objection(Replica *replica, SocketCanceller *canceller);
