/* The text passes through a fixed buffer, so a line may be of any length. */
#include "suggest/input.h"

#include <inttypes.h>

#define LINE_FORM "lines look like \"user001: user003,user007\""

/* LOOKAHEAD holds the longest id and the characters that show it to be too long. */
enum { BUFFER_SIZE = 1 << 16, LOOKAHEAD = ID_MAX_LENGTH + 16 };

typedef enum { SIGN_ID, SIGN_GAP, SIGN_COLON, SIGN_NEWLINE, SIGN_CONTROL, SIGN_INVALID } Sign;

typedef enum { BEFORE_USER, AFTER_USER, AFTER_WORDS, AFTER_COLON } Place;

typedef struct {
    FILE *file;
    const char *name;
    CaseRule rule;
    Ids *ids;
    EdgeWriter *writer;
    GArray *first_lines; /* of uint64_t, for each spelling */
    uint64_t line;
    Place place;

    /* Ids that point into the buffer, and wait to be numbered together. */
    size_t count;
    Id batch[EDGE_BATCH];
    uint64_t lines[EDGE_BATCH];
    bool owners[EDGE_BATCH];

    char *at, *end;
    bool drained;
    char buffer[BUFFER_SIZE + 1];
} InputReader;

static bool fail_line(const InputReader *reader, const char *problem, GError **error)
{
    return fail(error, ERROR_CONFIG, "%s, line %" PRIu64 ": %s", reader->name, reader->line,
                problem);
}

/* Joins a new spelling to any that differs only in case, and returns the first of them. */
static User spelling_join(const InputReader *reader, User spelling, Bytes text)
{
    bool has_case = false;
    for (size_t i = 0; i < text.length; i++)
        has_case |= (unsigned char)text.data[i] >= 'A';
    if (!has_case || reader->rule == CASE_MATCH)
        return spelling;
    g_autofree char *folded = g_utf8_casefold(text.data, (gssize)text.length);
    ids_join(reader->ids, spelling, bytes_of(folded));
    return ids_canonical(reader->ids, spelling);
}

/* Takes note of a spelling at first sight. Line 0 is the command line. */
static bool spelling_meet(InputReader *reader, User spelling, Bytes text, uint64_t line,
                          GError **error)
{
    if (spelling < reader->first_lines->len)
        return true;
    g_array_append_val(reader->first_lines, line);
    User first = spelling_join(reader, spelling, text);
    if (first == spelling || reader->rule == CASE_IGNORE)
        return true;
    g_autofree char *earlier = ids_display(reader->ids, first);
    uint64_t earlier_line = g_array_index(reader->first_lines, uint64_t, first);
    if (earlier_line == 0)
        return true;
    fail(error, ERROR_CONFIG,
         "\"%.*s\" and \"%s\" (line %" PRIu64 ") differ only in letter case; give --ignore-case "
         "if they are one user, or --match-case if they are two",
         (int)text.length, text.data, earlier, earlier_line);
    if (line)
        g_prefix_error(error, "%s, line %" PRIu64 ": ", reader->name, line);
    return false;
}

static bool reader_number(InputReader *reader, GError **error)
{
    User users[EDGE_BATCH];
    ids_number(reader->ids, reader->batch, reader->count, SEEN_FOLLOWING, users);
    for (size_t i = 0; i < reader->count; i++) {
        if (!spelling_meet(reader, users[i], reader->batch[i].text, reader->lines[i], error))
            return false;
        if (reader->owners[i] && edge_writer_pending(reader->writer) >= 8 * EDGE_BLOCK_WORDS &&
            !edge_writer_commit(reader->writer, error))
            return false;
        edge_writer_value(reader->writer, users[i] | (reader->owners[i] ? EDGES_OWNER : 0));
    }
    reader->count = 0;
    return true;
}

static bool reader_fill(InputReader *reader, GError **error)
{
    size_t kept = (size_t)(reader->end - reader->at);
    if (kept >= LOOKAHEAD || reader->drained)
        return true;
    if (!reader_number(reader, error))
        return false;
    reader->at = memmove(reader->buffer, reader->at, kept);
    kept += fread(reader->buffer + kept, 1, BUFFER_SIZE - kept, reader->file);
    if (ferror(reader->file))
        return fail(error, ERROR_CONFIG, "cannot read %s: %s", reader->name, g_strerror(errno));
    reader->drained = kept < BUFFER_SIZE;
    reader->end = reader->buffer + kept;
    /* Ends the last line, and any scan. */
    *reader->end = '\n';
    return true;
}

static Sign sign_of_character(gunichar character)
{
    switch (character) {
    case '\n':
    case '\r':
        return SIGN_NEWLINE;
    case ':':
    case 0xff1a: /* full-width */
        return SIGN_COLON;
    case ' ':
    case '\t':
    case ',':
    case ';':
    case '"':    /* a spreadsheet puts these around cells */
    case 0x200b: /* zero-width space */
    case 0x3001: /* ideographic comma */
    case 0xfeff: /* byte order mark */
    case 0xff0c: /* full-width comma */
    case 0xff1b: /* full-width semicolon */
        return SIGN_GAP;
    default:
        if (!g_unichar_validate(character))
            return SIGN_INVALID;
        if (g_unichar_iscntrl(character))
            return SIGN_CONTROL;
        return g_unichar_isspace(character) ? SIGN_GAP : SIGN_ID;
    }
}

