/* Commands and replies on one connection to Redis. Errors name the server. After an error reply
 * the next reply can still be read; after any other failure, every call fails. */
#pragma once

#include "store/redis/socket.h"
#include "store/redis/value.h"

/* The first version with SMISMEMBER and ZMSCORE. */
#define REDIS_LEAST_VERSION "6.2"
#define REDIS_TOO_OLD "is too old: mutuald needs Redis " REDIS_LEAST_VERSION " or later, or Valkey"

typedef struct RedisLink RedisLink;

/* Connects and, given a user or a password, logs in. */
RedisLink *redis_link_open(const Server *server, RedisAddress address, const char *user,
                           const char *password, SocketCanceller *canceller, GError **error);
void redis_link_free(RedisLink *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RedisLink, redis_link_free)

/* fail(), with the server's name in front. */
bool redis_link_fail(const RedisLink *link, GError **error, ErrorCode code, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Fails, saying that the answer to `command` was not understood. */
bool redis_link_reject(const RedisLink *link, GError **error, const char *command);

/* Appends a command as it goes on the wire. Returns where in `out` the text of `words[key]` is. */
size_t redis_command_append(GString *out, const Bytes *words, size_t count, size_t key);

bool redis_link_send(RedisLink *link, Bytes commands, GError **error);

/* What to do with one reply. */
typedef struct {
    Bytes sent; /* the command as it went on the wire */
    RedisReply reply;
    size_t command;
    RedisVisit visit; /* optional */
    /* Optional: true if it has dealt with this error, which is the whole reply. */
    bool (*intercept)(Bytes text, void *data);
    void *data, *intercept_data;
} RedisReceipt;

/* Visits the values of the next reply. Fails as redis_flush does. */
bool redis_link_receive(RedisLink *link, const RedisReceipt *receipt, GError **error);

/* The length of the longest member since the last call; 0 if none came. */
size_t redis_link_take_longest(RedisLink *link);

/* Runs one command of NULL-ended words. Returns its values as text, without the nils; any error
 * reply fails. */
GStrv redis_link_ask(RedisLink *link, GError **error, ...) G_GNUC_NULL_TERMINATED;

/* Likewise, for a command whose answer is OK. */
bool redis_link_order(RedisLink *link, GError **error, ...) G_GNUC_NULL_TERMINATED;

/* Whether the server refused a command because an ACL forbids it, or it was renamed. */
bool redis_is_denial(const GError *error);
