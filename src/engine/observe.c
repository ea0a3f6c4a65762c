#include "engine/observe.h"

enum { PAIRS_A_PART = 4000, PAIRS_A_SHARDED_PART = 32, MOST_LOCKED_TO_FIND = 16, FEW = 16 };

/* A conflict that took this long was with a lock on the whole table. */
constexpr double TABLE_LOCK_SECONDS = 0.9;

typedef struct {
    Host *host;
    Connections *connections;
    ItemsOperation operation;
    bool writes;
    unsigned locked;
} Halving;

/* Each locked item costs two statements, so of those that were locked last time only a few are
 * singled out. */
static bool is_not_worth_halving(const Halving *halving, const Batch *batch)
{
    bool again = halving->locked >= MOST_LOCKED_TO_FIND;
    for (size_t i = 0; again && i < batch->count; i++)
        again = item_of(batch->entries[i])->was_locked;
    return again || (batch->count == 1 && (halving->writes || !batch->entries[0]->crowded));
}

static bool by_halves(Halving *halving, const Batch *batch, GError **error)
{
    Host *host = halving->host;
    g_autoptr(GError) cause = NULL;
    double began = host->ops->now(host);
    if (batch->count == 0 || halving->operation(host, halving->connections, batch, &cause))
        return true;
    if (error_is(cause, ERROR_CONFLICT)) {
        if (host->ops->now(host) - began > TABLE_LOCK_SECONDS ||
            is_not_worth_halving(halving, batch)) {
            halving->locked++;
            for (size_t i = 0; i < batch->count; i++)
                item_of(batch->entries[i])->locked = true;
            return true;
        }
    } else if (!error_is(cause, ERROR_TOO_BIG) &&
               !(halving->writes && error_is(cause, ERROR_REJECTED))) {
        return fail_with(error, &cause);
    } else if (batch->count == 1) {
        batch->entries[0]->problem = batch_keep(batch, bytes_of(cause->message)).data;
        return halving->writes || fail_with(error, &cause);
    }
    /* Among few, the lock may be on a row of the same owner that none of them is about. */
    for (size_t i = 0; batch->count <= FEW && i < batch->count; i++)
        batch->entries[i]->crowded = false;
    Batch first = batch_part(batch, 0, (batch->count + 1) / 2);
    Batch second = batch_part(batch, first.count, batch->count);
    /* In either order, so that the same locked pairs do not hide the same free ones each time. */
    bool turn = host->ops->chance(host) < 0.5;
    return by_halves(halving, turn ? &second : &first, error) &&
           by_halves(halving, turn ? &first : &second, error);
}

bool items_by_halves(Host *host, Connections *connections, const Batch *batch,
                     ItemsOperation operation, bool writes, GError **error)
{
    return by_halves(&(Halving){host, connections, operation, writes, 0}, batch, error);
}

static bool read_truth(Host *host, Connections *connections, const Batch *batch, GError **error)
{
    return host->ops->read_truth(connections, batch, error);
}

static bool read_target(Host *host, Connections *connections, const Batch *batch, GError **error)
{
    (void)host;
    Target *target = batch->entries[0]->target;
    return target->kind->observe(target, connections, batch, error);
}

static bool read_all_truth(Host *host, Connections *connections, const Batch *batch, GError **error)
{
    bool scans = false, sharded = false;
    for (size_t i = 0; i < batch->count; i++) {
        item_of(batch->entries[i])->locked = false;
        item_of(batch->entries[i])->unanswered = true;
        scans |= batch->entries[i]->target->scans;
        sharded |= batch->entries[i]->target->sharded;
    }
    /* A conflict costs a reading of its whole part again, so parts are small unless each scans. */
    size_t step = scans ? batch->count : sharded ? PAIRS_A_SHARDED_PART : PAIRS_A_PART;
    for (size_t first = 0; first < batch->count; first += step) {
        Batch part = batch_part(batch, first, step);
        if (!items_by_halves(host, connections, &part, read_truth, false, error))
            return false;
    }
    return true;
}

bool items_reread_targets(Host *host, Connections *connections, const Batch *batch, GError **error)
{
    for (size_t first = 0; first < batch->count;) {
        Batch part = batch_of_target(batch, first);
        first += part.count;
        const Target *target = part.entries[0]->target;
        g_autoptr(GError) cause = NULL;
        if (!host->tallies[target->index].failed &&
            items_by_halves(host, connections, &part, read_target, false, &cause)) {
            host_answered(host, target);
            for (Entry **entry = part.entries; entry < part.entries + part.count; entry++) {
                item_of(*entry)->unanswered = false;
                (*entry)->want = entry_nearest_right(*entry, (*entry)->have);
            }
        } else if (cause && !host_absorb(host, connections, target, &cause, error)) {
            return false;
        }
    }
    return true;
}

bool items_observe(Host *host, Connections *connections, const Batch *batch, GError **error)
{
    return read_all_truth(host, connections, batch, error) &&
           items_reread_targets(host, connections, batch, error);
}
