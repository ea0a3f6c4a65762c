/* Two events of the binary log, a table's and its rows', after a byte that gives the first's
 * length.
 */
#include "fuzz.h"
#include "store/binlog/event.h"

static void decode_ids(const GArray *layout, const BinlogValue *values)
{
    static char uuid[] = "uuid", text[] = "char", latin1[] = "latin1";
    const Column columns[] = {{.type = COLUMN_INTEGER},
                              {.type = COLUMN_BINARY, .length = 16},
                              {.type = COLUMN_TEXT, .data_type = uuid},
                              {.type = COLUMN_TEXT, .data_type = text, .charset = latin1}};
    g_autoptr(GString) id = g_string_new(NULL);
    for (size_t i = 0; i < layout->len; i++)
        for (size_t kind = 0; values[i].bytes.data && kind < G_N_ELEMENTS(columns); kind++)
            binlog_append_id(g_string_truncate(id, 0), &g_array_index(layout, BinlogColumn, i),
                             &columns[kind], values[i].bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0 || data[0] >= size)
        return 0;
    const char *first = (const char *)data + 1;
    bool checksums = false;
    BinlogEvent table = binlog_event_parse((Bytes){first, data[0]}, &checksums);
    BinlogEvent event =
        binlog_event_parse((Bytes){first + data[0], size - 1 - data[0]}, &checksums);
    g_assert(event.kind != BINLOG_OPAQUE || event.problem);
    g_autoptr(GArray) layout = g_array_new(FALSE, FALSE, sizeof(BinlogColumn));
    BinlogRows rows;
    if (table.kind != BINLOG_TABLE || event.kind != BINLOG_ROWS ||
        !binlog_layout_parse(&table, layout) || !binlog_rows_begin(&rows, &event, layout))
        return 0;
    for (size_t i = 0; i < layout->len; i++) {
        const BinlogColumn *column = &g_array_index(layout, BinlogColumn, i);
        g_assert(!binlog_column_fits(column, "bigint", 0) ||
                 (column->size == 8 && !column->prefix));
    }
    g_autofree BinlogValue *values = g_new(BinlogValue, layout->len);
    for (size_t image = 0, left = rows.rest.length; binlog_rows_next(&rows, image, values);
         image = event.updates && !image, left = rows.rest.length) {
        g_assert(rows.rest.length < left);
        decode_ids(layout, values);
    }
    return 0;
}
