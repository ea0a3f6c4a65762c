/* Inserting rows, in the largest statements that cannot deadlock with the application. */
#include "base/thread.h"
#include "store/mysql/sql.h"
#include "target/sql/edit.h"

enum { ROWS_AN_INSERT = 1000, INSERTS_A_ROUND_TRIP = 100, SUBQUERY_HAS_TWO_ROWS = 1242 };

/* The statements of one round trip. */
typedef struct {
    RowTarget *rows;
    Db *db;
    const char *head;
    InsertPlan plan;
    bool must_be_live;
    GString *sql;
    size_t statements;
} Inserts;

static void inserts_add(Inserts *inserts, const char *first, const char *second)
{
    g_string_append_c(g_string_append(g_string_append(inserts->sql, first), second), ';');
    inserts->statements++;
}

/* Both ways round where the row may be stored either way. NULL if there is nothing to lock. */
static char *locking_sql(const Inserts *inserts, const Entry *entry)
{
    const Target *target = entry->target;
    const Locks *locks = inserts->rows->locks;
    if (!locks || !locks->for_insert)
        return NULL;
    GString *sql = g_string_new(NULL);
    for (int swap = 0; swap <= (target->shape == SHAPE_UNORDERED); swap++) {
        Pair pair = swap ? pair_reversed(entry->pair) : entry->pair;
        g_autoptr(GString) owner = g_string_new(NULL);
        g_autoptr(GString) member = g_string_new(NULL);
        column_append_comparand(owner, target->source->owner,
                                ids_get(target->schema->ids, pair.owner));
        if (target->source->member)
            column_append_comparand(member, target->source->member,
                                    ids_get(target->schema->ids, pair.member));
        sql_append_filled(g_string_append(sql, swap ? ", " : "SELECT "), locks->for_insert,
                          owner->len ? owner->str : "NULL", member->len ? member->str : "NULL");
    }
    return g_string_free(sql, FALSE);
}

/* A statement that fails unless the entries have live rows. It saves a round trip under locks. */
static char *liveness_check(const Inserts *inserts, const Batch *batch)
{
    const Target *target = &inserts->rows->target;
    const PairTable *source = target->source;
    g_autoptr(GArray) pairs = rows_pairs(inserts->rows, batch);
    pairs_sort_unique(pairs);
    GString *sql = g_string_new(NULL);
    g_string_printf(
        sql, "SELECT (SELECT 1 UNION ALL SELECT 1 FROM DUAL WHERE %zu > (SELECT COUNT(*) FROM ",
        batch->count);
    lookup_append_table(sql, source, source->pair_index);
    g_string_append_printf(sql, " WHERE %s AND (", source->live);
    lookup_append_pairs(sql, source, target->schema->ids, (Pair *)(void *)pairs->data, pairs->len);
    return g_string_free(g_string_append(sql, ")))"), FALSE);
}

/* One transaction, for the entries that have values. */
static void inserts_add_rows(Inserts *inserts, const Batch *batch)
{
    g_autoptr(GString) values = g_string_new(NULL);
    g_autofree Entry **entries = g_new(Entry *, batch->count);
    Batch planned = {entries, 0, batch->storage};
    for (size_t i = 0; i < batch->count; i++) {
        size_t before = values->len;
        sql_separate(values, 0, ",");
        inserts->plan(values, inserts->rows, batch->entries[i]);
        if (batch->entries[i]->problem)
            g_string_truncate(values, before);
        else
            entries[planned.count++] = batch->entries[i];
    }
    if (planned.count == 0)
        return;
    g_autofree char *locks = locking_sql(inserts, entries[0]);
    g_autofree char *check = inserts->must_be_live ? liveness_check(inserts, &planned) : NULL;
    bool explicit = check || locks || inserts->rows->target.source->table->sharded;
    if (explicit)
        inserts_add(inserts, "BEGIN", "");
    if (locks)
        inserts_add(inserts, locks, "");
    inserts_add(inserts, inserts->head, values->str);
    if (check)
        inserts_add(inserts, check, "");
    if (explicit)
        inserts_add(inserts, writes_ending(inserts->rows), "");
}

