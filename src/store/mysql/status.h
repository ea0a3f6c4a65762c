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

/* The columns of status_of_replication. One that the server lacks is NULL. */
enum {
    SOURCE_IO_RUNNING,
    SOURCE_SQL_RUNNING,
    SOURCE_LAG,
    SOURCE_SERVER_ID,
    SOURCE_UUID,
    SOURCE_APPLIED_FILE,
    SOURCE_APPLIED_OFFSET,
    SOURCE_DO_DB,
    SOURCE_IGNORE_DB,
    SOURCE_REWRITE_DB,
    SOURCE_DO_TABLE,
    SOURCE_IGNORE_TABLE,
    SOURCE_WILD_DO_TABLE,
    SOURCE_WILD_IGNORE_TABLE,
    SOURCE_IGNORE_SERVERS,
    SOURCE_DO_DOMAINS,
    SOURCE_IGNORE_DOMAINS,
    SOURCE_COLUMNS,
};

/* A row for each source that the server replicates from. */
Rows *status_of_replication(Db *db, GError **error);

/* Whether both threads of that row run. */
bool status_is_replicating(const Rows *sources, size_t row);

/* The name of the server's Group Replication group, or NULL; and whether that has one primary. */
bool status_read_group(Db *db, char **name, bool *single_primary, GError **error);

/* Whether a member of a group is online there, and reaches most of the others. */
bool status_is_in_majority(Db *db, bool *is, GError **error);
