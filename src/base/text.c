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

/* A few slips, or a part of the other, as "pass" is of "password". */
static bool is_close(const char *word, const char *name, size_t distance)
{
    size_t shorter = MIN(strlen(word), strlen(name)), longer = MAX(strlen(word), strlen(name));
    return distance <= MAX(longer / 3, shorter > 3 ? 2 : 1) ||
           (shorter >= 3 && (strcasestr(word, name) || strcasestr(name, word)));
}

Phrase text_suggest(const char *word, const char *const *names, const char *quotes,
                    const char *otherwise)
{
    Phrase phrase;
    text_copy(phrase.text, otherwise, sizeof phrase.text);
    for (size_t least = SIZE_MAX; *names && strlen(word) < sizeof phrase.text; names++) {
        size_t distance = edit_distance(word, *names);
        if (distance >= least || !is_close(word, *names, distance))
            continue;
        least = distance;
        g_autofree char *question =
            g_strdup_printf("did you mean %.1s%s%s?", quotes, *names, quotes + (*quotes != 0));
        text_copy(phrase.text, question, sizeof phrase.text);
    }
    return phrase;
}

size_t text_length_within(const char *bytes, size_t length, size_t most)
{
    size_t fits = MIN(length, most);
    while (fits < length && fits > 0 && most - fits < 3 && (bytes[fits] & 0xc0) == 0x80)
        fits--;
    return fits;
}

void text_copy(char *to, const char *from, size_t size)
{
    g_strlcpy(to, from, text_length_within(from, strlen(from), size - 1) + 1);
}

Phrase text_excerpt(const char *bytes, size_t length)
{
    Phrase phrase;
    /* A stray byte takes four to show. */
    size_t shown = text_length_within(bytes, length, (sizeof phrase.text - sizeof "...") / 4);
    g_autofree char *text = text_printable(bytes, shown);
    snprintf(phrase.text, sizeof phrase.text, "%s%s", text, shown < length ? "..." : "");
    return phrase;
}
