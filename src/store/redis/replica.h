/* A replica to read in its master's place, where a read of the master would make cold keys look
 * fresh. */
#pragma once

#include "store/redis/nodes.h"

/* Makes `master->replica` a read-only replica that has applied all that the master has now, so that
 * it gives the master's answers. Else that is NULL, and the error says why: ERROR_CONNECTION if a
 * replica may yet come, else ERROR_REFUSED. */
bool redis_replica_prepare(RedisNodes *nodes, RedisNode *master, GError **error);
