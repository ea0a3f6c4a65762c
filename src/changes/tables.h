/* What the binary log's events mean for the tables that the configuration names.
 *
 * The log names no columns, so rows are read by the schema, which is of now and not of the event's
 * time. Three checks keep the two in step, and what fails one is a gap:
 *
 *   - Each table map must have every column that we can see, in its place and with its type.
 *   - The server gives a table a new id whenever it alters it, so a new id has the columns read
 *     again. They may have changed only with a logged statement.
 *   - A statement that moves columns may come after rows that were read by the schema that it made.
 */
#pragma once

#include "changes/statement.h"
#include "changes/watched.h"
#include "store/binlog/binlog.h"

typedef struct Tables Tables;

/* Reads the schema. It connects whenever it needs to, and keeps no connection. Here and below, a
 * FAULT_BLIND is ERROR_MISFIT. */
Tables *tables_open(Config *config, SocketCanceller *canceller, GError **error);
void tables_free(Tables *tables);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tables, tables_free)

/* Looks for the server's faults again, and that its log still reaches as far as `binlog` has read.
 * Logs the faults that will cause gaps if it `warns`. */
bool tables_check_server(Tables *tables, const Binlog *binlog, bool warns, GError **error);

/* Visits the changed keys in the event that `binlog` has just given, and sets its Effect bits, even
 * if it fails. With EFFECT_GAP, `why` is set. */
bool tables_interpret(Tables *tables, const Binlog *binlog, const BinlogEvent *event,
                      KeyVisit visit, void *data, unsigned *effect, GString *why, GError **error);
