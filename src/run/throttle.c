#include "run/throttle.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/thread.h"
#include "store/mysql/status.h"

constexpr double POLL_SECONDS = 0.2;
constexpr double BUSY_SECONDS = 3.0;

/* Allows for monitoring and replication heartbeats. */
enum { QUIET_STATEMENTS_A_POLL = 12 };

struct Replica {
    char *address;
    Server server; /* owns socket and host; borrows the rest */
    double max_lag;
    Db *db;
};

struct Throttle {
    pthread_mutex_t mutex;
    const Config *config;
    Control *control;
    GPtrArray *replicas;
    double next_poll, next_write;
    int64_t others_statements; /* the most that any poll has shown */
    bool polled;
    double quiet_from;
    bool holding;
};

static void replica_free(void *data)
{
    Replica *replica = data;
    db_close(replica->db);
    g_free(replica->server.socket);
    g_free(replica->server.host);
    g_free(replica->address);
    g_free(replica);
}

GPtrArray *replicas_new(const Config *config)
{
    GPtrArray *replicas = g_ptr_array_new_with_free_func(replica_free);
    g_auto(GStrv) addresses = g_strsplit(config->replicas ? config->replicas : "", ",", -1);
    for (char **address = addresses; *address; address++) {
        if (!*g_strstrip(*address))
            continue;
        Replica *replica = g_new(Replica, 1);
        *replica = (Replica){g_strdup(*address), config->mysql, config->max_lag, NULL};
        Server *server = &replica->server;
        server->database = NULL;
        server->socket = **address == '/' ? g_strdup(*address) : NULL;
        server->host = server->socket ? NULL : server_split_address(*address, &server->port);
        g_ptr_array_add(replicas, replica);
    }
    return replicas;
}

/* MySQL and MariaDB name the columns differently, so each is asked for twice. */
static const char *either(const Rows *rows, size_t row, size_t column)
{
    const char *text = rows_text(rows, row, column * 2);
    return text ? text : rows_text(rows, row, column * 2 + 1);
}

char *replica_objection(Replica *replica, SocketCanceller *canceller)
{
    static const char *const columns[] = {"Replica_IO_Running",
                                          "Slave_IO_Running",
                                          "Replica_SQL_Running",
                                          "Slave_SQL_Running",
                                          "Seconds_Behind_Source",
                                          "Seconds_Behind_Master",
                                          NULL};
    g_autoptr(GError) error = NULL;
    if (!replica->db)
        replica->db = db_connect(&replica->server, canceller, &error);
    g_autoptr(Rows) rows = replica->db ? status_of_replication(replica->db, columns, &error) : NULL;
    if (!rows) {
        g_clear_pointer(&replica->db, db_close);
        return g_strdup_printf("replica %s gives no lag: %s", replica->address, error->message);
    }
    if (rows->count == 0)
        return g_strdup_printf("replica %s does not replicate", replica->address);
    for (size_t i = 0; i < rows->count; i++) {
        /* A stalled replica reports no lag, or none at all. */
        if (g_strcmp0(either(rows, i, 0), "Yes") != 0 ||
            g_strcmp0(either(rows, i, 1), "Yes") != 0 || !either(rows, i, 2))
            return g_strdup_printf("replica %s has stopped replicating", replica->address);
        int64_t lag;
        if (!db_read_integer("its lag", either(rows, i, 2), &lag, &error))
            return g_strdup_printf("replica %s gives no lag: %s", replica->address, error->message);
        if ((double)lag > replica->max_lag)
            return g_strdup_printf("replica %s lags by %" PRId64 " s", replica->address, lag);
    }
    return NULL;
}

Throttle *throttle_new(const Config *config, Control *control, bool writes)
{
    Throttle *throttle = g_new0(Throttle, 1);
    pthread_mutex_init(&throttle->mutex, NULL);
    throttle->config = config;
    throttle->control = control;
    throttle->quiet_from = INFINITY;
    throttle->replicas = writes ? replicas_new(config) : g_ptr_array_new();
    return throttle;
}

void throttle_free(Throttle *throttle)
{
    g_ptr_array_unref(throttle->replicas);
    g_free(throttle);
}

static void throttle_note_statements(Throttle *throttle, int64_t questions)
{
    int64_t others = questions - (int64_t)db_statements_run();
    if (throttle->polled && others - throttle->others_statements > QUIET_STATEMENTS_A_POLL)
        throttle->quiet_from = clock_monotonic() + BUSY_SECONDS;
    else if (throttle->polled && isinf(throttle->quiet_from))
        throttle->quiet_from = 0;
    throttle->others_statements =
        throttle->polled ? MAX(others, throttle->others_statements) : others;
    throttle->polled = true;
}

static bool read_load(Throttle *throttle, Db *db, int64_t *running, GError **error)
{
    g_autoptr(Rows) status = db_query(
        db, "SHOW GLOBAL STATUS WHERE Variable_name IN ('Questions', 'Threads_running')", error);
    int64_t questions;
    if (!status ||
        !db_read_integer("Questions", status_find(status, "Questions"), &questions, error))
        return false;
    throttle_note_statements(throttle, questions);
    return db_read_integer("Threads_running", status_find(status, "Threads_running"), running,
                           error);
}

/* A server that cannot be reached holds nobody back: the run will meet that failure itself. */
static bool server_objection(Throttle *throttle, Connections *connections, char **objection,
                             GError **error)
{
    unsigned limit = throttle->config->threads_running;
    Db *db = connections_db(connections, NULL);
    g_autoptr(GError) cause = NULL;
    int64_t running = 0;
    if (db && read_load(throttle, db, &running, &cause)) {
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

bool throttle_server_is_quiet(Throttle *throttle)
{
    WITH_LOCK(&throttle->mutex);
    return clock_monotonic() >= throttle->quiet_from;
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
            replica_objection(throttle->replicas->pdata[i], control_canceller(throttle->control));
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
