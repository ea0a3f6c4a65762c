/* Writing names and values into statements, and reading the SQL that a configuration holds. */
#pragma once

#include "base/bytes.h"

void sql_append_name(GString *sql, const char *name);
char *sql_name(const char *name);

/* A quoted string of UTF-8, or NULL. */
void sql_append_text(GString *sql, Bytes text);
char *sql_text(const char *text);

/* A binary string, or NULL. */
void sql_append_binary(GString *sql, Bytes bytes);

/* A number as the server gives it, less the zeros that ZEROFILL puts in front. */
static inline Bytes sql_without_zerofill(Bytes number)
{
    while (number.data && number.length > 1 && number.data[0] == '0' && number.data[1] != '.')
        number = (Bytes){number.data + 1, number.length - 1};
    return number;
}

/* Appends `separator` unless `sql` still has the length `start`. */
static inline void sql_separate(GString *sql, size_t start, const char *separator)
{
    if (sql->len > start)
        g_string_append(sql, separator);
}

typedef struct {
    char *column, *value;
} Assignment;

/* Splits "a = 1, b = f(x, y)" into an array of Assignment. NULL text gives an empty one. */
GArray *sql_parse_assignments(const char *text, GError **error);

/* Whether `word` stands in `sql` as a name or keyword, outside strings. */
bool sql_mentions(const char *sql, const char *word);

/* Whether `sql` is one number, string, TRUE, FALSE or NULL. */
bool sql_is_literal(const char *sql);

/* Appends `template` with each of `places` (NULL-ended), outside strings, replaced by its value. */
void sql_append_replaced(GString *sql, const char *template, const char *const *places,
                         const char *const *values);

/* Appends `template` with {owner} and {member}, outside strings, replaced by the given SQL. */
void sql_append_filled(GString *sql, const char *template, const char *owner, const char *member);

/* Whether two names of columns are the same to the server, which ignores letter case. */
bool sql_same_name(const char *a, const char *b);
