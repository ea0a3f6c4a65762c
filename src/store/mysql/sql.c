#include "store/mysql/sql.h"

#include "base/text.h"

void sql_append_name(GString *sql, const char *name)
{
    g_string_append_c(sql, '`');
    for (; *name; name++) {
        if (*name == '`')
            g_string_append_c(sql, '`');
        g_string_append_c(sql, *name);
    }
    g_string_append_c(sql, '`');
}

char *sql_name(const char *name)
{
    GString *sql = g_string_new(NULL);
    sql_append_name(sql, name);
    return g_string_free(sql, FALSE);
}

/* Sound because every session is utf8mb4 and has backslash escapes on. */
static void append_quoted(GString *sql, const char *prefix, Bytes bytes)
{
    if (!bytes.data) {
        g_string_append(sql, "NULL");
        return;
    }
    g_string_append(sql, prefix);
    g_string_append_c(sql, '\'');
    for (size_t i = 0; i < bytes.length; i++) {
        char byte = bytes.data[i];
        if (byte == '\'' || byte == '\\' || byte == '\0')
            g_string_append_c(sql, '\\');
        g_string_append_c(sql, byte ? byte : '0');
    }
    g_string_append_c(sql, '\'');
}

void sql_append_text(GString *sql, Bytes text)
{
    append_quoted(sql, "", text);
}

char *sql_text(const char *text)
{
    GString *sql = g_string_new(NULL);
    sql_append_text(sql, bytes_of(text));
    return g_string_free(sql, FALSE);
}

void sql_append_binary(GString *sql, Bytes bytes)
{
    append_quoted(sql, "_binary", bytes);
}

static bool is_word_byte(char byte)
{
    return g_ascii_isalnum(byte) || byte == '_' || byte == '$' || (byte & 0x80);
}

/* The end of the token at `at`: a quoted string or name, a word, or one character. */
static const char *token_end(const char *at)
{
    if (is_word_byte(*at)) {
        while (is_word_byte(*at))
            at++;
        return at;
    }
    char quote = *at++;
    if (!strchr("'\"`", quote))
        return at;
    for (; *at; at++) {
        if (at[1] && ((*at == '\\' && quote != '`') || (*at == quote && at[1] == quote)))
            at++;
        else if (*at == quote)
            return at + 1;
    }
    return at;
}

static char *token_name(const char *at, const char *end)
{
    if (*at != '`' || end - at < 2)
        return g_strndup(at, (size_t)(end - at));
    GString *name = g_string_new_len(at + 1, end - at - 2);
    g_string_replace(name, "``", "`", 0);
    return g_string_free(name, FALSE);
}

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t");
}

static void assignment_clear(void *data)
{
    Assignment *assignment = data;
    g_free(assignment->column);
    g_free(assignment->value);
}

GArray *sql_parse_assignments(const char *text, GError **error)
{
    g_autoptr(GArray) assignments = g_array_new(FALSE, FALSE, sizeof(Assignment));
    g_array_set_clear_func(assignments, assignment_clear);
    for (const char *at = text; at && *(at = skip_spaces(at)); at += *at == ',') {
        const char *name = at, *name_end = token_end(at);
        const char *equals = skip_spaces(name_end);
        const char *value = skip_spaces(equals + (*equals == '='));
        if (*equals != '=' || !*value || *value == ',') {
            fail(error, ERROR_CONFIG, "expected `column = value` at \"%s\"",
                 text_excerpt_of(name).text);
            return NULL;
        }
        int depth = 0;
        for (at = value; *at && (depth > 0 || *at != ','); at = token_end(at))
            depth += (*at == '(') - (*at == ')');
        Assignment assignment = {token_name(name, name_end),
                                 g_strchomp(g_strndup(value, (size_t)(at - value)))};
        g_array_append_val(assignments, assignment);
    }
    return g_steal_pointer(&assignments);
}

bool sql_same_name(const char *a, const char *b)
{
    if (g_str_is_ascii(a) || !g_utf8_validate(a, -1, NULL) || !g_utf8_validate(b, -1, NULL))
        return g_ascii_strcasecmp(a, b) == 0;
    g_autofree char *first = g_utf8_casefold(a, -1);
    g_autofree char *second = g_utf8_casefold(b, -1);
    return g_str_equal(first, second);
}

bool sql_mentions(const char *sql, const char *word)
{
    for (const char *at = sql; at && *at; at = token_end(at)) {
        g_autofree char *name = token_name(at, token_end(at));
        if (sql_same_name(name, word))
            return true;
    }
    return false;
}

bool sql_is_literal(const char *sql)
{
    const char *string = sql + (*sql && strchr("bBxX", *sql));
    if (*string == '\'' || *string == '"')
        return !*token_end(string);
    char *end;
    g_ascii_strtod(sql, &end);
    return (end > sql && !*end && !g_ascii_isalpha(*sql)) || g_ascii_strcasecmp(sql, "TRUE") == 0 ||
           g_ascii_strcasecmp(sql, "FALSE") == 0 || g_ascii_strcasecmp(sql, "NULL") == 0;
}

void sql_append_replaced(GString *sql, const char *template, const char *const *places,
                         const char *const *values)
{
    for (const char *at = template, *end; *at; at = end) {
        size_t i = 0;
        while (places[i] && !g_str_has_prefix(at, places[i]))
            i++;
        end = places[i] ? at + strlen(places[i]) : token_end(at);
        if (places[i])
            g_string_append(sql, values[i]);
        else
            g_string_append_len(sql, at, end - at);
    }
}

void sql_append_filled(GString *sql, const char *template, const char *owner, const char *member)
{
    sql_append_replaced(sql, template, (const char *[]){"{owner}", "{id}", "{member}", NULL},
                        (const char *[]){owner, owner, member});
}
