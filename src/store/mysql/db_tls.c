#include "store/mysql/db_tls.h"

#include <errmsg.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "config/defaults.h"

#ifdef LIBMARIADB

#include <ma_pvio.h>

/* The start of MARIADB_TLS, whose header needs another that is not installed. */
typedef struct {
    void *data;
    MARIADB_PVIO *pvio;
    void *ssl;
} LibraryTls;

/* MARIADB_OPT_TLS_VERIFICATION_CALLBACK, by number: a program that was built with Connector/C 3.3
 * also runs with 3.4. */
enum { OPTION_VERIFIER = 7031 };

static const char *certificate_problem(const SSL *tls, const char *host)
{
    X509 *certificate = SSL_get0_peer_certificate(tls);
    long verdict = SSL_get_verify_result(tls);
    if (!certificate)
        return "the server sent no certificate";
    if (verdict != X509_V_OK)
        return X509_verify_cert_error_string(verdict);
    bool named = X509_check_host(certificate, host, 0, 0, NULL) == 1 ||
                 X509_check_ip_asc(certificate, host, 0) == 1;
    return named ? NULL : "the certificate is for another host";
}

static bool library_shares_our_openssl(void)
{
    const char *name = NULL;
    mariadb_get_infov(NULL, MARIADB_TLS_LIBRARY, (void *)&name);
    return name && g_str_has_prefix(name, "OpenSSL " G_STRINGIFY(OPENSSL_VERSION_MAJOR) ".");
}

/* Runs after the handshake, before the account's name or password is sent. */
static int verify_certificate(const LibraryTls *tls, unsigned)
{
    MYSQL *mysql = tls->pvio->mysql;
    const char *problem = library_shares_our_openssl()
                              ? certificate_problem(tls->ssl, mysql->host)
                              : "this client library checks no certificate's name for a loopback "
                                "address, so give the host by name";
    if (!problem)
        return 0;
    mysql->net.last_errno = CR_SSL_CONNECTION_ERROR;
    g_snprintf(mysql->net.last_error, sizeof mysql->net.last_error, "TLS error: %s", problem);
    return 1;
}

static bool set_mode(MYSQL *mysql, const char *host, bool wanted)
{
    /* Connector/C 3.4 checks no name for these two. 3.3 does, and declines the option. */
    if (wanted && (g_str_equal(host, "127.0.0.1") || g_str_equal(host, "::1")))
        mysql_optionsv(mysql, (enum mysql_option)OPTION_VERIFIER, verify_certificate);
    /* Without verification, it would fall back to plain text. */
    MysqlBool on = (MysqlBool)wanted;
    return mysql_options(mysql, MYSQL_OPT_SSL_ENFORCE, &on) == 0 &&
           mysql_options(mysql, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &on) == 0;
}

#else

static bool set_mode(MYSQL *mysql, const char *, bool wanted)
{
    unsigned mode = wanted ? SSL_MODE_VERIFY_IDENTITY : SSL_MODE_DISABLED;
    return mysql_options(mysql, MYSQL_OPT_SSL_MODE, &mode) == 0 &&
           mysql_options(mysql, MYSQL_OPT_GET_SERVER_PUBLIC_KEY, &(bool){true}) == 0;
}

#endif

static const char *environment_or(const char *name, const char *otherwise)
{
    const char *value = g_getenv(name);
    return value && *value ? value : otherwise;
}

static bool set_files(MYSQL *mysql, const Server *server)
{
    const char *file = server->tls_ca, *folder = defaults_value(server, "ssl-capath");
    /* Some authority must be named, or Connector/C 3.4 makes do with a proof of the password. */
    if (!file && !folder) {
        folder = environment_or(X509_get_default_cert_dir_env(), X509_get_default_cert_dir());
        file = environment_or(X509_get_default_cert_file_env(), X509_get_default_cert_file());
        file = g_file_test(file, G_FILE_TEST_EXISTS) ? file : NULL;
    }
    const struct {
        enum mysql_option option;
        const char *value;
    } settings[] = {
        {MYSQL_OPT_SSL_CA, file},
        {MYSQL_OPT_SSL_CAPATH, folder},
        {MYSQL_OPT_SSL_CERT, server->tls_cert},
        {MYSQL_OPT_SSL_KEY, server->tls_key},
        {MYSQL_OPT_SSL_CRL, defaults_value(server, "ssl-crl")},
        {MYSQL_OPT_SSL_CRLPATH, defaults_value(server, "ssl-crlpath")},
        {MYSQL_OPT_SSL_CIPHER, defaults_value(server, "ssl-cipher")},
        {MYSQL_OPT_TLS_VERSION, defaults_value(server, "tls-version")},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        if (settings[i].value && mysql_options(mysql, settings[i].option, settings[i].value) != 0)
            return false;
    return true;
}

bool db_tls_configure(MYSQL *mysql, const Server *server, const char *host, GError **error)
{
    bool wanted = server_needs_tls(server, host);
    return (set_mode(mysql, host, wanted) && (!wanted || set_files(mysql, server))) ||
           fail(error, ERROR_FAILED,
                "the MySQL client library refuses the TLS settings; check those in [mysql] and in "
                "its defaults_file");
}
