#include "engine/undo.h"

#include <inttypes.h>
#include <math.h>

#include "engine/apply.h"
#include "engine/undo_batch.h"
#include "engine/undo_order.h"
#include "store/state/retries.h"

/* Why a pair is skipped. */
typedef enum { UNCHANGED, CHANGED_SINCE, LOCKED_NOW } Objection;

/* What becomes of a key whose last member the run took. */
enum { EMPTIED = 1, MAY_COME_BACK, STAYS_ABSENT };

typedef struct {
    GArray *batches; /* oldest first */
    size_t looked, reversed;
    PairMap *emptied;    /* by owner */
    PairMap *objections; /* by entry; its newest change decides */
} TargetUndo;

struct Undo {
    Host *host;
    int64_t run;
    size_t size;
    bool any_stands;   /* of its changes */
    bool resumed;      /* an earlier undo of it may have done more than it recorded */
    bool later_undone; /* a later run has been undone */
    TargetUndo targets[CONFIG_MAX_TARGETS];
    PairMap *overwritten; /* by decision_key: a later run's change stands */
};

static uint32_t *key_fate(const Undo *undo, const Entry *entry)
{
    return pair_map_at(undo->targets[entry->target->index].emptied,
                       (Pair){entry->pair.owner, NO_USER});
}

/* Reads one of the run's own batches, whose target is made ready for its images. */
static bool undo_batch_open(UndoBatch *batch, const Undo *undo, Connections *connections,
                            int64_t id, GError **error)
{
    if (!undo_batch_read(batch, undo->host, connections, id, error))
        return false;
    if (!batch->target)
        return fail(error, ERROR_FAILED, "the journal's batch %" PRId64 " is damaged", id);
    return batch->target->kind->adopt(batch->target, batch->layout, error);
}

/* A target that cannot be undone must stop the undo before another has been. */
static bool undo_vet(Undo *undo, Connections *connections, PairMap *pairs, GError **error)
{
    g_autoptr(GArray) batches = journal_list_batches(undo->host->state, undo->run, false, error);
    for (; batches && undo->size < batches->len; undo->size++) {
        g_auto(UndoBatch) batch = {};
        if (!undo_batch_open(&batch, undo, connections, g_array_index(batches, int64_t, undo->size),
                             error))
            return false;
        Target *target = batch.target;
        undo->any_stands |= batch.standing.count > 0;
        for (size_t i = 0; i < batch.standing.count; i++) {
            const Entry *entry = batch.standing.entries[i];
            if (pairs)
                *pair_map_at(pairs, decision_key(entry)) |= decision_bit(entry);
            /* Workers write in another order than they journal, so any batch may have emptied a
             * key. A lazy counter can only have expired. */
            if (((const Reversal *)entry)->change.absent_after &&
                (!target->accumulates || target->mode == MODE_MIRROR))
                *key_fate(undo, entry) = EMPTIED;
        }
        GArray *own = g_array_append_val(undo->targets[target->index].batches, batch.id);
        if (own->len == 1 && target->kind->prepare &&
            !target->kind->prepare(target, connections, INTENT_UNDO, error))
            return false;
    }
    return batches != NULL;
}

Undo *undo_open(Host *host, Connections *connections, int64_t run, GError **error)
{
    g_autoptr(Undo) undo = g_new(Undo, 1);
    *undo = (Undo){.host = host, .run = run, .overwritten = pair_map_new(0)};
    for (size_t i = 0; i < host_targets(host); i++)
        undo->targets[i] = (TargetUndo){.batches = g_array_new(FALSE, FALSE, sizeof(int64_t)),
                                        .emptied = pair_map_new(0),
                                        .objections = pair_map_new(0)};
    g_auto(LaterRuns) later;
    if (!later_runs_read(&later, host, run, error))
        return NULL;
    undo->resumed = later.resumed;
    undo->later_undone = later.any_undone;
    g_autoptr(PairMap) pairs = later.any_changes ? pair_map_new(0) : NULL;
    return undo_vet(undo, connections, pairs, error) &&
                   later_runs_allow(&later, host, connections, pairs, undo->overwritten, error) &&
                   later_look_forget_run(host->state, run, error)
               ? g_steal_pointer(&undo)
               : NULL;
}

