#include <errmsg.h>
#include <math.h>
#include <mysqld_error.h>
#include <pthread.h>

#include "config/defaults.h"
#include "store/mysql/db_private.h"
#include "store/mysql/db_tls.h"
#include "store/mysql/status.h"

enum { CONNECT_SECONDS = 3, PACKET_MARGIN = 64 };

#define LONG_SILENCE "wait_timeout = 86400, net_write_timeout = 60, lock_wait_timeout = 1"
#define SHORT_STALL "net_write_timeout = 3"
#define SHORT_SILENCE "wait_timeout = 3, " SHORT_STALL

static void library_start(void)
{
    mysql_library_init(0, NULL, NULL);
}

/* The options of a my.cnf that have no place in our own file. */
static void set_defaults(MYSQL *mysql, const Server *server)
{
    static const struct {
        const char *name;
        enum mysql_option option;
    } options[] = {
        {"bind-address", MYSQL_OPT_BIND},
        {"default-auth", MYSQL_DEFAULT_AUTH},
        {"plugin-dir", MYSQL_PLUGIN_DIR},
        {"server-public-key-path", MYSQL_SERVER_PUBLIC_KEY},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        if (defaults_value(server, options[i].name))
            mysql_options(mysql, options[i].option, defaults_value(server, options[i].name));
}

static bool fail_connect(MYSQL *mysql, const Server *server, const char *host, GError **error)
{
    unsigned number = mysql_errno(mysql);
    const char *advice = server->is_replica ? "check that it runs at that address"
                                            : "check that it runs, and socket or host in [mysql]";
    ErrorCode code = ERROR_CONNECTION;
    if (number == ER_ACCESS_DENIED_ERROR || number == 1698 /* denied, by another plugin */) {
        code = ERROR_FAILED;
        advice =
            server->defaults ? "check user and password in [mysql] and in its defaults_file"
            : server->password && !server->password_file && strpbrk(server->password, ";#")
                ? "check user and password in [mysql]; a comment after a password is part of it"
                : "check user and password in [mysql]";
    } else if (number == ER_BAD_DB_ERROR || number == ER_DBACCESS_DENIED_ERROR) {
        code = ERROR_CONFIG;
        advice = "check database in [mysql], and the account's rights";
    } else if (number == CR_SSL_CONNECTION_ERROR) {
        code = ERROR_FAILED;
        advice = "in [mysql], set tls_ca to the server's CA, or tls = no to allow plain text";
    }
    const char *place = host ? host : server->socket;
    return fail(error, code, "cannot connect to MySQL at %s: %s; %s",
                place ? place : "its default socket", mysql_error(mysql), advice);
}

static bool db_open(Db *db, const Server *server, GError **error)
{
    const char *host = server->host;
    if (!host && !server->socket && server->port)
        host = "127.0.0.1";
    unsigned timeout = (unsigned)ceil(server->timeout), off = 0;
    unsigned connect_timeout = MIN(timeout, CONNECT_SECONDS);
    /* Otherwise "localhost" would mean the default socket, whatever the port. */
    unsigned protocol = host ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;
    unsigned long packet = 1UL << 30;
    mysql_options(db->mysql, MYSQL_OPT_PROTOCOL, &protocol);
    mysql_options(db->mysql, MYSQL_OPT_CONNECT_TIMEOUT, &connect_timeout);
    mysql_options(db->mysql, MYSQL_OPT_READ_TIMEOUT, &timeout);
    mysql_options(db->mysql, MYSQL_OPT_WRITE_TIMEOUT, &timeout);
    mysql_options(db->mysql, MYSQL_OPT_LOCAL_INFILE, &off);
    mysql_options(db->mysql, MYSQL_OPT_MAX_ALLOWED_PACKET, &packet);
    mysql_options(db->mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_options4(db->mysql, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "mutuald");
    set_defaults(db->mysql, server);
    if (!db_tls_configure(db->mysql, server, host, error))
        return false;
    if (!mysql_real_connect(db->mysql, host, server->user, server->password ? server->password : "",
                            server->database, server->port ? server->port : MYSQL_DEFAULT_PORT,
                            server->socket, CLIENT_MULTI_STATEMENTS | CLIENT_FOUND_ROWS))
        return fail_connect(db->mysql, server, host, error);
#ifdef LIBMARIADB
    db->canceller_handle = canceller_add(db->canceller, mysql_get_socket(db->mysql));
#else
    db->canceller_handle = canceller_add(db->canceller, db->mysql->net.fd);
#endif
    return true;
}

/* A proxy greets with a version of its own, so `version` is the server's answer to a query. */
static bool db_check_version(Db *db, const char *version, GError **error)
{
    /* The first with SHOW REPLICA STATUS, and with a right for it that is less than SUPER. */
    static const struct {
        const char *name, *oldest;
    } products[] = {{"MySQL", "8.0.22"}, {"MariaDB", "10.5.9"}};
    if (!version || !g_regex_match_simple("^\\d+\\.\\d+\\.\\d", version, 0, 0))
        return fail(error, ERROR_FAILED, "cannot tell which MySQL or MariaDB \"%s\" is",
                    version ? version : "");
    db->mariadb = strstr(version, "MariaDB") != NULL;
    const char *name = products[db->mariadb].name, *oldest = products[db->mariadb].oldest;
    g_autofree char *number = g_strndup(version, strspn(version, "0123456789."));
    return strverscmp(number, oldest) >= 0 ||
           fail(error, ERROR_FAILED,
                "%s %s is too old: mutuald needs %s %s or newer; upgrade the server", name, number,
                name, oldest);
}

static bool db_prepare_session(Db *db, GError **error)
{
    g_autoptr(Rows) server = status_query_row(db,
                                              "SELECT @@max_allowed_packet, @@log_bin AND "
                                              "@@binlog_format = 'STATEMENT', VERSION() LIMIT 1",
                                              error);
    int64_t packet, logs_statements;
    if (!server || !db_check_version(db, rows_text(server, 0, 2), error) ||
        !db_read_integer("max_allowed_packet", rows_text(server, 0, 0), &packet, error) ||
        !db_read_integer("binlog_format", rows_text(server, 0, 1), &logs_statements, error))
        return false;
    db->max_statement = (size_t)packet - PACKET_MARGIN;
    db->isolation = logs_statements ? "REPEATABLE READ" : "READ COMMITTED";
    g_autofree char *sql = g_strdup_printf(
        "SET NAMES utf8mb4, autocommit = 1, completion_type = 0, "
        "sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', "
        "sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, "
        "sql_auto_is_null = 0, foreign_key_checks = 1, unique_checks = 1, " LONG_SILENCE
        ", %s; SET SESSION TRANSACTION ISOLATION LEVEL %s",
        db->mariadb ? "innodb_lock_wait_timeout = 0, max_statement_time = 0, query_cache_type = 0, "
                      "in_predicate_conversion_threshold = 0"
                    : "innodb_lock_wait_timeout = 1, max_execution_time = 0, "
                      "range_optimizer_max_mem_size = 0",
        db->isolation);
    return db_execute(db, sql, NULL, error);
}

bool db_limit_silence(Db *db, bool on, GError **error)
{
    db->stalls_limited = on;
    /* A trigger's table is opened when our rows are already locked. */
    const char *limited =
        db->mariadb ? "SET " SHORT_SILENCE ", lock_wait_timeout = 0" : "SET " SHORT_SILENCE;
    return db_execute(db, on ? limited : "SET " LONG_SILENCE, NULL, error);
}

bool db_limit_stalls(Db *db, GError **error)
{
    db->stalls_limited = db->stalls_limited || db_execute(db, "SET " SHORT_STALL, NULL, error);
    return db->stalls_limited;
}

Db *db_connect(const Server *server, SocketCanceller *canceller, GError **error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, library_start);
    if (canceller_is_cancelled(canceller)) {
        fail(error, ERROR_CANCELLED, "stopped");
        return NULL;
    }
    g_autoptr(Db) db = g_new(Db, 1);
    *db = (Db){.mysql = mysql_init(NULL),
               .canceller = canceller,
               .canceller_handle = -1,
               .max_statement = 1024,
               .on_replica = server->is_replica};
    return db_open(db, server, error) && db_prepare_session(db, error) ? g_steal_pointer(&db)
                                                                       : NULL;
}

void db_close(Db *db)
{
    if (!db)
        return;
    mysql_close(db->mysql);
    canceller_remove(db->canceller, db->canceller_handle);
    g_free(db);
}

bool db_is_mariadb(const Db *db)
{
    return db->mariadb;
}

bool db_is_broken(const Db *db)
{
    return db->broken;
}

unsigned db_error_number(const Db *db)
{
    return db->error_number;
}

size_t db_max_statement(const Db *db)
{
    return db->max_statement;
}

const char *db_share_lock(const Db *db)
{
    return db->mariadb ? " LOCK IN SHARE MODE NOWAIT" : " FOR SHARE NOWAIT";
}
