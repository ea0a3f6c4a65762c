/* What people ask of the daemon, over the admin socket or by a signal. */
#pragma once

#include "daemon/core.h"

/* A RequestHandler for a Daemon. A signal is a request from client 0. */
void commands_handle(void *daemon, ClientId client, const Request *request);
