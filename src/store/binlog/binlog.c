#include "store/binlog/binlog.h"

#include "store/mysql/db_private.h"

#ifdef HAVE_BINLOG
#include <mariadb_rpl.h>
#endif

enum { CANNOT_READ_LOG = 1236, FIRST_VERSION_WITHOUT_MASTER = 80200 };

struct Binlog {
    Db *db;
    BinlogPosition position;
    bool checksums;
};

#ifdef HAVE_BINLOG

bool binlog_is_supported(GError **error G_GNUC_UNUSED)
{
    return true;
}

static bool request_stream(Db *db, unsigned server_id, const BinlogPosition *from, GError **error)
{
    MARIADB_RPL *rpl = mariadb_rpl_init(db->mysql);
    bool ok =
        rpl && !mariadb_rpl_optionsv(rpl, MARIADB_RPL_FILENAME, from->file, strlen(from->file)) &&
        !mariadb_rpl_optionsv(rpl, MARIADB_RPL_START, (unsigned long)from->offset) &&
        !mariadb_rpl_optionsv(rpl, MARIADB_RPL_SERVER_ID, server_id) && !mariadb_rpl_open(rpl);
    mariadb_rpl_close(rpl);
    return ok || db_fail(db, mysql_errno(db->mysql), mysql_error(db->mysql), error);
}

/* Not mariadb_rpl_fetch: it fails on MySQL's compressed transactions, without telling where the
 * next event begins. */
static Bytes read_packet(Db *db)
{
    unsigned long length = mysql_net_read_packet(db->mysql);
    return (Bytes){(const char *)db->mysql->net.read_pos, mysql_errno(db->mysql) ? 0 : length};
}

#else

bool binlog_is_supported(GError **error)
{
    return fail(error, ERROR_CONFIG,
                "[watch] enabled: this mutuald was built with a client library that cannot read "
                "binary logs; build it with MariaDB Connector/C, or set enabled = no");
}

static bool request_stream(Db *db G_GNUC_UNUSED, unsigned server_id G_GNUC_UNUSED,
                           const BinlogPosition *from G_GNUC_UNUSED, GError **error)
{
    return binlog_is_supported(error);
}

static Bytes read_packet(Db *db G_GNUC_UNUSED)
{
    return bytes_of("");
}

#endif

static bool list_has(const char *list, const char *name)
{
    g_auto(GStrv) names = g_strsplit(list, ",", -1);
    return g_strv_contains((const char *const *)names, name);
}

bool binlog_find_end(Db *db, const char *database, BinlogPosition *end, GError **error)
{
    bool renamed =
        !db->mariadb && mysql_get_server_version(db->mysql) >= FIRST_VERSION_WITHOUT_MASTER;
    g_autoptr(Rows) rows =
        db_query(db, renamed ? "SHOW BINARY LOG STATUS" : "SHOW MASTER STATUS", error);
    if (!rows)
        return false;
    if (rows->count == 0)
        return fail(
            error, ERROR_CONFIG,
            "the server keeps no binary log; start it with log_bin and binlog_format = ROW");
    const char *only = rows_text(rows, 0, 2), *ignored = rows_text(rows, 0, 3);
    if (*only ? !list_has(only, database) : list_has(ignored, database))
        return fail(error, ERROR_CONFIG,
                    "the binary log leaves out the database %s; change binlog_do_db or "
                    "binlog_ignore_db",
                    database);
    *end = (BinlogPosition){.offset = (uint32_t)rows_integer(rows, 0, 1)};
    g_strlcpy(end->file, rows_text(rows, 0, 0), sizeof end->file);
    return true;
}

char *binlog_identity(Db *db, GError **error)
{
    g_autoptr(Rows) rows = db_queryf(db, error, "SELECT CONCAT_WS(' ', @@server_id, %s)",
                                     db->mariadb ? "@@hostname, @@datadir" : "@@server_uuid");
    return rows ? g_strdup(rows_text(rows, 0, 0)) : NULL;
}

Binlog *binlog_open(const Server *server, SocketCanceller *canceller, unsigned server_id,
                    const BinlogPosition *from, GError **error)
{
    g_autoptr(Db) db = db_connect(server, canceller, error);
    /* Heartbeats keep a quiet log apart from a dead connection. */
    g_autoptr(Rows) rows =
        db ? db_queryf(db, error,
                       "SELECT @master_binlog_checksum := @@global.binlog_checksum, "
                       "@source_binlog_checksum := @master_binlog_checksum, "
                       "@master_heartbeat_period := %.0f, "
                       "@source_heartbeat_period := @master_heartbeat_period, "
                       "@mariadb_slave_capability := 4",
                       server->timeout / 3 * 1e9)
           : NULL;
    if (!rows || !request_stream(db, server_id, from, error))
        return NULL;
    /* It takes no more statements, not even the ROLLBACK after a failure. */
    db->broken = true;
    Binlog *binlog = g_new(Binlog, 1);
    *binlog = (Binlog){g_steal_pointer(&db), *from, !g_str_equal(rows_text(rows, 0, 0), "NONE")};
    return binlog;
}

void binlog_close(Binlog *binlog)
{
    db_close(binlog->db);
    g_free(binlog);
}

static bool binlog_advance(Binlog *binlog, const BinlogEvent *event, GError **error)
{
    BinlogPosition *position = &binlog->position;
    if (event->kind == BINLOG_ROTATE) {
        g_autofree char *file = g_strndup(event->text.data, event->text.length);
        if (!g_str_equal(file, position->file))
            position->born = 0;
        g_strlcpy(position->file, file, sizeof position->file);
    } else if (event->kind == BINLOG_FORMAT) {
        if (position->born && position->born != event->time)
            return fail(error, ERROR_REJECTED, "the binary log was reset");
        position->born = event->time;
    }
    if (event->resume_at)
        position->offset = event->resume_at;
    return true;
}

bool binlog_next(Binlog *binlog, BinlogEvent *event, GError **error)
{
    MYSQL *mysql = binlog->db->mysql;
    Bytes packet = read_packet(binlog->db);
    if (mysql_errno(mysql) == CANNOT_READ_LOG)
        return fail(error, ERROR_REJECTED, "the binary log cannot be read from %s:%u (%s)",
                    binlog->position.file, binlog->position.offset, mysql_error(mysql));
    if (mysql_errno(mysql))
        return db_fail(binlog->db, mysql_errno(mysql), mysql_error(mysql), error);
    if (packet.length == 0 || packet.data[0] != 0)
        return fail(error, ERROR_CONNECTION, "MySQL: the server stopped sending its binary log");
    *event = binlog_event_parse((Bytes){packet.data + 1, packet.length - 1}, &binlog->checksums);
    return binlog_advance(binlog, event, error);
}

const BinlogPosition *binlog_position(const Binlog *binlog)
{
    return &binlog->position;
}
