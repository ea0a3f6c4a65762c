/* For the files of this folder that speak to SQLite. */
#pragma once

#include <pthread.h>
#include <sqlite3.h>

#include "base/bytes.h"
#include "store/state/state.h"

struct State {
    pthread_mutex_t mutex; /* recursive */
    sqlite3 *db;
    char *path;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

typedef void (*StateVisit)(sqlite3_stmt *row, void *data);

/* Runs one statement and visits (optional) its rows. `types` has a letter for each parameter that
 * follows: i for int64_t, t for a string or NULL, b for Bytes. */
bool state_run(State *state, GError **error, StateVisit visit, void *data, const char *sql,
               const char *types, ...);

/* Visitors that copy the first column: to an int64_t, to an array of them, and to a char * that
 * they replace. */
void state_take_ids(sqlite3_stmt *row, void *ids);
void state_take_integer(sqlite3_stmt *row, void *data);
void state_take_text(sqlite3_stmt *row, void *data);

Bytes state_column_bytes(sqlite3_stmt *row, int column);
