#include "config/config.h"

#include "base/bytes.h"
#include "base/text.h"
#include "config/ini.h"
#include "config/options.h"
#include "config/validate.h"

typedef struct {
    Config *config;
    GHashTable *given; /* "[title]" and "[title] key" */
    SectionKind kind;
    char *title;
    void *base;
} Parser;

static bool kind_is_named(SectionKind kind)
{
    return kind >= SECTION_RELATION && kind <= SECTION_COUNTER;
}

static bool kind_is_data(SectionKind kind)
{
    return kind >= SECTION_FOLLOW && kind <= SECTION_COUNTER;
}

static void *settings_of(Config *config, SectionKind kind)
{
    if (kind == SECTION_MYSQL || kind == SECTION_REDIS)
        return kind == SECTION_MYSQL ? &config->mysql : &config->redis;
    return config;
}

static void options_initialise(SectionKind kind, void *base)
{
    for (const Option *option = OPTIONS; option->name; option++)
        if (option_belongs(option, kind) && option->initial)
            option_set(option, base, option->initial, NULL);
}

static void options_clear(SectionKind kind, void *base)
{
    for (const Option *option = OPTIONS; option->name; option++)
        if (option_belongs(option, kind))
            option_clear(option, base);
}

static char *title_of(SectionKind kind, const char *name)
{
    return g_strdup_printf("[%s%s%s]", SECTION_NAMES[kind], name ? " " : "", name ? name : "");
}

static Section *section_new(SectionKind kind, const char *name)
{
    Section *section = g_new0(Section, 1);
    section->kind = kind;
    section->name = g_strdup(name);
    section->title = title_of(kind, name);
    section->snowflake_worker = SNOWFLAKE_NO_WORKER;
    options_initialise(kind, section);
    return section;
}

static void section_free(void *data)
{
    Section *section = data;
    if (!section)
        return;
    options_clear(section->kind, section);
    g_free(section->name);
    g_free(section->title);
    g_free(section);
}

static Config *config_new(const char *path)
{
    Config *config = g_new0(Config, 1);
    config->references = 1;
    config->path = g_strdup(path);
    config->follow = section_new(SECTION_FOLLOW, NULL);
    config->relations = g_ptr_array_new_with_free_func(section_free);
    config->entities = g_ptr_array_new_with_free_func(section_free);
    config->excludes = g_ptr_array_new_with_free_func(section_free);
    config->targets = g_ptr_array_new_with_free_func(section_free);
    for (SectionKind kind = 0; kind < SECTION_KINDS; kind++)
        if (!kind_is_data(kind))
            options_initialise(kind, settings_of(config, kind));
    return config;
}

void config_unref(Config *config)
{
    if (--config->references > 0)
        return;
    for (SectionKind kind = 0; kind < SECTION_KINDS; kind++)
        if (!kind_is_data(kind))
            options_clear(kind, settings_of(config, kind));
    g_clear_pointer(&config->mysql.defaults, g_hash_table_unref);
    section_free(config->follow);
    section_free(config->users);
    g_ptr_array_unref(config->relations);
    g_ptr_array_unref(config->entities);
    g_ptr_array_unref(config->excludes);
    g_ptr_array_unref(config->targets);
    g_free(config->path);
    g_free(config);
}

Config *config_ref(Config *config)
{
    config->references++;
    return config;
}

static bool parser_add_section(Parser *parser, const char *name, GError **error)
{
    Config *config = parser->config;
    SectionKind kind = parser->kind;
    GPtrArray *list = kind == SECTION_RELATION  ? config->relations
                      : kind == SECTION_ENTITY  ? config->entities
                      : kind == SECTION_EXCLUDE ? config->excludes
                                                : config->targets;
    if (!kind_is_data(kind)) {
        parser->base = settings_of(config, kind);
    } else if (kind == SECTION_FOLLOW) {
        parser->base = config->follow;
    } else if (kind == SECTION_USERS) {
        parser->base = config->users = section_new(kind, NULL);
    } else {
        if (list->len >= CONFIG_MAX_TARGETS)
            return fail(error, ERROR_CONFIG, "there may be at most %d such sections",
                        CONFIG_MAX_TARGETS);
        for (size_t i = 0; i < list->len; i++) {
            const Section *other = list->pdata[i];
            if (g_str_equal(other->name, name))
                return fail(error, ERROR_CONFIG, "%s has the same name as %s; rename one of them",
                            parser->title, other->title);
        }
        g_ptr_array_add(list, parser->base = section_new(kind, name));
    }
    return true;
}

