/* Shared by table.c, which reads and writes a table of pairs, and table_vet.c. */
#pragma once

#include "target/sql/edit.h"

typedef struct {
    RowTarget rows;
    GArray *inserts, *removes, *revives; /* of Assignment */
    char *insert_columns;
    char *remove, *revive; /* as SQL for UPDATE, or NULL */
    const Column *snowflake;
    bool vetted;
    _Atomic double deletes_safely_until; /* by clock_monotonic */
    bool checks_new_rows; /* from `prepare`: the server is asked whether each is live */
} TableTarget;

/* NULL if none of `assignments` is to that column. */
const char *assigned_value(const GArray *assignments, const Column *column);

/* Fails if a deletion would lose rows elsewhere. Thread-safe once the target is prepared. */
bool table_check_cascades(TableTarget *table, Db *db, GError **error);

/* TargetKind's `survey` and `prepare`. */
bool table_survey(Target *target, Connections *connections, bool thorough, GError **error);
bool table_vet(Target *target, Connections *connections, Intent intent, GError **error);
