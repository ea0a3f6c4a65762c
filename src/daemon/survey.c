#include "daemon/survey.h"

#include "base/clock.h"
#include "base/log.h"
#include "daemon/dispatch.h"
#include "daemon/state_writer.h"
#include "daemon/status.h"
#include "run/primary.h"

/* Failures lengthen the interval, so that a wrong password does not flood the server's log. */
enum { INTERVAL = 3, LONGEST_INTERVAL = 30 };

struct Survey {
    Daemon *daemon;
    Pool *thread;
    SocketCanceller *canceller;
    Backoff next;
    Config *config; /* set while a survey is under way */
    GError *verdict;
};

Survey *survey_new(Daemon *daemon)
{
    Survey *survey = g_new(Survey, 1);
    *survey = (Survey){.daemon = daemon, .thread = pool_new(1), .canceller = canceller_new()};
    return survey;
}

void survey_free(Survey *survey)
{
    pool_free(survey->thread);
    canceller_free(survey->canceller);
    g_free(survey->daemon->standby);
    g_free(survey->daemon->unreachable);
    g_free(survey);
}

static void probe(void *data)
{
    Survey *survey = data;
    primary_probe(survey->config, survey->canceller, &survey->verdict);
}

/* A server that cannot be asked keeps the role that it last had. */
static void note_verdict(Daemon *daemon, const GError *verdict)
{
    bool unreachable = verdict && !error_is(verdict, ERROR_REFUSED);
    if (unreachable && !daemon->unreachable)
        log_warning("%s", verdict->message);
    else if (!unreachable && daemon->unreachable)
        log_info("the database answers again");
    g_free(daemon->unreachable);
    daemon->unreachable = unreachable ? g_strdup(verdict->message) : NULL;
    if (unreachable)
        return;
    if (verdict && !daemon->standby)
        log_info("standing by: %s", verdict->message);
    else if (!verdict && daemon->standby)
        log_info("this server is now the primary; taking over");
    g_free(daemon->standby);
    daemon->standby = verdict ? g_strdup(verdict->message) : NULL;
}

static void end_survey(Daemon *daemon, void *data, const GError *error)
{
    Survey *survey = data;
    bool reloaded = survey->config != daemon->config;
    g_clear_pointer(&survey->config, config_unref);
    if (!daemon->unreachable)
        survey->next.wait = 0;
    backoff_fail(&survey->next, clock_monotonic(), INTERVAL, LONGEST_INTERVAL);
    if (reloaded)
        survey_begin(survey);
    else if (!error)
        dispatch_start_unattended(daemon->dispatch);
    status_publish(daemon->status);
}

static void end_probe(void *data)
{
    Survey *survey = data;
    if (!survey->daemon->stopping)
        note_verdict(survey->daemon, survey->verdict);
    g_clear_error(&survey->verdict);
    state_writer_sync(survey->daemon, end_survey, survey);
}

void survey_begin(Survey *survey)
{
    if (survey->config || survey->daemon->stopping)
        return;
    survey->config = config_ref(survey->daemon->config);
    mailbox_errand(survey->daemon->mailbox, survey->thread, probe, end_probe, survey);
}

void survey_tick(Survey *survey)
{
    if (clock_monotonic() >= survey->next.not_before ||
        dispatch_has_unattended(survey->daemon->dispatch))
        survey_begin(survey);
}

void survey_abort(Survey *survey)
{
    canceller_cancel(survey->canceller);
}
