#include "cli/run.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "cli/progress.h"
#include "run/report.h"
#include "run/run.h"

enum { REDRAW_MILLISECONDS = 100 };

typedef struct {
    Config *config;
    const RunRequest *request;
    Control *control;
    int finished;
} Foreground;

static void *foreground_run(void *data)
{
    const Foreground *run = data;
    g_autoptr(Lease) lease = lease_new();
    Report *report = run_perform(run->config, run->request, run->control, lease);
    eventfd_write(run->finished, 1);
    return report;
}

/* Draws progress until the run ends, and turns a signal into a clean stop. */
static void foreground_attend(const Foreground *run, int signals)
{
    struct pollfd events[] = {{run->finished, POLLIN, 0}, {signals, POLLIN, 0}};
    bool draws = !run->request->list || !isatty(STDOUT_FILENO);
    double cancelled = 0;
    while (poll(events, G_N_ELEMENTS(events), REDRAW_MILLISECONDS) <= 0 || !events[0].revents) {
        struct signalfd_siginfo signal;
        if (events[1].revents && read(signals, &signal, sizeof signal) > 0 && cancelled == 0) {
            control_cancel(run->control, "stopped by a signal");
            cancelled = clock_monotonic();
        }
        if (cancelled != 0 && clock_monotonic() - cancelled > CONTROL_GRACE)
            control_abort(run->control);
        Progress progress = control_progress(run->control);
        if (draws)
            progress_draw(&progress);
    }
    progress_erase();
}

static ExitStatus perform(const Invocation *invocation, const RunRequest *request, GError **error)
{
    g_autoptr(Config) config = config_load(invocation->config_path, error);
    if (!config)
        return EXIT_USAGE;
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) { /* as it is under nohup */
        sigaddset(&stops, SIGHUP);
        signal(SIGHUP, SIG_DFL);
    }
    sigprocmask(SIG_BLOCK, &stops, NULL);
    int signals = signalfd(-1, &stops, SFD_CLOEXEC);
    g_autoptr(Control) control = control_new();
    Foreground run = {config, request, control, eventfd(0, EFD_CLOEXEC)};
    if (signals < 0 || run.finished < 0) {
        fail(error, ERROR_FAILED, "cannot start: %s", g_strerror(errno));
        return EXIT_FAILED;
    }
    /* The differences are printed as they are confirmed, since millions would not fit in memory. */
    if (request->list_json)
        fputs("{\"differences\": [", stdout);
    pthread_t thread = thread_start(foreground_run, &run);
    foreground_attend(&run, signals);
    void *result;
    pthread_join(thread, &result);
    close(signals);
    close(run.finished);

    /* The list and the summary may go to one file. */
    fflush(stdout);
    g_autoptr(Report) report = result;
    g_autoptr(json_t) json = report_to_json(report);
    ExitStatus status = report->exit;
    if (request->list_json) {
        fputs("], ", stdout);
        json_dumpf(json, stdout, JSON_REAL_PRECISION(6) | JSON_EMBED);
        puts("}");
    } else if (invocation->json) {
        command_print_json(json);
    } else if (request->kind != RUN_CHECK || status > EXIT_DRIFT || !command_reader_has_left()) {
        report_show(report, request->list ? stderr : stdout);
    }
    /* The cause also goes where a script's log is. */
    if (invocation->json && status > EXIT_DRIFT)
        log_error("%s", json_text_at(json, "reason"));
    return status;
}

static ExitStatus check_or_repair(Invocation *invocation, RunKind kind, GError **error)
{
    g_auto(GStrv) users = NULL;
    gboolean list = FALSE, force = FALSE;
    const GOptionEntry options[] = {
        {"user", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &users, "Only this user; may be repeated",
         "ID"},
        {"id", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &users,
         "Only this post or other entity, as in posts=7; may be repeated", "NAME=ID"},
        {"list", 0, 0, G_OPTION_ARG_NONE, &list,
         "Print each difference: target, missing or extra, owner, member", NULL},
        {kind == RUN_REPAIR ? "force" : NULL, 0, 0, G_OPTION_ARG_NONE, &force, COMMAND_FORCE_HELP,
         NULL},
        {},
    };
    if (!command_parse(invocation, options, 0, 0, error))
        return EXIT_USAGE;
    RunRequest request = {.kind = kind,
                          .trigger = "command",
                          .users = users,
                          .force = force,
                          .list = list ? stdout : NULL,
                          .list_json = list && invocation->json};
    return perform(invocation, &request, error);
}

ExitStatus command_check(Invocation *invocation, GError **error)
{
    return check_or_repair(invocation, RUN_CHECK, error);
}

ExitStatus command_repair(Invocation *invocation, GError **error)
{
    return check_or_repair(invocation, RUN_REPAIR, error);
}

bool run_number_parse(const char *text, int64_t *run, GError **error)
{
    return g_ascii_string_to_signed(text, 10, 1, INT64_MAX, run, NULL) ||
           fail(error, ERROR_CONFIG, "\"%s\" is not a run's number; see mutuald history",
                text_excerpt_of(text).text);
}

ExitStatus command_undo(Invocation *invocation, GError **error)
{
    RunRequest request = {.kind = RUN_UNDO, .trigger = "command"};
    if (!command_parse(invocation, NULL, 1, 1, error) ||
        !run_number_parse(invocation->argv[1], &request.undo, error))
        return EXIT_USAGE;
    return perform(invocation, &request, error);
}
