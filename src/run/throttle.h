/* Holds a run back while the server is busy or its replicas lag, and paces its writes. */
#pragma once

#include "run/control.h"
#include "truth/schema.h"

typedef struct Throttle Throttle;

/* `worker` is borrowed for each look at the server. Replicas matter only to runs that `write`. */
Throttle *throttle_new(const Config *config, Control *control, Connections *connections,
                       bool writes);
void throttle_free(Throttle *throttle);

/* Returns once the run may go on; false if it must end. Hold no transaction or result meanwhile. */
bool throttle_wait(Throttle *throttle, GError **error);

/* The same, and first waits until `writes` more fit the write rate. */
bool throttle_wait_to_write(Throttle *throttle, size_t writes, GError **error);

/* Whether the server has been seen to run hardly any statement but ours, of late. */
bool throttle_server_is_quiet(Throttle *throttle);

typedef struct Replica Replica;

/* The replicas that the configuration names. */
GPtrArray *replicas_new(const Config *config);

/* Why the replica holds a run back, or NULL. One that cannot be asked does. */
char *replica_objection(Replica *replica, SocketCanceller *canceller);
