#include "run/control.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"

const char *const PHASE_NAMES[PHASES] = {"start", "load", "scan", "guard", "converge"};

struct Control {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    SocketCanceller *canceller;
    char *cancel_reason;
    bool paused;
    double began, max_duration, phase_began, phase_seconds[PHASES];
    Progress progress;
};

Control *control_new(void)
{
    Control *control = g_new0(Control, 1);
    pthread_mutex_init(&control->mutex, NULL);
    pthread_cond_init(&control->changed, NULL);
    control->canceller = canceller_new();
    control->began = control->phase_began = clock_monotonic();
    control->max_duration = INFINITY;
    return control;
}

void control_free(Control *control)
{
    canceller_free(control->canceller);
    g_free(control->cancel_reason);
    g_free(control);
}

void control_cancel(Control *control, const char *reason)
{
    WITH_LOCK(&control->mutex);
    if (!control->cancel_reason)
        control->cancel_reason = g_strdup(reason);
    pthread_cond_broadcast(&control->changed);
}

void control_abort(Control *control)
{
    canceller_cancel(control->canceller);
}

void control_set_paused(Control *control, bool paused)
{
    WITH_LOCK(&control->mutex);
    control->paused = paused;
    pthread_cond_broadcast(&control->changed);
}

Progress control_progress(Control *control)
{
    WITH_LOCK(&control->mutex);
    Progress progress = control->progress;
    double now = clock_monotonic();
    progress.seconds = now - control->began;
    progress.seconds_left = -1;
    if (progress.total > 0)
        progress.total = MAX(progress.total, progress.done);
    if (progress.total > 0 && progress.done > 0)
        progress.seconds_left = (now - control->phase_began) *
                                (double)(progress.total - progress.done) / (double)progress.done;
    return progress;
}

SocketCanceller *control_canceller(Control *control)
{
    return control->canceller;
}

void control_set_run(Control *control, int64_t run)
{
    WITH_LOCK(&control->mutex);
    control->progress.run = run;
}

void control_set_max_duration(Control *control, double seconds)
{
    WITH_LOCK(&control->mutex);
    control->max_duration = seconds;
}

void control_set_throttled(Control *control, const char *reason)
{
    WITH_LOCK(&control->mutex);
    text_copy(control->progress.throttled, reason, sizeof control->progress.throttled);
}

void control_set_waiting(Control *control, const char *reason)
{
    WITH_LOCK(&control->mutex);
    text_copy(control->progress.waiting, reason ? reason : "", sizeof control->progress.waiting);
}

void control_begin_phase(Control *control, Phase phase, uint64_t total)
{
    WITH_LOCK(&control->mutex);
    double now = clock_monotonic();
    control->phase_seconds[control->progress.phase] += now - control->phase_began;
    control->phase_began = now;
    control->progress.phase = phase;
    control->progress.done = 0;
    control->progress.total = total;
}

void control_advance(Control *control, uint64_t done)
{
    WITH_LOCK(&control->mutex);
    control->progress.done += done;
}

double control_phase_seconds(Control *control, Phase phase)
{
    WITH_LOCK(&control->mutex);
    double current = clock_monotonic() - control->phase_began;
    return control->phase_seconds[phase] + (phase == control->progress.phase ? current : 0);
}

static bool may_go_on(const Control *control, GError **error)
{
    if (control->cancel_reason)
        return fail(error, ERROR_CANCELLED, "%s", control->cancel_reason);
    if (clock_monotonic() - control->began < control->max_duration)
        return true;
    const Progress *progress = &control->progress;
    const char *why = *progress->throttled ? progress->throttled : progress->waiting;
    return fail(error, ERROR_TIME_LIMIT,
                "the run reached max_duration (%s)%s%s; raise it in [repair]",
                text_duration(control->max_duration).text,
                *progress->throttled ? " while "
                : *why               ? " while waiting: "
                                     : "",
                why);
}

bool control_check(Control *control, GError **error)
{
    WITH_LOCK(&control->mutex);
    return may_go_on(control, error);
}

bool control_wait(Control *control, double seconds, GError **error)
{
    WITH_LOCK(&control->mutex);
    double until = clock_monotonic() + seconds;
    while (may_go_on(control, error)) {
        double left = control->paused ? 1 : until - clock_monotonic();
        if (left <= 0)
            return true;
        clock_wait(&control->changed, &control->mutex, MIN(left, 0.25));
    }
    return false;
}
