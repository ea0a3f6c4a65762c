/* The bytes to and from one Redis server, over verified TLS where the configuration asks for it. */
#pragma once

#include "base/bytes.h"
#include "base/socket_canceller.h"
#include "config/config.h"

typedef struct {
    char *host; /* with port 0, the path of a Unix socket */
    unsigned port;
} RedisAddress;

typedef struct RedisSocket RedisSocket;

/* No call waits for longer than the server's `timeout` without progress. Errors do not name the
 * server: the caller does. */
RedisSocket *redis_socket_open(const Server *server, RedisAddress address,
                               SocketCanceller *canceller, GError **error);
void redis_socket_free(RedisSocket *socket);

bool redis_socket_write(RedisSocket *socket, Bytes bytes, GError **error);

/* Waits for at least one byte. Returns how many were read, or 0 with `error` set. */
size_t redis_socket_read(RedisSocket *socket, char *buffer, size_t size, GError **error);
