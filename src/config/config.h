/* Loading, sharing and describing a configuration. */
#pragma once

#include "config/sections.h"

/* Reads and checks a file, with the passwords that it points to. Errors are ERROR_CONFIG. */
Config *config_load(const char *path, GError **error);

/* The same for text, but opens no other file. `path` is for messages and relative paths. */
Config *config_parse(const char *text, size_t length, const char *path, GError **error);

/* config_load for programs that connect to no server, and may not be able to read the secrets. */
Config *config_load_public(const char *path, GError **error);

/* Fills in passwords from `password_file` and `defaults_file`. */
bool config_read_secrets(Config *config, GError **error);

/* A relative name is a systemd credential, or lies beside the configuration. */
char *config_secret_path(const Config *config, const char *name);

/* A Config is immutable once loaded, and shared by counting references. */
Config *config_ref(Config *config);
void config_unref(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_unref)

/* The sections that describe data, as text that config_parse reads back. It holds no secret. */
char *config_describe_data(const Config *config);

/* Changes with whatever says what a target should hold: its section, its relation and the database.
 */
int64_t config_hash_target(const Config *config, const Section *target);

/* A copy of `config` whose sections about data are those of such a text. */
Config *config_with_data(const Config *config, const char *data, GError **error);

static inline bool server_is_named(const Server *server)
{
    return server->socket || server->host || server->sentinels || server->port;
}

/* Whether connections to `host` (NULL for a socket) must use verified TLS. */
bool server_needs_tls(const Server *server, const char *host);

/* Splits "host", "host:port" or "[::1]:port". `*port` is left alone if there is none. */
char *server_split_address(const char *address, unsigned *port);

/* A server that is reached as `primary` is, but at a host, host:port or socket of its own. It
 * borrows all else. */
Server server_of_replica(const Server *primary, const char *address);
void server_clear_replica(Server *replica);
