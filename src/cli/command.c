#include "cli/command.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "config/types.h"

/* "-5" is an id, but GOption would take it for an option: it is hidden for the time of parsing. */
static void swap_minus(const Invocation *invocation, char from, char to)
{
    for (int i = 1; i < invocation->argc; i++) {
        char *word = invocation->argv[i];
        bool is_value = to != '-' && g_str_has_prefix(invocation->argv[i - 1], "--") &&
                        !g_str_equal(invocation->argv[i - 1], "--json") &&
                        !g_str_equal(invocation->argv[i - 1], "--");
        if (word[0] == from && g_ascii_isdigit(word[1]) && !is_value)
            word[0] = to;
    }
}

bool command_parse(Invocation *invocation, const GOptionEntry *options, int least, int most,
                   GError **error)
{
    static char *config_path;
    const GOptionEntry shared[] = {
        {"config", 'c', 0, G_OPTION_ARG_FILENAME, &config_path,
         "The configuration (default: " CONFIG_DEFAULT_PATH ")", "FILE"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &invocation->json, "Print JSON", NULL},
        {},
    };
    g_autofree char *usage = g_strjoin(" ", invocation->name, invocation->arguments, NULL);
    g_autoptr(GOptionContext) context = g_option_context_new(usage);
    g_option_context_set_summary(context, invocation->summary);
    if (options)
        g_option_context_add_main_entries(context, options, NULL);
    g_option_context_add_main_entries(context, shared, NULL);
    swap_minus(invocation, '-', '\1');
    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse(context, &invocation->argc, &invocation->argv, &cause))
        return fail(error, ERROR_CONFIG, "%s; see %s %s --help", cause->message, g_get_prgname(),
                    invocation->name);
    swap_minus(invocation, '\1', '-');
    if (config_path)
        invocation->config_path = config_path;
    if (invocation->argc - 1 < least || invocation->argc - 1 > most)
        return fail(error, ERROR_CONFIG, "usage: %s %s", g_get_prgname(), usage);
    return true;
}

void command_print_json(const json_t *document)
{
    json_dumpf(document, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
}

bool command_reader_has_left(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 && (output.revents & POLLERR);
}

int command_finish(ExitStatus status, GError **error)
{
    if (!*error && (fflush(stdout) != 0 || ferror(stdout)) && !command_reader_has_left())
        fail(error, ERROR_FAILED, "cannot write to standard output: %s", g_strerror(errno));
    if (!*error)
        return (int)status;
    log_error("%s", (*error)->message);
    return (int)error_exit_status(*error);
}
