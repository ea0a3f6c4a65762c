#include "run/lease.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/thread.h"
#include "run/primary.h"
#include "run/recover.h"
#include "store/mysql/db.h"
#include "store/mysql/sql.h"
#include "store/mysql/status.h"

struct Lease {
    pthread_mutex_t mutex;
    unsigned holders;
    Config *config;
    Db *db;
    int directory;
    /* A second lock, with a name that nobody else has: a connection that sees it held is on our
     * server, and ours is still alive. */
    char *token;

    pthread_mutex_t turn_mutex;
    pthread_cond_t turn_ended;
    const void *turn, *next_turn;
    unsigned in_turn;
};

Lease *lease_new(void)
{
    Lease *lease = g_new0(Lease, 1);
    pthread_mutex_init(&lease->mutex, NULL);
    pthread_mutex_init(&lease->turn_mutex, NULL);
    pthread_cond_init(&lease->turn_ended, NULL);
    lease->directory = -1;
    return lease;
}

void lease_free(Lease *lease)
{
    g_free(lease);
}

/* Returns a descriptor that holds the lock, or -1. */
static int directory_lock(const char *path, unsigned tries)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (directory >= 0 && flock(directory, LOCK_EX | LOCK_NB) != 0) {
        if (--tries == 0) {
            close(directory);
            return -1;
        }
        g_usleep(20000);
    }
    return directory;
}

int lease_recover(const Config *config, GError **error)
{
    g_autoptr(State) state = state_open(config->state_dir, error);
    if (!state)
        return -1;
    int directory = directory_lock(config->state_dir, 1);
    if (directory < 0)
        return 0;
    int found = recover_runs(state, error);
    close(directory);
    return found;
}

static void lease_drop(Lease *lease)
{
    if (lease->directory >= 0)
        close(lease->directory);
    lease->directory = -1;
    g_clear_pointer(&lease->db, db_close);
    g_clear_pointer(&lease->config, config_unref);
    g_clear_pointer(&lease->token, g_free);
}

static bool lease_take(Lease *lease, Config *config, State *state, GError **error)
{
    lease->config = config_ref(config);
    lease->db = db_connect(&config->mysql, NULL, error);
    if (!lease->db)
        return false;
    g_autofree char *database = sql_text(config->mysql.database);
    g_autofree char *random = g_uuid_string_random();
    lease->token = g_strdup_printf("'mutuald.%s'", random);
    /* A short wait, since the last holder's server thread may still be on its way out. */
    g_autofree char *sql =
        g_strdup_printf("SELECT GET_LOCK(CONCAT('mutuald:', LEFT(%s, 48)), 1), GET_LOCK(%s, 0)",
                        database, lease->token);
    g_autoptr(Rows) locks = status_query_row(lease->db, sql, error);
    bool shared, own;
    if (!locks || !status_switch("GET_LOCK", rows_text(locks, 0, 0), &shared, error) ||
        !status_switch("GET_LOCK", rows_text(locks, 0, 1), &own, error))
        return false;
    if (shared && own)
        lease->directory = directory_lock(config->state_dir, 25);
    if (lease->directory < 0)
        return fail(error, ERROR_REFUSED,
                    "another repair is running; wait for it, or queue this one with mutualctl run");
    return recover_runs(state, error) >= 0;
}

bool lease_acquire(Lease *lease, Config *config, Db *db, State *state, GError **error)
{
    if (!primary_verify(config, db, error))
        return false;
    WITH_LOCK(&lease->mutex);
    if (lease->holders == 0 && !lease_take(lease, config, state, error)) {
        lease_drop(lease);
        return false;
    }
    lease->holders++;
    return true;
}

void lease_release(Lease *lease)
{
    WITH_LOCK(&lease->mutex);
    if (--lease->holders == 0)
        lease_drop(lease);
}

bool lease_verify(Lease *lease, Db *db, GError **error)
{
    g_autofree char *sql = g_strdup_printf("SELECT IS_USED_LOCK(%s)", lease->token);
    g_autoptr(Rows) holder = status_query_row(db, sql, error);
    if (!holder)
        return false;
    if (!rows_text(holder, 0, 0))
        return fail(error, ERROR_REFUSED,
                    "the repair lock was lost: the server restarted or was replaced, or our "
                    "connection was killed; run again");
    return db_read_integer("IS_USED_LOCK", rows_text(holder, 0, 0), &(int64_t){}, error) &&
           primary_confirm(lease->config, db, error);
}

void lease_begin_turn(Lease *lease, const void *run)
{
    WITH_LOCK(&lease->turn_mutex);
    for (;;) {
        bool may_join = lease->in_turn == 0 || lease->turn == run;
        if (may_join && (!lease->next_turn || lease->next_turn == run))
            break;
        if (!may_join && !lease->next_turn)
            lease->next_turn = run;
        pthread_cond_wait(&lease->turn_ended, &lease->turn_mutex);
    }
    lease->turn = run;
    lease->next_turn = NULL;
    lease->in_turn++;
    pthread_cond_broadcast(&lease->turn_ended);
}

void lease_end_turn(Lease *lease)
{
    WITH_LOCK(&lease->turn_mutex);
    lease->in_turn--;
    pthread_cond_broadcast(&lease->turn_ended);
}
