/* What a server says about itself. An answer that is not understood is ERROR_FAILED. */
#pragma once

#include "store/mysql/db.h"

/* Runs a query that must give exactly one row. */
Rows *status_query_row(Db *db, const char *sql, GError **error);

/* Of SHOW VARIABLES or SHOW STATUS. NULL if the server lacks that name. */
const char *status_find(const Rows *shown, const char *name);

/* As db_read_integer, for ON or OFF. */
bool status_switch(const char *name, const char *text, bool *on, GError **error);

/* Fails if the last statement took text for a number, as `NOT 'ON'` does with a mere warning. */
bool status_check_conversions(Db *db, GError **error);

/* A row for each source that the server replicates from; `columns` as for db_query_columns. */
Rows *status_of_replication(Db *db, const char *const *columns, GError **error);
