#include <locale.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/command.h"
#include "cli/mutualctl_view.h"
#include "cli/progress.h"
#include "config/config.h"
#include "daemon/request.h"
#include "run/report.h"

/* The daemon answers, or reports progress, many times within this. */
enum { PATIENCE_SECONDS = 30 };

typedef struct {
    char *config, *socket;
    gboolean json, version;
    Request request;
} Arguments;

static void arguments_clear(Arguments *arguments)
{
    g_free(arguments->config);
    g_free(arguments->socket);
    request_clear(&arguments->request);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arguments, arguments_clear)

static bool parse_arguments(int argc, char **argv, Arguments *out, GError **error)
{
    Request *request = &out->request;
    const GOptionEntry options[] = {
        {"config", 'c', 0, G_OPTION_ARG_FILENAME, &out->config,
         "The configuration that names the socket (default: " CONFIG_DEFAULT_PATH ")", "FILE"},
        {"socket", 's', 0, G_OPTION_ARG_FILENAME, &out->socket,
         "The admin socket (default: the one in the configuration)", "SOCKET"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &out->json, "Print JSON", NULL},
        {"check", 0, 0, G_OPTION_ARG_NONE, &request->check, "run: write nothing", NULL},
        {"user", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &request->users,
         "run: only this user; may be repeated", "ID"},
        {"id", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &request->users,
         "run: only this post or other entity, as in posts=7", "NAME=ID"},
        {"force", 0, 0, G_OPTION_ARG_NONE, &request->force, "run: " COMMAND_FORCE_HELP, NULL},
        {"wait", 0, 0, G_OPTION_ARG_NONE, &request->wait, "run: wait, and print the report", NULL},
        {"version", 'V', 0, G_OPTION_ARG_NONE, &out->version, "Print the version", NULL},
        {},
    };
    g_autoptr(GOptionContext) context = g_option_context_new("COMMAND");
    g_option_context_add_main_entries(context, options, NULL);
    g_option_context_set_summary(
        context, "Commands:\n"
                 "  status   What the daemon is doing, and its last and next run\n"
                 "  run      Start a repair\n"
                 "  cancel   End the runs in progress and drop the queued ones\n"
                 "  pause    Suspend the runs in progress, the schedule, retries and the watch;\n"
                 "           a run that you start afterwards still goes ahead\n"
                 "  resume   End a pause\n"
                 "  reload   Read the configuration again\n"
                 "  metrics  Print Prometheus metrics");
    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse(context, &argc, &argv, &cause))
        return fail(error, ERROR_CONFIG, "%s; see mutualctl --help", cause->message);
    if (out->version)
        return true;
    if (argc != 2)
        return fail(error, ERROR_CONFIG, "give one command; see mutualctl --help");
    if (out->config && out->socket)
        return fail(error, ERROR_CONFIG, "give -c or -s, not both");
    return request_find_kind(argv[1], &request->kind, error);
}

static char *find_socket(const Arguments *arguments, GError **error)
{
    if (arguments->socket)
        return g_strdup(arguments->socket);
    g_autoptr(GError) cause = NULL;
    g_autoptr(Config) config =
        config_load_public(arguments->config ? arguments->config : CONFIG_DEFAULT_PATH, &cause);
    if (!config)
        fail(error, ERROR_CONFIG, "%s (-s SOCKET reaches the daemon without this file)",
             cause->message);
    return config ? g_strdup(config->admin_socket) : NULL;
}

static FILE *send_request(const char *path, const char *line, GError **error)
{
    struct sockaddr_un address;
    if (!request_address(path, &address, error))
        return NULL;
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    bool sent = fd >= 0 &&
                setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
                setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
                connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                dprintf(fd, "%s", line) > 0;
    FILE *answers = sent ? fdopen(fd, "r") : NULL;
    if (answers)
        return answers;
    fail(error, ERROR_CONNECTION, "cannot reach the daemon at %s: %s; %s", path, g_strerror(errno),
         errno == EACCES ? "run this as root or as the daemon's user" : "is mutuald running?");
    close(fd);
    return NULL;
}

static json_t *await_answer(FILE *answers, GError **error)
{
    g_autofree char *line = NULL;
    size_t size = 0;
    /* With a timeout set, Ctrl-Z and fg interrupt a read, though nothing is wrong. */
    for (errno = 0; getline(&line, &size, answers) > 0 || errno == EINTR; errno = 0) {
        if (errno == EINTR) {
            clearerr(answers);
            continue;
        }
        g_autoptr(json_t) answer = json_loads(line, 0, NULL);
        if (!answer)
            break;
        if (!json_object_get(answer, "progress"))
            return g_steal_pointer(&answer);
        view_progress(json_object_get(answer, "progress"));
    }
    fail(error, ERROR_CONNECTION, "the daemon %s; see its log",
         errno == EAGAIN ? "does not answer" : "hung up without an answer");
    return NULL;
}

static ExitStatus print_answer(const json_t *answer, bool as_json)
{
    const json_t *report = json_object_get(answer, "report");
    const json_t *status = json_object_get(answer, "status");
    const char *problem = json_text_at(answer, "error");
    const char *metrics = json_text_at(answer, "metrics");
    const char *message = json_text_at(answer, "message");
    g_autoptr(Report) parsed = report_from_json(report);
    if (problem)
        log_error("%s", problem);
    if (as_json)
        command_print_json(report ? report : status ? status : answer);
    else if (report)
        report_show(parsed, stdout);
    else if (status)
        view_status(status);
    else if (metrics)
        fputs(metrics, stdout);
    else if (message)
        puts(message);
    return (ExitStatus)json_integer_at(report ? report : answer, "exit");
}

static ExitStatus converse(const Arguments *arguments, GError **error)
{
    g_autofree char *line = request_format(&arguments->request, error);
    g_autofree char *path = line ? find_socket(arguments, error) : NULL;
    FILE *answers = path ? send_request(path, line, error) : NULL;
    if (!answers)
        return EXIT_FAILED;
    g_autoptr(json_t) answer = await_answer(answers, error);
    fclose(answers);
    if (arguments->request.wait)
        progress_erase();
    return answer ? print_answer(answer, arguments->json) : EXIT_FAILED;
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    signal(SIGPIPE, SIG_IGN);
    g_auto(Arguments) arguments = {};
    g_autoptr(GError) error = NULL;
    ExitStatus status = EXIT_OK;
    if (parse_arguments(argc, argv, &arguments, &error) && arguments.version)
        puts("mutualctl " PACKAGE_VERSION);
    else if (!error)
        status = converse(&arguments, &error);
    return command_finish(status, &error);
}
