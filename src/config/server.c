/* Where servers are, and the passwords for them. */
#include <arpa/inet.h>

#include "config/config.h"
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

/* A relative name is a systemd credential, or lies beside the configuration. */
static char *secret_path(const Config *config, const char *name)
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
    g_autofree char *path = secret_path(config, name);
    g_autoptr(GString) text = ini_load(path, error);
    if (!text) {
        g_prefix_error(error, "password_file: ");
        return false;
    }
    if (strlen(text->str) != text->len)
        return fail(error, ERROR_CONFIG, "%s is UTF-16 or binary; save it as UTF-8", path);
    const char *line = text->str + (g_str_has_prefix(text->str, "\xef\xbb\xbf") ? 3 : 0);
    line += strspn(line, "\r\n");
    size_t length = strcspn(line, "\r\n");
    if (line[length + strspn(line + length, " \t\r\n")])
        return fail(error, ERROR_CONFIG, "%s has several lines; it must hold the password alone",
                    path);
    g_free(*password);
    *password = length ? g_strndup(line, length) : NULL;
    return true;
}

/* The quotes, comments and escapes of my.cnf. */
static char *defaults_value(const char *text)
{
    static const char escapes[] = "btnrs\\\"'", meanings[] = "\b\t\n\r \\\"'";
    char quote = (char)(*text == '"' || *text == '\'' ? *text++ : 0);
    GString *value = g_string_new(NULL);
    for (; *text && *text != (quote ? quote : '#'); text++) {
        const char *escape = *text == '\\' && text[1] ? strchr(escapes, text[1]) : NULL;
        g_string_append_c(value, escape ? meanings[escape - escapes] : *text);
        text += escape != NULL;
    }
    char *result = g_string_free(value, FALSE);
    return quote ? result : g_strchomp(result);
}

static bool defaults_take(const char *group, const char *key, char *value, void *data,
                          GError **error)
{
    (void)error;
    static const char *const groups[] = {"client", "client-server", "client-mariadb", "mutuald",
                                         NULL};
    g_autofree char *lower = g_ascii_strdown(group, -1);
    if (key && g_strv_contains(groups, g_strstrip(lower)))
        g_hash_table_insert(data, g_strdelimit(g_ascii_strdown(key, -1), "_", '-'),
                            defaults_value(value));
    return true;
}

static void defaults_apply(GHashTable *defaults, const char *key, char **field)
{
    if (!*field)
        *field = g_strdup(g_hash_table_lookup(defaults, key));
}

/* Read here rather than by the client library, so that the file can neither weaken TLS nor be
 * missed in silence. */
static bool defaults_read(const Config *config, Server *server, GError **error)
{
    g_autofree char *path = secret_path(config, server->defaults_file);
    g_autoptr(GString) text = ini_load(path, error);
    g_autoptr(GHashTable) defaults = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (!text || !ini_read(text->str, text->len, path, true, defaults_take, defaults, error)) {
        g_prefix_error(error, "defaults_file: ");
        return false;
    }
    const char *host = g_hash_table_lookup(defaults, "host");
    const char *port = g_hash_table_lookup(defaults, "port");
    if (!server->socket && !server->host) {
        if (host && !g_str_equal(host, "localhost"))
            server->host = g_strdup(host);
        else
            defaults_apply(defaults, "socket", &server->socket);
    }
    if (!server->port && port && server->host)
        server->port = (unsigned)g_ascii_strtoull(port, NULL, 10);
    defaults_apply(defaults, "user", &server->user);
    defaults_apply(defaults, "password", &server->password);
    defaults_apply(defaults, "database", &server->database);
    defaults_apply(defaults, "ssl-ca", &server->tls_ca);
    defaults_apply(defaults, "ssl-cert", &server->tls_cert);
    defaults_apply(defaults, "ssl-key", &server->tls_key);
    return true;
}

bool config_read_secrets(Config *config, GError **error)
{
    Server *mysql = &config->mysql, *redis = &config->redis;
    return password_read(config, mysql->password_file, &mysql->password, error) &&
           (!mysql->defaults_file || defaults_read(config, mysql, error)) &&
           password_read(config, redis->password_file, &redis->password, error) &&
           password_read(config, redis->sentinel_password_file, &redis->sentinel_password, error);
}
