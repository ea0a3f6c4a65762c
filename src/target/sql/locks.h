/* On MySQL, a change to a row waits for more than that row: for its entries in other indexes, for
 * the rows at the other end of its foreign keys, and for those that its triggers change. We lock as
 * many of these as we can name beforehand, without waiting. */
#pragma once

#include "truth/pair_table.h"

typedef struct {
    /* Each is SQL to select, or NULL if there is nothing to lock. */
    char *for_edit;   /* from the table's rows that are about to be deleted or updated */
    char *for_insert; /* with {owner} and {member} to fill in */
    bool complete;    /* an edit can wait for nothing else */
} Locks;

/* `updated` (of Column) is what edits may change; they may also delete if `deletes`. */
Locks *locks_plan(PairTable *source, const GPtrArray *updated, bool deletes, Db *db,
                  GError **error);
void locks_free(Locks *locks);
