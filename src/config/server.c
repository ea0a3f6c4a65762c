/* Where servers are, and the passwords for them. */
#include <arpa/inet.h>

#include "config/config.h"
#include "config/defaults.h"
#include "config/ini.h"

bool server_needs_tls(const Server *server, const char *host)
{
    if (!host || server->tls != TLS_AUTO)
        return host && server->tls == TLS_YES;
    struct in_addr v4;
    struct in6_addr v6;
    bool loopback = g_ascii_strcasecmp(host, "localhost") == 0 ||
                    (inet_pton(AF_INET, host, &v4) == 1 && ntohl(v4.s_addr) >> 24 == 127) ||
                    (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
    return !loopback || server->tls_ca || server->tls_cert;
}

char *server_split_address(const char *address, unsigned *port)
{
    const char *colon = strrchr(address, ':');
    bool bracketed = *address == '[';
    guint64 number;
    size_t length = strlen(address);
    if (colon && (bracketed ? colon[-1] == ']' : colon == strchr(address, ':')) &&
        g_ascii_string_to_unsigned(colon + 1, 10, 1, 65535, &number, NULL)) {
        *port = (unsigned)number;
        length = (size_t)(colon - address);
    }
    if (bracketed && address[length - 1] == ']')
        return g_strndup(address + 1, length - 2);
    return g_strndup(address, length);
}

Server server_of_replica(const Server *primary, const char *address)
{
    Server replica = *primary;
    replica.is_replica = true;
    replica.socket = *address == '/' ? g_strdup(address) : NULL;
    replica.host = replica.socket ? NULL : server_split_address(address, &replica.port);
    return replica;
}

void server_clear_replica(Server *replica)
{
    g_free(replica->socket);
    g_free(replica->host);
}

char *config_secret_path(const Config *config, const char *name)
{
    if (g_path_is_absolute(name))
        return g_strdup(name);
    const char *credentials = g_getenv("CREDENTIALS_DIRECTORY");
    g_autofree char *credential = credentials ? g_build_filename(credentials, name, NULL) : NULL;
    if (credential && g_file_test(credential, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&credential);
    g_autofree char *directory = g_path_get_dirname(config->path);
    return g_build_filename(directory, name, NULL);
}

static bool password_read(const Config *config, const char *name, char **password, GError **error)
{
    if (!name)
        return true;
    g_autofree char *path = config_secret_path(config, name);
    g_autoptr(GString) text = ini_load_text(path, error);
    if (!text) {
        g_prefix_error(error, "password_file: ");
        return false;
    }
    const char *line = text->str + strspn(text->str, "\r\n");
    size_t length = strcspn(line, "\r\n");
    if (line[length + strspn(line + length, " \t\r\n")])
        return fail(error, ERROR_CONFIG, "%s has several lines; it must hold the password alone",
                    path);
    g_free(*password);
    *password = length ? g_strndup(line, length) : NULL;
    return true;
}

static bool defaults_file_read(Config *config, GError **error)
{
    if (!config->mysql.defaults_file)
        return true;
    g_autofree char *path = config_secret_path(config, config->mysql.defaults_file);
    if (defaults_read(&config->mysql, path, error))
        return true;
    g_prefix_error(error, "defaults_file: ");
    return false;
}

bool config_read_secrets(Config *config, GError **error)
{
    Server *mysql = &config->mysql, *redis = &config->redis;
    return password_read(config, mysql->password_file, &mysql->password, error) &&
           defaults_file_read(config, error) &&
           password_read(config, redis->password_file, &redis->password, error) &&
           password_read(config, redis->sentinel_password_file, &redis->sentinel_password, error);
}
