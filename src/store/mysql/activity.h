/* How much others use the server, by its own counts less the statements that this process has run.
 * That takes no right. Thread-safe. */
#pragma once

#include "store/mysql/db.h"

typedef struct Activity Activity;

Activity *activity_new(void);
void activity_free(Activity *activity);

/* Asks the server. `running` (optional) gets Threads_running. */
bool activity_poll(Activity *activity, Db *db, int64_t *running, GError **error);

/* Whether the polls of late have shown no more statements than monitoring would explain. */
bool activity_is_low(Activity *activity);

/* Whether they have shown no statement but ours, and no wait for a row lock. */
bool activity_is_only_ours(Activity *activity);
