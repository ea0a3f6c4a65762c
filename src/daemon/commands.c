#include "daemon/commands.h"

#include "base/clock.h"
#include "base/log.h"
#include "daemon/dispatch.h"
#include "daemon/state_writer.h"
#include "daemon/status.h"
#include "daemon/survey.h"
#include "daemon/watch.h"

typedef struct {
    Daemon *daemon;
    ClientId client;
    Config *old, *config;
    Cron *cron;
    GError *error;
} Reload;

static void run(Daemon *daemon, ClientId client, const Request *request)
{
    g_autoptr(GError) error = NULL;
    const char *fate = NULL;
    if (!request->wait || admin_let_wait(daemon->admin, client, &error))
        fate = dispatch_submit(daemon->dispatch,
                               queued_run_new(request->check ? RUN_CHECK : RUN_REPAIR,
                                              client ? "admin" : "signal", request->force,
                                              request->users, request->wait ? client : 0),
                               &error);
    if (!fate)
        admin_fail(daemon->admin, client, error);
    else if (!request->wait)
        admin_say(daemon->admin, client, fate);
}

static void cancel(Daemon *daemon, ClientId client)
{
    bool any = dispatch_cancel(daemon->dispatch, "cancelled by mutualctl cancel") > 0;
    admin_say(daemon->admin, client, any ? "cancelling" : "nothing is running");
}

/* A pause holds even if it cannot be stored: whoever asks for one may be fighting a full disk. */
static void hold(Daemon *daemon, bool unsaved)
{
    daemon->pause_unsaved = unsaved;
    dispatch_hold(daemon->dispatch, true);
    watch_tend(daemon->watch);
}

static void end_pause(Daemon *daemon, void *data, const GError *error)
{
    g_autofree ClientId *client = data;
    hold(daemon, error != NULL);
    log_info("paused");
    status_publish(daemon->status);
    if (!error) {
        admin_say(daemon->admin, *client, "paused");
        return;
    }
    g_autoptr(GError) partly = NULL;
    fail(&partly, ERROR_FAILED, "paused, but only until a restart: %s", error->message);
    admin_fail(daemon->admin, *client, partly);
}

static void end_resume(Daemon *daemon, void *data, const GError *error)
{
    g_autofree ClientId *client = data;
    if (error && daemon->snapshot.paused) {
        admin_fail(daemon->admin, *client, error);
        return;
    }
    daemon->pause_unsaved = false;
    dispatch_hold(daemon->dispatch, false);
    watch_release(daemon->watch);
    log_info("resumed");
    status_publish(daemon->status);
    admin_say(daemon->admin, *client, "resumed");
}

static bool is_unchanged(const char *old, const char *new, const char *what, GError **error)
{
    return g_str_equal(old, new) ||
           fail(error, ERROR_CONFIG, "%s cannot change in a reload; restart the daemon", what);
}

static void load(void *data)
{
    Reload *reload = data;
    const Config *old = reload->old;
    GError **error = &reload->error;
    Config *config = reload->config = config_load(old->path, error);
    if (config && watch_is_possible(config, error) &&
        is_unchanged(old->state_dir, config->state_dir, "dir in [state]", error) &&
        is_unchanged(old->admin_socket, config->admin_socket, "socket in [daemon]", error))
        reload->cron = cron_new(config->schedule, config->timezone, error);
}

static void adopt(Daemon *daemon, Config *config, Cron *cron)
{
    config_unref(daemon->config);
    daemon->config = config_ref(config);
    g_autofree char *saved = agenda_save(&daemon->agenda);
    agenda_clear(&daemon->agenda);
    agenda_init(&daemon->agenda, config, cron, saved, clock_wall());
    survey_begin(daemon->survey);
    watch_retry(daemon->watch);
}

static void end_reload(void *data)
{
    g_autofree Reload *reload = data;
    Daemon *daemon = reload->daemon;
    daemon->reload_failed = !reload->cron;
    if (reload->cron) {
        adopt(daemon, reload->config, reload->cron);
        log_info("reloaded %s", daemon->config->path);
        admin_say(daemon->admin, reload->client, "reloaded");
    } else {
        g_prefix_error(&reload->error, "not reloaded: ");
        log_error("%s", reload->error->message);
        admin_fail(daemon->admin, reload->client, reload->error);
    }
    status_publish(daemon->status);
    config_unref(reload->old);
    g_clear_pointer(&reload->config, config_unref);
    g_clear_error(&reload->error);
}

static void reload(Daemon *daemon, ClientId client)
{
    Reload errand = {.daemon = daemon, .client = client, .old = config_ref(daemon->config)};
    state_writer_errand(daemon, load, end_reload, g_memdup2(&errand, sizeof errand));
}

void commands_handle(void *daemon, ClientId client, const Request *request)
{
    switch (request->kind) {
    case REQUEST_RUN:
        run(daemon, client, request);
        break;
    case REQUEST_CANCEL:
        cancel(daemon, client);
        break;
    case REQUEST_PAUSE:
        hold(daemon, true);
        state_writer_set_paused(daemon, PAUSED_BY_ADMIN, end_pause,
                                g_memdup2(&client, sizeof client));
        break;
    case REQUEST_RESUME:
        state_writer_set_paused(daemon, NULL, end_resume, g_memdup2(&client, sizeof client));
        break;
    case REQUEST_RELOAD:
        reload(daemon, client);
        break;
    default:
        status_answer(((Daemon *)daemon)->status, client, request->kind);
    }
}
