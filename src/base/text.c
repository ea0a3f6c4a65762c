#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

char *text_printable(const char *bytes, size_t length)
{
    GString *out = g_string_sized_new(length);
    for (const char *at = bytes, *end = bytes + length; at < end;) {
        gunichar character = g_utf8_get_char_validated(at, end - at);
        if (g_unichar_validate(character) && !g_unichar_iscntrl(character)) {
            g_string_append_unichar(out, character);
            at = g_utf8_next_char(at);
        } else {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*at++);
        }
    }
    return g_string_free(out, FALSE);
}

void text_append_hex(GString *out, const char *bytes, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < length; i++) {
        g_string_append_c(out, digits[(unsigned char)bytes[i] >> 4]);
        g_string_append_c(out, digits[bytes[i] & 15]);
    }
}

ShortText text_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    ShortText out = {""};
    for (int from = 0, to = 0; from < length; from++) {
        if (from > 0 && (length - from) % 3 == 0)
            out.text[to++] = ',';
        out.text[to++] = digits[from];
    }
    return out;
}

ShortText text_duration(double seconds)
{
    ShortText out;
    unsigned whole = (unsigned)seconds;
    if (whole >= 3600)
        snprintf(out.text, sizeof out.text, "%u h %u min", whole / 3600, whole / 60 % 60);
    else if (whole >= 60)
        snprintf(out.text, sizeof out.text, "%u min %u s", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%.*f s", whole >= 10 ? 0 : 2, seconds);
    return out;
}

static size_t edit_distance(const char *a, const char *b)
{
    size_t length = strlen(b);
    g_autofree size_t *row = g_new(size_t, length + 1);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace = diagonal + (g_ascii_tolower(*a) != g_ascii_tolower(b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *text_nearest(const char *word, const char *const *names)
{
    const char *nearest = "";
    size_t least = SIZE_MAX;
    for (; *names; names++) {
        size_t distance = edit_distance(word, *names);
        if (distance < least) {
            least = distance;
            nearest = *names;
        }
    }
    return nearest;
}