void undo_free(Undo *undo)
{
    for (size_t i = 0; i < host_targets(undo->host); i++) {
        g_array_unref(undo->targets[i].batches);
        pair_map_free(undo->targets[i].emptied);
        pair_map_free(undo->targets[i].objections);
    }
    pair_map_free(undo->overwritten);
    g_free(undo);
}

size_t undo_size(const Undo *undo)
{
    return undo->any_stands ? undo->size : 0;
}

static bool is_as_before(const Reversal *reversal)
{
    return bytes_equal(reversal->item.entry.image, reversal->change.image);
}

/* A key that has expired since must not come back in part; one that the run emptied may. */
static bool has_expired(const Undo *undo, const Reversal *reversal)
{
    const Entry *entry = &reversal->item.entry;
    return entry->absent && !*key_fate(undo, entry) &&
           (reversal->change.hash_after || entry->target->mode == MODE_LAZY);
}

/* A counter may need the undo of several runs before it is right again. */
static bool is_on_its_way_back(const Undo *undo, const Reversal *reversal)
{
    const Entry *entry = &reversal->item.entry;
    double error = fabs((double)entry->have - (double)entry->want);
    bool comes_nearer = fabs((double)reversal->change.have - (double)entry->want) < error;
    return entry->target->accumulates && error > 0 && (comes_nearer || undo->later_undone);
}

static Objection objection_to(const Undo *undo, const Reversal *reversal)
{
    const Entry *entry = &reversal->item.entry;
    const Change *change = &reversal->change;
    if (reversal->item.locked)
        return LOCKED_NOW;
    if (reversal->item.unanswered || has_expired(undo, reversal))
        return UNCHANGED;
    /* Where nobody saw what the run left, it is what the run meant. */
    bool as_left = change->hash_after ? bytes_hash(entry->image) == change->hash_after
                                      : entry->have == change->want;
    /* A journal of format 1 has no versions, but its change was right when it was made. */
    bool same_truth = change->version ? entry->version == change->version
                                      : entry_nearest_true(entry, change->want) == change->want;
    bool becomes_right = entry_nearest_true(entry, change->have) == change->have;
    if (is_as_before(reversal))
        return becomes_right || undo->resumed || change->fate != FATE_MADE ? UNCHANGED
                                                                           : CHANGED_SINCE;
    return as_left && (same_truth || becomes_right || is_on_its_way_back(undo, reversal))
               ? UNCHANGED
               : CHANGED_SINCE;
}

static Objection objection_to_pair(const Undo *undo, const Entry *entry)
{
    Objection objection = pair_map_get(undo->overwritten, decision_key(entry)) & decision_bit(entry)
                              ? CHANGED_SINCE
                              : UNCHANGED;
    for (size_t i = 0; !objection && i < host_targets(undo->host); i++) {
        if (entry->pair.member == NO_USER
                ? i != entry->target->index
                : target_relation(host_target(undo->host, i)) != target_relation(entry->target))
            continue;
        objection = pair_map_get(undo->targets[i].objections, entry->pair);
        objection = objection
                        ? objection
                        : pair_map_get(undo->targets[i].objections, pair_reversed(entry->pair));
    }
    return objection;
}

static void note_objections(Undo *undo, const Batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const Entry *entry = batch->entries[i];
        PairMap *objections = undo->targets[entry->target->index].objections;
        Objection objection = objection_to(undo, (const Reversal *)entry);
        if (objection || pair_map_get(objections, entry->pair))
            *pair_map_at(objections, entry->pair) = objection;
    }
}

static void reversal_skip(Host *host, const Entry *entry, const char *why)
{
    host->tallies[entry->target->index].left++;
    g_autofree char *pair = target_describe_pair(entry->target, entry->pair);
    notes_add(host->schema->notes, entry->target->name, why, "skipped %s", pair);
}

