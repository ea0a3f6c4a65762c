#include "config/ini.h"

#include <ini.h>
#include <pthread.h>
#include <stdio.h>

enum { MAX_HEADER = 48 }; /* inih cuts longer section names short */

typedef struct {
    const char *at, *end;
    int line;
    bool after_header;
    IniVisit visit;
    void *data;
    GError *error;
} Reader;

static void inih_configure(void)
{
    ini_allow_multiline = false;
    ini_allow_inline_comments = false; /* passwords and SQL hold semicolons */
    ini_use_stack = false;
    ini_allow_realloc = false;
    ini_initial_alloc = ini_max_line = INI_MAX_BYTES + 8;
}

static bool line_check(const char *line, GError **error)
{
    if (!*line || strchr(";#", *line))
        return true;
    if (*line == '=')
        return fail(error, ERROR_CONFIG, "the name before = is missing");
    if (!g_utf8_validate(line, -1, NULL))
        return fail(error, ERROR_CONFIG, "this line is not UTF-8; save the file as UTF-8");
    size_t header = strcspn(line, "]");
    if (*line != '[')
        return line[strcspn(line, "=:")] == '=' ||
               fail(error, ERROR_CONFIG, "expected `name = value` on one line, or `[section]`");
    if (!line[header])
        return fail(error, ERROR_CONFIG, "the section's closing ] is missing");
    const char *rest = line + header + 1 + strspn(line + header + 1, " \t");
    if (*rest && !strchr(";#", *rest))
        return fail(error, ERROR_CONFIG, "text follows the section's ]; give it a line of its own");
    return header <= MAX_HEADER ||
           fail(error, ERROR_CONFIG, "the section's name is longer than %d bytes", MAX_HEADER - 1);
}

/* Spaces pasted from web pages look like ordinary ones. */
static void line_tidy(char *line)
{
    size_t name = strcspn(line, "=");
    size_t end = strlen(line);
    for (char *at = line; (at = strstr(at, "\u00a0")); at += 2) {
        size_t place = (size_t)(at - line);
        if (place <= name + 1 + strspn(line + MIN(name + 1, end), " ") || place + 2 == end)
            at[0] = at[1] = ' ';
    }
    g_strstrip(line);
}

static char *reader_next_line(char *line, int size, void *data)
{
    Reader *reader = data;
    if (reader->error || (reader->at >= reader->end && !reader->after_header))
        return NULL;
    if (reader->after_header) {
        /* inih reports no section that is empty, so each gets a setting without a name. */
        reader->after_header = false;
        g_strlcpy(line, "=", (size_t)size);
        return line;
    }
    size_t length = 0;
    for (; reader->at < reader->end && *reader->at != '\n' && *reader->at != '\r'; reader->at++)
        line[length++] = *reader->at;
    line[length] = '\0';
    reader->at += reader->end - reader->at >= 2 && memcmp(reader->at, "\r\n", 2) == 0;
    reader->at += reader->at < reader->end;
    reader->line++;
    line_tidy(line);
    if (!line_check(line, &reader->error))
        *line = '\0';
    reader->after_header = *line == '[';
    return line;
}

static int reader_take(void *data, const char *section, const char *key, const char *value)
{
    Reader *reader = data;
    g_autofree char *copy = g_strdup(value);
    return reader->visit(section, *key ? key : NULL, copy, reader->data, &reader->error);
}

/* Where the text begins after any byte order mark, or NULL if it is no text. */
static const char *text_start(const char *text, size_t length, const char *path, GError **error)
{
    if (!memchr(text, '\0', length))
        return length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
    fail(error, ERROR_CONFIG, "%s is UTF-16 or binary; save it as UTF-8", path);
    return NULL;
}

bool ini_read(const char *text, size_t length, const char *path, IniVisit visit, void *data,
              GError **error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, inih_configure);
    if (length > INI_MAX_BYTES)
        return fail(error, ERROR_CONFIG, "%s is larger than 1 MiB; is it the right file?", path);
    Reader reader = {.at = text_start(text, length, path, error),
                     .end = text + length,
                     .visit = visit,
                     .data = data};
    if (!reader.at)
        return false;
    ini_parse_stream(reader_next_line, &reader, reader_take, &reader);
    if (!reader.error)
        return true;
    g_propagate_prefixed_error(error, reader.error, "%s:%d: ", path, reader.line);
    return false;
}

GString *ini_load(const char *path, GError **error)
{
    g_autoptr(GString) text = g_string_sized_new(INI_MAX_BYTES + 1);
    FILE *file = fopen(path, "re");
    if (file)
        g_string_set_size(text, fread(text->str, 1, INI_MAX_BYTES + 1, file));
    int cause = !file || ferror(file) ? errno : text->len > INI_MAX_BYTES ? EFBIG : 0;
    if (file)
        fclose(file);
    if (!cause)
        return g_steal_pointer(&text);
    fail(error, ERROR_CONFIG, "cannot read %s: %s", path, g_strerror(cause));
    return NULL;
}

GString *ini_load_text(const char *path, GError **error)
{
    g_autoptr(GString) file = ini_load(path, error);
    const char *start = file ? text_start(file->str, file->len, path, error) : NULL;
    return start ? g_string_new(start) : NULL;
}

static bool starts_comment(const char *text)
{
    text += strspn(text, " \t");
    return !*text || *text == ';' || *text == '#';
}

static bool unquote(char *value)
{
    char *close = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    if (!close || !starts_comment(close + 1) || (close[1] && !g_ascii_isspace(close[1])))
        return false;
    *close = '\0';
    memmove(value, value + 1, (size_t)(close - value));
    return true;
}

char *ini_plain_value(char *value)
{
    if (unquote(value))
        return value;
    for (char *at = value; *at; at++) {
        if ((at == value || g_ascii_isspace(*at)) && starts_comment(at)) {
            *at = '\0';
            break;
        }
    }
    return value;
}

char *ini_secret_value(char *value)
{
    unquote(value);
    return value;
}

char *ini_sql_value(char *value, GError **error)
{
    char quote = 0;
    int depth = 0;
    char *at = value;
    for (; *at && depth >= 0; at++) {
        if (quote && *at == '\\' && quote != '`' && at[1])
            at++;
        else if (quote)
            quote = (char)(*at == quote ? 0 : quote);
        else if (strchr("'\"`", *at))
            quote = *at;
        else if (strchr(";#", *at) || g_str_has_prefix(at, "-- "))
            break;
        else
            depth += (*at == '(') - (*at == ')');
    }
    *at = '\0';
    if (!quote && depth == 0)
        return g_strchomp(value);
    fail(error, ERROR_CONFIG, "the SQL has an unmatched %s", quote ? "quote" : "parenthesis");
    return NULL;
}
