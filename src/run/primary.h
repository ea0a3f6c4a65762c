/* Whether a server may be repaired. */
#pragma once

#include "base/socket_canceller.h"
#include "config/config.h"

typedef struct Db Db;

/* ERROR_REFUSED, with the reason, if it may not. Other errors mean that we could not tell. */
bool primary_verify(const Config *config, Db *db, GError **error);

/* The part of that which a failover changes. Quick enough to ask before each write. */
bool primary_confirm(const Config *config, Db *db, GError **error);

/* primary_verify on a connection of its own. Blocks. */
bool primary_probe(const Config *config, SocketCanceller *canceller, GError **error);
