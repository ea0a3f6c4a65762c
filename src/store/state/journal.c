#include "store/state/journal.h"

#include "base/clock.h"
#include "store/state/state_private.h"

/* Seconds to the next attempt: 10, 20, 40 and so on, to under six hours. */
#define BACK_OFF "(10 << min(attempts, 11))"

static const char *column_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

bool journal_save_run(State *state, JournalRun *run, GError **error)
{
    if (run->id)
        return state_run(state, error, NULL, NULL,
                         "UPDATE run SET open = ?, id_kind = ?, report = ? WHERE id = ?", "iiti",
                         (int64_t)run->open, (int64_t)run->id_kind, run->report, run->id);
    return state_run(state, error, state_take_integer, &run->id,
                     "INSERT INTO run VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id", "iiittt",
                     run->started, (int64_t)run->open, (int64_t)run->id_kind, run->report,
                     run->database, run->config);
}

typedef struct {
    RunVisit run;
    BatchVisit batch;
    RetryVisit retry;
    void *data;
} Visitor;

static void visit_run(sqlite3_stmt *row, void *data)
{
    const Visitor *visitor = data;
    JournalRun run = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                      sqlite3_column_int(row, 2),   sqlite3_column_int(row, 3),
                      column_text(row, 4),          column_text(row, 5),
                      column_text(row, 6)};
    visitor->run(&run, visitor->data);
}

bool journal_visit_runs(State *state, int64_t id, bool only_open, RunVisit visit, void *data,
                        GError **error)
{
    return state_run(state, error, visit_run, &(Visitor){.run = visit, .data = data},
                     id          ? "SELECT * FROM run WHERE id = ?"
                     : only_open ? "SELECT * FROM run WHERE open AND id > ? ORDER BY id"
                                 : "SELECT * FROM run WHERE id > ? ORDER BY id",
                     "i", id);
}

bool journal_expire(State *state, int64_t time, int64_t spared, GError **error)
{
#define OLD_RUNS "(SELECT id FROM run WHERE started < ? AND NOT open AND id <> ?)"
    static const char *const statements[] = {
        "DELETE FROM outcome WHERE batch IN (SELECT id FROM batch WHERE run IN " OLD_RUNS ")",
        "DELETE FROM batch WHERE run IN " OLD_RUNS,
        "DELETE FROM run WHERE id IN " OLD_RUNS,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(statements); i++)
        if (!state_run(state, error, NULL, NULL, statements[i], "ii", time, spared))
            return false;
    return true;
}

bool journal_add_batch(State *state, JournalBatch *batch, GError **error)
{
    return state_run(state, error, state_take_integer, &batch->id,
                     "INSERT INTO batch VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id", "itbbb",
                     batch->run, batch->target, batch->layout, batch->changes, batch->images);
}

bool journal_set_fates(State *state, int64_t batch, Bytes fates, bool settled, GError **error)
{
    return state_run(state, error, NULL, NULL, "REPLACE INTO outcome VALUES (?, ?, ?)", "iib",
                     batch, (int64_t)settled, fates);
}

static void take_id(sqlite3_stmt *row, void *ids)
{
    g_array_append_vals(ids, &(int64_t){sqlite3_column_int64(row, 0)}, 1);
}

GArray *journal_list_batches(State *state, int64_t run, bool only_unsettled, GError **error)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int64_t));
    return state_run(state, error, take_id, ids,
                     "SELECT id FROM batch LEFT JOIN outcome ON batch = id "
                     "WHERE run = ? AND NOT (? AND settled IS TRUE) ORDER BY id",
                     "ii", run, (int64_t)only_unsettled)
               ? g_steal_pointer(&ids)
               : NULL;
}

static void visit_batch(sqlite3_stmt *row, void *data)
{
    const Visitor *visitor = data;
    JournalBatch batch = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                          column_text(row, 2),          state_column_bytes(row, 3),
                          state_column_bytes(row, 4),   state_column_bytes(row, 5),
                          state_column_bytes(row, 6),   sqlite3_column_int(row, 7)};
    visitor->batch(&batch, visitor->data);
}

bool journal_visit_batch(State *state, int64_t id, BatchVisit visit, void *data, GError **error)
{
    return state_run(state, error, visit_batch, &(Visitor){.batch = visit, .data = data},
                     "SELECT batch.*, fates, id_kind FROM batch JOIN run ON run.id = batch.run "
                     "LEFT JOIN outcome ON outcome.batch = batch.id WHERE batch.id = ?",
                     "i", id);
}

/* SQLite's own instr() compares a byte at a time. */
static void contains(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    const void *all = sqlite3_value_blob(values[0]), *part = sqlite3_value_blob(values[1]);
    sqlite3_result_int(context, all && part &&
                                    memmem(all, (size_t)sqlite3_value_bytes(values[0]), part,
                                           (size_t)sqlite3_value_bytes(values[1])));
}

bool journal_find_batch(State *state, Bytes needle, Bytes other_needle, int64_t *id, GError **error)
{
    int64_t before = *id;
    *id = 0;
    sqlite3_create_function(state->db, "contains", 2, SQLITE_UTF8, NULL, contains, NULL, NULL);
    return state_run(state, error, state_take_integer, id,
                     "SELECT id FROM batch WHERE id < ? AND "
                     "(contains(changes, ?) OR contains(changes, ?)) ORDER BY id DESC LIMIT 1",
                     "ibb", before, needle, other_needle);
}

bool retry_add(State *state, const char *target, Bytes pair, int64_t due, GError **error)
{
    return state_run(
        state, error, NULL, NULL,
        "INSERT INTO retry VALUES (?1, ?2, 0, ?3, (SELECT coalesce(max(id), 0) FROM run)) "
        "ON CONFLICT DO UPDATE SET attempts = attempts + 1, due = ?3 + " BACK_OFF
        ", run = excluded.run",
        "tbi", target, pair, due);
}

static void visit_retry(sqlite3_stmt *row, void *data)
{
    const Visitor *visitor = data;
    visitor->retry(column_text(row, 0), state_column_bytes(row, 1), visitor->data);
}

bool retry_visit_due(State *state, int64_t time, RetryVisit visit, void *data, GError **error)
{
    return state_run(state, error, visit_retry, &(Visitor){.retry = visit, .data = data},
                     "SELECT target, pair FROM retry WHERE +due <= ? ORDER BY target, pair", "i",
                     time);
}

bool retry_conclude(State *state, const char *target, int64_t time, int64_t run, bool succeeded,
                    GError **error)
{
#define COVERED " WHERE target = coalesce(?1, target) AND due <= ?2 AND run < ?3"
    if (succeeded)
        return state_run(state, error, NULL, NULL, "DELETE FROM retry" COVERED, "tii", target, time,
                         run);
    return state_run(
        state, error, NULL, NULL,
        "UPDATE retry SET attempts = attempts + 1, run = ?3, due = ?4 + " BACK_OFF COVERED, "tiii",
        target, time, run, clock_wall());
}

static void take_summary(sqlite3_stmt *row, void *data)
{
    int64_t *summary = data;
    summary[0] = sqlite3_column_int64(row, 0);
    summary[1] = sqlite3_column_int64(row, 1);
}

bool state_retry_summary(State *state, int64_t *length, int64_t *first_due, GError **error)
{
    int64_t summary[2] = {0};
    bool ok =
        state_run(state, error, take_summary, summary, "SELECT count(*), min(due) FROM retry", "");
    *length = summary[0];
    *first_due = summary[1];
    return ok;
}
