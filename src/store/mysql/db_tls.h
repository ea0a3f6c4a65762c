/* TLS that is verified, or none, whatever the client library's own habits. */
#pragma once

#include "store/mysql/db_private.h"

/* Call before connecting to `host`, which is NULL for a socket. */
bool db_tls_configure(MYSQL *mysql, const Server *server, const char *host, GError **error);
