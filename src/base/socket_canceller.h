/* The sockets of one piece of work, so that another thread can end a call that a server stalls. */
#pragma once

#include "base/error.h"

typedef struct Breaker Breaker;

Breaker *breaker_new(void);
void breaker_free(Breaker *breaker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Breaker, breaker_free)

/* Returns a handle to pass to breaker_remove when the connection ends. NULL breakers do nothing. */
int breaker_add(Breaker *breaker, int socket);
void breaker_remove(Breaker *breaker, int handle);

/* Shuts down every socket, now and from now on. */
void breaker_trip(Breaker *breaker);
bool breaker_is_tripped(Breaker *breaker);
