/* The admin protocol. A client sends one line of JSON:
 *
 *   {"command": "run", "check": false, "force": false, "wait": true, "users": ["7"]}
 *
 * It gets any number of {"progress": ...} lines, and then one line that holds `message`, `status`,
 * `metrics` or `report`, or else `error` with `exit`. */
#pragma once

#include <sys/un.h>

#include "base/error.h"

enum { REQUEST_MAX_BYTES = 256 * 1024, REQUEST_MAX_USERS = 10000 };

typedef enum {
    REQUEST_STATUS,
    REQUEST_RUN,
    REQUEST_CANCEL,
    REQUEST_PAUSE,
    REQUEST_RESUME,
    REQUEST_RELOAD,
    REQUEST_METRICS,
    REQUEST_KINDS,
} RequestKind;

extern const char *const REQUEST_NAMES[REQUEST_KINDS + 1];

typedef struct {
    RequestKind kind;
    gboolean check, force, wait;
    char **users; /* NULL-ended; NULL for everyone */
} Request;

void request_clear(Request *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

/* Errors here are ERROR_CONFIG. */
bool request_find_kind(const char *name, RequestKind *kind, GError **error);
bool request_parse(const char *line, size_t length, Request *request, GError **error);

/* The line, with its newline. NULL if request_parse would not take it. */
char *request_format(const Request *request, GError **error);

/* Fails if `path` is too long for a socket. */
bool request_address(const char *path, struct sockaddr_un *address, GError **error);
