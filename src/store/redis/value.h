/* What Redis answers, a value at a time, and what it may answer. */
#pragma once

#include "base/bytes.h"

typedef enum {
    REDIS_TEXT,
    REDIS_INTEGER,
    REDIS_NIL,
    REDIS_ERROR,
    REDIS_ARRAY, /* of `integer` elements; never visited */
} RedisType;

/* One value of a reply. Arrays are flattened, depth first, so an empty one gives no value. */
typedef struct {
    size_t command;  /* its place in the queue, from 0 */
    size_t position; /* its place among that command's values, from 0 */
    RedisType type;
    Bytes text; /* valid during the call */
    int64_t integer;
} RedisValue;

typedef void (*RedisVisit)(const RedisValue *value, void *data);

/* The form that a reply must have. The only error in any of them is WRONGTYPE, from REPLY_SIZE on,
 * and also OOM in REPLY_OUTCOME. */
typedef enum {
    REPLY_ANY,
    REPLY_OK,
    REPLY_LIFETIME,    /* milliseconds, LIFETIME_FOR_EVER or LIFETIME_NO_KEY */
    REPLY_SIZE,        /* a number of members */
    REPLY_TEXT,        /* a string */
    REPLY_FLAGS,       /* `count` times 0 or 1 */
    REPLY_SCORES,      /* `count` times a score or nil */
    REPLY_MEMBERS,     /* up to `count` members */
    REPLY_SCORED,      /* up to `count` members, each followed by its score */
    REPLY_VALUE,       /* a string or nil; `count` is 1 */
    REPLY_PAGE,        /* a cursor, then about `count` members */
    REPLY_SCORED_PAGE, /* likewise, each followed by its score */
    REPLY_OUTCOME,     /* twice 0 or 1, then perhaps an error */
} RedisShape;

enum { LIFETIME_FOR_EVER = -1, LIFETIME_NO_KEY = -2 };

typedef struct {
    RedisShape shape;
    unsigned count;
} RedisReply;

/* Whether `value` may stand in such a reply, at `index` of an array that is `depth` arrays deep. */
bool redis_reply_allows(RedisReply reply, const RedisValue *value, unsigned depth, size_t index);

/* How many members such a reply may bring. */
static inline unsigned redis_reply_members(RedisReply reply)
{
    return reply.shape >= REPLY_MEMBERS && reply.shape <= REPLY_SCORED_PAGE ? reply.count : 0;
}

/* Whether an error reply begins with the word `code`. */
bool redis_error_has_code(Bytes text, const char *code);
