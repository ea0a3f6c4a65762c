/* What the daemon shows of itself: to clients, to systemd and in the metrics file. */
#pragma once

#include "daemon/core.h"

Status *status_new(Daemon *daemon);
void status_free(Status *status);

/* Answers a request for status or metrics: once the state has been read again, or after a moment
 * without that if the disk is slow. */
void status_answer(Status *status, ClientId client, RequestKind kind);

/* Brings systemd's status line and the metrics file up to date. */
void status_publish(Status *status);
