/* What names suggest. Data decides; a hint only settles what data cannot tell apart. */
#pragma once

#include <stdbool.h>

typedef enum {
    HINT_FOLLOW, /* a table of follows */
    HINT_FANS,   /* about those who follow */
    HINT_IDOLS,  /* about those who are followed */
    HINT_FRIEND,
    HINT_REQUEST,
    HINT_BLOCK,
    HINT_USER,
    HINT_BACKUP,
    HINT_SWITCH, /* a soft delete, either way round */
    HINT_FREE_TEXT,
} Hint;

/* NULL suggests nothing. */
bool hint_in(const char *name, Hint hint);
