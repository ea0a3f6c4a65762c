#include "daemon/admin.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run/report.h"

enum { MAX_CLIENTS = 128, MAX_WAITING = 64 };
constexpr double PATIENCE = 5.0; /* for a whole request, and for a whole answer */
constexpr double ACCEPT_REST = 0.2;

typedef enum { READING, HANDLED, WAITING, ANSWERED } Stage;

typedef struct {
    Admin *admin;
    ClientId id;
    Stage stage;
    ev_io io;
    ev_timer deadline;
    GString *buffer; /* the request while READING, and then what is still to be sent */
} Client;

struct Admin {
    struct ev_loop *loop;
    char *path;
    ev_io listener;
    ev_timer rest;
    GQueue clients; /* oldest first */
    ClientId last_id;
    RequestHandler handler;
    void *data;
};

static void client_drop(Client *client)
{
    ev_io_stop(client->admin->loop, &client->io);
    ev_timer_stop(client->admin->loop, &client->deadline);
    close(client->io.fd);
    g_queue_remove(&client->admin->clients, client);
    g_string_free(client->buffer, TRUE);
    g_free(client);
}

static Client *client_find(const Admin *admin, ClientId id)
{
    for (GList *link = admin->clients.head; link; link = link->next)
        if (((Client *)link->data)->id == id)
            return link->data;
    return NULL;
}

static void client_flush(Client *client)
{
    ssize_t sent = send(client->io.fd, client->buffer->str, client->buffer->len, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) {
        client_drop(client);
        return;
    }
    g_string_erase(client->buffer, 0, MAX(sent, 0));
    if (client->buffer->len > 0)
        ev_io_start(client->admin->loop, &client->io);
    else if (client->stage == ANSWERED)
        client_drop(client);
    else
        ev_io_stop(client->admin->loop, &client->io);
}

static void client_send(Client *client, const json_t *document)
{
    g_autofree char *line = json_dumps(document, JSON_COMPACT);
    g_string_append_printf(client->buffer, "%s\n", line);
    client_flush(client);
}

static void client_read(Client *client)
{
    char chunk[16384];
    ssize_t length = recv(client->io.fd, chunk, sizeof chunk, 0);
    if (length <= 0) {
        if (length == 0 || errno != EAGAIN)
            client_drop(client);
        return;
    }
    const char *end = memchr(chunk, '\n', (size_t)length);
    g_string_append_len(client->buffer, chunk, end ? end - chunk : length);
    if (!end && client->buffer->len < REQUEST_MAX_BYTES)
        return;
    Admin *admin = client->admin;
    g_autoptr(GString) line = client->buffer;
    client->buffer = g_string_new(NULL);
    client->stage = HANDLED;
    ev_timer_stop(admin->loop, &client->deadline);
    ev_io_stop(admin->loop, &client->io);
    ev_io_set(&client->io, client->io.fd, EV_WRITE);
    g_auto(Request) request = {};
    g_autoptr(GError) error = NULL;
    if (request_parse(line->str, line->len, &request, &error))
        admin->handler(admin->data, client->id, &request);
    else
        admin_fail(admin, client->id, error);
}

static void on_client(struct ev_loop *, ev_io *io, int)
{
    Client *client = io->data;
    if (client->stage == READING)
        client_read(client);
    else
        client_flush(client);
}

static void on_deadline(struct ev_loop *, ev_timer *timer, int)
{
    client_drop(timer->data);
}

/* A crowd of silent clients must not lock out the person who comes after them. */
static void make_room(Admin *admin)
{
    for (GList *link = admin->clients.head; link; link = link->next)
        if (((Client *)link->data)->stage != WAITING) {
            client_drop(link->data);
            return;
        }
}

static void on_connection(struct ev_loop *loop, ev_io *listener, int)
{
    Admin *admin = listener->data;
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) { /* out of descriptors, the listener would stay readable and spin the loop */
        ev_io_stop(loop, listener);
        ev_timer_set(&admin->rest, ACCEPT_REST, 0);
        ev_timer_start(loop, &admin->rest);
        return;
    }
    if (admin->clients.length >= MAX_CLIENTS)
        make_room(admin);
    Client *client = g_new(Client, 1);
    *client = (Client){.admin = admin, .id = ++admin->last_id, .buffer = g_string_new(NULL)};
    ev_io_init(&client->io, on_client, fd, EV_READ);
    ev_timer_init(&client->deadline, on_deadline, 0, PATIENCE);
    client->io.data = client->deadline.data = client;
    ev_io_start(loop, &client->io);
    ev_timer_again(loop, &client->deadline);
    g_queue_push_tail(&admin->clients, client);
}