static bool parser_take_header(Parser *parser, const char *header, GError **error)
{
    g_autofree char *word = g_strstrip(g_strdup(header));
    char *name = word + strcspn(word, " \t");
    if (*name)
        *name++ = '\0';
    name = ini_secret_value(g_strchug(name));
    SectionKind kind = 0;
    while (kind < SECTION_KINDS && g_ascii_strcasecmp(word, SECTION_NAMES[kind]) != 0)
        kind++;
    if (kind == SECTION_KINDS)
        return fail(
            error, ERROR_CONFIG, "unknown section [%s]; %s", text_excerpt_of(word).text,
            text_suggest(word, SECTION_NAMES, "[]", "mutuald.conf(5) lists the sections").text);
    if (kind_is_named(kind) && !*name)
        return fail(error, ERROR_CONFIG, "[%s] needs a name, as in [%s NAME]", word, word);
    if (!kind_is_named(kind) && *name)
        return fail(error, ERROR_CONFIG, "[%s] takes no name", word);
    if ((kind == SECTION_RELATION && g_ascii_strcasecmp(name, "follow") == 0) ||
        (kind == SECTION_ENTITY && g_ascii_strcasecmp(name, "users") == 0)) {
        kind = kind == SECTION_RELATION ? SECTION_FOLLOW : SECTION_USERS;
        *name = '\0';
    }
    parser->kind = kind;
    parser->title = title_of(kind, *name ? name : NULL);
    if (!g_hash_table_add(parser->given, parser->title))
        return fail(error, ERROR_CONFIG, "%s appears twice; merge the two", parser->title);
    return parser_add_section(parser, name, error);
}

static const Option *parser_find_option(const Parser *parser, const char *key, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const Option *option = OPTIONS; option->name; option++) {
        if (!option_belongs(option, parser->kind))
            continue;
        if (g_ascii_strcasecmp(key, option->name) == 0)
            return option;
        g_ptr_array_add(names, (char *)option->name);
    }
    g_ptr_array_add(names, NULL);
    /* Only the first word: the rest might be a password that lacks its = sign. */
    g_autofree char *word = g_strndup(key, strcspn(key, " \t"));
    fail(error, ERROR_CONFIG, "unknown key \"%s%s\" in %s; %s", text_excerpt_of(word).text,
         key[strlen(word)] ? " ..." : "", parser->title,
         text_suggest(strlen(key) < 60 ? key : word, (const char **)names->pdata, "\"\"",
                      "mutuald.conf(5) lists its keys")
             .text);
    return NULL;
}

static char *value_clean(const Option *option, char *value, GError **error)
{
    switch (option->type) {
    case OPTION_SECRET:
        return ini_secret_value(value);
    case OPTION_SQL:
        /* As SQL, a quoted condition would be a string, and false for every row. */
        return ini_sql_value(ini_secret_value(value), error);
    case OPTION_SQL_VALUE:
        return ini_sql_value(value, error);
    default:
        return ini_plain_value(value);
    }
}

static bool parser_take(const char *header, const char *key, char *value, void *data,
                        GError **error)
{
    Parser *parser = data;
    if (!key)
        return parser_take_header(parser, header, error);
    if (!parser->base)
        return fail(error, ERROR_CONFIG, "this setting comes before any [section]");
    const Option *option = parser_find_option(parser, key, error);
    if (!option || !value_clean(option, value, error))
        return false;
    if (!*value)
        return true;
    if (!g_hash_table_add(parser->given, g_strjoin(" ", parser->title, option->name, NULL)))
        return fail(error, ERROR_CONFIG, "%s is set twice in %s; keep one", option->name,
                    parser->title);
    g_autofree char *directory = g_path_get_dirname(parser->config->path);
    g_autofree char *path = option->type == OPTION_PATH && !g_path_is_absolute(value)
                                ? g_canonicalize_filename(directory, NULL)
                                : NULL;
    g_autofree char *absolute = path ? g_build_filename(path, value, NULL) : NULL;
    if (option_set(option, parser->base, absolute ? absolute : value, error))
        return true;
    g_prefix_error(error, "%s = %s: ", option->name, text_excerpt_of(value).text);
    return false;
}

