#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/thread.h"
#include "store/state/state_private.h"

/* Each takes a database from one format to the next; docs/dev/state.md describes the last. */
static const char *const MIGRATIONS[] = {
    "CREATE TABLE setting (name TEXT PRIMARY KEY, value TEXT NOT NULL);"
    "CREATE TABLE run (id INTEGER PRIMARY KEY AUTOINCREMENT, started INTEGER NOT NULL,"
    "  open INTEGER NOT NULL, id_kind INTEGER NOT NULL, report TEXT NOT NULL, database TEXT,"
    "  config TEXT);"
    "CREATE INDEX run_open ON run (id) WHERE open;"
    "CREATE INDEX run_started ON run (started);"
    "CREATE TABLE batch (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, target TEXT NOT NULL,"
    "  layout BLOB NOT NULL, changes BLOB NOT NULL, images BLOB NOT NULL);"
    "CREATE INDEX batch_run ON batch (run);"
    "CREATE TABLE outcome (batch INTEGER PRIMARY KEY, settled INTEGER NOT NULL,"
    "  fates BLOB NOT NULL);"
    "CREATE TABLE retry (target TEXT NOT NULL, pair BLOB NOT NULL, attempts INTEGER NOT NULL,"
    "  due INTEGER NOT NULL, run INTEGER NOT NULL, PRIMARY KEY (target, pair)) WITHOUT ROWID;"
    "CREATE INDEX retry_due ON retry (due);"
    "PRAGMA user_version = 1",

    "ALTER TABLE run ADD undoes INTEGER;"
    "ALTER TABLE run ADD spared_until INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE run ADD finished INTEGER NOT NULL DEFAULT 0;"
    "UPDATE run SET undoes = json_extract(report, '$.undoes'),"
    "  finished = json_extract(report, '$.exit') < 2 IS TRUE WHERE json_valid(report);"
    "ALTER TABLE batch ADD versions BLOB NOT NULL DEFAULT x'';"
    "CREATE TABLE later_look (batch INTEGER PRIMARY KEY, written INTEGER NOT NULL,"
    "  due INTEGER NOT NULL);"
    "CREATE TABLE profile (target TEXT PRIMARY KEY, vetted INTEGER NOT NULL DEFAULT 0,"
    "  size INTEGER NOT NULL DEFAULT 0, follows INTEGER NOT NULL DEFAULT 0,"
    "  users INTEGER NOT NULL DEFAULT 0, layout BLOB,"
    "  lag INTEGER NOT NULL DEFAULT 0, lag_until INTEGER NOT NULL DEFAULT 0,"
    "  behind_until INTEGER NOT NULL DEFAULT 0);"
    "INSERT INTO profile (target, size, follows)"
    "  SELECT key, json_extract(each.value, '$.checked'), json_extract(last.value, '$.follow_rows')"
    "  FROM setting AS last, json_each(last.value, '$.targets') AS each"
    "  WHERE name = 'last_success';"
    "CREATE TABLE spent (target TEXT NOT NULL, way INTEGER NOT NULL, hour INTEGER NOT NULL,"
    "  amount INTEGER NOT NULL, PRIMARY KEY (target, way, hour)) WITHOUT ROWID;"
    "INSERT INTO spent SELECT targets.key, ways.key, json_extract(budget.value, '$.time') / 3600,"
    "  CAST(ways.value AS INTEGER) FROM setting AS budget,"
    "  json_each(budget.value, '$.spent') AS targets, json_each(targets.value) AS ways"
    "  WHERE name = 'watch_budget';"
    "DELETE FROM setting WHERE name IN ('watch_budget', 'watch_held');"
    "PRAGMA user_version = 2",

    "ALTER TABLE batch ADD binary_ends INTEGER NOT NULL DEFAULT 0;"
    "UPDATE batch SET binary_ends = 3 WHERE run IN (SELECT id FROM run WHERE id_kind = 2);"
    "ALTER TABLE run DROP id_kind;"
    "ALTER TABLE profile ADD others INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE stale (id INTEGER PRIMARY KEY AUTOINCREMENT, target TEXT NOT NULL, db INTEGER "
    "NOT NULL,"
    "  keys BLOB NOT NULL, attempts INTEGER NOT NULL, due INTEGER NOT NULL);"
    "PRAGMA user_version = 3",
};

enum { STATE_FORMAT = G_N_ELEMENTS(MIGRATIONS) };

static bool state_fail(const State *state, GError **error)
{
    return fail(error, ERROR_FAILED,
                "cannot use the journal %s: %s; check that the disk has room, and that this user "
                "owns [state] dir and its files",
                state->path, sqlite3_errmsg(state->db));
}

static bool state_script(State *state, const char *sql, GError **error)
{
    return sqlite3_exec(state->db, sql, NULL, NULL, NULL) == SQLITE_OK || state_fail(state, error);
}

bool state_run(State *state, GError **error, StateVisit visit, void *data, const char *sql,
               const char *types, ...)
{
    WITH_LOCK(&state->mutex);
    g_autoptr(sqlite3_stmt) statement = NULL;
    int status = sqlite3_prepare_v2(state->db, sql, -1, &statement, NULL);
    va_list arguments;
    va_start(arguments, types);
    for (int i = 0; status == SQLITE_OK && types[i]; i++) {
        if (types[i] == 'i') {
            status = sqlite3_bind_int64(statement, i + 1, va_arg(arguments, int64_t));
        } else if (types[i] == 't') {
            status = sqlite3_bind_text(statement, i + 1, va_arg(arguments, const char *), -1, NULL);
        } else {
            Bytes bytes = va_arg(arguments, Bytes);
            status = sqlite3_bind_blob64(statement, i + 1, bytes.data, bytes.length, NULL);
        }
    }
    va_end(arguments);
    while (status == SQLITE_OK || status == SQLITE_ROW) {
        status = sqlite3_step(statement);
        if (status == SQLITE_ROW && visit)
            visit(statement, data);
    }
    return status == SQLITE_DONE || state_fail(state, error);
}