static void on_rested(struct ev_loop *loop, ev_timer *timer, int)
{
    ev_io_start(loop, timer->data);
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool remove_stale_socket(const struct sockaddr_un *address, GError **error)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return fail(error, ERROR_CONFIG,
                    "%s exists and is not a socket; move it, or set another socket in [daemon]",
                    path);
    int probe = new_socket();
    int answer =
        probe < 0 || connect(probe, (const struct sockaddr *)address, sizeof *address) ? errno : 0;
    close(probe);
    if (answer == 0 || answer == EAGAIN)
        return fail(error, ERROR_REFUSED, "a daemon is already listening on %s; stop it first",
                    path);
    if (answer == ECONNREFUSED)
        unlink(path);
    return true;
}

static int listen_at(const char *path, GError **error)
{
    struct sockaddr_un address;
    if (!request_address(path, &address, error) || !remove_stale_socket(&address, error))
        return -1;
    g_autofree char *folder = g_path_get_dirname(path);
    int fd = new_socket();
    /* The file takes the socket's mode, so it is never open to others, even for a moment. */
    if (fd >= 0 && fchmod(fd, 0600) == 0 && g_mkdir_with_parents(folder, 0700) == 0 &&
        bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    fail(error, ERROR_CONFIG,
         "cannot listen on %s: %s; let this user write to that folder, or set another `socket` in "
         "[daemon]",
         path, g_strerror(errno));
    close(fd);
    return -1;
}

Admin *admin_open(struct ev_loop *loop, const char *path, RequestHandler handler, void *data,
                  GError **error)
{
    int fd = listen_at(path, error);
    if (fd < 0)
        return NULL;
    Admin *admin = g_new(Admin, 1);
    *admin = (Admin){.loop = loop, .path = g_strdup(path), .handler = handler, .data = data};
    ev_io_init(&admin->listener, on_connection, fd, EV_READ);
    ev_init(&admin->rest, on_rested);
    admin->listener.data = admin;
    admin->rest.data = &admin->listener;
    ev_io_start(loop, &admin->listener);
    return admin;
}

void admin_close(Admin *admin)
{
    while (admin->clients.length > 0)
        client_drop(g_queue_peek_head(&admin->clients));
    ev_io_stop(admin->loop, &admin->listener);
    ev_timer_stop(admin->loop, &admin->rest);
    unlink(admin->path);
    close(admin->listener.fd);
    g_free(admin->path);
    g_free(admin);
}

bool admin_let_wait(Admin *admin, ClientId client, GError **error)
{
    unsigned waiting = 0;
    for (GList *link = admin->clients.head; link; link = link->next)
        waiting += ((Client *)link->data)->stage == WAITING;
    if (waiting >= MAX_WAITING)
        return fail(error, ERROR_REFUSED, "%u clients are waiting already; leave out --wait",
                    waiting);
    Client *found = client_find(admin, client);
    if (found)
        found->stage = WAITING;
    return true;
}

void admin_send_progress(Admin *admin, ClientId client, json_t *progress)
{
    Client *found = client_find(admin, client);
    if (!found || found->buffer->len > 0)
        return;
    g_autoptr(json_t) document = json_pack("{s:O}", "progress", progress);
    client_send(found, document);
}

static void finish(Admin *admin, ClientId client, json_t *taken)
{
    g_autoptr(json_t) document = taken;
    Client *found = client_find(admin, client);
    if (!found)
        return;
    found->stage = ANSWERED;
    ev_timer_again(admin->loop, &found->deadline);
    client_send(found, document);
}

void admin_answer(Admin *admin, ClientId client, const char *key, json_t *value)
{
    finish(admin, client, json_pack("{s:O}", key, value));
}

void admin_say(Admin *admin, ClientId client, const char *message)
{
    finish(admin, client, json_pack("{s:o}", "message", json_printable(message)));
}

void admin_fail(Admin *admin, ClientId client, const GError *error)
{
    finish(admin, client,
           json_pack("{s:o, s:i}", "error", json_printable(error->message), "exit",
                     error_exit_status(error)));
}
