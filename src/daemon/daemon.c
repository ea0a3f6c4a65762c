#include "daemon/daemon.h"

#include <math.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/commands.h"
#include "daemon/dispatch.h"
#include "daemon/state_writer.h"
#include "daemon/status.h"
#include "daemon/survey.h"
#include "daemon/watch.h"

constexpr double STOP_DEADLINE = CONTROL_GRACE + 3;

static const int SIGNALS[] = {SIGUSR1, SIGUSR2, SIGHUP, SIGTERM, SIGINT};

typedef struct {
    ev_signal signals[G_N_ELEMENTS(SIGNALS)];
    ev_timer tick, watchdog, deadline;
} Watchers;

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int)
{
    Daemon *daemon = ev_userdata(loop);
    int number = watcher->signum;
    if (number == SIGTERM || number == SIGINT) {
        daemon->stopping = true;
        sd_notify(0, "STOPPING=1");
        dispatch_cancel(daemon->dispatch, "the daemon is stopping");
        survey_abort(daemon->survey);
        watch_tend(daemon->watch);
        ev_timer_start(loop, watcher->data);
        return;
    }
    Request request = {.kind = number == SIGHUP ? REQUEST_RELOAD : REQUEST_RUN,
                       .check = number == SIGUSR2};
    commands_handle(daemon, 0, &request);
}

/* Only a call that nothing can interrupt, such as a name lookup, leads here. The journal makes this
 * as safe as a crash. */
static void on_deadline(struct ev_loop *loop, ev_timer *, int)
{
    log_warning("stopping without waiting longer for a stalled server or disk");
    admin_close(((Daemon *)ev_userdata(loop))->admin);
    _exit(EXIT_OK);
}

/* Reading the wall clock just after each second begins needs no special case for its steps. */
static void on_tick(struct ev_loop *loop, ev_timer *timer, int)
{
    Daemon *daemon = ev_userdata(loop);
    survey_tick(daemon->survey);
    watch_tend(daemon->watch);
    timer->repeat = 1.02 - fmod(ev_time(), 1);
    ev_timer_again(loop, timer);
}

static void on_watchdog(struct ev_loop *, ev_timer *, int)
{
    sd_notify(0, "WATCHDOG=1");
}

static void start_watchers(struct ev_loop *loop, Watchers *watchers)
{
    ev_timer_init(&watchers->deadline, on_deadline, STOP_DEADLINE, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(SIGNALS); i++) {
        ev_signal_init(&watchers->signals[i], on_signal, SIGNALS[i]);
        watchers->signals[i].data = &watchers->deadline;
        ev_signal_start(loop, &watchers->signals[i]);
    }
    ev_timer_init(&watchers->tick, on_tick, 0, 1);
    ev_timer_start(loop, &watchers->tick);
    uint64_t microseconds;
    if (sd_watchdog_enabled(0, &microseconds) > 0) {
        ev_timer_init(&watchers->watchdog, on_watchdog, 0, (double)microseconds / 3e6);
        ev_timer_start(loop, &watchers->watchdog);
    }
}

static void announce(const Daemon *daemon)
{
    int64_t slot = agenda_next(&daemon->agenda, clock_wall());
    g_autofree char *next = slot == CRON_NEVER ? NULL : cron_format(daemon->agenda.cron, slot);
    log_info("version %s started; next run: %s", PACKAGE_VERSION, next ? next : "none scheduled");
    if (daemon_paused(daemon))
        log_warning("paused (%s) until mutualctl resume", daemon_paused(daemon));
    sd_notify(0, "READY=1");
}

static void serve(Daemon *daemon)
{
    daemon->lease = lease_new();
    daemon->dispatch = dispatch_new(daemon);
    daemon->survey = survey_new(daemon);
    daemon->status = status_new(daemon);
    state_writer_sync(daemon, NULL, NULL);
    watch_start(daemon->watch);
    announce(daemon);
    while (!daemon->stopping || !mailbox_is_idle(daemon->mailbox))
        ev_run(daemon->loop, EVRUN_ONCE);
    watch_free(daemon->watch);
    status_free(daemon->status);
    survey_free(daemon->survey);
    dispatch_free(daemon->dispatch);
    lease_free(daemon->lease);
}

bool daemon_serve(Config *config, GError **error)
{
    Daemon daemon = {.loop = ev_loop_new(EVFLAG_NOENV), .publish = status_publish};
    if (!daemon.loop)
        return fail(error, ERROR_FAILED, "cannot start the event loop: %s", g_strerror(errno));
    ev_set_userdata(daemon.loop, &daemon);
    daemon.config = config_ref(config);
    daemon.mailbox = mailbox_new(daemon.loop);
    Watchers watchers;
    start_watchers(daemon.loop, &watchers);
    daemon.admin = admin_open(daemon.loop, config->admin_socket, commands_handle, &daemon, error);
    if (daemon.admin && state_writer_open(&daemon, error))
        daemon.watch = watch_new(&daemon, error);
    bool started = daemon.watch != NULL;
    if (started)
        serve(&daemon);
    if (daemon.admin) {
        state_writer_close(&daemon);
        admin_close(daemon.admin);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(SIGNALS); i++)
        signal(SIGNALS[i], SIG_IGN); /* a late one must not reach the loop that is freed here */
    mailbox_free(daemon.mailbox);
    ev_loop_destroy(daemon.loop);
    config_unref(daemon.config);
    return started;
}
