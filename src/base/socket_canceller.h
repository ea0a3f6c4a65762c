/* The sockets of one piece of work, so that another thread can end a call that a server stalls. */
#pragma once

#include "base/error.h"

typedef struct SocketCanceller SocketCanceller;

SocketCanceller *canceller_new(void);
void canceller_free(SocketCanceller *canceller);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SocketCanceller, canceller_free)

/* Returns a handle to pass to canceller_remove when the connection ends. A NULL canceller does
 * nothing.
 */
int canceller_add(SocketCanceller *canceller, int socket);
void canceller_remove(SocketCanceller *canceller, int handle);

/* Shuts down every socket, now and from now on. */
void canceller_cancel(SocketCanceller *canceller);
bool canceller_is_cancelled(SocketCanceller *canceller);
