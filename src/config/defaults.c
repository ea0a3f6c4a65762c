#include "config/defaults.h"

#include "config/config.h"
#include "config/option_file.h"

#define OWN_GROUP "mutuald"
#define OVERRIDE "; to leave it out, add `%s =` under [" OWN_GROUP "]"

/* Those of both stock clients, mariadb and mysql. */
static const char *const GROUPS[] = {
    "client", "client-server", "client-mariadb", "mariadb-client", "mysql", OWN_GROUP, NULL};

typedef enum {
    USE_VALUE,   /* has a value, which we use */
    USE_TLS,     /* the same, and it turns TLS on */
    USE_SWITCH,  /* on or off */
    USE_REFUSED, /* changes the server, the account or the session in a way that we lack */
    USE_IGNORED, /* for the terminal, or something that mutuald sets itself */
    USE_UNKNOWN,
} Use;

static const char *const NAMES[] = {
    [USE_VALUE] = " user password host port socket protocol database bind-address default-auth "
                  "plugin-dir server-public-key-path ssl-mode tls-version ",
    [USE_TLS] = " ssl-ca ssl-capath ssl-cert ssl-key ssl-cipher ssl-crl ssl-crlpath ",
    [USE_SWITCH] = " ssl ssl-verify-server-cert ",
    [USE_REFUSED] = " dns-srv-name init-command init-command-add network-namespace password1 "
                    "password2 password3 register-factor ssl-fp ssl-fplist tls-ciphersuites "
                    "tls-sni-servername ",
    [USE_IGNORED] =
        " abort-source-on-error authentication-oci-client-config-profile auto-rehash "
        "auto-vertical-output batch binary-as-hex binary-mode character-sets-dir column-names "
        "column-type-info commands comments compress compression-algorithms "
        "connect-expired-password connect-timeout debug debug-check debug-info "
        "default-character-set delimiter enable-cleartext-plugin execute force "
        "get-server-public-key histignore html i-am-a-dummy ignore-spaces line-numbers "
        "load-data-local-dir local-infile max-allowed-packet max-join-size named-commands "
        "net-buffer-length no-auto-rehash no-beep oci-config-file one-database pager "
        "plugin-authentication-webauthn-client-preserve-privacy print-query-on-error "
        "progress-reports prompt quick quick-max-column-width raw reconnect safe-updates sandbox "
        "script-dir secure-auth select-limit server-arg show-warnings sigint-ignore silent "
        "ssl-fips-mode ssl-session-data ssl-session-data-continue-on-failed-reuse syslog "
        "system-command table tee telemetry-client unbuffered verbose vertical wait xml "
        "zstd-compression-level ",
};

typedef struct {
    char *value; /* "0" or "1" for a switch; NULL if the line has none */
    char *path;
    unsigned line;
    Use use;
    bool own; /* from OWN_GROUP, which no other group overrides */
} Setting;

static void setting_free(void *data)
{
    Setting *setting = data;
    g_free(setting->value);
    g_free(setting->path);
    g_free(setting);
}

/* `end` is " " to find a whole name, or "" to find the start of one. */
static Use use_of(const char *name, const char *end)
{
    g_autofree char *word = g_strconcat(" ", name, end, NULL);
    Use use = *name && !strchr(name, ' ') ? 0 : USE_UNKNOWN;
    while (use < USE_UNKNOWN && !strstr(NAMES[use], word))
        use++;
    return use;
}

static bool take_prefix(const char **name, const char *prefix)
{
    bool has = g_str_has_prefix(*name, prefix) && use_of(*name, " ") == USE_UNKNOWN;
    *name += has ? strlen(prefix) : 0;
    return has;
}

static bool is_one_of(const char *word, const char *const *words)
{
    g_autofree char *lower = g_ascii_strdown(word, -1);
    return g_strv_contains(words, lower);
}

#define IS_ONE_OF(word, ...) is_one_of(word, (const char *const[]){__VA_ARGS__, NULL})

static void settings_put(GHashTable *settings, const char *name, const char *value, Use use,
                         const FileOption *option)
{
    const Setting *old = g_hash_table_lookup(settings, name);
    Setting *setting = g_new(Setting, 1);
    *setting = (Setting){g_strdup(value), g_strdup(option->path), option->line, use,
                         g_str_equal(option->group, OWN_GROUP)};
    if (old && old->own && !setting->own)
        setting_free(setting);
    else
        g_hash_table_insert(settings, g_strdup(name), setting);
}

/* An unknown name is never repeated: it might be a password on a line of its own. */
static bool settings_take(const FileOption *option, void *settings, GError **error)
{
    g_autofree char *spelling = g_strdelimit(g_ascii_strdown(option->name, -1), "_", '-');
    const char *name = spelling, *value = option->value;
    bool loose = false;
    while (take_prefix(&name, "loose-"))
        loose = true;
    bool off = take_prefix(&name, "skip-") || take_prefix(&name, "disable-");
    bool prefixed = off || take_prefix(&name, "enable-") || take_prefix(&name, "maximum-");
    Use use = use_of(name, " ");
    /* MariaDB's client takes the start of a name for the name, and MySQL's does not. */
    if (use == USE_UNKNOWN && use_of(name, "") < USE_IGNORED)
        return fail(error, ERROR_CONFIG, "the option's name is cut short; write it in full");
    if (use == USE_UNKNOWN && !loose && use_of(name, "") == USE_UNKNOWN)
        return fail(error, ERROR_CONFIG,
                    "unknown option; correct it, or put loose- before its name to have it skipped");
    if (use >= USE_IGNORED)
        return true;
    bool password = g_str_equal(name, "password");
    if (password && off && !value)
        value = "";
    else if (use == USE_SWITCH && value &&
             (prefixed || !IS_ONE_OF(value, "0", "1", "off", "on", "false", "true")))
        return fail(error, ERROR_CONFIG, "expected `%s = 0` or `%s = 1`", name, name);
    else if (use == USE_SWITCH)
        value = off || (value && IS_ONE_OF(value, "0", "off", "false")) ? "0" : "1";
    else if (prefixed || (!value && !password))
        return fail(error, ERROR_CONFIG, "expected `%s = ...`", name);
    else if (!password && (g_str_has_prefix(value, "\u00a0") || g_str_has_suffix(value, "\u00a0")))
        return fail(error, ERROR_CONFIG, "a no-break space is part of this value; remove it");
    settings_put(settings, name, value, use, option);
    if (use == USE_TLS && value && *value)
        settings_put(settings, "ssl", "1", USE_SWITCH, option);
    return true;
}

