/* Whether a server may be repaired. */
#pragma once

#include "base/breaker.h"
#include "config/config.h"

typedef struct Db Db;

/* ERROR_REFUSED, with the reason, if it may not. Other errors mean that we could not tell. */
bool primary_verify(const Config *config, Db *db, GError **error);

/* The same on a connection of its own. Blocks. */
bool primary_probe(const Config *config, Breaker *breaker, GError **error);
