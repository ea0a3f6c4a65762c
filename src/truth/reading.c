#include "truth/reading.h"

#include "base/clock.h"

Reading *reading_new(const ReadContext *context, Allowance *allowance)
{
    Reading *reading = g_new0(Reading, 1);
    reading->context = context;
    reading->edges = spool_new(allowance);
    reading->vetoes = spool_new(allowance);
    reading->owned = g_ptr_array_new_with_free_func(g_free);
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
    g_ptr_array_unref(reading->owned);
    g_free(reading);
}

bool read_may_retry(const ReadContext *context, GError **cause, Tries *tries, GError **error)
{
    if (tries->failures++ == 0)
        tries->first_failure = clock_monotonic();
    if ((!error_is(*cause, ERROR_CONNECTION) && !error_is(*cause, ERROR_CONFLICT)) ||
        clock_monotonic() - tries->first_failure > tries->patience)
        return fail_with(error, cause);
    g_clear_error(cause);
    double seconds = g_random_double_range(0.01, 0.02) * (1U << MIN(tries->failures, 5));
    return context->wait(context->run, 0, seconds, error);
}
