/* The admin socket's listening side. No call blocks, whatever a client does. */
#pragma once

#include <ev.h>
#include <jansson.h>
#include <stdint.h>

#include "daemon/request.h"

typedef struct Admin Admin;

/* Never reused, so it is safe to answer a client that has gone. 0 is nobody. */
typedef uint64_t ClientId;

/* Must see to it that the client gets an answer, now or later. */
typedef void (*RequestHandler)(void *data, ClientId client, const Request *request);

/* Replaces a socket that a crash left behind. ERROR_REFUSED if its owner is alive. */
Admin *admin_open(struct ev_loop *loop, const char *path, RequestHandler handler, void *data,
                  GError **error);
void admin_close(Admin *admin);

/* Lets a client stay for as long as a run takes. Fails if so many do that others might not fit. */
bool admin_let_wait(Admin *admin, ClientId client, GError **error);

/* Dropped if the client has not read the previous one. */
void admin_send_progress(Admin *admin, ClientId client, json_t *progress);

/* Each of these ends the conversation. */
void admin_answer(Admin *admin, ClientId client, const char *key, json_t *value);
void admin_say(Admin *admin, ClientId client, const char *message);
void admin_fail(Admin *admin, ClientId client, const GError *error);
