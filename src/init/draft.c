#include "init/draft.h"

#include <math.h>

#include "base/text.h"
#include "config/options.h"

enum { COMMENT_WIDTH = 96, NAME_BYTES = 32 };

typedef struct {
    const Option *option;
    char *value;
    bool on;
} Setting;

static void setting_clear(void *setting)
{
    g_free(((Setting *)setting)->value);
}

static void part_free(void *data)
{
    DraftSection *part = data;
    g_free(part->name);
    g_free(part->title);
    g_string_free(part->comments, TRUE);
    g_array_unref(part->settings);
    g_free(part->effect);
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

const char *draft_free_name(const Draft *draft, const char *const *names)
{
    while (names[1] && name_is_taken(draft, *names))
        names++;
    return *names;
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
        g_string_append_printf(g_string_truncate(name, length), "_%u", number);
    return g_string_free(name, FALSE);
}

DraftSection *draft_add(Draft *draft, SectionKind kind, const char *name)
{
    DraftSection *part = g_new(DraftSection, 1);
    *part = (DraftSection){.kind = kind,
                           .name = name ? name_for(draft, kind, name) : NULL,
                           .comments = g_string_new(NULL),
                           .settings = g_array_new(FALSE, FALSE, sizeof(Setting)),
                           .questions = g_ptr_array_new_with_free_func(g_free),
                           .sure = true};
    g_array_set_clear_func(part->settings, setting_clear);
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

void draft_remark_sql(Draft *draft, const char *sql)
{
    g_auto(GStrv) lines = g_strsplit(sql, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_autofree char *text = text_printable(*line, strlen(*line));
        g_string_append_printf(draft->remarks, "#> %s\n", text);
    }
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

static Setting *part_find(const DraftSection *part, const char *option)
{
    for (size_t i = 0; i < part->settings->len; i++)
        if (g_str_equal(g_array_index(part->settings, Setting, i).option->name, option))
            return &g_array_index(part->settings, Setting, i);
    return NULL;
}

static void part_put(DraftSection *part, const char *name, const char *value, bool on)
{
    Setting setting = {OPTIONS, g_strdup(value), on}, *old = part_find(part, name);
    while (!option_belongs(setting.option, part->kind) || !g_str_equal(setting.option->name, name))
        setting.option++;
    if (old) {
        setting_clear(old);
        *old = setting;
    } else {
        g_array_append_val(part->settings, setting);
    }
}

void part_set(DraftSection *part, const char *option, const char *value)
{
    part_put(part, option, value, true);
}

void part_suggest(DraftSection *part, const char *option, const char *value)
{
    part_put(part, option, value, false);
}

const char *part_value(const DraftSection *part, const char *option)
{
    const Setting *setting = part_find(part, option);
    return setting && setting->on ? setting->value : NULL;
}

static void append_section(GString *out, const DraftSection *part, bool on)
{
    g_string_append_printf(out, "%s%s\n", on ? "" : ";", part->title);
    for (size_t i = 0; i < part->settings->len; i++) {
        const Setting *setting = &g_array_index(part->settings, Setting, i);
        const char *value = setting->value;
        bool is_sql =
            setting->option->type == OPTION_SQL || setting->option->type == OPTION_SQL_VALUE;
        bool quoted = !is_sql && (strpbrk(value, " ;#") || strchr("'\"", *value));
        const char *quote = !quoted ? "" : strchr(value, '"') ? "'" : "\"";
        g_string_append_printf(out, "%s%s%s = %s%s%s\n", on ? "" : ";", setting->on ? "" : ";",
                               setting->option->name, quote, value, quote);
    }
}

Config *draft_parse(const Draft *draft, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < draft->parts->len; i++) {
        const DraftSection *part = draft->parts->pdata[i];
        append_section(text, part, part->kind < SECTION_TABLE ? part->sure : part->tried);
    }
    g_autoptr(Config) config = config_parse(text->str, text->len, "init", error);
    return config && config_read_secrets(config, error) ? g_steal_pointer(&config) : NULL;
}

static char *draft_text(const Draft *draft)
{
    GString *out = g_string_new(
        "# Written by mutuald init. Read it, then run mutuald doctor and mutuald check.\n"
        "# Lines that begin with ; are switched off, and the question above them says why.\n"
        "# Remove the ; from each only if you want the repair that is described there.\n"
        "# Where a section has `mode`: mirror creates the keys that are absent, lazy leaves that\n"
        "# to the application, and partial only removes what should not be there.\n");
    for (size_t i = 0; i < draft->parts->len; i++) {
        const DraftSection *part = draft->parts->pdata[i];
        g_string_append_printf(out, "\n%s", part->comments->str);
        if (part->effect)
            append_comment(out, part->effect);
        for (size_t j = 0; j < part->questions->len; j++) {
            g_autofree char *question = g_strconcat("Question: ", part->questions->pdata[j], NULL);
            append_comment(out, question);
        }
        append_section(out, part, part->sure);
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
        json_array_append_new(sections, json_pack("{s:s, s:b, s:o, s:s*}", "section", part->title,
                                                  "enabled", part->sure, "questions", questions,
                                                  "repair", part->effect));
    }
    g_autofree char *text = draft_text(draft);
    return json_pack("{s:s, s:o}", "configuration", text, "sections", sections);
}

double percent(size_t part, size_t whole)
{
    return whole ? floor(1000.0 * (double)part / (double)whole) / 10 : 0;
}

void names_add(GString *names, const char *name)
{
    g_autofree char *quoted = g_strconcat("`", name, "`", NULL);
    if (!strstr(names->str, quoted))
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", quoted);
}
