/* Inserting rows, in the largest statements that cannot deadlock with the application. */
#include "store/mysql/sql.h"
#include "target/sql/edit.h"

enum { ROWS_AN_INSERT = 1000, INSERTS_A_ROUND_TRIP = 100 };

/* A foreign key's check would wait for the parent row while we hold the new one. */
static size_t append_parent_locks(GString *sql, const RowTarget *rows, Db *db, const Entry *entry)
{
    const PairTable *source = rows->target.source;
    const GPtrArray *parents = source->table->parents;
    size_t statements = 0;
    for (size_t i = 0; parents && i < parents->len; i++) {
        const Reference *parent = parents->pdata[i];
        const Column *column = table_column(source->table, parent->column, NULL);
        if (column != source->owner && column != source->member)
            continue;
        g_autofree char *name = sql_name(parent->other_column);
        g_string_append_printf(sql, "%sSELECT 1 FROM %s WHERE %s IN (NULL",
                               statements ? "" : "BEGIN;", parent->quoted, name);
        const User ends[] = {entry->pair.owner, entry->pair.member};
        for (size_t end = 0; end < G_N_ELEMENTS(ends); end++) {
            g_string_append_c(sql, ',');
            if (!column_append_comparand(sql, column, ids_get(rows->target.schema->ids, ends[end])))
                g_string_append(sql, "NULL");
        }
        g_string_append_printf(sql, ")%s;", db_share_lock(db));
        statements += statements ? 1 : 2;
    }
    return statements;
}

/* MySQL cannot be told not to wait, so a second row could wait on the application's gap lock while
 * the application waits on our first. And without transactions, a failed statement leaves a part.
 */
static bool insert_singly(RowTarget *rows, Db *db, const Batch *batch, const char *head,
                          InsertPlan plan, GError **error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    g_autoptr(GString) values = g_string_new(NULL);
    size_t *last_statement = g_new0(size_t, batch->count);
    size_t statements = 0;
    for (size_t i = 0; i < batch->count; i++) {
        plan(g_string_truncate(values, 0), rows, batch->entries[i]);
        if (batch->entries[i]->problem)
            continue;
        size_t locks = append_parent_locks(sql, rows, db, batch->entries[i]);
        g_string_append_printf(sql, "%s%s;%s", head, values->str, locks ? "COMMIT;" : "");
        last_statement[i] = statements += locks + 1 + (locks > 0);
    }
    g_autoptr(GArray) done = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    bool ok = statements == 0 || db_execute(db, sql->str, done, error);
    for (size_t i = 0; i < batch->count; i++)
        batch->entries[i]->made = last_statement[i] > 0 && last_statement[i] <= done->len;
    g_free(last_statement);
    return ok;
}

static bool insert_together(RowTarget *rows, Db *db, const Batch *batch, const char *head,
                            InsertPlan plan, GError **error)
{
    g_autoptr(GString) sql = g_string_new(head);
    size_t start = sql->len;
    for (size_t i = 0; i < batch->count; i++) {
        size_t before = sql->len;
        sql_separate(sql, start, ",");
        plan(sql, rows, batch->entries[i]);
        if (batch->entries[i]->problem)
            g_string_truncate(sql, before);
    }
    if (sql->len > start && !db_execute(db, sql->str, NULL, error))
        return false;
    for (size_t i = 0; i < batch->count; i++)
        batch->entries[i]->made = !batch->entries[i]->problem;
    return true;
}

bool edit_insert(RowTarget *rows, Connections *connections, const Batch *all, Choice choice,
                 const char *columns, InsertPlan plan, GError **error)
{
    Batch batch = batch_choose(all, choice, rows);
    const Table *table = rows->target.source->table;
    g_autofree char *head = g_strdup_printf("INSERT INTO %s (%s) VALUES ", table->quoted, columns);
    bool together = db_is_mariadb(connections->db) && table->row_locks;
    size_t step = together ? ROWS_AN_INSERT : INSERTS_A_ROUND_TRIP;
    bool ok = true;
    for (size_t first = 0; ok && first < batch.count; first += step) {
        Batch part = batch_part(&batch, first, step);
        ok = (together ? insert_together : insert_singly)(rows, connections->db, &part, head, plan,
                                                          error);
    }
    g_free(batch.entries);
    return ok;
}
