#include "store/binlog/event.h"

#include <zlib.h>

#include "store/binlog/cursor.h"

/* By number, since neither server's headers have them all. */
enum {
    QUERY = 2,
    ROTATE = 4,
    FORMAT_DESCRIPTION = 15,
    XID = 16,
    EXECUTE_LOAD = 18,
    TABLE_MAP = 19,
    WRITE_V1 = 23,
    UPDATE_V1,
    DELETE_V1,
    INCIDENT,
    WRITE_V2 = 30,
    UPDATE_V2,
    DELETE_V2,
    XA_PREPARE = 38,
    PARTIAL_UPDATE,
    TRANSACTION_PAYLOAD,
    QUERY_COMPRESSED = 165,
    FIRST_ROWS_COMPRESSED,
    LAST_ROWS_COMPRESSED = 171,
};

enum { CRC32 = 1, CHECKSUM_BYTES = 4, IGNORABLE = 0x80 };

/* Stops, a statement's variables and files, heartbeats, annotations, GTIDs and the like. */
static const uint8_t HARMLESS[] = {3,  5,  9,  11, 13, 14, 17,  27,  28,  29,  33,
                                   34, 35, 36, 37, 41, 42, 160, 161, 162, 163, 164};

static Bytes take_name(Bytes *in, uint64_t length)
{
    Bytes name = take_bytes(in, length);
    take_bytes(in, 1);
    return name;
}

static void parse_statement(BinlogEvent *event, Bytes *in, size_t more_header)
{
    event->kind = BINLOG_STATEMENT;
    take_bytes(in, 8);
    uint64_t database_length = take_number(in, 1);
    take_bytes(in, 2);
    uint64_t variables_length = take_number(in, 2);
    take_bytes(in, more_header + variables_length);
    event->database = take_name(in, database_length);
    event->text = *in;
}

static void parse_table_id(BinlogEvent *event, Bytes *in, BinlogKind kind)
{
    event->kind = kind;
    event->table_id = take_number(in, 6);
    take_bytes(in, 2);
}

static void parse_rows(BinlogEvent *event, Bytes *in, unsigned type)
{
    parse_table_id(event, in, BINLOG_ROWS);
    event->updates = type == UPDATE_V1 || type == UPDATE_V2;
    event->deletes = type == DELETE_V1 || type == DELETE_V2;
    if (type == PARTIAL_UPDATE)
        event->problem = "a partial JSON update; clear binlog_row_value_options";
    else if (type >= FIRST_ROWS_COMPRESSED)
        event->problem = "compressed rows; turn log_bin_compress off";
    else if (type >= WRITE_V2)
        take_bytes(in, take_number(in, 2) - 2);
}

static void set_opaque(BinlogEvent *event, const char *problem)
{
    *event = (BinlogEvent){.kind = BINLOG_OPAQUE, .time = event->time, .problem = problem};
}

static void parse_body(BinlogEvent *event, Bytes *in, unsigned type, bool ignorable)
{
    if (type == ROTATE) {
        event->kind = BINLOG_ROTATE;
        event->resume_at = (uint32_t)take_number(in, 8);
        event->text = *in;
    } else if (type == QUERY || type == EXECUTE_LOAD) {
        parse_statement(event, in, type == QUERY ? 0 : 13);
    } else if (type == TABLE_MAP) {
        parse_table_id(event, in, BINLOG_TABLE);
        event->database = take_name(in, take_number(in, 1));
        event->text = take_name(in, take_number(in, 1));
    } else if ((type >= WRITE_V1 && type <= DELETE_V1) || (type >= WRITE_V2 && type <= DELETE_V2) ||
               (type >= FIRST_ROWS_COMPRESSED && type <= LAST_ROWS_COMPRESSED) ||
               type == PARTIAL_UPDATE) {
        parse_rows(event, in, type);
    } else if (type == TRANSACTION_PAYLOAD) {
        set_opaque(event, "a compressed transaction; turn binlog_transaction_compression off");
    } else if (type == QUERY_COMPRESSED) {
        set_opaque(event, "a compressed statement; turn log_bin_compress off");
    } else if (type == INCIDENT) {
        set_opaque(event, "the server's notice that it failed to log some changes");
    } else if (type != XID && type != XA_PREPARE && !ignorable &&
               !memchr(HARMLESS, (int)type, sizeof HARMLESS)) {
        set_opaque(event, "an event of an unknown kind");
    }
}

static void parse_format(BinlogEvent *event, Bytes *in, bool *checksums)
{
    event->kind = BINLOG_FORMAT;
    take_bytes(in, in->length - CHECKSUM_BYTES - 1);
    uint64_t algorithm = take_number(in, 1);
    *checksums = algorithm != 0;
    if (algorithm > CRC32)
        set_opaque(event, "a checksum of an unknown kind");
}

/* By default the server sends what is on its disk without checking it. */
static bool matches_checksum(Bytes raw)
{
    Bytes covered = take_bytes(&raw, raw.length - CHECKSUM_BYTES);
    return crc32_z(0, (const Bytef *)covered.data, covered.length) ==
           take_number(&raw, CHECKSUM_BYTES);
}

BinlogEvent binlog_event_parse(Bytes raw, bool *checksums)
{
    Bytes all = raw;
    BinlogEvent event = {.time = (uint32_t)take_number(&raw, 4)};
    unsigned type = (unsigned)take_number(&raw, 1);
    take_bytes(&raw, 4);
    bool whole = take_number(&raw, 4) == all.length;
    uint32_t next = (uint32_t)take_number(&raw, 4);
    bool ignorable = take_number(&raw, 2) & IGNORABLE;
    if (type == FORMAT_DESCRIPTION) {
        parse_format(&event, &raw, checksums);
    } else {
        raw = take_bytes(&raw, raw.length - (*checksums ? CHECKSUM_BYTES : 0));
        parse_body(&event, &raw, type, ignorable);
    }
    event.body = raw;
    if (!raw.data || !whole)
        set_opaque(&event, "an event of the wrong length");
    else if (*checksums && event.kind >= BINLOG_STATEMENT && !matches_checksum(all))
        set_opaque(&event, "a damaged event");
    else if (type == XID || type == XA_PREPARE || type == TRANSACTION_PAYLOAD ||
             (type == QUERY && !bytes_equal(event.text, bytes_of("BEGIN"))))
        event.resume_at = next;
    event.next = next;
    return event;
}
