/* Commands and replies on one connection to Redis. Errors name the server, and a link that has
 * failed is fit only to be freed. */
#pragma once

#include "store/redis/socket.h"
#include "store/redis/value.h"

typedef struct RedisLink RedisLink;

/* Connects and, given a user or a password, logs in. */
RedisLink *redis_link_open(const Server *server, RedisAddress address, const char *user,
                           const char *password, SocketCanceller *canceller, GError **error);
void redis_link_free(RedisLink *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RedisLink, redis_link_free)

/* fail(), with the server's name in front. */
bool redis_link_fail(const RedisLink *link, GError **error, ErrorCode code, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Appends a command as it goes on the wire. Returns where in `out` the text of `words[key]` is. */
size_t redis_command_append(GString *out, const Bytes *words, size_t count, size_t key);

bool redis_link_send(RedisLink *link, Bytes commands, GError **error);

/* Visits the values of the next reply as those of `command`. Fails as redis_flush does. */
bool redis_link_receive(RedisLink *link, size_t command, RedisVisit visit, void *data,
                        GError **error);

/* Runs one command of NULL-ended words. Returns its values as text, without the nils; any error
 * reply fails. */
GStrv redis_link_ask(RedisLink *link, GError **error, ...) G_GNUC_NULL_TERMINATED;

/* Whether an error reply begins with the word `code`. */
bool redis_error_has_code(Bytes text, const char *code);
