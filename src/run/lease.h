/* The right to repair: a named lock on the primary, and a lock on the state directory. A process
 * has one Lease, which holds the locks while any of its runs needs them. */
#pragma once

#include "config/config.h"
#include "store/state/state.h"

typedef struct Lease Lease;
typedef struct Db Db;

Lease *lease_new(void);
void lease_free(Lease *lease);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lease, lease_free)

/* Marks as failed the runs that a crash left open, and queues what they had in flight. Does nothing
 * while some process repairs. Needs no server. Returns how many it found, or -1. */
int lease_recover(const Config *config, GError **error);

/* ERROR_REFUSED if the server is not the primary, or another process holds the lease. */
bool lease_acquire(Lease *lease, Config *config, Db *db, State *state, GError **error);
void lease_release(Lease *lease);

/* Whether `db` is still connected to the primary on which we hold the lock; ERROR_REFUSED if not.
 */
bool lease_verify(Lease *lease, Db *db, GError **error);

/* Brackets a batch of writes. Workers of one run share a turn; different runs alternate, so that a
 * small run overtakes a long one and no pair is written by two. */
void lease_begin_turn(Lease *lease, const void *run);
void lease_end_turn(Lease *lease);
