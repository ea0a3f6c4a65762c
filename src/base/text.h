#pragma once

#include <glib.h>
#include <stdint.h>

/* Valid UTF-8 on one line: control characters and stray bytes become \xNN. */
char *text_printable(const char *bytes, size_t length);

void text_append_hex(GString *out, const char *bytes, size_t length);

/* "1,970,422" */
typedef struct {
    char text[32];
} ShortText;
ShortText text_count(uint64_t count);

static inline const char *text_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* "0.61 s", "4 min 10 s", "2 h 5 min" */
ShortText text_duration(double seconds);

/* How much of it fits in `most` bytes, in whole characters. */
size_t text_length_within(const char *bytes, size_t length, size_t most);

/* As g_strlcpy, but it never ends in half a character. */
void text_copy(char *to, const char *from, size_t size);

typedef struct {
    char text[256];
} Phrase;

/* Printable, and cut to about a line with "..." if it is longer. */
Phrase text_excerpt(const char *bytes, size_t length);

static inline Phrase text_excerpt_of(const char *text)
{
    return text_excerpt(text, strlen(text));
}

/* "did you mean NAME?", between `quotes` (two characters, or none), if one of `names` (NULL-ended)
 * is close to `word`; or else `otherwise`. */
Phrase text_suggest(const char *word, const char *const *names, const char *quotes,
                    const char *otherwise);