static bool check_required(const Parser *parser, const GPtrArray *sections, GError **error)
{
    for (size_t i = 0; i < sections->len; i++) {
        const Section *section = sections->pdata[i];
        for (const Option *option = OPTIONS; option->name; option++) {
            if (!option_belongs(option, section->kind))
                continue;
            g_autofree char *setting = g_strjoin(" ", section->title, option->name, NULL);
            bool given = g_hash_table_contains(parser->given, setting);
            if (given && !option_applies(option, section))
                return fail(
                    error, ERROR_CONFIG,
                    section->key
                        ? "%s has `key`, so it is in Redis; remove `%s`, or `key`"
                        : "%s has `%s`, which is for a counter in Redis; add `key`, or remove that",
                    section->title, option->name);
            if (given || !option->required || !option_applies(option, section))
                continue;
            g_autofree char *choices =
                option->choices ? g_strjoinv(" | ", (char **)option->choices) : NULL;
            return fail(error, ERROR_CONFIG, "%s needs `%s = %s`", section->title, option->name,
                        choices ? choices : "...");
        }
    }
    return true;
}

Config *config_parse(const char *text, size_t length, const char *path, GError **error)
{
    g_autoptr(Config) config = config_new(path);
    g_autoptr(GHashTable) given = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Parser parser = {.config = config, .given = given};
    if (!ini_read(text, length, path, parser_take, &parser, error))
        return NULL;
    if (check_required(&parser, config->relations, error) &&
        check_required(&parser, config->excludes, error) &&
        check_required(&parser, config->targets, error) && config_validate(config, error))
        return g_steal_pointer(&config);
    g_prefix_error(error, "%s: ", path);
    return NULL;
}

Config *config_load_public(const char *path, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(GString) text = ini_load(path, &cause);
    if (text)
        return config_parse(text->str, text->len, path, error);
    fail(error, ERROR_CONFIG, "%s; name a configuration with -c, or write one with mutuald init",
         cause->message);
    return NULL;
}

Config *config_load(const char *path, GError **error)
{
    g_autoptr(Config) config = config_load_public(path, error);
    if (!config || !config_read_secrets(config, error))
        return NULL;
    if (config->mysql.database)
        return g_steal_pointer(&config);
    fail(error, ERROR_CONFIG, "%s: [mysql] needs `database = ...`", path);
    return NULL;
}

static void section_print(void *data, void *out)
{
    const Section *section = data;
    g_string_append_printf(out, "%s\n", section->title);
    for (const Option *option = OPTIONS; option->name; option++)
        if (option_applies(option, section))
            option_print(option, section, out);
}

char *config_describe_data(const Config *config)
{
    GString *out = g_string_new(NULL);
    section_print(config->follow, out);
    if (config->users)
        section_print(config->users, out);
    g_ptr_array_foreach(config->relations, section_print, out);
    g_ptr_array_foreach(config->entities, section_print, out);
    g_ptr_array_foreach(config->excludes, section_print, out);
    g_ptr_array_foreach(config->targets, section_print, out);
    return g_string_free(out, FALSE);
}

int64_t config_hash_target(const Config *config, const Section *target)
{
    g_autoptr(GString) text = g_string_new(config->mysql.database);
    section_print((Section *)config_relation(config, target), text);
    section_print((Section *)target, text);
    return (int64_t)(bytes_hash(bytes_in(text)) | 1);
}

Config *config_with_data(const Config *config, const char *data, GError **error)
{
    Config *copy = config_parse(data, strlen(data), config->path, error);
    for (SectionKind kind = 0; copy && kind < SECTION_KINDS; kind++)
        for (const Option *option = OPTIONS; !kind_is_data(kind) && option->name; option++)
            if (option_belongs(option, kind))
                option_copy(option, settings_of(copy, kind), settings_of((Config *)config, kind));
    if (copy && config->mysql.defaults)
        copy->mysql.defaults = g_hash_table_ref(config->mysql.defaults);
    return copy;
}