static bool fail_not_live(const Section *section, GError **error)
{
    if (!section->where)
        return fail(error, ERROR_REJECTED,
                    "a trigger or the view hides a new row or changes its ids, so none was added; "
                    "check `rows` and `insert`");
    return fail(error, ERROR_REJECTED,
                "a new row would not be live by `where = %s`, so none was added; change `where` or "
                "`insert`",
                section->where);
}

static bool insert_part(Inserts inserts, const Batch *batch, size_t rows_a_statement,
                        GError **error)
{
    g_autoptr(GString) sql = inserts.sql = g_string_new(NULL);
    g_autofree size_t *last_statement = g_new0(size_t, batch->count);
    for (size_t first = 0; first < batch->count; first += rows_a_statement) {
        Batch part = batch_part(batch, first, rows_a_statement);
        inserts_add_rows(&inserts, &part);
        for (size_t i = 0; i < part.count; i++)
            last_statement[first + i] = inserts.statements;
    }
    g_autoptr(GArray) done = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GError) cause = NULL;
    bool scans = inserts.must_be_live && !inserts.rows->target.source->pair_index;
    bool ok = inserts.statements == 0 ||
              writes_send(inserts.rows, inserts.db, sql->str, scans, done, &cause);
    for (size_t i = 0; i < batch->count; i++)
        batch->entries[i]->made = !batch->entries[i]->problem && last_statement[i] <= done->len;
    if (inserts.must_be_live && error_is(cause, ERROR_REJECTED) &&
        db_error_number(inserts.db) == SUBQUERY_HAS_TWO_ROWS)
        return fail_not_live(inserts.rows->target.section, error);
    /* Without transactions the rejected row may be there, so it must not be sent again. */
    size_t first = 0;
    while (first < batch->count && !entry_is_due(batch->entries[first]))
        first++;
    if (rows_a_statement == 1 && error_is(cause, ERROR_REJECTED) && first < batch->count)
        batch->entries[first]->problem = batch_keep(batch, bytes_of(cause->message)).data;
    return ok || fail_with(error, &cause);
}

/* Any other insert through the node could deadlock with ours, where no server would notice. */
static bool insert_alone(const Inserts *inserts, Connections *connections, Batch *rest,
                         GError **error)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    WITH_LOCK(&mutex);
    if (activity_proves_low(connections->schema->activity, inserts->db)) {
        rest->count = 1;
        return insert_part(*inserts, rest, 1, error);
    }
    for (size_t i = 0; i < rest->count; i++)
        rest->entries[i]->problem = "Spider would lock every shard to number the row, and the "
                                    "server is in use; see mutuald doctor";
    return true;
}

/* One round trip. A new row may meet a gap lock; and without transactions, a failed statement would
 * leave some of its rows. */
static bool insert_step(const void *data, Connections *connections, Batch *rest, GError **error)
{
    const Inserts *inserts = data;
    const Table *table = inserts->rows->target.source->table;
    if (table->locks_to_number)
        return insert_alone(inserts, connections, rest, error);
    size_t together = rest->count > 1 && table->row_locks
                          ? writes_most_pairs(inserts->rows, connections, true, ROWS_AN_INSERT)
                          : 1;
    rest->count =
        MIN(rest->count, together > 1 || table->sharded ? together : INSERTS_A_ROUND_TRIP);
    return insert_part(*inserts, rest, together, error);
}

bool edit_insert(RowTarget *rows, Connections *connections, const Batch *all, Choice choice,
                 const char *columns, InsertPlan plan, bool must_be_live, GError **error)
{
    g_autofree char *head =
        g_strdup_printf("INSERT INTO %s (%s) VALUES ", rows->target.source->table->quoted, columns);
    Inserts inserts = {rows, connections->db, head, plan, must_be_live, NULL, 0};
    return writes_perform(rows, connections, all, choice, insert_step, &inserts, error);
}
