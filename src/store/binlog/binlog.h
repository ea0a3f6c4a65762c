/* The server's binary log, read as a replica would read it. */
#pragma once

#include "store/binlog/event.h"
#include "store/mysql/db.h"

typedef struct {
    char file[256];
    uint32_t offset;
    uint32_t born; /* when the file was begun, as names return after a reset; 0 if unknown */
} BinlogPosition;

typedef struct Binlog Binlog;

/* ERROR_CONFIG if this build cannot read binary logs. */
bool binlog_is_supported(GError **error);

/* Below 0 if `a` comes before `b` in the same server's log, and so on. */
int binlog_compare(const BinlogPosition *a, const BinlogPosition *b);

/* Where the log ends now. ERROR_CONFIG if there is none. */
bool binlog_find_end(Db *db, BinlogPosition *end, GError **error);

/* binlog_do_db and binlog_ignore_db: names with commas between, or empty. */
bool binlog_find_filters(Db *db, char **only, char **ignored, GError **error);

/* Text that tells one server's log from another's. */
char *binlog_identity(Db *db, GError **error);

/* Opens a connection of its own. No other replica may have `server_id`; 0 picks one. */
Binlog *binlog_open(const Server *server, SocketCanceller *canceller, unsigned server_id,
                    const BinlogPosition *from, GError **error);
void binlog_close(Binlog *binlog);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Binlog, binlog_close)

/* Waits for an event, which lasts until the next call. ERROR_REJECTED if the server has no such
 * position any more. */
bool binlog_next(Binlog *binlog, BinlogEvent *event, GError **error);

/* Where to begin so as to miss nothing after the last event. */
const BinlogPosition *binlog_position(const Binlog *binlog);

/* Whether every event before `end` has been given. */
bool binlog_has_reached(const Binlog *binlog, const BinlogPosition *end);
