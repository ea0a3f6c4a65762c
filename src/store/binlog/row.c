/* Rows are only cut into values, and only ids are decoded. The client library's extractor would
 * decode them all, but it refuses a table that has only integer columns. */
#include <inttypes.h>

#include "store/binlog/cursor.h"
#include "store/binlog/event.h"

enum {
    TINY = 1,
    SHORT,
    LONG,
    FLOAT,
    DOUBLE,
    OLD_TIMESTAMP = 7,
    LONGLONG,
    INT24,
    DATE,
    OLD_TIME,
    OLD_DATETIME,
    YEAR,
    VARCHAR = 15,
    BIT,
    TIMESTAMP,
    DATETIME,
    TIME,
    BLOB_COMPRESSED = 140,
    VARCHAR_COMPRESSED,
    VECTOR = 242,
    JSON = 245,
    DECIMAL,
    ENUM,
    SET,
    BLOB = 252,
    STRING = 254,
    GEOMETRY,
};

enum { MOST_COLUMNS = 4096, DIGITS_A_GROUP = 9, UUID_BYTES = 16 };

static const uint8_t FIXED_SIZES[] = {
    [TINY] = 1,      [SHORT] = 2,    [INT24] = 3,         [LONG] = 4,     [LONGLONG] = 8,
    [DATE] = 3,      [YEAR] = 1,     [OLD_TIMESTAMP] = 4, [OLD_TIME] = 3, [OLD_DATETIME] = 8,
    [TIMESTAMP] = 4, [DATETIME] = 5, [TIME] = 3,
};

static uint16_t decimal_size(unsigned digits)
{
    return (uint16_t)(digits / DIGITS_A_GROUP * 4 + (digits % DIGITS_A_GROUP + 1) / 2);
}

/* CHAR, ENUM and SET share a type, and a long CHAR keeps two bits of its length in the real one. */
static void describe_string(BinlogColumn *column, unsigned real_type, unsigned length)
{
    if (real_type == ENUM || real_type == SET)
        *column = (BinlogColumn){.type = (uint8_t)real_type, .size = (uint16_t)length};
    else
        *column = (BinlogColumn){.type = STRING,
                                 .prefix = (real_type & 0x30) == 0x30 ? 1 : 2,
                                 .size = (uint16_t)((~real_type & 0x30) << 4 | length)};
}

static bool describe_column(BinlogColumn *column, Bytes *details)
{
    unsigned type = column->type;
    if (type < sizeof FIXED_SIZES && FIXED_SIZES[type]) {
        uint64_t fraction = type >= TIMESTAMP ? take_number(details, 1) : 0;
        column->size = (uint16_t)(FIXED_SIZES[type] + (fraction + 1) / 2);
        return true;
    }
    unsigned first = (unsigned)take_number(details, 1);
    if (type == FLOAT || type == DOUBLE) {
        column->size = (uint16_t)first;
        return true;
    }
    if (type == BLOB || type == BLOB_COMPRESSED || type == JSON || type == GEOMETRY ||
        type == VECTOR) {
        column->prefix = (uint8_t)first;
        return first >= 1 && first <= 4;
    }
    unsigned second = (unsigned)take_number(details, 1);
    if (type == VARCHAR || type == VARCHAR_COMPRESSED) {
        column->prefix = second ? 2 : 1;
        column->size = (uint16_t)(second << 8 | first);
    } else if (type == BIT) {
        column->size = (uint16_t)(second + (first > 0));
    } else if (type == STRING) {
        describe_string(column, first, second);
    } else if (type == DECIMAL && second <= first) {
        column->digits = (uint8_t)(first - second);
        column->size = (uint16_t)(decimal_size(column->digits) + decimal_size(second));
    } else {
        return false;
    }
    return true;
}

bool binlog_layout_parse(const BinlogEvent *event, GArray *layout)
{
    Bytes in = event->body;
    Bytes types = take_bytes(&in, take_count(&in));
    Bytes details = take_bytes(&in, take_count(&in));
    g_array_set_size(layout, 0);
    for (size_t i = 0; i < MIN(types.length, MOST_COLUMNS); i++) {
        BinlogColumn column = {.type = (uint8_t)types.data[i]};
        if (!describe_column(&column, &details))
            return false;
        g_array_append_val(layout, column);
    }
    return details.data && details.length == 0 && layout->len > 0 && layout->len == types.length;
}

bool binlog_column_fits(const BinlogColumn *stored, const char *data_type, uint64_t octets)
{
    static const struct {
        const char *name;
        uint8_t type, other_type;
    } types[] = {
        {"bigint", LONGLONG, 0},
        {"int", LONG, 0},
        {"tinyint", TINY, 0},
        {"varchar", VARCHAR, VARCHAR_COMPRESSED},
        {"datetime", DATETIME, OLD_DATETIME},
        {"timestamp", TIMESTAMP, OLD_TIMESTAMP},
        {"char", STRING, 0},
        {"smallint", SHORT, 0},
        {"mediumint", INT24, 0},
        {"decimal", DECIMAL, 0},
        {"float", FLOAT, 0},
        {"double", DOUBLE, 0},
        {"bit", BIT, 0},
        {"year", YEAR, 0},
        {"date", DATE, 0},
        {"time", TIME, OLD_TIME},
        {"enum", ENUM, 0},
        {"set", SET, 0},
        {"binary", STRING, 0},
        {"uuid", STRING, 0},
        {"varbinary", VARCHAR, VARCHAR_COMPRESSED},
        {"json", JSON, 0},
    };
    unsigned type = stored->type;
    if (g_str_has_suffix(data_type, "text") || g_str_has_suffix(data_type, "blob"))
        return type == BLOB || type == BLOB_COMPRESSED;
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if (g_str_equal(data_type, types[i].name))
            return (type == types[i].type || type == types[i].other_type) &&
                   ((type != VARCHAR && type != STRING) || !octets || octets == stored->size);
    return true;
}

