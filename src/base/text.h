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

/* "0.61 s", "4 min 10 s", "2 h 5 min" */
ShortText text_duration(double seconds);

/* The name in `names` (NULL-ended) that takes the fewest edits to reach from `word`. */
const char *text_nearest(const char *word, const char *const *names);
