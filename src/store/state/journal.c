#include "store/state/journal.h"

#include "store/state/state_private.h"

static const char *column_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

bool journal_save_run(State *state, JournalRun *run, GError **error)
{
    if (run->id)
        return state_run(state, error, NULL, NULL,
                         "UPDATE run SET open = ?, report = ?, finished = ? WHERE id = ?", "itii",
                         (int64_t)run->open, run->report, (int64_t)run->finished, run->id);
    return state_run(state, error, state_take_integer, &run->id,
                     "INSERT INTO run VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0) RETURNING id",
                     "iitttii", run->started, (int64_t)run->open, run->report, run->database,
                     run->config, run->undoes, run->spared_until);
}

typedef struct {
    RunVisit run;
    BatchVisit batch;
    void *data;
} Visitor;

static void visit_run(sqlite3_stmt *row, void *data)
{
    const Visitor *visitor = data;
    JournalRun run = {.id = sqlite3_column_int64(row, 0),
                      .started = sqlite3_column_int64(row, 1),
                      .open = sqlite3_column_int(row, 2),
                      .report = column_text(row, 3),
                      .database = column_text(row, 4),
                      .config = column_text(row, 5),
                      .undoes = sqlite3_column_int64(row, 6),
                      .spared_until = sqlite3_column_int64(row, 7),
                      .finished = sqlite3_column_int(row, 8)};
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

bool journal_expire(State *state, int64_t now, int64_t keep, int64_t spared, GError **error)
{
#define OLD_RUNS                                                                                   \
    "(SELECT id FROM run WHERE started < ?1 - ?2 AND spared_until < ?1 AND NOT open AND id <> ?3)"
    static const char *const statements[] = {
        "DELETE FROM outcome WHERE batch IN (SELECT id FROM batch WHERE run IN " OLD_RUNS ")",
        "DELETE FROM later_look WHERE batch IN (SELECT id FROM batch WHERE run IN " OLD_RUNS ")",
        "DELETE FROM batch WHERE run IN " OLD_RUNS,
        "DELETE FROM run WHERE id IN " OLD_RUNS,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(statements); i++)
        if (!state_run(state, error, NULL, NULL, statements[i], "iii", now, keep, spared))
            return false;
    return true;
}

bool journal_add_batch(State *state, JournalBatch *batch, GError **error)
{
    return state_run(state, error, state_take_integer, &batch->id,
                     "INSERT INTO batch VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id", "itbbbbi",
                     batch->run, batch->target, batch->layout, batch->changes, batch->images,
                     batch->versions, (int64_t)batch->binary_ends);
}

bool journal_set_fates(State *state, int64_t batch, Bytes fates, bool settled, GError **error)
{
    return state_run(state, error, NULL, NULL, "REPLACE INTO outcome VALUES (?, ?, ?)", "iib",
                     batch, (int64_t)settled, fates);
}

GArray *journal_list_batches(State *state, int64_t run, bool only_unsettled, GError **error)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int64_t));
    return state_run(state, error, state_take_ids, ids,
                     "SELECT id FROM batch LEFT JOIN outcome ON batch = id "
                     "WHERE run = ? AND NOT (? AND settled IS TRUE) ORDER BY id",
                     "ii", run, (int64_t)only_unsettled)
               ? g_steal_pointer(&ids)
               : NULL;
}

static void visit_batch(sqlite3_stmt *row, void *data)
{
    const Visitor *visitor = data;
    JournalBatch batch = {
        sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), column_text(row, 2),
        state_column_bytes(row, 3),   state_column_bytes(row, 4),   state_column_bytes(row, 5),
        state_column_bytes(row, 6),   state_column_bytes(row, 8),   sqlite3_column_int(row, 7)};
    visitor->batch(&batch, visitor->data);
}

bool journal_visit_batch(State *state, int64_t id, BatchVisit visit, void *data, GError **error)
{
    return state_run(state, error, visit_batch, &(Visitor){.batch = visit, .data = data},
                     "SELECT batch.*, fates FROM batch "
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
