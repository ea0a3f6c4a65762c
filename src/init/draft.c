#include "init/draft.h"

#include <math.h>

#include "base/text.h"
#include "config/options.h"

enum { COMMENT_WIDTH = 96, NAME_BYTES = 32 };

static void part_free(void *data)
{
    DraftSection *part = data;
    g_free(part->name);
    g_free(part->title);
    g_string_free(part->comments, TRUE);
    g_ptr_array_unref(part->lines);
    g_ptr_array_unref(part->questions);
    g_free(part);
}

Draft *draft_new(void)
{
    Draft *draft = g_new(Draft, 1);
    *draft = (Draft){g_ptr_array_new_with_free_func(part_free), g_string_new(NULL)};
    return draft;
}

void draft_free(Draft *draft)
{
    g_ptr_array_unref(draft->parts);
    g_string_free(draft->remarks, TRUE);
    g_free(draft);
}

static bool name_is_taken(const Draft *draft, const char *name)
{
    for (size_t i = 0; i < draft->parts->len; i++)
        if (g_strcmp0(((const DraftSection *)draft->parts->pdata[i])->name, name) == 0)
            return true;
    return false;
}

static char *name_for(const Draft *draft, SectionKind kind, const char *wish)
{
    GString *name = g_string_new(NULL);
    bool gap = false;
    for (; *wish && name->len < NAME_BYTES; wish = g_utf8_next_char(wish)) {
        gunichar character = g_utf8_get_char(wish);
        if (g_unichar_isalnum(character))
            g_string_append_unichar(g_string_append(name, gap && name->len ? "_" : ""), character);
        gap = !g_unichar_isalnum(character);
    }
    size_t length = g_string_append(name, name->len ? "" : SECTION_NAMES[kind])->len;
    for (unsigned number = 2; name_is_taken(draft, name->str); number++)
        g_string_append_printf(g_string_truncate(name, length), "%u", number);
    return g_string_free(name, FALSE);
}

DraftSection *draft_add(Draft *draft, SectionKind kind, const char *name)
{
    DraftSection *part = g_new(DraftSection, 1);
    *part = (DraftSection){.kind = kind,
                           .name = name ? name_for(draft, kind, name) : NULL,
                           .comments = g_string_new(NULL),
                           .lines = g_ptr_array_new_with_free_func(g_free),
                           .questions = g_ptr_array_new_with_free_func(g_free),
                           .sure = true};
    part->title =
        g_strdup_printf("[%s%s%s]", SECTION_NAMES[kind], name ? " " : "", name ? part->name : "");
    g_ptr_array_add(draft->parts, part);
    return part;
}

static void append_comment(GString *out, const char *text)
{
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    size_t width = 0;
    for (char **word = words; *word; word++) {
        size_t length = (size_t)g_utf8_strlen(*word, -1) + 1;
        if (width == 0 || width + length > COMMENT_WIDTH) {
            g_string_append(out, width ? "\n#" : "#");
            width = 1;
        }
        g_string_append_printf(out, " %s", *word);
        width += length;
    }
    g_string_append_c(out, '\n');
}

G_GNUC_PRINTF(1, 0) static char *sentence_of(const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    return text_printable(text, strlen(text));
}

/* Declares `sentence`, from the arguments that follow `format`. */
#define TAKE_SENTENCE(sentence, format)                                                            \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    g_autofree char *sentence = sentence_of(format, arguments); /* NOLINT: a declaration */        \
    va_end(arguments)

void draft_remark(Draft *draft, const char *format, ...)
{
    TAKE_SENTENCE(remark, format);
    append_comment(g_string_append_c(draft->remarks, '\n'), remark);
}

void part_say(DraftSection *part, const char *format, ...)
{
    TAKE_SENTENCE(evidence, format);
    append_comment(part->comments, evidence);
}

void part_ask(DraftSection *part, const char *format, ...)
{
    TAKE_SENTENCE(question, format);
    g_ptr_array_add(part->questions, g_strdup(question));
}

void part_doubt(DraftSection *part, const char *format, ...)
{
    TAKE_SENTENCE(question, format);
    part_ask(part, "%s", question);
    part->sure = false;
}

static void part_add_line(DraftSection *part, const char *prefix, const char *name,
                          const char *value)
{
    const Option *option = OPTIONS;
    while (!option_belongs(option, part->kind) || !g_str_equal(option->name, name))
        option++;
    bool is_sql = option->type == OPTION_SQL || option->type == OPTION_SQL_VALUE;
    bool quoted = !is_sql && (strpbrk(value, " ;#") || strchr("'\"", *value));
    const char *quote = !quoted ? "" : strchr(value, '"') ? "'" : "\"";
    g_ptr_array_add(part->lines, g_strconcat(prefix, name, " = ", quote, value, quote, NULL));
}

void part_set(DraftSection *part, const char *option, const char *value)
{
    part_add_line(part, "", option, value);
}

void part_suggest(DraftSection *part, const char *option, const char *value)
{
    part_add_line(part, ";", option, value);
}

char *draft_text(const Draft *draft)
{
    GString *out =
        g_string_new("# Written by mutuald init from samples of the data. Read it, then run\n"
                     "# mutuald doctor and mutuald check.\n");
    for (size_t i = 0; i < draft->parts->len; i++) {
        const DraftSection *part = draft->parts->pdata[i];
        const char *off = part->sure ? "" : ";";
        g_string_append_printf(out, "\n%s", part->comments->str);
        for (size_t j = 0; j < part->questions->len; j++) {
            g_autofree char *question = g_strconcat("Question: ", part->questions->pdata[j], NULL);
            append_comment(out, question);
        }
        g_string_append_printf(out, "%s%s\n", off, part->title);
        for (size_t j = 0; j < part->lines->len; j++)
            g_string_append_printf(out, "%s%s\n", off, (const char *)part->lines->pdata[j]);
    }
    return g_string_free(g_string_append(out, draft->remarks->str), FALSE);
}

json_t *draft_to_json(const Draft *draft)
{
    json_t *sections = json_array();
    for (size_t i = 0; i < draft->parts->len; i++) {
        const DraftSection *part = draft->parts->pdata[i];
        json_t *questions = json_array();
        for (size_t j = 0; j < part->questions->len; j++)
            json_array_append_new(questions, json_string(part->questions->pdata[j]));
        json_array_append_new(sections, json_pack("{s:s, s:b, s:o}", "section", part->title,
                                                  "enabled", part->sure, "questions", questions));
    }
    g_autofree char *text = draft_text(draft);
    return json_pack("{s:s, s:o}", "configuration", text, "sections", sections);
}

double percent(size_t part, size_t whole)
{
    return whole ? floor(1000.0 * (double)part / (double)whole) / 10 : 0;
}
