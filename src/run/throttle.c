#include "run/throttle.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/thread.h"

#define POLL_SECONDS 0.2
#define BUSY_SECONDS 3.0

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
    g_autoptr(Rows) rows =
        replica->db ? db_query_columns(replica->db,
                                       db_is_mariadb(replica->db) ? "SHOW ALL REPLICAS STATUS"
                                                                  : "SHOW REPLICA STATUS",
                                       columns, &error)
                    : NULL;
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
        if (g_ascii_strtod(either(rows, i, 2), NULL) > replica->max_lag)
            return g_strdup_printf("replica %s lags by %s s", replica->address, either(rows, i, 2));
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

/* A server that cannot be asked holds nobody back: the run will meet the failure itself. */
static char *server_objection(Throttle *throttle, Connections *connections)
{
    unsigned limit = throttle->config->threads_running;
    Db *db = connections_db(connections, NULL);
    g_autoptr(Rows) rows =
        db ? db_query(db,
                      "SHOW GLOBAL STATUS WHERE Variable_name IN ('Questions', 'Threads_running')",
                      NULL)
           : NULL;
    int64_t others = 0;
    for (size_t i = 0; rows && i < rows->count; i++) {
        if (g_ascii_strcasecmp(rows_text(rows, i, 0), "Questions") == 0)
            throttle_note_statements(throttle, rows_integer(rows, i, 1));
        else
            others = rows_integer(rows, i, 1) - 1;
    }
    return limit && others > limit
               ? g_strdup_printf("Threads_running is %" PRId64 ", over %u", others, limit)
               : NULL;
}

bool throttle_server_is_quiet(Throttle *throttle)
{
    WITH_LOCK(&throttle->mutex);
    return clock_monotonic() >= throttle->quiet_from;
}

static bool throttle_holds(Throttle *throttle, Connections *connections)
{
    WITH_LOCK(&throttle->mutex);
    if (clock_monotonic() < throttle->next_poll)
        return throttle->holding;
    g_autofree char *objection = server_objection(throttle, connections);
    for (size_t i = 0; !objection && i < throttle->replicas->len; i++)
        objection =
            replica_objection(throttle->replicas->pdata[i], control_canceller(throttle->control));
    if (objection || throttle->holding)
        control_set_throttled(throttle->control, objection ? objection : "");
    throttle->next_poll = clock_monotonic() + POLL_SECONDS;
    return throttle->holding = objection != NULL;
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
    for (bool again = false; control_wait(throttle->control, again ? POLL_SECONDS : 0, error);
         again = true)
        if (!throttle_holds(throttle, connections))
            return true;
    return false;
}
