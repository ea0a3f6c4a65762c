#include "config/option_file.h"

#include <sys/stat.h>

#include "config/ini.h"

/* The stock clients' limits. They read the rest of a longer line as a new one. */
enum { MAX_DEPTH = 10, MAX_LINE_BYTES = 4093 };

/* The last is Latin-1's no-break space. */
#define SPACES " \t\n\v\f\r\xa0"

typedef struct {
    const char *const *groups;
    FileOptionVisit visit;
    void *data;
    unsigned depth;
} Reader;

/* Each file has its own: a group neither reaches into an included file nor out of it. */
typedef struct {
    const char *path;
    unsigned line;
    bool in_group;
    const char *group; /* NULL in one that is not ours */
} Place;

static bool read_file(Reader reader, const char *path, GError **error);

static char *trim_end(char *text)
{
    size_t end = strlen(text);
    /* In UTF-8, A0 is also the last byte of some letters. */
    while (end > 0 && strchr(SPACES, text[end - 1]) &&
           !(text[end - 1] == '\xa0' && end > 1 && (guchar)text[end - 2] > 0x7f))
        end--;
    text[end] = '\0';
    return text;
}

static char *trim(char *text)
{
    return trim_end(text + strspn(text, SPACES));
}

/* Quotes protect a # anywhere in the line, though they are dropped only around a whole value. */
static void cut_comment(char *line)
{
    for (char quote = 0; *line; line++) {
        if (!quote && *line == '#') {
            *line = '\0';
            return;
        }
        if (quote && *line == '\\' && line[1])
            line++;
        else if (*line == quote)
            quote = 0;
        else if (!quote && strchr("'\"", *line))
            quote = *line;
    }
}

static char *decode_value(char *value)
{
    static const char escapes[] = "btnrs\\\"'", meanings[] = "\b\t\n\r \\\"'";
    size_t length = strlen(value);
    if (length >= 2 && strchr("'\"", *value) && value[length - 1] == *value) {
        value[length - 1] = '\0';
        value++;
    }
    char *out = value;
    for (const char *at = value; *at; at++) {
        const char *escape = *at == '\\' && at[1] ? strchr(escapes, at[1]) : NULL;
        *out++ = *(escape ? &meanings[escape - escapes] : at);
        at += escape != NULL;
    }
    *out = '\0';
    return value;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool read_folder(Reader reader, const char *path, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(GDir) folder = g_dir_open(path, 0, &cause);
    if (!folder)
        return fail(error, ERROR_CONFIG, "%s", cause->message);
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; (name = g_dir_read_name(folder));)
        if (g_str_has_suffix(name, ".cnf"))
            g_ptr_array_add(files, g_build_filename(path, name, NULL));
    g_ptr_array_sort(files, compare_names);
    for (size_t i = 0; i < files->len; i++)
        if (!read_file(reader, files->pdata[i], error))
            return false;
    return true;
}

static bool read_directive(Reader reader, char *line, GError **error)
{
    char *word = trim(line + 1), *path = word + strcspn(word, SPACES);
    if (*path)
        *path++ = '\0';
    path = trim(path);
    bool folder = g_str_equal(word, "includedir");
    if (*line != '!' || !*path || (!folder && !g_str_equal(word, "include")))
        return fail(error, ERROR_CONFIG, "expected `!include FILE` or `!includedir FOLDER`");
    if (++reader.depth > MAX_DEPTH)
        return fail(error, ERROR_CONFIG, "includes go over %d deep; does a file include itself?",
                    MAX_DEPTH);
    return folder ? read_folder(reader, path, error) : read_file(reader, path, error);
}

static bool read_header(Reader reader, Place *place, char *name, GError **error)
{
    char *close = strchr(name, ']');
    if (!close)
        return fail(error, ERROR_CONFIG, "the group's closing ] is missing");
    *close = '\0';
    const char *bare = trim(name);
    place->in_group = true;
    place->group = NULL;
    for (const char *const *group = reader.groups; *group; group++)
        if (g_ascii_strcasecmp(bare, *group) == 0)
            place->group = *group;
    return !place->group || bare == name ||
           fail(error, ERROR_CONFIG, "the stock client skips this group; remove the space after [");
}

static bool read_line(Reader reader, Place *place, char *line, GError **error)
{
    if (strlen(line) > MAX_LINE_BYTES)
        return fail(error, ERROR_CONFIG, "the line is longer than %d bytes", MAX_LINE_BYTES);
    line = trim(line);
    if (strchr(line, '\r'))
        return fail(error, ERROR_CONFIG, "a line ends with CR alone; save the file with LF");
    if (!*line || strchr("#;", *line))
        return true;
    if (*line == '!' || g_str_has_prefix(line, "?include"))
        return read_directive(reader, line, error);
    if (*line == '[')
        return read_header(reader, place, line + 1, error);
    if (!place->in_group)
        return fail(error, ERROR_CONFIG, "this line comes before any group; add [client] above it");
    if (!place->group)
        return true;
    cut_comment(line);
    char *value = strchr(line, '=');
    if (value)
        *value++ = '\0';
    FileOption option = {place->group, trim_end(line), value ? decode_value(trim(value)) : NULL,
                         place->path, place->line};
    return reader.visit(&option, reader.data, error);
}

static bool read_file(Reader reader, const char *path, GError **error)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & S_IWOTH)
        return fail(error, ERROR_CONFIG,
                    "every user can write to %s, so the stock client ignores it; run chmod o-w",
                    path);
    g_autoptr(GString) text = ini_load_text(path, error);
    if (!text)
        return false;
    Place place = {.path = path};
    for (char *rest = text->str; rest;) {
        place.line++;
        if (!read_line(reader, &place, strsep(&rest, "\n"), error)) {
            g_prefix_error(error, "%s:%u: ", path, place.line);
            return false;
        }
    }
    return true;
}

bool option_file_read(const char *path, const char *const *groups, FileOptionVisit visit,
                      void *data, GError **error)
{
    return read_file((Reader){groups, visit, data, 0}, path, error);
}
