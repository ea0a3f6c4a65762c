#include "daemon/state_writer.h"

#include "base/clock.h"
#include "base/log.h"
#include "store/state/retries.h"

#define STATE_AGENDA "agenda"

struct StateWriter {
    Pool *thread;
    State *state;
    char *saved_agenda; /* the state writer thread's */
    bool failing;       /* the loop thread's */
};

typedef struct {
    Daemon *daemon;
    bool sets_pause;
    const char *pause;
    char *agenda;
    StateWriterDone done;
    void *data;
    StateSnapshot snapshot;
    GError *error, *agenda_error;
} Visit;

static void snapshot_clear(StateSnapshot *snapshot)
{
    g_free(snapshot->paused);
    report_free(snapshot->last_run);
    report_free(snapshot->last_full_run);
    report_free(snapshot->last_success);
    *snapshot = (StateSnapshot){};
}

static bool read_report(State *state, const char *name, Report **report, GError **error)
{
    g_autofree char *text = NULL;
    if (!state_get(state, name, &text, error))
        return false;
    *report = report_from_text(text);
    return true;
}

static bool snapshot_read(StateSnapshot *snapshot, State *state, GError **error)
{
    return state_get(state, STATE_PAUSED, &snapshot->paused, error) &&
           read_report(state, STATE_LAST_RUN, &snapshot->last_run, error) &&
           read_report(state, STATE_LAST_FULL_RUN, &snapshot->last_full_run, error) &&
           read_report(state, STATE_LAST_SUCCESS, &snapshot->last_success, error) &&
           retry_summary(state, &snapshot->retries, &snapshot->first_retry, error);
}

bool state_writer_open(Daemon *daemon, GError **error)
{
    const Config *config = daemon->config;
    StateWriter *writer = daemon->writer = g_new0(StateWriter, 1);
    writer->thread = pool_new(1);
    writer->state = state_open(config->state_dir, error);
    if (!writer->state)
        return false;
    g_autoptr(GError) cause = NULL;
    int crashed = lease_recover(config, &cause);
    if (crashed < 0)
        log_warning("cannot look for unfinished runs: %s", cause->message);
    else if (crashed > 0)
        log_warning("runs left unfinished by a crash: %d; their last changes will be checked again",
                    crashed);
    if (!snapshot_read(&daemon->snapshot, writer->state, error) ||
        !state_get(writer->state, STATE_AGENDA, &writer->saved_agenda, error))
        return false;
    Cron *cron = cron_new(config->schedule, config->timezone, error);
    if (cron)
        agenda_init(&daemon->agenda, config, cron, writer->saved_agenda, clock_wall());
    return cron != NULL;
}

void state_writer_close(Daemon *daemon)
{
    StateWriter *writer = daemon->writer;
    pool_free(writer->thread);
    g_clear_pointer(&writer->state, state_close);
    g_free(writer->saved_agenda);
    g_free(writer);
    snapshot_clear(&daemon->snapshot);
    agenda_clear(&daemon->agenda);
}

void state_writer_errand(Daemon *daemon, Callback work, Callback done, void *data)
{
    mailbox_errand(daemon->mailbox, daemon->writer->thread, work, done, data);
}

static void visit_state(void *data)
{
    Visit *visit = data;
    StateWriter *writer = visit->daemon->writer;
    if (g_strcmp0(visit->agenda, writer->saved_agenda) != 0 &&
        state_set(writer->state, STATE_AGENDA, visit->agenda, &visit->agenda_error)) {
        g_free(writer->saved_agenda);
        writer->saved_agenda = g_steal_pointer(&visit->agenda);
    }
    if (!visit->sets_pause || state_set(writer->state, STATE_PAUSED, visit->pause, &visit->error))
        snapshot_read(&visit->snapshot, writer->state, &visit->error);
}

static void end_visit(void *data)
{
    g_autofree Visit *visit = data;
    Daemon *daemon = visit->daemon;
    const GError *trouble = visit->error ? visit->error : visit->agenda_error;
    if (trouble && !daemon->writer->failing)
        log_error("%s", trouble->message);
    daemon->writer->failing = trouble != NULL;
    snapshot_clear(visit->error ? &visit->snapshot : &daemon->snapshot);
    if (!visit->error)
        daemon->snapshot = visit->snapshot;
    if (visit->done)
        visit->done(daemon, visit->data, visit->error);
    g_clear_error(&visit->error);
    g_clear_error(&visit->agenda_error);
    g_free(visit->agenda);
}

static void begin_visit(Visit visit)
{
    visit.agenda = agenda_save(&visit.daemon->agenda);
    state_writer_errand(visit.daemon, visit_state, end_visit, g_memdup2(&visit, sizeof visit));
}

void state_writer_sync(Daemon *daemon, StateWriterDone done, void *data)
{
    begin_visit((Visit){.daemon = daemon, .done = done, .data = data});
}

void state_writer_set_paused(Daemon *daemon, const char *reason, StateWriterDone done, void *data)
{
    begin_visit(
        (Visit){.daemon = daemon, .sets_pause = true, .pause = reason, .done = done, .data = data});
}
