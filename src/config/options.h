/* The one table of options, which drives parsing, checking and printing. */
#pragma once

#include "config/types.h"

typedef enum {
    OPTION_TEXT,
    OPTION_PATH,
    OPTION_SECRET,
    OPTION_SQL,
    OPTION_SQL_VALUE,
    OPTION_NUMBER,
    OPTION_BIG_NUMBER,
    OPTION_BOOLEAN,
    OPTION_CHOICE,
    OPTION_SECONDS,  /* a duration; a bare number is seconds */
    OPTION_DURATION, /* a duration that needs its unit */
    OPTION_SIZE,
    OPTION_LIMIT,
} OptionType;

/* A counter lives in a table, or in Redis if it has a `key`. */
typedef enum { EITHER_STORE, ONLY_IN_TABLE, ONLY_IN_REDIS } OptionStore;

typedef struct {
    unsigned sections; /* a bit for each SectionKind */
    OptionType type;
    const char *name;
    size_t offset;       /* in the Server, Section or Config that the section fills */
    const char *initial; /* NULL: unset */
    OptionStore store;
    bool required;
    bool may_be_auto; /* a duration that takes the word, as CONFIG_AUTO */
    const char *const *choices;
    double least, most;
    const char *help, *argument; /* for the options of servers, which init takes as flags */
} Option;

/* Ends with an option that has no name. */
extern const Option OPTIONS[];

static inline bool option_belongs(const Option *option, SectionKind kind)
{
    return option->sections & 1U << kind;
}

static inline bool option_applies(const Option *option, const Section *section)
{
    return option_belongs(option, section->kind) &&
           option->store != (section->key ? ONLY_IN_TABLE : ONLY_IN_REDIS);
}

/* The error, if any, says what was expected, and never repeats a secret. */
bool option_set(const Option *option, void *base, const char *value, GError **error);

/* Appends "name = value\n" such that it reads back the same; nothing if unset. */
void option_print(const Option *option, const void *base, GString *out);

void option_clear(const Option *option, void *base);
void option_copy(const Option *option, void *base, const void *from);
