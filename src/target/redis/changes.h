/* Sending changes to Redis, as far as it has room for them: a script call for each key and piece,
 * in one pipeline. */
#pragma once

#include "target/redis/cache.h"

/* Begins a script whose `try` runs a command on its key, and gives nil if that fails. Errors are
 * caught, so that they cannot hide what was done; Redis 6.2 puts a line number before their code.
 * The script returns whether it added, whether it removed, and `failure`. */
#define SCRIPT_START                                                                               \
    "local failure\n"                                                                              \
    "local function try(command, ...)\n"                                                           \
    "  local reply = redis.pcall(command, KEYS[1], ...)\n"                                         \
    "  if type(reply) ~= 'table' or not reply.err then return reply end\n"                         \
    "  failure = {err = (reply.err:gsub('^@user_script: %d+: %-?', ''))}\n"                        \
    "end\n"

typedef struct {
    Entry *entry;
    Bytes key;
    Bytes member, score; /* of a set */
    Bytes before, after; /* of a single value; data is NULL where there is none */
    bool adds;           /* a member, or a value where there was none */
} KeyChange;

/* Queues one call, for changes to one key. */
typedef void (*ChangeCall)(const Cache *cache, Redis *redis, const KeyChange *changes,
                           size_t count);

/* Sets `made` or `problem` of the entries. Keep each key's changes together. */
bool changes_apply(const Cache *cache, Connections *connections, const Batch *batch,
                   GArray *changes, ChangeCall call, GError **error);
