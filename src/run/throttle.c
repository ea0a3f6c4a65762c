#include "run/throttle.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/thread.h"
#include "store/mysql/status.h"

constexpr double POLL_SECONDS = 0.2;

struct LagMeter {
    char *address;
    Server server;
    double max_lag;
    Db *db;
};

struct Throttle {
    pthread_mutex_t mutex;
    const Config *config;
    Control *control;
    GPtrArray *replicas;
    double next_poll, next_write;
    bool holding;
};

static void lag_meter_free(void *data)
{
    LagMeter *meter = data;
    db_close(meter->db);
    server_clear_replica(&meter->server);
    g_free(meter->address);
    g_free(meter);
}

GPtrArray *lag_meters_new(const Config *config)
{
    GPtrArray *meters = g_ptr_array_new_with_free_func(lag_meter_free);
    g_auto(GStrv) addresses = g_strsplit(config->replicas ? config->replicas : "", ",", -1);
    for (char **address = addresses; *address; address++) {
        if (!*g_strstrip(*address))
            continue;
        LagMeter *meter = g_new(LagMeter, 1);
        *meter = (LagMeter){g_strdup(*address), server_of_replica(&config->mysql, *address),
                            config->max_lag, NULL};
        meter->server.database = NULL;
        g_ptr_array_add(meters, meter);
    }
    return meters;
}

char *lag_objection(LagMeter *meter, SocketCanceller *canceller)
{
    g_autoptr(GError) error = NULL;
    if (!meter->db)
        meter->db = db_connect(&meter->server, canceller, &error);
    g_autoptr(Rows) rows = meter->db ? status_of_replication(meter->db, &error) : NULL;
    if (!rows) {
        g_clear_pointer(&meter->db, db_close);
        return g_strdup_printf("replica %s gives no lag: %s", meter->address, error->message);
    }
    if (rows->count == 0)
        return g_strdup_printf("replica %s does not replicate", meter->address);
    for (size_t i = 0; i < rows->count; i++) {
        /* A stalled replica reports no lag, or none at all. */
        if (!status_is_replicating(rows, i) || !rows_text(rows, i, SOURCE_LAG))
            return g_strdup_printf("replica %s has stopped replicating", meter->address);
        int64_t lag;
        if (!db_read_integer("its lag", rows_text(rows, i, SOURCE_LAG), &lag, &error))
            return g_strdup_printf("replica %s gives no lag: %s", meter->address, error->message);
        if ((double)lag > meter->max_lag)
            return g_strdup_printf("replica %s lags by %" PRId64 " s", meter->address, lag);
    }
    return NULL;
}

Throttle *throttle_new(const Config *config, Control *control, bool writes)
{
    Throttle *throttle = g_new0(Throttle, 1);
    pthread_mutex_init(&throttle->mutex, NULL);
    throttle->config = config;
    throttle->control = control;
    throttle->replicas = writes ? lag_meters_new(config) : g_ptr_array_new();
    return throttle;
}

void throttle_free(Throttle *throttle)
{
    g_ptr_array_unref(throttle->replicas);
    g_free(throttle);
}

/* A server that cannot be reached holds nobody back: the run will meet that failure itself. */
static bool server_objection(Throttle *throttle, Connections *connections, char **objection,
                             GError **error)
{
    unsigned limit = throttle->config->threads_running;
    Db *db = connections_db(connections, NULL);
    g_autoptr(GError) cause = NULL;
    int64_t running = 0;
    if (db && activity_poll(connections->schema->activity, db, &running, &cause)) {
        if (limit && running - 1 > limit)
            *objection =
                g_strdup_printf("Threads_running is %" PRId64 ", over %u", running - 1, limit);
        return true;
    }
    if (!db || !limit || db_is_broken(db))
        return true;
    if (!error_is(cause, ERROR_CONFLICT))
        return fail(error, ERROR_FAILED,
                    "cannot tell how busy the server is: %s; to run regardless, set "
                    "threads_running = 0 in [throttle]",
                    cause->message);
    *objection = g_strdup(cause->message);
    return true;
}

static bool throttle_poll(Throttle *throttle, Connections *connections, bool *holds, GError **error)
{
    WITH_LOCK(&throttle->mutex);
    *holds = throttle->holding;
    if (clock_monotonic() < throttle->next_poll)
        return true;
    g_autofree char *objection = NULL;
    if (!server_objection(throttle, connections, &objection, error))
        return false;
    for (size_t i = 0; !objection && i < throttle->replicas->len; i++)
        objection =
            lag_objection(throttle->replicas->pdata[i], control_canceller(throttle->control));
    if (objection || throttle->holding)
        control_set_throttled(throttle->control, objection ? objection : "");
    throttle->next_poll = clock_monotonic() + POLL_SECONDS;
    *holds = throttle->holding = objection != NULL;
    return true;
}

static double throttle_reserve(Throttle *throttle, size_t writes)
{
    WITH_LOCK(&throttle->mutex);
    double now = clock_monotonic(), start = MAX(now, throttle->next_write);
    throttle->next_write = start + (double)writes / throttle->config->write_rate;
    return start - now;
}

bool throttle_wait(Throttle *throttle, Connections *connections, size_t writes, GError **error)
{
    double seconds =
        throttle->config->write_rate && writes ? throttle_reserve(throttle, writes) : 0;
    if (seconds > 0) {
        g_autofree char *reason =
            g_strdup_printf("keeping to write_rate, %u a second", throttle->config->write_rate);
        control_set_throttled(throttle->control, reason);
        if (!control_wait(throttle->control, seconds, error))
            return false;
        control_set_throttled(throttle->control, "");
    }
    bool holds = false;
    while (control_wait(throttle->control, holds ? POLL_SECONDS : 0, error) &&
           throttle_poll(throttle, connections, &holds, error))
        if (!holds)
            return true;
    return false;
}
