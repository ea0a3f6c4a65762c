#include "graph/id.h"

#include "base/text.h"

/* Every member of every set is parsed, so digits are added up side by side: by twos, then fours. */
static bool eight_digits(const char *text, uint64_t *number)
{
    const uint64_t each_byte = 0x0101010101010101;
    uint64_t word;
    memcpy(&word, text, sizeof word);
    word = GUINT64_FROM_LE(word) ^ '0' * each_byte;
    if ((word | (word + 6 * each_byte)) & 0xf0 * each_byte)
        return false;
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    *number = (word * 10000 + (word >> 32)) & 0xffffffff;
    return true;
}

static bool integer_from_bytes(Bytes bytes, Id *id)
{
    bool negative = bytes.length > 0 && bytes.data[0] == '-';
    const char *digits = bytes.data + negative;
    size_t count = bytes.length - negative;
    if (count == 0 || count > 20 || (digits[0] == '0' && bytes.length > 1))
        return false;
    uint64_t value = 0;
    size_t i = 0;
    for (uint64_t eight; i + 8 <= count; i += 8) {
        if (!eight_digits(digits + i, &eight))
            return false;
        value = value * 100000000 + eight;
    }
    for (; i < count; i++) {
        unsigned digit = (unsigned)(digits[i] - '0');
        if (digit > 9 || (i == 19 && value > (UINT64_MAX - digit) / 10))
            return false;
        value = value * 10 + digit;
    }
    if (negative && value > (uint64_t)INT64_MAX + 1)
        return false;
    *id = (Id){.value = negative ? 0 - value : value, .negative = negative};
    return true;
}

bool id_from_bytes(IdKind kind, Bytes bytes, Id *id)
{
    if (!bytes.data)
        return false;
    if (kind == ID_INTEGER)
        return integer_from_bytes(bytes, id);
    *id = (Id){.text = bytes};
    return bytes.length <= ID_MAX_LENGTH &&
           (kind == ID_BINARY || g_utf8_validate_len(bytes.data, bytes.length, NULL));
}

void id_append(GString *out, Id id)
{
    if (id.text.data) {
        bytes_append(out, id.text);
        return;
    }
    char digits[21];
    char *first = digits + sizeof digits;
    uint64_t magnitude = id.negative ? 0 - id.value : id.value;
    /* Four at a time, since each long division must wait for the last. */
    for (; magnitude >= 10000; magnitude /= 10000) {
        unsigned four = (unsigned)(magnitude % 10000);
        first -= 4;
        memcpy(first,
               (char[]){(char)('0' + four / 1000), (char)('0' + four / 100 % 10),
                        (char)('0' + four / 10 % 10), (char)('0' + four % 10)},
               4);
    }
    do {
        *--first = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude > 0);
    if (id.negative)
        *--first = '-';
    g_string_append_len(out, first, digits + sizeof digits - first);
}

static bool hex_decode(const char *text, GString *out)
{
    for (const char *at = g_str_has_prefix(text, "0x") ? text + 2 : text; *at; at += 2) {
        at += *at == '-';
        if (!g_ascii_isxdigit(at[0]) || !g_ascii_isxdigit(at[1]))
            return false;
        g_string_append_c(out,
                          (char)(g_ascii_xdigit_value(at[0]) * 16 + g_ascii_xdigit_value(at[1])));
    }
    return true;
}

bool id_from_typed(IdKind kind, const char *typed, GString *storage, Id *id, GError **error)
{
    static const char *const expected[] = {
        [ID_INTEGER] = "whole numbers, such as 42",
        [ID_TEXT] = "UTF-8 text of at most " G_STRINGIFY(ID_MAX_LENGTH) " bytes",
        [ID_BINARY] = "binary: give them in hex, or as a UUID",
    };
    g_string_assign(storage, kind == ID_BINARY ? "" : typed);
    if ((kind != ID_BINARY || hex_decode(typed, storage)) &&
        id_from_bytes(kind, bytes_in(storage), id))
        return true;
    return fail(error, ERROR_CONFIG, "\"%s\" is not a user id: ids here are %s",
                text_excerpt_of(typed).text, expected[kind]);
}

char *id_display(IdKind kind, Id id)
{
    if (kind == ID_TEXT)
        return text_printable(id.text.data, id.text.length);
    GString *out = g_string_new(NULL);
    if (kind == ID_BINARY)
        text_append_hex(out, id.text.data, id.text.length);
    else
        id_append(out, id);
    return g_string_free(out, FALSE);
}

int id_compare(Id a, Id b)
{
    if (a.text.data && b.text.data) {
        int order = memcmp(a.text.data, b.text.data, MIN(a.text.length, b.text.length));
        return order ? order : (a.text.length > b.text.length) - (a.text.length < b.text.length);
    }
    if (a.negative != b.negative)
        return a.negative ? -1 : 1;
    return (a.value > b.value) - (a.value < b.value);
}
