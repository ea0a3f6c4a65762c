/* Changing, deleting and inserting the rows of a RowTarget. */
#pragma once

#include "target/sql/writes.h"

/* The statements of one short transaction. */
typedef struct Edit Edit;

/* The entry's rows as they are under the lock. */
Bytes edit_locked_image(const Edit *edit);

/* With `assignments` NULL, these delete. Calls with the same assignments become one statement. */
void edit_row(Edit *edit, const Row *row, const char *assignments);

/* Deletes a row, before any other change to it, if it meets an SQL `condition`. */
void edit_delete_if(Edit *edit, const Row *row, const char *condition);
/* The entry's rows that have `state`, which the SQL `condition` also tells. */
void edit_rows_in_state(Edit *edit, unsigned state, const char *condition, const char *assignments);

/* Gives a row the packed values `wanted`. `only_row` says that no other of the entry's changes. */
void edit_rewrite(Edit *edit, const Row *row, Bytes wanted, bool only_row);

/* Says what to do for one entry. */
typedef void (*EditPlan)(Edit *edit, const RowTarget *rows, const Entry *entry);

/* Locks the entries' rows, and carries out `plan` for each whose image still holds, or that has
 * slack. */
bool edit_entries(const RowTarget *rows, Connections *connections, const Batch *all, Choice choice,
                  EditPlan plan, GError **error);

/* Appends one or more "(value, ...)" for an entry, or sets its `problem`. */
typedef void (*InsertPlan)(GString *sql, RowTarget *rows, Entry *entry);

/* Inserts rows with the given `columns`. If they `must_be_live`, one that the table's `where`
 * leaves out is not committed, where the table has transactions: ERROR_REJECTED. */
bool edit_insert(RowTarget *rows, Connections *connections, const Batch *all, Choice choice,
                 const char *columns, InsertPlan plan, bool must_be_live, GError **error);

/* Appends a value from an image. A TIMESTAMP comes out right only in a session on UTC. */
void edit_append_value(GString *sql, const Column *column, Bytes value);
