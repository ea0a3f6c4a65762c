/* A thread that reads the binary log into a bounded queue of changed keys, where like ones merge.
 */
#pragma once

#include "store/binlog/binlog.h"
#include "watch/keys.h"

typedef struct Feed Feed;

/* `missed` is called before the position passes what was missed. */
Feed *feed_new(Config *config, WatchHooks hooks);
void feed_free(Feed *feed);

/* For connections that feed_interrupt is to cut. */
SocketCanceller *feed_canceller(Feed *feed);

/* Reads the schema, and makes sure that the log shows its tables: see tables_open. */
bool feed_prepare(Feed *feed, GError **error);

void feed_start(Feed *feed, const BinlogPosition *from);

/* Ends the reading and every wait. For any thread. */
void feed_interrupt(Feed *feed);

/* Interrupts, and waits for the thread. */
void feed_stop(Feed *feed);

/* Waits for at most `seconds`; or, if `hungry`, until it has keys to give, and takes some. NULL
 * once the feed has ended: ERROR_TOO_BIG after an overflow, or an error of binlog_next or
 * tables_interpret. */
GPtrArray *feed_take(Feed *feed, bool hungry, double seconds, GError **error);

/* Whether a table was altered since the last call. */
bool feed_take_altered(Feed *feed);

typedef struct {
    bool reading;
    BinlogPosition position; /* the changed keys before it came at `now` or earlier */
    double now, oldest;      /* `oldest` is of the changed keys, if there are any */
    size_t keys;
    double lag;
} FeedView;

FeedView feed_view(Feed *feed);
