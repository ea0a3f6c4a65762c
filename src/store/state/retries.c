#include "store/state/retries.h"

#include "store/state/state_private.h"

/* Seconds to the next attempt: 10, 20, 40 and so on, to under six hours. */
#define BACK_OFF "(10 << min(attempts, 11))"

void retry_list_add(GString *list, const char *target, Bytes pair, bool busy)
{
    pack_bytes(list, (Bytes){target, strlen(target) + 1});
    pack_bytes(list, pair);
    pack_number(list, busy);
}

bool retry_add(State *state, Bytes list, int64_t due, GError **error)
{
    while (list.length > 0) {
        const char *target = unpack_bytes(&list).data;
        Bytes pair = unpack_bytes(&list);
        bool busy = unpack_number(&list);
        if (!state_run(
                state, error, NULL, NULL,
                "INSERT INTO retry VALUES (?1, ?2, 0, ?3, (SELECT coalesce(max(id), 0) FROM run)) "
                "ON CONFLICT DO UPDATE SET attempts = attempts + 1, due = ?3 + " BACK_OFF
                ", run = excluded.run",
                "tbi", target, pair, due) ||
            (busy && !state_run(state, error, NULL, NULL,
                                "DELETE FROM retry WHERE target = ? AND pair = ? AND attempts > 8",
                                "tb", target, pair)))
            return false;
    }
    return true;
}

typedef struct {
    RetryVisit visit;
    void *data;
} RetryVisitor;

static void visit_retry(sqlite3_stmt *row, void *data)
{
    const RetryVisitor *visitor = data;
    visitor->visit((const char *)sqlite3_column_text(row, 0), state_column_bytes(row, 1),
                   visitor->data);
}

bool retry_visit_due(State *state, int64_t time, RetryVisit visit, void *data, GError **error)
{
    return state_run(state, error, visit_retry, &(RetryVisitor){visit, data},
                     "SELECT target, pair FROM retry WHERE +due <= ? ORDER BY target, pair", "i",
                     time);
}

bool retry_conclude(State *state, const char *target, int64_t time, int64_t run, bool succeeded,
                    int64_t now, GError **error)
{
#define COVERED " WHERE target = coalesce(?1, target) AND due <= ?2 AND run < ?3"
    if (succeeded)
        return state_run(state, error, NULL, NULL, "DELETE FROM retry" COVERED, "tii", target, time,
                         run);
    return state_run(
        state, error, NULL, NULL,
        "UPDATE retry SET attempts = attempts + 1, run = ?3, due = ?4 + " BACK_OFF COVERED, "tiii",
        target, time, run, now);
}

bool later_look_add(State *state, int64_t batch, int64_t now, int64_t due, GError **error)
{
    return state_run(state, error, NULL, NULL, "REPLACE INTO later_look VALUES (?, ?, ?)", "iii",
                     batch, now, due);
}

GArray *later_look_list(State *state, int64_t time, GError **error)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int64_t));
    return state_run(state, error, state_take_ids, ids,
                     "SELECT batch FROM later_look WHERE due <= ? ORDER BY batch DESC", "i", time)
               ? g_steal_pointer(&ids)
               : NULL;
}

bool later_look_written(State *state, int64_t batch, int64_t *written, GError **error)
{
    return state_run(state, error, state_take_integer, written,
                     "SELECT written FROM later_look WHERE batch = ?", "i", batch);
}

bool later_look_conclude(State *state, int64_t time, GError **error)
{
    return state_run(state, error, NULL, NULL, "DELETE FROM later_look WHERE due <= ?", "i", time);
}

bool later_look_forget_run(State *state, int64_t run, GError **error)
{
    return state_run(state, error, NULL, NULL,
                     "DELETE FROM later_look WHERE batch IN (SELECT id FROM batch WHERE run = ?)",
                     "i", run);
}

bool stale_add(State *state, StaleKeys *stale, int64_t due, GError **error)
{
    return state_run(state, error, state_take_integer, &stale->id,
                     "INSERT INTO stale VALUES (NULL, ?, ?, ?, 0, ?) RETURNING id", "tibi",
                     stale->target, (int64_t)stale->db, stale->keys, due);
}

typedef struct {
    StaleKeys *stale;
    GStringChunk *storage;
} StaleRow;

static void take_stale(sqlite3_stmt *row, void *data)
{
    const StaleRow *into = data;
    Bytes keys = state_column_bytes(row, 3);
    keys.data = g_string_chunk_insert_len(into->storage, keys.data, (gssize)keys.length);
    *into->stale =
        (StaleKeys){sqlite3_column_int64(row, 0),
                    g_string_chunk_insert(into->storage, (const char *)sqlite3_column_text(row, 1)),
                    (unsigned)sqlite3_column_int(row, 2), keys};
}

bool stale_next(State *state, StaleKeys *stale, GStringChunk *storage, GError **error)
{
    int64_t after = stale->id;
    stale->id = 0;
    return state_run(state, error, take_stale, &(StaleRow){stale, storage},
                     "SELECT * FROM stale WHERE id > ? ORDER BY id LIMIT 1", "i", after);
}

bool stale_remove(State *state, int64_t id, GError **error)
{
    return state_run(state, error, NULL, NULL, "DELETE FROM stale WHERE id = ?", "i", id);
}

bool stale_put_off(State *state, int64_t now, GError **error)
{
    return state_run(state, error, NULL, NULL,
                     "UPDATE stale SET attempts = attempts + 1, due = ? + min(" BACK_OFF ", 600)",
                     "i", now);
}

bool retry_summary(State *state, int64_t *length, int64_t *first_due, GError **error)
{
    return state_run(state, error, state_take_integer, length, "SELECT count(*) FROM retry", "") &&
           state_run(
               state, error, state_take_integer, first_due,
               "SELECT max(min(due), 1) FROM (SELECT min(due) AS due FROM retry "
               "UNION ALL SELECT min(due) FROM later_look UNION ALL SELECT min(due) FROM stale)",
               "");
}
