/* What names suggest. Data decides; a hint only settles what data cannot tell apart. */
#pragma once

typedef enum {
    HINT_FOLLOW, /* a table of follows */
    HINT_FANS,   /* about those who follow */
    HINT_IDOLS,  /* about those who are followed */
    HINT_FRIEND,
    HINT_REQUEST,
    HINT_BLOCK,
    HINT_USER,
    HINT_USERS_TABLE, /* the list of users itself */
    HINT_USER_KIND,   /* a value that says that a row is about a user */
    HINT_USER_ID,     /* a column that names a user */
    HINT_THING_ID,    /* one that names something else */
    HINT_ID,          /* one that names anything */
    HINT_ACTOR,       /* one that names the user who made the row */
    HINT_COUNTED,     /* a count of what users do */
    HINT_COUNT,       /* any count */
    HINT_MODE,        /* a column that may be a status, or only a setting */
    HINT_BACKUP,
    HINT_SWITCH, /* a soft delete, either way round */
    HINT_FREE_TEXT,
    HINT_BOOKKEEPING, /* who changed a row, and when */
    HINT_KIND,        /* a column that tells kinds of row apart */
    HINT_OWN_STATE,   /* a column of content, or of what its reader has done */
    HINT_EVENTS,      /* a table of things that happened */
    HINT_FEED,        /* a table whose rows go when their follow does */
    HINT_CACHE,       /* keys that the application can make again */
    HINT_SESSION, /* keys whose loss would sign a user out, lose their work, or repeat a grant */
    HINT_OPT_IN,  /* what a user may turn off for one follow */
    HINT_SECRET,  /* text that belongs to a session */
    HINT_BITS,    /* a number that holds many switches */
    HINT_BADGE,   /* a count of what is new, of all that ever was, or of an earlier day; or a sum */
} Hint;

/* NULL suggests nothing. */
bool hint_in(const char *name, Hint hint);
