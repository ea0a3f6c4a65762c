/* Events of the binary log, taken apart. No I/O; any bytes are safe to pass. */
#pragma once

#include "store/mysql/table.h"

typedef enum {
    BINLOG_OTHER, /* changes no data */
    BINLOG_ROTATE,
    BINLOG_FORMAT,
    BINLOG_STATEMENT,
    BINLOG_TABLE, /* announces the table of the rows that follow */
    BINLOG_ROWS,
    BINLOG_OPAQUE, /* may have changed any data */
} BinlogKind;

/* Bytes point into the event. */
typedef struct {
    BinlogKind kind;
    uint32_t time;      /* seconds since 1970; 0 if the server made it up for us */
    uint32_t resume_at; /* an offset at which reading can begin after it, or 0 */
    uint32_t next;      /* the offset after it; 0 if the server made it up */
    Bytes database;
    Bytes text; /* a file's name, a statement or a table's name */
    uint64_t table_id;
    Bytes body;   /* for binlog_layout_parse or binlog_rows_begin */
    bool updates; /* its rows come in twos: before and after */
    bool deletes;
    const char *problem; /* why it is opaque, or why its rows cannot be read */
} BinlogEvent;

/* `checksums` says whether events end in one; a BINLOG_FORMAT event sets it. */
BinlogEvent binlog_event_parse(Bytes raw, bool *checksums);

/* How one column's values are stored. */
typedef struct {
    uint8_t type;
    uint8_t prefix; /* the bytes that give a value's length; 0 if that is fixed */
    uint16_t size;  /* or, with a prefix, the most bytes of a CHAR or VARCHAR */
    uint8_t digits; /* of a DECIMAL */
} BinlogColumn;

/* Fills `layout` (of BinlogColumn) from a BINLOG_TABLE event. False for a type that we lack. */
bool binlog_layout_parse(const BinlogEvent *event, GArray *layout);

/* Whether a column of this DATA_TYPE and CHARACTER_OCTET_LENGTH would be stored so. A type that we
 * do not know fits any. */
bool binlog_column_fits(const BinlogColumn *stored, const char *data_type, uint64_t octets);

typedef struct {
    Bytes bytes; /* data is NULL for NULL */
    bool logged;
} BinlogValue;

typedef struct {
    const GArray *layout;
    Bytes logged[2]; /* bitmaps of columns, for each of an update's images */
    Bytes rest;
} BinlogRows;

bool binlog_rows_begin(BinlogRows *rows, const BinlogEvent *event, const GArray *layout);

/* Takes an image off `rest`, as a value for each column. `image` is 1 for the second of an update.
 */
bool binlog_rows_next(BinlogRows *rows, size_t image, BinlogValue *values);

/* Appends an id as a query would return it. False if the value cannot be one of `column`. */
bool binlog_append_id(GString *out, const BinlogColumn *stored, const Column *column, Bytes value);
