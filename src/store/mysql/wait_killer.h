/* MySQL cannot be told not to wait for a lock: its shortest wait is a second, for which a write
 * would keep its other locks. So a second connection ends a write of ours soon after it begins to
 * wait. Thread-safe. */
#pragma once

#include "store/mysql/db.h"

typedef struct WaitKiller WaitKiller;

/* It has no thread and no connection until it is first needed. */
WaitKiller *wait_killer_new(const Server *server, SocketCanceller *canceller);
void wait_killer_free(WaitKiller *killer);

/* Call it before `db` takes the locks for some writes. It rests if one was ended lately. On MariaDB
 * it does nothing. */
bool wait_killer_prepare(WaitKiller *killer, Db *db, GError **error);

/* As db_execute, for statements that change rows. An error that is not known to be the server's is
 * ERROR_REJECTED, and a wait that `killer` (optional) has ended is ERROR_CONFLICT. */
bool db_write(Db *db, WaitKiller *killer, const char *sql, GArray *changed, GError **error);
