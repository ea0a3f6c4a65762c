#include "store/binlog/binlog.h"

#include "store/mysql/db_private.h"

#ifdef HAVE_BINLOG
#include <mariadb_rpl.h>
#endif

enum { FIRST_OFFSET = 4, CANNOT_READ_LOG = 1236, FIRST_VERSION_WITHOUT_MASTER = 80200 };

struct Binlog {
    Db *db;
    BinlogPosition position;
    bool checksums;
    uint32_t read; /* the offset after the last event */
    bool wrapped;
};

#ifdef HAVE_BINLOG

bool binlog_is_supported(GError **)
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
                "[watch] enabled: this build has a client library that cannot read "
                "binary logs; build it with MariaDB Connector/C, or set enabled = no");
}

static bool request_stream(Db *, unsigned, const BinlogPosition *, GError **error)
{
    return binlog_is_supported(error);
}

static Bytes read_packet(Db *)
{
    return bytes_of("");
}

#endif

int binlog_compare(const BinlogPosition *a, const BinlogPosition *b)
{
    size_t first = strlen(a->file), second = strlen(b->file);
    /* A file's number gains a digit after 999999. */
    int order = first == second ? strcmp(a->file, b->file) : first < second ? -1 : 1;
    return order ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

static bool fail_answer(GError **error, const char *what)
{
    return fail(error, ERROR_FAILED,
                "MySQL: the server's answer about %s makes no sense; connect to it directly", what);
}

enum { FILE_NAME, OFFSET, ONLY, IGNORED };

static Rows *read_status(Db *db, GError **error)
{
    static const char *const names[] = {"File", "Position", "Binlog_Do_DB", "Binlog_Ignore_DB",
                                        NULL};
    bool renamed =
        !db->mariadb && mysql_get_server_version(db->mysql) >= FIRST_VERSION_WITHOUT_MASTER;
    g_autoptr(Rows) rows = db_query_columns(
        db, renamed ? "SHOW BINARY LOG STATUS" : "SHOW MASTER STATUS", names, error);
    bool ok =
        rows &&
        (rows->count > 0 ||
         fail(error, ERROR_CONFIG,
              "the server keeps no binary log; start it with log_bin and binlog_format = ROW"));
    for (size_t i = 0; ok && names[i]; i++)
        ok = rows_text(rows, 0, i) || fail_answer(error, "its binary log");
    return ok ? g_steal_pointer(&rows) : NULL;
}

static bool set_file(BinlogPosition *position, Bytes name, GError **error)
{
    if (name.length == 0 || name.length >= sizeof position->file ||
        memchr(name.data, 0, name.length))
        return fail_answer(error, "the name of its binary log");
    memcpy(position->file, name.data, name.length);
    position->file[name.length] = '\0';
    return true;
}

bool binlog_find_end(Db *db, BinlogPosition *end, GError **error)
{
    g_autoptr(Rows) rows = read_status(db, error);
    guint64 offset;
    if (!rows)
        return false;
    if (!g_ascii_string_to_unsigned(rows_text(rows, 0, OFFSET), 10, FIRST_OFFSET, UINT32_MAX,
                                    &offset, NULL))
        return fail_answer(error, "the end of its binary log");
    *end = (BinlogPosition){.offset = (uint32_t)offset};
    return set_file(end, rows_bytes(rows, 0, FILE_NAME), error);
}

bool binlog_find_filters(Db *db, char **only, char **ignored, GError **error)
{
    g_autoptr(Rows) rows = read_status(db, error);
    if (!rows)
        return false;
    *only = g_strdup(rows_text(rows, 0, ONLY));
    *ignored = g_strdup(rows_text(rows, 0, IGNORED));
    return true;
}

static const char *only_text(const Rows *rows)
{
    return rows->count == 1 ? rows_text(rows, 0, 0) : NULL;
}

char *binlog_identity(Db *db, GError **error)
{
    g_autoptr(Rows) rows = db_queryf(db, error, "SELECT CONCAT_WS(' ', @@server_id, %s)",
                                     db->mariadb ? "@@hostname, @@datadir" : "@@server_uuid");
    return rows && (only_text(rows) || fail_answer(error, "its identity"))
               ? g_strdup(only_text(rows))
               : NULL;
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
    if (!rows)
        return NULL;
    bool checksums = g_strcmp0(only_text(rows), "CRC32") == 0;
    if (!checksums && g_strcmp0(only_text(rows), "NONE") != 0) {
        fail_answer(error, "binlog_checksum");
        return NULL;
    }
    if (!server_id)
        server_id = (unsigned)g_random_int_range(1 << 30, INT32_MAX);
    if (!request_stream(db, server_id, from, error))
        return NULL;
    /* It takes no more statements, not even the ROLLBACK after a failure. */
    db->broken = true;
    Binlog *binlog = g_new(Binlog, 1);
    *binlog = (Binlog){g_steal_pointer(&db), *from, checksums, from->offset, false};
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
        if (!bytes_equal(event->text, bytes_of(position->file)))
            position->born = 0;
        binlog->wrapped = false;
        binlog->read = position->offset = event->resume_at;
        return set_file(position, event->text, error);
    }
    if (event->kind == BINLOG_FORMAT) {
        if (position->born && position->born != event->time)
            return fail(error, ERROR_REJECTED, "the binary log was reset");
        position->born = event->time;
    }
    /* Offsets wrap around in a transaction that takes a file past 4 GiB. */
    binlog->wrapped |= event->next && event->kind != BINLOG_OTHER && event->kind != BINLOG_FORMAT &&
                       event->next < binlog->read;
    if (event->resume_at && !binlog->wrapped)
        position->offset = event->resume_at;
    binlog->read = MAX(binlog->read, event->next);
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

bool binlog_has_reached(const Binlog *binlog, const BinlogPosition *end)
{
    BinlogPosition read = binlog->position;
    read.offset = binlog->read;
    return binlog_compare(&read, end) >= 0;
}