void state_take_integer(sqlite3_stmt *row, void *data)
{
    *(int64_t *)data = sqlite3_column_int64(row, 0);
}

void state_take_text(sqlite3_stmt *row, void *data)
{
    char **text = data;
    g_free(*text);
    *text = g_strdup((const char *)sqlite3_column_text(row, 0));
}

void state_take_ids(sqlite3_stmt *row, void *ids)
{
    g_array_append_vals(ids, &(int64_t){sqlite3_column_int64(row, 0)}, 1);
}

Bytes state_column_bytes(sqlite3_stmt *row, int column)
{
    const char *data = sqlite3_column_blob(row, column);
    return (Bytes){data ? data : "", (size_t)sqlite3_column_bytes(row, column)};
}

bool state_begin(State *state, bool durable, GError **error)
{
    pthread_mutex_lock(&state->mutex);
    if (state_script(state,
                     durable ? "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
                             : "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
                     error))
        return true;
    pthread_mutex_unlock(&state->mutex);
    return false;
}

bool state_end(State *state, bool ok, GError **error)
{
    ok = ok && state_script(state, "COMMIT", error);
    if (!ok)
        state_script(state, "ROLLBACK", NULL);
    state_script(state, "PRAGMA synchronous = FULL", NULL);
    pthread_mutex_unlock(&state->mutex);
    return ok;
}

/* SQLite gives its side files the owner and mode of this one. It belongs to the directory's owner,
 * so that a run by root leaves nothing that the service cannot open. */
static bool file_create(const char *directory, const char *path, GError **error)
{
    struct stat status;
    int file = -1;
    if (g_mkdir_with_parents(directory, 0700) == 0 && stat(directory, &status) == 0)
        file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool ok = file < 0 ? errno == EEXIST
                       : geteuid() != 0 || fchown(file, status.st_uid, status.st_gid) == 0;
    int cause = errno;
    if (file >= 0)
        close(file);
    return ok || fail(error, ERROR_FAILED,
                      "cannot create the journal %s: %s; run as the service's user, or change "
                      "[state] dir",
                      path, g_strerror(cause));
}

static bool state_read_format(State *state, int64_t *format, GError **error)
{
    return state_run(state, error, state_take_integer, format, "PRAGMA user_version", "") &&
           (*format <= STATE_FORMAT ||
            fail(error, ERROR_CONFIG,
                 "%s has format %" PRId64 ", from a newer mutuald; this one reads format %d. "
                 "Upgrade mutuald, or change [state] dir",
                 state->path, *format, STATE_FORMAT));
}

static bool state_prepare(State *state, GError **error)
{
    int64_t format = 0;
    sqlite3_busy_timeout(state->db, 10000);
    if (!state_read_format(state, &format, error))
        return false;
    if (format == STATE_FORMAT)
        return true;
    /* Two first starts can meet here, and SQLite does not wait for this one lock. */
    for (int tries = 0; !state_script(state, "PRAGMA journal_mode = WAL", NULL); tries++) {
        if (tries == 100 || sqlite3_errcode(state->db) != SQLITE_BUSY)
            return state_fail(state, error);
        g_usleep(10000);
    }
    if (!state_begin(state, false, error))
        return false;
    bool ok = state_read_format(state, &format, error);
    while (ok && format < STATE_FORMAT)
        ok = state_script(state, MIGRATIONS[MAX(format, 0)], error) &&
             state_read_format(state, &format, error);
    return state_end(state, ok, error);
}

bool state_exists(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, STATE_FILE, NULL);
    return access(path, F_OK) == 0 || errno != ENOENT;
}

State *state_open(const char *directory, GError **error)
{
    g_autoptr(State) state = g_new0(State, 1);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&state->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    state->path = directory ? g_build_filename(directory, STATE_FILE, NULL) : g_strdup(":memory:");
    if (directory && !file_create(directory, state->path, error))
        return NULL;
    bool ok =
        sqlite3_open_v2(state->path, &state->db, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK
            ? state_prepare(state, error) &&
                  state_script(state, "PRAGMA synchronous = FULL; PRAGMA cache_size = -1000", error)
            : state_fail(state, error);
    return ok ? g_steal_pointer(&state) : NULL;
}

void state_close(State *state)
{
    if (!state)
        return;
    sqlite3_close(state->db);
    pthread_mutex_destroy(&state->mutex);
    g_free(state->path);
    g_free(state);
}

bool state_get(State *state, const char *name, char **value, GError **error)
{
    *value = NULL;
    return state_run(state, error, state_take_text, value,
                     "SELECT value FROM setting WHERE name = ?", "t", name);
}

bool state_set(State *state, const char *name, const char *value, GError **error)
{
    if (!value)
        return state_run(state, error, NULL, NULL, "DELETE FROM setting WHERE name = ?", "t", name);
    return state_run(state, error, NULL, NULL, "REPLACE INTO setting VALUES (?, ?)", "tt", name,
                     value);
}
