#include "target/sql/writes.h"

/* A client that starts work just then must meet one of these very pairs to be harmed. */
enum { PAIRS_WHILE_ALONE = 50 };

static bool is_sharded(const RowTarget *rows)
{
    return rows->target.source->table->sharded;
}

static bool limit_session(const RowTarget *rows, Db *db, bool on, GError **error)
{
    return db_limit_silence(db, on, error) &&
           (!is_sharded(rows) || spider_limit_waits(db, on, error));
}

bool writes_perform(const RowTarget *rows, Connections *connections, const Batch *all,
                    Choice choice, WriteStep step, const void *data, GError **error)
{
    g_autofree Entry **entries = g_new(Entry *, all->count + 1);
    Batch chosen = {entries, 0, all->storage};
    for (size_t i = 0; i < all->count; i++)
        if (entry_is_due(all->entries[i]) && (!choice || choice(rows, all->entries[i])))
            entries[chosen.count++] = all->entries[i];
    if (chosen.count == 0)
        return true;
    Db *db = connections->db;
    bool ok = wait_killer_prepare(connections->schema->wait_killer, db, error) &&
              limit_session(rows, db, true, error);
    for (size_t first = 0; ok && first < chosen.count;) {
        Batch rest = batch_part(&chosen, first, chosen.count);
        ok = step(data, connections, &rest, error);
        /* Otherwise it would hold up the same others at each try. */
        if (!ok && spider_gave_up(db))
            entries[first]->problem = "it stayed locked on its shard";
        first += rest.count;
    }
    return limit_session(rows, db, false, ok ? error : NULL) && ok;
}

size_t writes_most_pairs(const RowTarget *rows, Connections *connections, bool may_wait,
                         size_t wanted)
{
    if (is_sharded(rows))
        return 1;
    if (db_is_mariadb(connections->db) || !may_wait)
        return wanted;
    /* A deadlock takes a transaction that goes on while we wait, and no other client is at work. */
    Activity *activity = connections->schema->activity;
    bool alone = activity_is_only_ours(activity) &&
                 activity_poll(activity, connections->db, NULL, NULL) &&
                 activity_is_only_ours(activity);
    return alone ? MIN(wanted, PAIRS_WHILE_ALONE) : 1;
}

const char *writes_ending(const RowTarget *rows)
{
    return is_sharded(rows) ? "DO 0" : "COMMIT";
}

bool writes_send(const RowTarget *rows, Db *db, const char *sql, bool scans, GArray *done,
                 GError **error)
{
    WaitKiller *killer = scans ? NULL : rows->target.schema->wait_killer;
    if (!is_sharded(rows))
        return db_write(db, killer, sql, done, error);
    bool ok = db_write(db, killer, sql, done, error) && spider_commit(db, error);
    if (!ok && done)
        g_array_set_size(done, 0);
    return ok;
}
