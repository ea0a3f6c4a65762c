#include "target/reading.h"

enum { MOST_FAILURES = 5 };

Reading *reading_new(const Crew *crew, Allowance *allowance)
{
    Reading *reading = g_new0(Reading, 1);
    reading->crew = crew;
    reading->edges = spool_new(allowance);
    reading->vetoes = spool_new(allowance);
    pthread_mutex_init(&reading->mutex, NULL);
    return reading;
}

void reading_free(Reading *reading)
{
    if (!reading)
        return;
    spool_free(reading->edges);
    spool_free(reading->vetoes);
    g_clear_error(&reading->error);
    g_free(reading);
}

bool reading_may_retry(const Reading *reading, GError **cause, unsigned *failures, GError **error)
{
    bool may_pass = error_is(*cause, ERROR_CONNECTION) || error_is(*cause, ERROR_CONFLICT);
    if (!may_pass || ++*failures >= MOST_FAILURES)
        return fail_with(error, cause);
    g_clear_error(cause);
    double seconds = g_random_double_range(0.03, 0.06) * (1U << *failures);
    return reading->crew->wait(reading->crew->run, 0, seconds, error);
}
