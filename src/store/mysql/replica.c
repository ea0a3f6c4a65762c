#include "store/mysql/replica.h"

#include "base/clock.h"
#include "store/binlog/binlog.h"
#include "store/mysql/replica_filters.h"
#include "store/mysql/sql.h"
#include "store/mysql/status.h"

constexpr double FIRST_POLL_SECONDS = 0.005;
constexpr double LONGEST_POLL_SECONDS = 0.5;

struct Replica {
    Server server;
    SocketCanceller *canceller;
    GPtrArray *tables;
    Db *db;

    /* Of the primary. */
    char *id;    /* its UUID; on MariaDB, its server_id */
    char *group; /* NULL without Group Replication */
    char *gtids; /* as SQL; NULL if positions in its log are compared instead */
    BinlogPosition end;
};

/* What the replica says of itself. */
typedef struct {
    bool running, far_enough;
    BinlogPosition applied; /* empty if GTIDs are compared */
    uint64_t progress;      /* changes with each transaction that it applies */
} Standing;

/* A lock with a name that nobody else has shows only on the server where it was taken. */
static bool is_same_server(Db *first, Db *second, bool *same, GError **error)
{
    g_autofree char *name = g_uuid_string_random();
    int64_t taken, unseen;
    if (!db_query_integer(first, &taken, error, "SELECT GET_LOCK('%s', 0)", name) ||
        !db_query_integer(second, &unseen, error, "SELECT IS_FREE_LOCK('%s')", name) ||
        !db_query_integer(first, &taken, error, "SELECT RELEASE_LOCK('%s')", name))
        return false;
    *same = !unseen;
    return true;
}

static bool note_primary(Replica *replica, Db *primary, GError **error)
{
    g_autoptr(Rows) row = status_query_row(
        primary,
        db_is_mariadb(primary)
            ? "SELECT @@server_id, NULL"
            : "SELECT @@server_uuid, IF(@@gtid_mode = 'ON', @@global.gtid_executed, NULL)",
        error);
    if (!row)
        return false;
    replica->id = g_strdup(rows_text(row, 0, 0));
    replica->gtids = rows_text(row, 0, 1) ? sql_text(rows_text(row, 0, 1)) : NULL;
    return status_read_group(primary, &replica->group, &(bool){}, error) &&
           binlog_find_end(primary, &replica->end, error) &&
           replica_filters_check_log(primary, replica->tables, error);
}

static bool fail_about(const Server *server, GError **error)
{
    g_prefix_error(error, "read_from = %s: ", server->read_from);
    return false;
}

bool replica_open(const Config *config, Db *primary, GPtrArray *tables, SocketCanceller *canceller,
                  Replica **opened, GError **error)
{
    *opened = NULL;
    if (!config->mysql.read_from)
        return true;
    g_autoptr(Replica) replica = g_new(Replica, 1);
    *replica = (Replica){.server = server_of_replica(&config->mysql, config->mysql.read_from),
                         .canceller = canceller,
                         .tables = g_ptr_array_ref(tables)};
    /* One that lags may not have the database yet. */
    Server outside = replica->server;
    outside.database = NULL;
    replica->db = db_connect(&outside, canceller, error);
    bool same;
    if (!replica->db || !is_same_server(primary, replica->db, &same, error) ||
        (!same && !note_primary(replica, primary, error)))
        return fail_about(&config->mysql, error);
    *opened = same ? NULL : g_steal_pointer(&replica);
    return true;
}

void replica_close(Replica *replica)
{
    if (!replica)
        return;
    db_close(replica->db);
    server_clear_replica(&replica->server);
    g_ptr_array_unref(replica->tables);
    g_free(replica->id);
    g_free(replica->group);
    g_free(replica->gtids);
    g_free(replica);
}

static bool fail_foreign(GError **error)
{
    return fail(error, ERROR_FAILED,
                "that server is not a replica of the one in [mysql], or is ahead of its log; name "
                "one that replicates directly from it");
}

static bool read_position(const Rows *sources, size_t row, BinlogPosition *position, GError **error)
{
    const char *file = rows_text(sources, row, SOURCE_APPLIED_FILE);
    int64_t offset;
    if (!db_read_integer("the replica's position", rows_text(sources, row, SOURCE_APPLIED_OFFSET),
                         &offset, error))
        return false;
    g_strlcpy(position->file, file ? file : "", sizeof position->file);
    position->offset = (uint32_t)offset;
    return true;
}