static const Setting *setting_of(const Server *server, const char *name)
{
    return server->defaults ? g_hash_table_lookup(server->defaults, name) : NULL;
}

const char *defaults_value(const Server *server, const char *name)
{
    const Setting *setting = setting_of(server, name);
    return setting && setting->value && *setting->value ? setting->value : NULL;
}

const char *defaults_path(const Server *server, const char *name)
{
    return defaults_value(server, name) ? setting_of(server, name)->path : NULL;
}

static bool fail_at(const Server *server, const char *name, const char *problem, GError **error)
{
    const Setting *setting = setting_of(server, name);
    return fail(error, ERROR_CONFIG, "%s:%u: %s", setting->path, setting->line, problem);
}

static bool value_is(const Server *server, const char *name, const char *word)
{
    const char *value = defaults_value(server, name);
    return value && g_ascii_strcasecmp(value, word) == 0;
}

static void fill(const Server *server, const char *name, char **field)
{
    if (!*field)
        *field = g_strdup(defaults_value(server, name));
}

static bool check_supported(const Server *server, GError **error)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, server->defaults);
    for (void *name, *setting; g_hash_table_iter_next(&each, &name, &setting);) {
        if (((Setting *)setting)->use != USE_REFUSED || !defaults_value(server, name))
            continue;
        g_autofree char *problem =
            g_strdup_printf("mutuald does not support %s" OVERRIDE, (char *)name, (char *)name);
        return fail_at(server, name, problem, error);
    }
    return true;
}

/* To the stock client, localhost means the socket unless `protocol` says otherwise. */
static bool apply_place(Server *server, GError **error)
{
    const char *host = defaults_value(server, "host");
    bool local = !host || g_str_equal(host, "localhost"), tcp = value_is(server, "protocol", "tcp");
    if (!tcp && defaults_value(server, "protocol") &&
        !(local && value_is(server, "protocol", "socket")))
        return fail_at(
            server, "protocol",
            "expected `protocol = tcp`, or `protocol = socket` with no host but localhost", error);
    if (tcp || !local)
        server->host = g_strdup(host ? host : "localhost");
    else if (server->port && defaults_value(server, "socket"))
        return fail_at(server, "socket",
                       "this socket and the port in mutuald's [mysql] may be different servers; "
                       "set host or socket there",
                       error);
    else
        fill(server, "socket", &server->socket);
    return true;
}

static bool apply_port(Server *server, GError **error)
{
    const char *port = defaults_value(server, "port");
    guint64 number = 0;
    if (port && !g_ascii_string_to_unsigned(port, 10, 0, 65535, &number, NULL))
        return fail_at(server, "port", "expected a port from 1 to 65535, in digits only", error);
    server->port = (unsigned)number;
    return true;
}

/* The file can ask for TLS, which is then always verified. Only our own can give it up. */
static bool apply_tls(Server *server, GError **error)
{
    const char *mode = defaults_value(server, "ssl-mode");
    if (mode &&
        !IS_ONE_OF(mode, "disabled", "preferred", "required", "verify_ca", "verify_identity"))
        return fail_at(server, "ssl-mode",
                       "expected DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY",
                       error);
    bool off = mode ? IS_ONE_OF(mode, "disabled") : value_is(server, "ssl", "0");
    bool on = value_is(server, "ssl", "1") || value_is(server, "ssl-verify-server-cert", "1") ||
              (mode && !IS_ONE_OF(mode, "preferred"));
    if (server->tls == TLS_AUTO && off)
        return !server_needs_tls(server, server->host) ||
               fail_at(server, mode ? "ssl-mode" : "ssl",
                       "this turns TLS off, which only mutuald's own [mysql] may do; set "
                       "`tls = no` or `tls = yes` there",
                       error);
    if (server->tls == TLS_AUTO && on)
        server->tls = TLS_YES;
    fill(server, "ssl-ca", &server->tls_ca);
    fill(server, "ssl-cert", &server->tls_cert);
    fill(server, "ssl-key", &server->tls_key);
    /* One file may hold both. */
    fill(server, "ssl-key", &server->tls_cert);
    fill(server, "ssl-cert", &server->tls_key);
    return true;
}

bool defaults_read(Server *server, const char *path, GError **error)
{
    server->defaults = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, setting_free);
    if (!option_file_read(path, GROUPS, settings_take, server->defaults, error) ||
        !check_supported(server, error) ||
        (!server->socket && !server->host && !apply_place(server, error)) ||
        (server->host && !server->port && !apply_port(server, error)) || !apply_tls(server, error))
        return false;
    const Setting *password = setting_of(server, "password");
    if (!server->password && password && !password->value)
        return fail_at(server, "password",
                       "this asks for the password at a terminal; write `password = ...`, or set "
                       "password_file in mutuald's [mysql]",
                       error);
    fill(server, "user", &server->user);
    fill(server, "password", &server->password);
    fill(server, "database", &server->database);
    return true;
}
