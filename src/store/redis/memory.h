/* How much room one server has under its `maxmemory`, and what it does when there is none.
 *
 * Replies that wait to be sent count as used memory, so even a reader can make Redis evict keys or
 * refuse the application's writes. */
#pragma once

#include "store/redis/link.h"

typedef struct {
    double measured_at;     /* by clock_monotonic; 0 if never */
    bool hidden;            /* the server will not tell, so nothing below is known */
    int64_t limit;          /* 0 if there is none */
    int64_t room;           /* negative if it is over the limit */
    int64_t evicted;        /* keys, ever */
    int64_t keys, expiring; /* in our database, if there is a limit */
    bool evicts_by_use;     /* LRU or LFU */
    bool evicts_only_expiring;
} RedisMemory;

/* Asks the server, unless `memory` was measured at `since` or later. */
bool redis_memory_measure(RedisMemory *memory, RedisLink *link, unsigned db, double since,
                          GError **error);

/* The `since` that is recent enough for reading. */
double redis_recently(void);

/* How many bytes one connection may have in flight; SIZE_MAX if there is no limit. */
size_t redis_memory_share(const RedisMemory *memory);

/* Whether keys that look freshly used would soon be kept in place of others. */
bool redis_memory_minds_use(const RedisMemory *memory);

typedef enum { KEY_EXISTS, KEY_NEW, KEY_NEW_EXPIRING } KeyNovelty;

/* Takes `bytes` of new data for one key off the room, if enough is left for the server's own
 * buffers. */
bool redis_memory_take(RedisMemory *memory, size_t bytes, KeyNovelty key);