bool binlog_rows_begin(BinlogRows *rows, const BinlogEvent *event, const GArray *layout)
{
    *rows = (BinlogRows){.layout = layout, .rest = event->body};
    if (take_count(&rows->rest) != layout->len)
        return false;
    for (size_t image = 0; image < (event->updates ? 2U : 1U); image++)
        rows->logged[image] = take_bytes(&rows->rest, (layout->len + 7) / 8);
    return rows->rest.data != NULL;
}

static bool bit_at(Bytes bitmap, size_t place)
{
    return place / 8 < bitmap.length && ((uint8_t)bitmap.data[place / 8] >> place % 8 & 1);
}

bool binlog_rows_next(BinlogRows *rows, size_t image, BinlogValue *values)
{
    size_t logged = 0;
    for (size_t i = 0; i < rows->layout->len; i++) {
        values[i] = (BinlogValue){.logged = bit_at(rows->logged[image], i)};
        logged += values[i].logged;
    }
    Bytes *in = &rows->rest;
    Bytes nulls = take_bytes(in, (logged + 7) / 8);
    for (size_t i = 0, place = 0; i < rows->layout->len; i++) {
        const BinlogColumn *column = &g_array_index(rows->layout, BinlogColumn, i);
        if (values[i].logged && !bit_at(nulls, place++))
            values[i].bytes =
                take_bytes(in, column->prefix ? take_number(in, column->prefix) : column->size);
    }
    return in->data && logged > 0;
}

static void append_integer(GString *out, Bytes value, bool is_unsigned)
{
    uint64_t sign = is_unsigned ? 0 : UINT64_C(0x80) << (value.length - 1) * 8;
    uint64_t number = take_number(&value, value.length);
    if (number & sign)
        g_string_append_printf(out, "-%" PRIu64, sign - (number ^ sign));
    else
        g_string_append_printf(out, "%" PRIu64, number);
}

/* Groups of nine digits, most significant first, with the top bit flipped, and all flipped if the
 * number is negative. */
static void append_decimal(GString *out, Bytes value, unsigned digits)
{
    unsigned flip = value.data[0] & 0x80 ? 0 : 0xff;
    g_string_append(out, flip ? "-" : "");
    size_t start = out->len;
    uint32_t group = 0;
    for (size_t i = 0, size = decimal_size(digits); i < size; i++) {
        group = group << 8 | ((uint8_t)value.data[i] ^ flip ^ (i == 0 ? 0x80 : 0));
        if ((size - 1 - i) % 4 != 0)
            continue;
        if (group || out->len > start || i + 1 == size)
            g_string_append_printf(out, "%0*" PRIu32, out->len > start ? DIGITS_A_GROUP : 1, group);
        group = 0;
    }
}

static void append_uuid(GString *out, Bytes value)
{
    for (size_t i = 0; i < UUID_BYTES; i++)
        g_string_append_printf(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
                               i < value.length ? (uint8_t)value.data[i] : 0);
}

static bool append_text(GString *out, Bytes value, const char *charset)
{
    static const char *const renamed[][2] = {
        {"latin1", "CP1252"}, {"ucs2", "UCS-2BE"}, {"utf16", "UTF-16BE"}, {"utf32", "UTF-32BE"}};
    if (g_str_has_prefix(charset, "utf8") || g_str_equal(charset, "ascii")) {
        bytes_append(out, value);
        return true;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(renamed); i++)
        charset = g_str_equal(charset, renamed[i][0]) ? renamed[i][1] : charset;
    gsize length = 0;
    g_autofree char *text =
        g_convert(value.data, (gssize)value.length, "UTF-8", charset, NULL, &length, NULL);
    if (text)
        bytes_append(out, (Bytes){text, length});
    return text != NULL;
}

bool binlog_append_id(GString *out, const BinlogColumn *stored, const Column *column, Bytes value)
{
    unsigned type = stored->type;
    if (column->type == COLUMN_INTEGER) {
        if (type == DECIMAL && stored->digits > 0)
            append_decimal(out, value, stored->digits);
        else if ((type >= TINY && type <= LONG) || type == INT24 || type == LONGLONG)
            append_integer(out, value, column->is_unsigned);
        else
            return false;
        return true;
    }
    if (type != VARCHAR && type != STRING && type != BLOB)
        return false;
    if (column->type == COLUMN_BINARY) {
        bytes_append(out, value);
        /* The log drops the padding, which is part of a binary id. */
        for (size_t length = value.length; type == STRING && length < column->length; length++)
            g_string_append_c(out, '\0');
        return true;
    }
    if (!g_str_equal(column->data_type, "uuid"))
        return column->charset && append_text(out, value, column->charset);
    append_uuid(out, value);
    return true;
}
