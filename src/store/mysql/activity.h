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

/* As activity_is_low, but polls for as long as it takes to tell. */
bool activity_proves_low(Activity *activity, Db *db);

/* Whether they have never shown a statement but ours, and of late no wait for a row lock. */
bool activity_is_only_ours(Activity *activity);
