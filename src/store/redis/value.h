/* What Redis answers, a value at a time. */
#pragma once

#include "base/bytes.h"

typedef enum { REDIS_TEXT, REDIS_INTEGER, REDIS_NIL, REDIS_ERROR } RedisType;

/* One value of a reply. Arrays are flattened, depth first, so an empty one gives no value. */
typedef struct {
    size_t command;  /* its place in the queue, from 0 */
    size_t position; /* its place among that command's values, from 0 */
    RedisType type;
    Bytes text; /* valid during the call */
    int64_t integer;
} RedisValue;

typedef void (*RedisVisit)(const RedisValue *value, void *data);
