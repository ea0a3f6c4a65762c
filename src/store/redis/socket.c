/* hiredis makes the connection, but the reading and writing are done here: its 0.14 has no TLS, and
 * the TLS of its 1.x checks no host name. */
#include "store/redis/socket.h"

#include <errno.h>
#include <hiredis/hiredis.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

struct RedisSocket {
    redisContext *context;
    SSL *tls;
    double timeout;
    SocketCanceller *canceller;
    int canceller_handle;
};

static bool fail_system(GError **error, int number)
{
    return fail(error, ERROR_CONNECTION, "%s",
                number ? g_strerror(number) : "the server closed the connection");
}

static bool socket_wait(const RedisSocket *socket, short events, GError **error)
{
    struct pollfd wanted = {.fd = socket->context->fd, .events = events};
    int milliseconds = socket->timeout > 0 ? (int)MIN(socket->timeout * 1000, INT_MAX) : -1;
    int ready;
    do
        ready = poll(&wanted, 1, milliseconds);
    while (ready < 0 && errno == EINTR);
    if (ready == 0)
        return fail(error, ERROR_CONNECTION, "no answer in %g s", socket->timeout);
    return ready > 0 || fail_system(error, errno);
}

/* Takes OpenSSL's first error and forgets the rest, which its next user in this thread would get.
 */
static const char *tls_take_reason(void)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? g_strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return reason ? reason : "unknown error";
}

/* After a TLS call that returned `result` and did nothing: waits until it is worth repeating. */
static bool tls_wait(const RedisSocket *socket, int result, GError **error)
{
    int number = errno;
    switch (SSL_get_error(socket->tls, result)) {
    case SSL_ERROR_WANT_READ:
        return socket_wait(socket, POLLIN, error);
    case SSL_ERROR_WANT_WRITE:
        return socket_wait(socket, POLLOUT, error);
    case SSL_ERROR_ZERO_RETURN:
        return fail_system(error, 0);
    case SSL_ERROR_SYSCALL:
        ERR_clear_error();
        return fail_system(error, number);
    default:
        break;
    }
    const char *reason = tls_take_reason();
    long verdict = SSL_get_verify_result(socket->tls);
    if (verdict != X509_V_OK)
        return fail(error, ERROR_FAILED,
                    "its TLS certificate was refused (%s): check host and tls_ca in [redis]",
                    X509_verify_cert_error_string(verdict));
    return fail(error, ERROR_FAILED, "TLS failed (%s): check tls, tls_cert and tls_key in [redis]",
                reason);
}

static bool fail_tls_file(GError **error, const char *option, const char *path)
{
    return fail(error, ERROR_FAILED, "cannot use %s (%s in [redis]): %s", path, option,
                tls_take_reason());
}

static bool tls_configure(SSL_CTX *context, const Server *server, GError **error)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* Replies carry their own lengths, so a cut cannot pass for an end. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    if (!server->tls_ca)
        SSL_CTX_set_default_verify_paths(context);
    else if (!SSL_CTX_load_verify_file(context, server->tls_ca))
        return fail_tls_file(error, "tls_ca", server->tls_ca);
    if (!server->tls_cert)
        return true;
    if (!SSL_CTX_use_certificate_chain_file(context, server->tls_cert))
        return fail_tls_file(error, "tls_cert", server->tls_cert);
    const char *key = server->tls_key ? server->tls_key : server->tls_cert;
    /* With an empty passphrase an encrypted key is an error, not a prompt. */
    SSL_CTX_set_default_passwd_cb_userdata(context, (void *)"");
    return SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) ||
           fail_tls_file(error, "tls_key", key);
}

static bool tls_expect_name(SSL *tls, const char *host)
{
    if (g_hostname_is_ip_address(host))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host);
    return SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host);
}

