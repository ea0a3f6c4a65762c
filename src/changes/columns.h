/* Where a table's columns stand in the rows of the binary log. That is not their place among the
 * columns that we can see: the server hides some, and the account may have rights to only a few. */
#pragma once

#include "store/binlog/event.h"

typedef struct LoggedTable LoggedTable;

/* ERROR_CONFLICT if the table is locked or gone. */
LoggedTable *logged_table_read(Db *db, const Table *table, GError **error);
void logged_table_free(LoggedTable *logged);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LoggedTable, logged_table_free)

bool logged_table_equal(const LoggedTable *a, const LoggedTable *b);

/* False if it has no such column, or has it with another type. */
bool logged_table_find(const LoggedTable *logged, const Column *column, guint *place);

/* Whether a BINLOG_TABLE event has its name. */
bool logged_table_is_announced(const LoggedTable *logged, const BinlogEvent *event);

/* Whether each column that we can see is in `layout` (of BinlogColumn), with its type. */
bool logged_table_fits(const LoggedTable *logged, const GArray *layout);

/* MariaDB's system versioning, which logs a DELETE as an update of a hidden column. */
bool logged_table_is_versioned(const LoggedTable *logged);

/* Why the log can never have rows of it that we can read, or NULL. */
const char *logged_table_problem(const LoggedTable *logged);
