#include "store/mysql/wait_killer.h"

#include <inttypes.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/thread.h"
#include "store/mysql/db_private.h"
#include "store/mysql/status.h"

/* Far longer than a write takes that waits for nothing. */
constexpr double POLL_SECONDS = 0.005;

/* The lock may be held for long, and each try is another moment in which we wait. */
constexpr double FIRST_REST = 0.1;
constexpr double LONGEST_REST = 1.0;

struct WaitKiller {
    const Server *server;
    SocketCanceller *canceller;

    /* Held while a write is being ended, so that the kill cannot hit a later statement. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t thread;
    bool started, stopping;
    Backoff rest;
    Db *db;
    GPtrArray *writers; /* of Db */
    int64_t waits_ever; /* by the server's count */
    double no_new_wait_since;
};

WaitKiller *wait_killer_new(const Server *server, SocketCanceller *canceller)
{
    WaitKiller *killer = g_new(WaitKiller, 1);
    *killer = (WaitKiller){.server = server, .canceller = canceller, .writers = g_ptr_array_new()};
    pthread_mutex_init(&killer->mutex, NULL);
    pthread_cond_init(&killer->changed, NULL);
    return killer;
}

static void stop(WaitKiller *killer)
{
    WITH_LOCK(&killer->mutex);
    killer->stopping = true;
    pthread_cond_signal(&killer->changed);
}

void wait_killer_free(WaitKiller *killer)
{
    stop(killer);
    if (killer->started)
        pthread_join(killer->thread, NULL);
    db_close(killer->db);
    g_ptr_array_unref(killer->writers);
    g_free(killer);
}

/* Who waits for whom would take the PROCESS right to see. If the server does not say, someone may.
 */
static bool someone_may_wait(WaitKiller *killer)
{
    g_autoptr(Rows) status =
        db_query(killer->db, "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock%waits'", NULL);
    int64_t now = 0, ever = 0;
    bool said =
        status &&
        db_read_integer("", status_find(status, "Innodb_row_lock_current_waits"), &now, NULL) &&
        db_read_integer("", status_find(status, "Innodb_row_lock_waits"), &ever, NULL);
    if (!said || ever != killer->waits_ever)
        killer->no_new_wait_since = clock_monotonic();
    killer->waits_ever = said ? ever : -1;
    return !said || now != 0;
}

static void end_waiting_writes(WaitKiller *killer)
{
    bool asked = false;
    for (size_t i = 0; i < killer->writers->len; i++) {
        Db *writer = killer->writers->pdata[i];
        if (clock_monotonic() < writer->answered_at + POLL_SECONDS)
            continue;
        if (!asked && !someone_may_wait(killer))
            return;
        asked = true;
        if (writer->began_at > killer->no_new_wait_since)
            continue;
        g_autofree char *kill = g_strdup_printf("KILL QUERY %" PRId64, writer->id);
        writer->killed |= db_execute(killer->db, kill, NULL, NULL);
    }
}

static void *keep_watch(void *data)
{
    WaitKiller *killer = data;
    WITH_LOCK(&killer->mutex);
    for (bool idle = true; !killer->stopping; idle = killer->writers->len == 0) {
        if (idle && killer->writers->len == 0)
            pthread_cond_wait(&killer->changed, &killer->mutex);
        else
            clock_wait(&killer->changed, &killer->mutex, POLL_SECONDS);
        end_waiting_writes(killer);
    }
    return NULL;
}

/* The server's own word: behind a proxy, the number in the greeting is the proxy's. */
static bool identify(Db *db, GError **error)
{
    if (db->id)
        return true;
    g_autoptr(Rows) rows = db_query(db, "SELECT CONNECTION_ID(), CRC32(@@server_uuid)", error);
    return rows && rows_read_integer(rows, 0, 1, &db->server, error) &&
           rows_read_integer(rows, 0, 0, &db->id, error);
}

static double rest_left(WaitKiller *killer)
{
    WITH_LOCK(&killer->mutex);
    return MAX(killer->rest.not_before - clock_monotonic(), 0);
}

bool wait_killer_prepare(WaitKiller *killer, Db *db, GError **error)
{
    if (db->mariadb)
        return true;
    g_usleep((gulong)(rest_left(killer) * G_USEC_PER_SEC));
    /* After a restart of the server, ours is as dead as the one that `db` replaces. */
    bool fresh = !db->id;
    if (!identify(db, error))
        return false;
    WITH_LOCK(&killer->mutex);
    if (!killer->db || db_is_broken(killer->db) ||
        (fresh && !db_execute(killer->db, "DO 0", NULL, NULL)) ||
        killer->db->server != db->server) {
        g_autoptr(Db) second = db_connect(killer->server, killer->canceller, error);
        if (!second || !identify(second, error))
            return false;
        if (second->server != db->server)
            return fail(error, ERROR_CONNECTION,
                        "two connections have reached different MySQL servers; point [mysql] at "
                        "the primary itself, not at a load balancer");
        db_close(killer->db);
        killer->db = g_steal_pointer(&second);
        /* Their numbers may mean others to this connection. */
        g_ptr_array_set_size(killer->writers, 0);
        killer->waits_ever = -1;
    }
    if (!killer->started)
        killer->thread = thread_start(keep_watch, killer);
    killer->started = true;
    return true;
}

static void begin_write(Db *db, WaitKiller *killer)
{
    db->writing = true;
    db->answered_at = db->began_at = clock_monotonic();
    if (!killer || db->mariadb)
        return;
    WITH_LOCK(&killer->mutex);
    db->killer = killer;
    db->killed = false;
    if (killer->writers->len == 0)
        pthread_cond_signal(&killer->changed);
    if (killer->db->server == db->server)
        g_ptr_array_add(killer->writers, db);
}

bool db_end_write(Db *db)
{
    WaitKiller *killer = g_steal_pointer(&db->killer);
    db->writing = false;
    if (!killer)
        return false;
    WITH_LOCK(&killer->mutex);
    g_ptr_array_remove_fast(killer->writers, db);
    double now = clock_monotonic();
    if (db->killed && now > killer->rest.not_before + LONGEST_REST)
        killer->rest.wait = 0;
    if (db->killed)
        backoff_fail(&killer->rest, now, FIRST_REST, LONGEST_REST);
    return db->killed;
}

bool db_write(Db *db, WaitKiller *killer, const char *sql, GArray *changed, GError **error)
{
    begin_write(db, killer);
    bool ok = db_execute(db, sql, changed, error);
    db_end_write(db);
    return ok;
}
