#include "cli/setup.h"

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "config/options.h"
#include "doctor/doctor.h"
#include "init/init.h"

/* Each option of [mysql] and [redis] is an option of init. */
typedef struct {
    SectionKind kind;
    const Option *option;
    char *flag, *argument, *help, *value;
} CommandOption;

static void flag_free(void *data)
{
    CommandOption *flag = data;
    g_free(flag->flag);
    g_free(flag->argument);
    g_free(flag->help);
    g_free(flag->value);
    g_free(flag);
}

static bool names_file(const Option *option)
{
    return option->type == OPTION_PATH || g_str_has_suffix(option->name, "_file");
}

static void flag_describe(CommandOption *flag)
{
    const Option *option = flag->option;
    bool redis = flag->kind == SECTION_REDIS;
    flag->argument = option->choices ? g_strjoinv("|", (char **)option->choices)
                                     : g_strdup(names_file(option) ? "FILE" : option->argument);
    GString *help = g_string_new(NULL);
    g_string_printf(help, "%s: %s", redis ? "Redis" : "MySQL", option->help);
    if (option->initial)
        g_string_append_printf(help, " (default: %s)", option->initial);
    else if (g_str_equal(option->name, "port"))
        g_string_append_printf(help, " (default: %d)", redis ? REDIS_PORT : MYSQL_DEFAULT_PORT);
    flag->help = g_string_free(help, FALSE);
}

static GPtrArray *flags_new(void)
{
    GPtrArray *flags = g_ptr_array_new_with_free_func(flag_free);
    for (SectionKind kind = SECTION_MYSQL; kind <= SECTION_REDIS; kind++) {
        for (const Option *option = OPTIONS; option->name; option++) {
            if (!option_belongs(option, kind) || option->type == OPTION_SQL)
                continue;
            CommandOption *flag = g_new(CommandOption, 1);
            char *name = g_strconcat(kind == SECTION_REDIS ? "redis-" : "", option->name, NULL);
            *flag = (CommandOption){
                .kind = kind, .option = option, .flag = g_strdelimit(name, "_", '-')};
            if (option->help)
                flag_describe(flag);
            g_ptr_array_add(flags, flag);
        }
    }
    return flags;
}

/* Before parsing, whose errors would repeat the word. */
static bool refuse_secrets(const Invocation *invocation, const GPtrArray *flags, GError **error)
{
    for (int i = 1; i < invocation->argc; i++) {
        const char *word = invocation->argv[i];
        g_autofree char *name = g_str_has_prefix(word, "-p") ? g_strdup("--password")
                                                             : g_strndup(word, strcspn(word, "="));
        for (size_t j = 0; j < flags->len && g_str_has_prefix(name, "--"); j++) {
            const CommandOption *flag = flags->pdata[j];
            if (flag->option->type == OPTION_SECRET && g_str_equal(name + 2, flag->flag))
                return fail(error, ERROR_CONFIG,
                            "other users can read a command line, so it takes no password; put it "
                            "in a file and give %s-file",
                            name);
        }
    }
    return true;
}

static bool flags_parse(Invocation *invocation, const GPtrArray *flags, GError **error)
{
    g_autoptr(GArray) entries = g_array_new(TRUE, TRUE, sizeof(GOptionEntry));
    for (size_t i = 0; i < flags->len; i++) {
        CommandOption *flag = flags->pdata[i];
        GOptionEntry entry = {flag->flag,    0, 0, G_OPTION_ARG_FILENAME, &flag->value, flag->help,
                              flag->argument};
        if (flag->option->type != OPTION_SECRET)
            g_array_append_val(entries, entry);
    }
    return refuse_secrets(invocation, flags, error) &&
           command_parse(invocation, (GOptionEntry *)(void *)entries->data, 0, 0, error);
}

/* Files get their whole path, since the configuration may be saved anywhere. */
static bool flag_apply(const CommandOption *flag, DraftSection *part, GError **error)
{
    const Option *option = flag->option;
    g_autofree char *value =
        names_file(option) ? g_canonicalize_filename(flag->value, NULL) : g_strdup(flag->value);
    g_autofree char *printable = text_printable(value, strlen(value));
    if (!*flag->value || !g_str_equal(value, printable))
        return fail(error, ERROR_CONFIG, "--%s needs one line of UTF-8", flag->flag);
    Server trial = {};
    bool valid = option_set(option, &trial, value, error);
    option_clear(option, &trial);
    if (valid)
        part_set(part, option->name, value);
    else
        g_prefix_error(error, "--%s: ", flag->flag);
    return valid;
}

ExitStatus command_init(Invocation *invocation, GError **error)
{
    g_autoptr(GPtrArray) flags = flags_new();
    g_autoptr(Draft) draft = draft_new();
    if (!flags_parse(invocation, flags, error))
        return EXIT_USAGE;
    DraftSection *part = draft_add(draft, SECTION_MYSQL, NULL);
    for (size_t i = 0; i < flags->len; i++) {
        const CommandOption *flag = flags->pdata[i];
        if (flag->value && flag->kind != part->kind)
            part = draft_add(draft, flag->kind, NULL);
        if (flag->value && !flag_apply(flag, part, error))
            return EXIT_USAGE;
    }
    bool found;
    g_autoptr(GError) cause = NULL;
    if (!init_describe(draft, &found, &cause)) {
        /* There is no configuration yet to which the advice could apply. */
        bool names_section = strstr(cause->message, "[mysql]") || strstr(cause->message, "[redis]");
        fail(error, (ErrorCode)cause->code, "%s%s", cause->message,
             names_section ? ". For init, those are options: see mutuald init --help" : "");
        return EXIT_FAILED;
    }
    json_auto_t *document = draft_to_json(draft);
    if (invocation->json)
        command_print_json(document);
    else
        fputs(json_text_at(document, "configuration"), stdout);
    for (size_t i = 0; !invocation->json && i < draft->parts->len; i++) {
        const DraftSection *each = draft->parts->pdata[i];
        if (!each->sure && each->questions->len > 0)
            log_warning("%s is switched off; to have it checked, answer its question in the draft",
                        each->title);
    }
    if (!found)
        log_warning("no table of follows, likes or the like is switched on; answer the draft's "
                    "questions, or fill in [follow] or a [relation] yourself");
    return found ? EXIT_OK : EXIT_DRIFT;
}

ExitStatus command_doctor(Invocation *invocation, GError **error)
{
    g_autoptr(Config) config = command_parse(invocation, NULL, 0, 0, error)
                                   ? config_load(invocation->config_path, error)
                                   : NULL;
    if (!config)
        return EXIT_USAGE;
    g_autoptr(Findings) findings = doctor_examine(config);
    json_auto_t *document = findings_to_json(findings);
    if (invocation->json)
        command_print_json(document);
    else
        findings_print(findings, stdout);
    return findings_exit_status(findings);
}