static Sign sign_at(const InputReader *reader, const char *at)
{
    if ((unsigned char)*at < 0x80)
        return sign_of_character((gunichar)*at);
    return sign_of_character(g_utf8_get_char_validated(at, reader->end - at));
}

static bool reader_take_id(InputReader *reader, GError **error)
{
    char *start = reader->at, *at = start;
    while (at - start <= ID_MAX_LENGTH) {
        if (g_ascii_isalnum(*at))
            at++;
        else if (sign_at(reader, at) == SIGN_ID)
            at = g_utf8_next_char(at);
        else
            break;
    }
    if (at - start > ID_MAX_LENGTH)
        return fail_line(reader, "an id is longer than " G_STRINGIFY(ID_MAX_LENGTH) " bytes",
                         error);
    if (*start == '[' && !memchr(start, ']', (size_t)(at - start)))
        return fail_line(reader, "a list in brackets; " LINE_FORM, error);
    reader->at = at;
    reader->batch[reader->count] = (Id){.text = {start, (size_t)(at - start)}};
    reader->lines[reader->count] = reader->line;
    reader->owners[reader->count] = reader->place == BEFORE_USER;
    if (reader->place != AFTER_COLON)
        reader->place = reader->place == BEFORE_USER ? AFTER_USER : AFTER_WORDS;
    return ++reader->count < EDGE_BATCH || reader_number(reader, error);
}

/* Passes a character that is no part of an id. Returns what is wrong with it there, or NULL. */
static const char *reader_take_sign(InputReader *reader, Sign sign)
{
    static const char *const misplaced_colon[] = {
        [BEFORE_USER] = "no user before the colon; " LINE_FORM,
        [AFTER_WORDS] = "more than one id before the colon; ids hold no spaces, and " LINE_FORM,
        [AFTER_COLON] = "a second colon; ids hold none, and each user needs a line of their own",
    };
    if (sign == SIGN_INVALID || *reader->at == '\0')
        return "this is not UTF-8 text; save the file as UTF-8, or convert it with iconv";
    if (sign == SIGN_CONTROL)
        return "a control character; remove it";
    if (sign == SIGN_COLON) {
        if (reader->place != AFTER_USER)
            return misplaced_colon[reader->place];
        reader->place = AFTER_COLON;
    } else if (sign == SIGN_NEWLINE) {
        if (reader->place == AFTER_USER || reader->place == AFTER_WORDS)
            return "no colon; " LINE_FORM;
        reader->place = BEFORE_USER;
        reader->line += reader->at[0] != '\r' || reader->at[1] != '\n';
    }
    reader->at = g_utf8_next_char(reader->at);
    return NULL;
}

static bool reader_run(InputReader *reader, GError **error)
{
    while (reader->at <= reader->end) {
        if (!reader_fill(reader, error))
            return false;
        Sign sign = g_ascii_isalnum(*reader->at) ? SIGN_ID : sign_at(reader, reader->at);
        if (sign == SIGN_ID) {
            if (!reader_take_id(reader, error))
                return false;
            continue;
        }
        const char *problem = reader_take_sign(reader, sign);
        if (problem)
            return fail_line(reader, problem, error);
    }
    return reader_number(reader, error) && edge_writer_commit(reader->writer, error);
}

Follows *input_read(FILE *file, const char *name, CaseRule rule, const Question *question,
                    GError **error)
{
    g_autoptr(Follows) follows = follows_new();
    follows->ids = ids_new(ID_TEXT, rule != CASE_MATCH);
    g_autoptr(EdgeWriter) writer =
        edge_writer_new(follows->edges, follows->ids, follows->ids, 0, 0);
    g_autoptr(GArray) first_lines = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autofree InputReader *reader = g_new(InputReader, 1);
    *reader = (InputReader){file, name, rule, follows->ids, writer, first_lines, .line = 1};
    reader->at = reader->end = reader->buffer;
    if (!reader_run(reader, error))
        return NULL;
    g_autoptr(GString) storage = g_string_new(NULL);
    for (unsigned i = 0; i < question->typed_count; i++) {
        Id id;
        if (!id_from_typed(ID_TEXT, question->typed[i], storage, &id, error))
            return NULL;
        follows->asked[i] = ids_number_one(follows->ids, id, SEEN_TYPED);
        if (!spelling_meet(reader, follows->asked[i], id.text, 0, error))
            return NULL;
    }
    return g_steal_pointer(&follows);
}

Follows *input_load(const char *path, CaseRule rule, const Question *question, GError **error)
{
    if (g_str_equal(path, "-"))
        return input_read(stdin, "standard input", rule, question, error);
    FILE *file = fopen(path, "re");
    if (!file) {
        fail(error, ERROR_CONFIG, "cannot read %s: %s", path, g_strerror(errno));
        return NULL;
    }
    Follows *follows = input_read(file, path, rule, question, error);
    fclose(file);
    return follows;
}
