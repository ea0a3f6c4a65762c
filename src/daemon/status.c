#include "daemon/status.h"

#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/dispatch.h"
#include "daemon/metrics.h"
#include "daemon/state_writer.h"
#include "daemon/watch.h"
#include "run/report.h"

constexpr double DISK_PATIENCE = 1.0;

struct Status {
    Daemon *daemon;
    char *line;           /* as systemd has it */
    char *path, *metrics; /* as last sent to the state writer */
    bool failing;
};

typedef struct {
    Status *status;
    ClientId client;
    RequestKind kind;
    ev_timer patience;
} StatusRequest;

typedef struct {
    Status *status;
    char *path, *text;
    GError *error;
} Export;

Status *status_new(Daemon *daemon)
{
    Status *status = g_new0(Status, 1);
    status->daemon = daemon;
    return status;
}

void status_free(Status *status)
{
    g_free(status->line);
    g_free(status->path);
    g_free(status->metrics);
    g_free(status);
}

static json_t *text_or_null(const char *text)
{
    return text ? json_printable(text) : json_null();
}

static json_t *moment_or_null(const Daemon *daemon, int64_t moment)
{
    g_autofree char *text = moment == CRON_NEVER ? NULL : cron_format(daemon->agenda.cron, moment);
    return text_or_null(text);
}

static const Report *last_run(const Daemon *daemon)
{
    const Report *stored = daemon->snapshot.last_run, *own = dispatch_unrecorded(daemon->dispatch);
    return own && (!stored || own->started >= stored->started) ? own : stored;
}

static const char *state_of(const Daemon *daemon, const json_t *running)
{
    size_t index;
    json_t *run;
    json_array_foreach (running, index, run)
        if (!json_is_true(json_object_get(run, "held")))
            return json_is_string(json_object_get(run, "throttled")) ? "throttled" : "running";
    if (daemon_paused(daemon) || json_array_size(running) > 0)
        return "paused";
    return daemon->standby ? "standby" : "idle";
}

static json_t *describe(const Daemon *daemon)
{
    const StateSnapshot *snapshot = &daemon->snapshot;
    int64_t now = clock_wall();
    json_t *status = json_pack(
        "{s:n, s:s, s:o, s:o, s:o, s:b, s:o, s:o, s:{s:I, s:o}, s:o?, s:o?, s:o?}", "state",
        "version", PACKAGE_VERSION, "paused", text_or_null(daemon_paused(daemon)), "standby",
        text_or_null(daemon->standby), "unreachable", text_or_null(daemon->unreachable),
        "reload_failed", daemon->reload_failed, "next_run",
        moment_or_null(daemon, agenda_next(&daemon->agenda, now)), "owed_run",
        moment_or_null(daemon, agenda_owed(&daemon->agenda, now)), "retry_queue", "length",
        (json_int_t)snapshot->retries, "first_due",
        moment_or_null(daemon, snapshot->retries ? snapshot->first_retry : CRON_NEVER), "last_run",
        report_to_json(last_run(daemon)), "last_full_run", report_to_json(snapshot->last_full_run),
        "last_success", report_to_json(snapshot->last_success));
    dispatch_describe(daemon->dispatch, status);
    json_object_set_new(status, "watch", watch_describe(daemon->watch));
    json_object_set_new(status, "state",
                        json_string(state_of(daemon, json_object_get(status, "running"))));
    return status;
}

static void on_patience_over(struct ev_loop *loop, ev_timer *timer, int)
{
    StatusRequest *question = timer->data;
    Daemon *daemon = question->status->daemon;
    ev_timer_stop(loop, timer);
    g_autoptr(json_t) status = describe(daemon);
    if (question->kind == REQUEST_STATUS) {
        admin_answer(daemon->admin, question->client, "status", status);
    } else {
        g_autofree char *text = metrics_format(status, clock_wall());
        g_autoptr(json_t) metrics = json_string(text);
        admin_answer(daemon->admin, question->client, "metrics", metrics);
    }
    question->client = 0;
}

static void end_question(Daemon *daemon, void *data, const GError *)
{
    g_autofree StatusRequest *question = data;
    ev_invoke(daemon->loop, &question->patience, EV_TIMER);
}

void status_answer(Status *status, ClientId client, RequestKind kind)
{
    StatusRequest *question = g_new(StatusRequest, 1);
    *question = (StatusRequest){.status = status, .client = client, .kind = kind};
    ev_timer_init(&question->patience, on_patience_over, DISK_PATIENCE, 0);
    question->patience.data = question;
    ev_timer_start(status->daemon->loop, &question->patience);
    state_writer_sync(status->daemon, end_question, question);
}

static bool replace_if_changed(char **kept, const char *text)
{
    if (g_strcmp0(*kept, text) == 0)
        return false;
    g_free(*kept);
    *kept = g_strdup(text);
    return true;
}

static void write_metrics(void *data)
{
    Export *export = data;
    g_file_set_contents_full(export->path, export->text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644,
                             &export->error);
}

static void end_export(void *data)
{
    g_autofree Export *export = data;
    Status *status = export->status;
    if (export->error && !status->failing)
        log_warning("cannot write metrics_file: %s", export->error->message);
    status->failing = export->error != NULL;
    g_clear_error(&export->error);
    g_free(export->path);
    g_free(export->text);
}

static void notify_systemd(Status *status, const json_t *now)
{
    g_autoptr(GString) line = g_string_new(json_text_at(now, "state"));
    const char *last =
        json_string_value(json_object_get(json_object_get(now, "last_run"), "outcome"));
    const char *next = json_text_at(now, "next_run");
    if (last)
        g_string_append_printf(line, "; last run %s", last);
    if (next)
        g_string_append_printf(line, "; next run %s", next);
    if (replace_if_changed(&status->line, line->str))
        sd_notifyf(0, "STATUS=%s", line->str);
}

void status_publish(Status *status)
{
    g_autoptr(json_t) now = describe(status->daemon);
    notify_systemd(status, now);
    const char *path = status->daemon->config->metrics_file;
    bool moved = replace_if_changed(&status->path, path);
    if (!path)
        return;
    g_autofree char *text = metrics_format(now, clock_wall());
    if (!replace_if_changed(&status->metrics, text) && !moved && !status->failing)
        return;
    Export export = {.status = status, .path = g_strdup(path), .text = g_steal_pointer(&text)};
    state_writer_errand(status->daemon, write_metrics, end_export,
                        g_memdup2(&export, sizeof export));
}
