/* The replica of `read_from`. It may take over a run's bulk reads once it has applied all that the
 * primary had when the run began: drift that is older than the run is then in its data too. */
#pragma once

#include "store/mysql/table.h"

typedef struct Replica Replica;

/* Notes how far `primary` has got. `tables` (of Table) are those to be read; they and `config` must
 * outlive it. `*opened` is NULL if `read_from` is unset, or names the primary itself. */
bool replica_open(const Config *config, Db *primary, GPtrArray *tables, SocketCanceller *canceller,
                  Replica **opened, GError **error);
void replica_close(Replica *replica);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Replica, replica_close)

/* Waits `seconds`, because of `why`: ERROR_CONFLICT if the replica lags, and ERROR_REFUSED if it
 * has stopped. False ends the waiting. */
typedef bool (*ReplicaWait)(void *data, const GError *why, double seconds, GError **error);

/* Waits for it as long as it advances, and for `timeout` if it does not. `wait` is optional. */
bool replica_await(Replica *replica, Db *primary, ReplicaWait wait, void *data, GError **error);

/* A new connection, on which the replica has again been seen to be far enough. Thread-safe. */
Db *replica_connect(const Replica *replica, GError **error);