/* True if there is something to write. */
static bool reversal_decide(const Undo *undo, Reversal *reversal)
{
    Entry *entry = &reversal->item.entry;
    Change *change = &reversal->change;
    undo->host->tallies[entry->target->index].checked++;
    Objection objection = objection_to_pair(undo, entry);
    objection = objection ? objection : objection_to(undo, reversal);
    const char *why = reversal->item.unanswered    ? "it could not be read"
                      : objection == LOCKED_NOW    ? "it is locked; undo again"
                      : objection == CHANGED_SINCE ? "it or the rows behind it have changed since"
                      : has_expired(undo, reversal) && !is_as_before(reversal)
                          ? "its key or row is gone"
                          : NULL;
    bool stays_absent = entry->absent && *key_fate(undo, entry) == STAYS_ABSENT;
    if (item_was_read(&reversal->item) && (is_as_before(reversal) || stays_absent)) {
        change->fate = change->fate == FATE_MADE ? FATE_UNDONE : FATE_NOT_MADE;
        return false;
    }
    if (why) {
        reversal_skip(undo->host, entry, why);
        return false;
    }
    entry->may_create = entry->absent;
    entry->new_lifetime = change->lifetime;
    entry->want = change->have;
    entry->wanted_image = change->image.data ? change->image : bytes_of("");
    return true;
}

static void reversal_conclude(Host *host, Reversal *reversal)
{
    const Item *item = &reversal->item;
    const Entry *entry = &item->entry;
    Tally *tally = &host->tallies[entry->target->index];
    uint64_t amount = MAX(change_amount(entry->target, item->write.have, item->write.want), 1);
    *(item->write.want < item->write.have ? &tally->extra : &tally->missing) += amount;
    if (!entry->made && !(item->doubtful && item_was_read(item) && is_as_before(reversal))) {
        reversal_skip(host, entry,
                      item->write.problem ? item->write.problem
                                          : "it is locked, or has just changed; undo again");
    } else if (item_was_read(item) && entry->image.length > 0 &&
               bytes_equal(entry->image, item->write.image)) {
        /* An addition needs no proof, and may be spelt in a way that we do not look for. */
        reversal_skip(host, entry, "the write had no effect; does a trigger prevent it?");
    } else {
        reversal->change.fate = FATE_UNDONE;
        tally->fixed += amount;
    }
}

static bool owner_needs_nothing(Host *host, Connections *connections, const Entry *of,
                                bool *nothing, GError **error)
{
    g_autoptr(GArray) pairs = pairs_new();
    if (!host->ops->owner_pairs(connections, of->target, of->pair.owner, pairs, error))
        return false;
    g_autofree Entry *entries = g_new(Entry, pairs->len + 1);
    g_autofree Entry **list = g_new(Entry *, pairs->len + 1);
    for (size_t i = 0; i < pairs->len; i++)
        *(list[i] = &entries[i]) =
            (Entry){.target = of->target, .pair = g_array_index(pairs, Pair, i)};
    g_autoptr(GError) cause = NULL;
    *nothing = host->ops->read_truth(connections, &(Batch){list, pairs->len, NULL}, &cause);
    for (size_t i = 0; i < pairs->len; i++)
        *nothing &= entries[i].least == 0;
    return !cause || error_is(cause, ERROR_CONFLICT) || fail_with(error, &cause);
}

/* While it was absent, the application has added nothing to a lazy key. So one that the run emptied
 * stays absent, which is right, if it would now lack a member. */
static bool keep_lazy_keys_whole(const Undo *undo, Connections *connections, const Batch *batch,
                                 GError **error)
{
    for (size_t i = 0; i < batch->count; i++) {
        const Entry *entry = batch->entries[i];
        bool nothing;
        if (!item_was_read((const Item *)entry) || !entry->needs_all ||
            entry->target->mode != MODE_LAZY || *key_fate(undo, entry) != EMPTIED)
            continue;
        if (!owner_needs_nothing(undo->host, connections, entry, &nothing, error))
            return false;
        *key_fate(undo, entry) = nothing ? MAY_COME_BACK : STAYS_ABSENT;
    }
    return true;
}

