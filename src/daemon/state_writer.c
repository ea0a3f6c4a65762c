#include "daemon/state_writer.h"

#include "base/clock.h"
#include "base/log.h"
#include "store/state/state.h"

#define STATE_AGENDA "agenda"

struct Desk {
    Pool *thread;
    State *state;
    char *saved_agenda; /* the desk thread's */
    bool failing;       /* the loop thread's */
};

typedef struct {
    Daemon *daemon;
    bool sets_pause;
    const char *pause;
    char *agenda;
    DeskDone done;
    void *data;
    Memo memo;
    GError *error, *agenda_error;
} Visit;

static void memo_clear(Memo *memo)
{
    g_free(memo->paused);
    json_decref(memo->last_run);
    json_decref(memo->last_full_run);
    json_decref(memo->last_success);
    *memo = (Memo){0};
}

static bool read_report(State *state, const char *name, json_t **report, GError **error)
{
    g_autofree char *text = NULL;
    if (!state_get(state, name, &text, error))
        return false;
    *report = text ? json_loads(text, 0, NULL) : NULL;
    return true;
}

static bool memo_read(Memo *memo, State *state, GError **error)
{
    return state_get(state, STATE_PAUSED, &memo->paused, error) &&
           read_report(state, STATE_LAST_RUN, &memo->last_run, error) &&
           read_report(state, STATE_LAST_FULL_RUN, &memo->last_full_run, error) &&
           read_report(state, STATE_LAST_SUCCESS, &memo->last_success, error) &&
           state_retry_summary(state, &memo->retries, &memo->first_retry, error);
}

bool desk_open(Daemon *daemon, GError **error)
{
    const Config *config = daemon->config;
    Desk *desk = daemon->desk = g_new0(Desk, 1);
    desk->thread = pool_new(1);
    desk->state = state_open(config->state_dir, error);
    if (!desk->state)
        return false;
    g_autoptr(GError) cause = NULL;
    int crashed = lease_recover(config, &cause);
    if (crashed < 0)
        log_warning("cannot look for unfinished runs: %s", cause->message);
    else if (crashed > 0)
        log_warning("runs left unfinished by a crash: %d; what they had in flight will be retried",
                    crashed);
    if (!memo_read(&daemon->memo, desk->state, error) ||
        !state_get(desk->state, STATE_AGENDA, &desk->saved_agenda, error))
        return false;
    Cron *cron = cron_new(config->schedule, config->timezone, error);
    if (cron)
        agenda_init(&daemon->agenda, config, cron, desk->saved_agenda, clock_wall());
    return cron != NULL;
}

void desk_close(Daemon *daemon)
{
    Desk *desk = daemon->desk;
    pool_free(desk->thread);
    g_clear_pointer(&desk->state, state_close);
    g_free(desk->saved_agenda);
    g_free(desk);
    memo_clear(&daemon->memo);
    agenda_clear(&daemon->agenda);
}

void desk_errand(Daemon *daemon, Step work, Step done, void *data)
{
    mailbox_errand(daemon->mailbox, daemon->desk->thread, work, done, data);
}

static void visit_state(void *data)
{
    Visit *visit = data;
    Desk *desk = visit->daemon->desk;
    if (g_strcmp0(visit->agenda, desk->saved_agenda) != 0 &&
        state_set(desk->state, STATE_AGENDA, visit->agenda, &visit->agenda_error)) {
        g_free(desk->saved_agenda);
        desk->saved_agenda = g_steal_pointer(&visit->agenda);
    }
    if (!visit->sets_pause || state_set(desk->state, STATE_PAUSED, visit->pause, &visit->error))
        memo_read(&visit->memo, desk->state, &visit->error);
}

static void end_visit(void *data)
{
    g_autofree Visit *visit = data;
    Daemon *daemon = visit->daemon;
    const GError *trouble = visit->error ? visit->error : visit->agenda_error;
    if (trouble && !daemon->desk->failing)
        log_error("%s", trouble->message);
    daemon->desk->failing = trouble != NULL;
    memo_clear(visit->error ? &visit->memo : &daemon->memo);
    if (!visit->error)
        daemon->memo = visit->memo;
    if (visit->done)
        visit->done(daemon, visit->data, visit->error);
    g_clear_error(&visit->error);
    g_clear_error(&visit->agenda_error);
    g_free(visit->agenda);
}

static void begin_visit(Visit visit)
{
    visit.agenda = agenda_save(&visit.daemon->agenda);
    desk_errand(visit.daemon, visit_state, end_visit, g_memdup2(&visit, sizeof visit));
}

void desk_sync(Daemon *daemon, DeskDone done, void *data)
{
    begin_visit((Visit){.daemon = daemon, .done = done, .data = data});
}

void desk_set_paused(Daemon *daemon, const char *reason, DeskDone done, void *data)
{
    begin_visit(
        (Visit){.daemon = daemon, .sets_pause = true, .pause = reason, .done = done, .data = data});
}
