/* A replica that is sent, or applies, only some tables keeps an old copy of the others, however far
 * it has got. These fail if a filter may leave out one of `tables` (of Table). */
#pragma once

#include "store/mysql/table.h"

/* The primary's binlog_do_db and binlog_ignore_db. */
bool replica_filters_check_log(Db *primary, const GPtrArray *tables, GError **error);

/* Those of one row of status_of_replication. */
bool replica_filters_check_source(const Rows *sources, size_t row, const GPtrArray *tables,
                                  GError **error);