static bool undo_batch_reverse(const Undo *undo, Connections *connections, Batch changes,
                               GError **error)
{
    Host *host = undo->host;
    if (!items_observe(host, connections, &changes, error) ||
        !keep_lazy_keys_whole(undo, connections, &changes, error))
        return false;
    size_t count = changes.count;
    changes.count = 0;
    for (size_t i = 0; i < count; i++)
        if (reversal_decide(undo, (Reversal *)changes.entries[i]))
            changes.entries[changes.count++] = changes.entries[i];
    bool ok = apply_changes(host, connections, &changes, items_reread_targets, 0, error);
    for (size_t i = 0; i < changes.count; i++) {
        const Entry *entry = changes.entries[i];
        /* An older batch may have a member for the key that this one has emptied. */
        if (entry->made && entry->absent)
            *key_fate(undo, entry) = EMPTIED;
        reversal_conclude(host, (Reversal *)changes.entries[i]);
    }
    return ok;
}

static bool undo_batch_save(const Undo *undo, const UndoBatch *batch, GError **error)
{
    g_autoptr(GString) fates = g_string_new(NULL);
    for (size_t i = 0; i < batch->reversals->len; i++)
        change_pack_fate(&g_array_index(batch->reversals, Reversal, i).change, fates);
    State *state = undo->host->state;
    return state_begin(state, false, error) &&
           state_end(state, journal_set_fates(state, batch->id, bytes_in(fates), true, error),
                     error);
}

/* The entries of a friendship all go by the same follows, so when their turn comes they agree on
 * whether those have changed. Then only the rows need a look beforehand. */
static bool look_beforehand(Host *host, Connections *connections, const Batch *batch,
                            GError **error)
{
    bool needs_truth = false;
    for (size_t i = 0; i < host_targets(host); i++)
        needs_truth |= host_target(host, i)->meaning.holds != HOLDS_FRIENDS;
    for (size_t i = 0; i < batch->count; i++) {
        Reversal *reversal = (Reversal *)batch->entries[i];
        reversal->item.unanswered = true;
        reversal->item.entry.version = reversal->change.version;
        reversal->item.entry.most = UINT32_MAX;
    }
    if (!needs_truth && !items_reread_targets(host, connections, batch, error))
        return false;
    for (size_t i = 0; i < batch->count; i++)
        needs_truth |= is_as_before((const Reversal *)batch->entries[i]);
    return !needs_truth || items_observe(host, connections, batch, error);
}

/* Oldest first. */
bool undo_look(Undo *undo, uint64_t targets, Connections *connections, GError **error)
{
    Host *host = undo->host;
    int64_t id = 0;
    for (size_t i = 0; !id && i < host_targets(host); i++) {
        TargetUndo *own = &undo->targets[i];
        if (targets >> i & 1 && own->looked < own->batches->len)
            id = g_array_index(own->batches, int64_t, own->looked++);
    }
    g_auto(UndoBatch) batch = {};
    if (!id || !undo_batch_open(&batch, undo, connections, id, error) ||
        !host->ops->begin(host, connections, 0, error) ||
        !look_beforehand(host, connections, &batch.standing, error))
        return false;
    note_objections(undo, &batch.standing);
    return true;
}

/* The newest batch of these targets that has not been reversed; 0 if there is none. */
static int64_t take_newest(Undo *undo, uint64_t targets)
{
    int64_t newest = 0;
    TargetUndo *its = NULL;
    for (size_t i = 0; i < host_targets(undo->host); i++) {
        TargetUndo *own = &undo->targets[i];
        size_t left = targets >> i & 1 ? own->batches->len - own->reversed : 0;
        if (left > 0 && g_array_index(own->batches, int64_t, left - 1) > newest) {
            newest = g_array_index(own->batches, int64_t, left - 1);
            its = own;
        }
    }
    if (its)
        its->reversed++;
    return newest;
}

bool undo_reverse(Undo *undo, uint64_t targets, Connections *connections, GError **error)
{
    Host *host = undo->host;
    int64_t id = take_newest(undo, targets);
    g_auto(UndoBatch) batch = {};
    if (!id || !undo_batch_open(&batch, undo, connections, id, error) ||
        !host->ops->begin(host, connections, batch.standing.count, error) ||
        !host->ops->begin_turn(host, connections, error))
        return false;
    bool ok = undo_batch_reverse(undo, connections, batch.standing, error);
    ok = host->ops->end_turn(host, ok ? error : NULL) && ok;
    return undo_batch_save(undo, &batch, ok ? error : NULL) && ok;
}