static bool tls_start(RedisSocket *socket, const Server *server, const char *host, GError **error)
{
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    bool configured = !context || tls_configure(context, server, error);
    socket->tls = context && configured ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (!configured)
        return false;
    if (!socket->tls || !SSL_set_fd(socket->tls, socket->context->fd) ||
        !tls_expect_name(socket->tls, host))
        return fail(error, ERROR_FAILED, "cannot set up TLS: %s", tls_take_reason());

    g_autoptr(GError) cause = NULL;
    int result;
    while ((result = SSL_connect(socket->tls)) != 1 && tls_wait(socket, result, &cause))
        continue;
    if (cause && cause->code == ERROR_CONNECTION)
        return fail(error, ERROR_CONNECTION,
                    "no TLS handshake (%s); if this port has no TLS, tls = no in [redis] allows "
                    "plain text",
                    cause->message);
    return !cause || fail_with(error, &cause);
}

static bool socket_connect(RedisSocket *socket, RedisAddress address, GError **error)
{
    if (!address.port && strlen(address.host) >= sizeof((struct sockaddr_un){}).sun_path)
        return fail(error, ERROR_FAILED, "the path is too long for a Unix socket");
    socket->context = address.port ? redisConnectNonBlock(address.host, (int)address.port)
                                   : redisConnectUnixNonBlock(address.host);
    if (!socket->context)
        return fail_system(error, ENOMEM);
    if (socket->context->err)
        return fail(error, ERROR_CONNECTION, "%s", socket->context->errstr);
    socket->canceller_handle = canceller_add(socket->canceller, socket->context->fd);
    if (!socket_wait(socket, POLLOUT, error))
        return false;
    int number = 0;
    socklen_t size = sizeof number;
    if (getsockopt(socket->context->fd, SOL_SOCKET, SO_ERROR, &number, &size) != 0)
        number = errno;
    return number == 0 || fail_system(error, number);
}

RedisSocket *redis_socket_open(const Server *server, RedisAddress address,
                               SocketCanceller *canceller, GError **error)
{
    RedisSocket *socket = g_new(RedisSocket, 1);
    *socket =
        (RedisSocket){.timeout = server->timeout, .canceller = canceller, .canceller_handle = -1};
    /* Redis speaks no TLS on a Unix socket. */
    bool tls = address.port && server_needs_tls(server, address.host);
    if (socket_connect(socket, address, error) &&
        (!tls || tls_start(socket, server, address.host, error)))
        return socket;
    redis_socket_free(socket);
    return NULL;
}

void redis_socket_free(RedisSocket *socket)
{
    if (!socket)
        return;
    canceller_remove(socket->canceller, socket->canceller_handle);
    SSL_free(socket->tls);
    redisFree(socket->context);
    g_free(socket);
}

/* After a read or write that returned `result` and moved nothing: waits until it is worth
 * repeating. */
static bool socket_recover(const RedisSocket *socket, ssize_t result, short events, GError **error)
{
    if (socket->tls)
        return tls_wait(socket, (int)result, error);
    if (result < 0 && (errno == EAGAIN || errno == EINTR))
        return socket_wait(socket, events, error);
    return fail_system(error, result < 0 ? errno : 0);
}

bool redis_socket_write(RedisSocket *socket, Bytes bytes, GError **error)
{
    while (bytes.length > 0) {
        if (socket->tls)
            ERR_clear_error();
        ssize_t sent = socket->tls
                           ? SSL_write(socket->tls, bytes.data, (int)MIN(bytes.length, INT_MAX))
                           : send(socket->context->fd, bytes.data, bytes.length, MSG_NOSIGNAL);
        if (sent > 0)
            bytes = (Bytes){bytes.data + sent, bytes.length - (size_t)sent};
        else if (!socket_recover(socket, sent, POLLOUT, error))
            return false;
    }
    return true;
}

size_t redis_socket_read(RedisSocket *socket, char *buffer, size_t size, GError **error)
{
    for (;;) {
        if (socket->tls)
            ERR_clear_error();
        ssize_t got = socket->tls ? SSL_read(socket->tls, buffer, (int)MIN(size, INT_MAX))
                                  : recv(socket->context->fd, buffer, size, 0);
        if (got > 0)
            return (size_t)got;
        if (!socket_recover(socket, got, POLLIN, error))
            return 0;
    }
}
