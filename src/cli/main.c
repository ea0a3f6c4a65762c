#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/explain.h"
#include "cli/history.h"
#include "cli/run.h"
#include "cli/serve.h"
#include "cli/setup.h"
#include "cli/suggest.h"
#include "config/config.h"

static const struct {
    const char *name, *arguments, *summary;
    Command perform;
} COMMANDS[] = {
    {"check", "[--user ID]... [--list]", "Find drift; write nothing", command_check},
    {"repair", "[--user ID]... [--force]", "Find drift and repair it", command_repair},
    {"explain", "ID [ID]", "Show what is right and wrong for a user, a pair, or posts=7",
     command_explain},
    {"history", "[RUN]", "List past runs, or one run's changes", command_history},
    {"undo", "RUN", "Reverse the changes of a run", command_undo},
    {"doctor", "", "Test the configuration against the servers", command_doctor},
    {"init", "--database DB [OPTION]...", "Study a database, and print a draft configuration",
     command_init},
    {"serve", "", "Run the daemon", command_serve},
    {"common", "[ID ID] [--input FILE]", "List the users that two users both follow",
     command_common},
    {"suggest", "[ID] [--input FILE] [--top N]", "List people that a user may know",
     command_suggest},
};

static void print_usage(FILE *out)
{
    fputs("Usage: mutuald [-c FILE] COMMAND [--json]\n\n", out);
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++)
        fprintf(out, "  %-8s %-32s %s\n", COMMANDS[i].name, COMMANDS[i].arguments,
                COMMANDS[i].summary);
    fputs("\nFILE is " CONFIG_DEFAULT_PATH " by default.\n"
          "`mutuald COMMAND --help` lists a command's options.\n",
          out);
}

static ExitStatus dispatch(Invocation *invocation, GError **error)
{
    const char *names[G_N_ELEMENTS(COMMANDS) + 1] = {};
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++) {
        names[i] = COMMANDS[i].name;
        if (!g_str_equal(invocation->argv[0], names[i]))
            continue;
        invocation->name = names[i];
        invocation->arguments = COMMANDS[i].arguments;
        invocation->summary = COMMANDS[i].summary;
        return COMMANDS[i].perform(invocation, error);
    }
    fail(error, ERROR_CONFIG, "there is no command \"%s\"; %s",
         text_excerpt_of(invocation->argv[0]).text,
         text_suggest(invocation->argv[0], names, "", "see mutuald --help").text);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    signal(SIGPIPE, SIG_IGN);
    /* Fixed, so that large arrays go back to the system when they are freed. Each thread of an
     * idle daemon keeps up to the second amount, as malloc_trim leaves that to them. */
    mallopt(M_MMAP_THRESHOLD, 3 << 19);
    mallopt(M_TRIM_THRESHOLD, 2 << 20);
    g_set_prgname("mutuald");
    g_autofree char *path = NULL;
    gboolean help = FALSE, version = FALSE;
    const GOptionEntry options[] = {
        {"config", 'c', 0, G_OPTION_ARG_FILENAME, &path, NULL, NULL},
        {"help", 'h', 0, G_OPTION_ARG_NONE, &help, NULL, NULL},
        {"version", 'V', 0, G_OPTION_ARG_NONE, &version, NULL, NULL},
        {},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_add_main_entries(context, options, NULL);
    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_set_strict_posix(context, TRUE);
    g_autoptr(GError) error = NULL;
    ExitStatus status = EXIT_OK;
    if (!g_option_context_parse(context, &argc, &argv, &error)) {
        log_error("%s; see mutuald --help", error->message);
        return EXIT_USAGE;
    }
    if (version) {
        puts(PACKAGE_STRING);
    } else if (help || argc < 2) {
        print_usage(help ? stdout : stderr);
        status = help ? EXIT_OK : EXIT_USAGE;
    } else {
        Invocation invocation = {
            .config_path = path ? path : CONFIG_DEFAULT_PATH, .argc = argc - 1, .argv = argv + 1};
        status = dispatch(&invocation, &error);
    }
    return command_finish(status, &error);
}