static bool ask_as_replica(const Replica *replica, Db *db, Standing *standing, GError **error)
{
    g_autoptr(Rows) sources = status_of_replication(db, error);
    if (!sources)
        return false;
    bool unknown = false;
    for (size_t i = 0; i < sources->count; i++) {
        const char *id = rows_text(sources, i, db_is_mariadb(db) ? SOURCE_SERVER_ID : SOURCE_UUID);
        /* It learns who its source is when it connects. */
        unknown |= !id || !*id || g_str_equal(id, "0");
        if (g_strcmp0(id, replica->id) != 0)
            continue;
        standing->running = status_is_replicating(sources, i);
        return replica_filters_check_source(sources, i, replica->tables, error) &&
               (replica->gtids || read_position(sources, i, &standing->applied, error));
    }
    return unknown ? fail(error, ERROR_REFUSED, "the replica is not connected to its source")
                   : fail_foreign(error);
}

static bool ask_standing(const Replica *replica, Db *db, Standing *standing, GError **error)
{
    *standing = (Standing){};
    g_autofree char *group = NULL;
    if (replica->group && !status_read_group(db, &group, &(bool){}, error))
        return false;
    if (!(group && g_str_equal(group, replica->group)
              ? status_is_in_majority(db, &standing->running, error)
              : ask_as_replica(replica, db, standing, error)))
        return false;
    if (!replica->gtids) {
        standing->far_enough = binlog_compare(&standing->applied, &replica->end) >= 0;
        standing->progress = standing->applied.offset;
        return true;
    }
    g_autoptr(Rows) row = db_queryf(
        db, error, "SELECT GTID_SUBSET(%s, @@global.gtid_executed), CRC32(@@global.gtid_executed)",
        replica->gtids);
    return row && rows_read_integer(row, 0, 1, (int64_t *)&standing->progress, error) &&
           status_switch("GTID_SUBSET", rows_text(row, 0, 0), &standing->far_enough, error);
}

/* Two clusters may use the same server_id, but no replica of ours can be ahead of our log. */
static bool check_not_ahead(const Standing *standing, Db *primary, GError **error)
{
    BinlogPosition end;
    return binlog_find_end(primary, &end, error) &&
           (binlog_compare(&standing->applied, &end) <= 0 || fail_foreign(error));
}

static bool check_ready(const Replica *replica, Db *primary, Standing *standing, GError **error)
{
    if (!ask_standing(replica, replica->db, standing, error) ||
        !check_not_ahead(standing, primary, error))
        return false;
    if (!standing->running)
        return fail(error, ERROR_REFUSED, "the replica has stopped replicating");
    return standing->far_enough ||
           fail(error, ERROR_CONFLICT, "the replica has not yet caught up with the primary");
}

static bool just_sleep(void *, const GError *, double seconds, GError **)
{
    g_usleep((gulong)(seconds * G_USEC_PER_SEC));
    return true;
}

static bool await_ready(Replica *replica, Db *primary, ReplicaWait wait, void *data, GError **error)
{
    double advanced = clock_monotonic(), poll = FIRST_POLL_SECONDS;
    for (uint64_t progress = 0;; poll = MIN(poll * 2, LONGEST_POLL_SECONDS)) {
        g_autoptr(GError) why = NULL;
        Standing standing;
        if (check_ready(replica, primary, &standing, &why))
            return true;
        if (!error_is(why, ERROR_CONFLICT) && !error_is(why, ERROR_REFUSED))
            return fail_with(error, &why);
        advanced = standing.progress == progress ? advanced : clock_monotonic();
        progress = standing.progress;
        if (clock_monotonic() > advanced + replica->server.timeout)
            return fail(error, ERROR_FAILED,
                        "%s, and has applied nothing for %g s; see SHOW REPLICA STATUS there, or "
                        "remove read_from to read from the primary",
                        why->message, replica->server.timeout);
        if (!wait(data, why, poll, error))
            return false;
    }
}

bool replica_await(Replica *replica, Db *primary, ReplicaWait wait, void *data, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (await_ready(replica, primary, wait ? wait : just_sleep, data, &cause))
        return true;
    if (!error_is(cause, ERROR_CANCELLED))
        fail_about(&replica->server, &cause);
    return fail_with(error, &cause);
}

Db *replica_connect(const Replica *replica, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(Db) db = db_connect(&replica->server, replica->canceller, &cause);
    Standing standing;
    if (db && ask_standing(replica, db, &standing, &cause) && standing.far_enough)
        return g_steal_pointer(&db);
    /* One that has just restarted may be back in a moment. */
    if (cause && !error_is(cause, ERROR_REFUSED))
        fail_with(error, &cause);
    else
        fail(error, ERROR_CONNECTION, "the replica has gone back to before this run; run again");
    fail_about(&replica->server, error);
    return NULL;
}
