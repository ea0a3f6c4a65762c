/* Shared by the targets that add rows: tables of pairs, and counters. */
#pragma once

#include "target/sql/copied.h"
#include "target/sql/edit.h"

typedef struct {
    RowTarget rows;
    GArray *inserts, *removes, *revives; /* of Assignment */
    char *insert_columns;
    Copied copied;
    const Column *count;   /* a counter has this in place of a member */
    char *remove, *revive; /* as SQL for UPDATE, or NULL */
    const Column *snowflake;
    bool vetted;
    _Atomic double removes_safely_until[2]; /* by deleting, and by `remove`; on clock_monotonic */
    bool checks_new_rows; /* from `prepare`: the server is asked whether each is live */
} TableTarget;

/* Binds the settings that say what new and retired rows hold. */
bool table_bind_assignments(TableTarget *table, GError **error);
/* TargetKind's `close`. */
void table_close(Target *target);

/* Inserts a new row for each of the entries that `choice` picks. */
bool table_insert(TableTarget *table, Connections *connections, const Batch *batch, Choice choice,
                  GError **error);

/* Whether a new row has a value for `column` without `insert`'s help. */
static inline bool table_fills(const TableTarget *table, const Column *column)
{
    const PairTable *source = table->rows.target.source;
    return column == source->owner || column == source->member || column == table->count;
}

/* False if it has none. */
bool entry_newest_retired_row(const Entry *entry, Row *newest);

/* NULL if none of `assignments` is to that column. */
const char *assigned_value(const GArray *assignments, const Column *column);

/* Fails if removing a row would lose rows elsewhere. An undo deletes, whatever `remove` says.
 * Thread-safe once the target is prepared. */
bool table_check_removal(TableTarget *table, Db *db, Intent intent, GError **error);

/* TargetKind's `survey` and `prepare`. */
bool table_survey(Target *target, Connections *connections, bool thorough, GError **error);
bool table_vet(Target *target, Connections *connections, Intent intent, GError **error);
