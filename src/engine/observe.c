#include "base/clock.h"
#include "engine/item.h"
#include "truth/truth.h"

enum { PAIRS_A_PART = 4000 };
enum { MOST_LOCKED_TO_FIND = 16 };

typedef bool (*Read)(Connections *connections, const Batch *batch, GError **error);

static void batch_mark_unseen(const Batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        item_of(batch->entries[i])->unseen = true;
}

static bool batch_was_unseen(const Batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        if (!item_of(batch->entries[i])->was_unseen)
            return false;
    return true;
}

/* One locked pair must not hold up the rest, so a batch that conflicts is halved. That costs two
 * statements a locked pair, so of those that were locked last time only a few are singled out. */
static bool read_by_halves(Read read, Connections *connections, const Batch *batch,
                           unsigned *locked, GError **error)
{
    g_autoptr(GError) cause = NULL;
    double began = clock_monotonic();
    if (batch->count == 0 || read(connections, batch, &cause))
        return true;
    bool too_big = error_is(cause, ERROR_TOO_BIG) && batch->count > 1;
    if (!too_big && !error_is(cause, ERROR_CONFLICT))
        return fail_with(error, &cause);
    /* A conflict that took this long was with a lock on the whole table. */
    bool whole_table = !too_big && clock_monotonic() - began > 0.9;
    bool enough = !too_big && *locked >= MOST_LOCKED_TO_FIND && batch_was_unseen(batch);
    if (whole_table || enough || (batch->count == 1 && !batch->entries[0]->crowded)) {
        ++*locked;
        batch_mark_unseen(batch);
        return true;
    }
    /* Among few, the lock may be on a row of the same owner that none of them is about. */
    for (size_t i = 0; batch->count <= 16 && i < batch->count; i++)
        batch->entries[i]->crowded = false;
    Batch first = batch_part(batch, 0, (batch->count + 1) / 2);
    Batch second = batch_part(batch, first.count, batch->count);
    /* In either order, so that the same locked pairs do not hide the same free ones each time. */
    bool turn = g_random_boolean();
    return read_by_halves(read, connections, turn ? &second : &first, locked, error) &&
           read_by_halves(read, connections, turn ? &first : &second, locked, error);
}

static bool read_around_conflicts(Read read, Connections *connections, const Batch *batch,
                                  GError **error)
{
    unsigned locked = 0;
    return read_by_halves(read, connections, batch, &locked, error);
}

static bool read_target(Connections *connections, const Batch *batch, GError **error)
{
    Target *target = batch->entries[0]->target;
    return target->kind->observe(target, connections, batch, error);
}

/* In one snapshot: a busy counter that is right would otherwise never be seen to be. */
static bool read_counter(Connections *connections, const Batch *batch, GError **error)
{
    if (!db_execute(connections->db, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; BEGIN", NULL,
                    error))
        return false;
    bool ok = truth_of_counts(connections, batch, error) && read_target(connections, batch, error);
    return db_execute(connections->db, "ROLLBACK", NULL, ok ? error : NULL) && ok;
}

static bool read_targets(Job *job, Connections *connections, const Batch *batch, bool with_counts,
                         GError **error)
{
    for (size_t first = 0; first < batch->count;) {
        Batch part = batch_of_target(batch, first);
        first += part.count;
        const Target *target = part.entries[0]->target;
        Read read = with_counts && target->shape == SHAPE_COUNT ? read_counter : read_target;
        g_autoptr(GError) cause = NULL;
        if (!job->tallies[target->index].failed &&
            read_around_conflicts(read, connections, &part, &cause)) {
            job_target_answered(job, target);
            continue;
        }
        batch_mark_unseen(&part);
        if (cause && !job_absorb(job, connections, target, &cause, error))
            return false;
    }
    return true;
}

static int64_t entry_want(const Entry *entry)
{
    CacheMode mode = entry->target->mode;
    if (entry->exempt || (entry->absent && mode != MODE_MIRROR))
        return entry->have;
    return CLAMP(entry->have, mode == MODE_PARTIAL ? 0 : (int64_t)entry->least,
                 (int64_t)entry->most);
}

/* A conflict costs a reading of its whole part again, so parts are small unless each takes a scan.
 */
static bool read_truth(Connections *connections, const Batch *pairs, GError **error)
{
    size_t step = PAIRS_A_PART;
    for (size_t first = 0; first < pairs->count; first += batch_of_target(pairs, first).count)
        if (truth_needs_scans(pairs->entries[first]->target))
            step = pairs->count;
    for (size_t first = 0; first < pairs->count; first += step) {
        Batch part = batch_part(pairs, first, step);
        if (!read_around_conflicts(truth_of_pairs, connections, &part, error))
            return false;
    }
    return true;
}

bool items_observe(Job *job, Connections *connections, const Batch *batch, GError **error)
{
    g_autofree Entry **entries = g_new(Entry *, batch->count + 1);
    Batch pairs = {entries, 0, batch->storage};
    for (size_t i = 0; i < batch->count; i++) {
        item_of(batch->entries[i])->unseen = false;
        if (batch->entries[i]->target->shape != SHAPE_COUNT)
            entries[pairs.count++] = batch->entries[i];
    }
    if (!read_truth(connections, &pairs, error) ||
        !read_targets(job, connections, batch, true, error)) {
        batch_mark_unseen(batch);
        return false;
    }
    for (size_t i = 0; i < batch->count; i++)
        batch->entries[i]->want = entry_want(batch->entries[i]);
    return true;
}

bool items_reread_target(Job *job, Connections *connections, const Batch *batch, GError **error)
{
    if (read_targets(job, connections, batch, false, error))
        return true;
    batch_mark_unseen(batch);
    return false;
}

char *item_describe(const Entry *entry)
{
    Ids *ids = entry->target->schema->ids;
    g_autofree char *owner = ids_display(ids, entry->pair.owner);
    g_autofree char *member =
        entry->pair.member == NO_USER ? NULL : ids_display(ids, entry->pair.member);
    return g_strjoin(" -> ", owner, member, NULL);
}
