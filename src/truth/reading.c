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

bool read_may_retry(const ReadContext *context, GError **cause, Backoff *backoff, double patience,
                    GError **error)
{
    if (!backoff_may_retry(backoff, *cause, clock_monotonic(), patience, g_random_double()))
        return fail_with(error, cause);
    g_clear_error(cause);
    return context->wait(context->run, 0, backoff->wait, error);
}
