/* What the binary log's events mean for the tables that the configuration names. */
#pragma once

#include "store/binlog/binlog.h"
#include "watch/statement.h"

typedef struct Tables Tables;

/* Gets the `packed` of a ChangedKey. */
typedef void (*KeyVisit)(Bytes packed, void *data);

/* Reads the schema, on a connection of its own. */
Tables *tables_read(Config *config, SocketCanceller *canceller, GError **error);
void tables_free(Tables *tables);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tables, tables_free)

/* Visits the changed keys in an event, and returns its Effect bits. With EFFECT_GAP, `why` is set.
 * After EFFECT_ALTERED, read the tables anew. */
unsigned tables_interpret(Tables *tables, const BinlogEvent *event, KeyVisit visit, void *data,
                          GString *why);
