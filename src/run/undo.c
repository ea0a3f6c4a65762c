#include "run/undo.h"

#include <inttypes.h>

#include "engine/change.h"
#include "engine/guard.h"
#include "engine/item.h"

typedef struct {
    Item item; /* first, like the entry in it */
    Change change;
    bool pending; /* the change may have been made, and has not been undone */
    bool emptied; /* the run took the last member of its key, in this batch or another */
} Reversal;

/* One batch of the journal. */
typedef struct {
    Job *job;
    int64_t id;
    char *target_name;
    Bytes layout;
    GStringChunk *storage;
    GArray *reversals;
} Undoing;

static void undoing_clear(Undoing *undoing)
{
    g_free(undoing->target_name);
    g_string_chunk_free(undoing->storage);
    g_array_unref(undoing->reversals);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Undoing, undoing_clear)

static void undoing_take(const JournalBatch *batch, void *data)
{
    Undoing *undoing = data;
    const Batch keeper = {.storage = undoing->storage};
    JournalBatch rest = *batch;
    rest.changes = batch_keep(&keeper, batch->changes);
    rest.images = batch_keep(&keeper, batch->images);
    undoing->layout = batch_keep(&keeper, batch->layout);
    undoing->target_name = g_strdup(batch->target);
    for (Reversal reversal = {0}; change_next(&rest, &reversal.change);) {
        reversal.pending =
            reversal.change.fate == FATE_MADE || reversal.change.fate == FATE_UNKNOWN;
        g_array_append_val(undoing->reversals, reversal);
    }
}

static void reversal_skip(Job *job, const Reversal *reversal, const char *why)
{
    const Entry *entry = &reversal->item.entry;
    job->tallies[entry->target->index].left++;
    g_autofree char *pair = item_describe(entry);
    notes_add(job->schema->notes, entry->target->section->name, NULL, "skipped %s: %s", pair, why);
}

/* Whether the pair is as the run left it. Where nobody saw that, whether it is as the run meant. */
static bool reversal_still_holds(const Reversal *reversal)
{
    const Entry *entry = &reversal->item.entry;
    const Change *change = &reversal->change;
    if (entry->absent && !entry->may_create)
        return false;
    return change->hash_after ? bytes_hash(entry->image) == change->hash_after
                              : entry->have == change->want;
}

/* True if there is something to write. */
static bool reversal_decide(Job *job, Reversal *reversal)
{
    Entry *entry = &reversal->item.entry;
    Change *change = &reversal->change;
    const Target *target = entry->target;
    job->tallies[target->index].checked++;
    if (reversal->item.unseen) {
        reversal_skip(job, reversal, "it could not be read");
        return false;
    }
    if (bytes_equal(entry->image, change->image)) {
        change->fate = change->fate == FATE_MADE ? FATE_UNDONE : FATE_NOT_MADE;
        return false;
    }
    /* A key that has expired since must not come back in part; one that the run emptied may. */
    entry->may_create = entry->absent && target->keyed &&
                        (reversal->emptied || (!change->hash_after && target->mode != MODE_LAZY));
    if (!reversal_still_holds(reversal)) {
        reversal_skip(job, reversal, "it has changed since");
        return false;
    }
    entry->lifetime = entry->absent ? change->lifetime : entry->lifetime;
    entry->want = change->have;
    entry->wanted_image = change->image;
    return true;
}

static bool undoing_restore(Undoing *undoing, Connections *connections, const Batch *changes,
                            GError **error)
{
    Job *job = undoing->job;
    Tally *tally = &job->tallies[changes->entries[0]->target->index];
    int64_t *intended = g_new0(int64_t, changes->count);
    Entry *before = g_new0(Entry, changes->count);
    for (size_t i = 0; i < changes->count; i++) {
        intended[i] = changes->entries[i]->want;
        before[i] = *changes->entries[i];
    }
    Receipt receipt = {0};
    g_autoptr(GError) failure = NULL;
    items_change(job, connections, changes, &receipt, &failure);
    items_reread_target(job, connections, changes, failure ? NULL : &failure);
    items_record(job, changes, &receipt, intended, failure ? NULL : &failure);
    for (size_t i = 0; i < changes->count; i++) {
        Reversal *reversal = (Reversal *)changes->entries[i];
        const Entry *entry = changes->entries[i];
        uint64_t amount = change_amount(entry->target, before[i].have, intended[i]);
        *(intended[i] < before[i].have ? &tally->extra : &tally->missing) += MAX(amount, 1);
        if (!entry->made) {
            reversal_skip(job, reversal,
                          entry->problem ? entry->problem
                                         : "it is locked, or has just changed; undo again");
            continue;
        }
        /* An addition needs no proof, and may be spelt in a way that we do not look for. */
        if (!reversal->item.unseen && entry->image.length > 0 &&
            bytes_equal(entry->image, before[i].image)) {
            reversal_skip(job, reversal, "the write had no effect; does a trigger prevent it?");
            continue;
        }
        reversal->change.fate = FATE_UNDONE;
        tally->fixed += MAX(amount, 1);
    }
    g_free(intended);
    g_free(before);
    return !failure || fail_with(error, &failure);
}

static bool undoing_reverse(Undoing *undoing, Connections *connections, const Batch *batch,
                            GError **error)
{
    if (!connections_db(connections, error) || !connections_join_spellings(connections, error))
        return false;
    for (size_t i = 0; i < batch->count; i++)
        batch->entries[i]->pair = pair_canonical(connections->schema->ids, batch->entries[i]->pair);
    if (!items_reread_target(undoing->job, connections, batch, error))
        return false;
    Entry **entries = g_new(Entry *, batch->count + 1);
    Batch changes = {entries, 0, batch->storage};
    for (size_t i = 0; i < batch->count; i++)
        if (reversal_decide(undoing->job, (Reversal *)batch->entries[i]))
            entries[changes.count++] = batch->entries[i];
    bool ok = changes.count == 0 || undoing_restore(undoing, connections, &changes, error);
    g_free(entries);
    return ok;
}

static bool undoing_save_fates(const Undoing *undoing, GError **error)
{
    g_autoptr(GString) fates = g_string_new(NULL);
    for (size_t i = 0; i < undoing->reversals->len; i++)
        change_pack_fate(&g_array_index(undoing->reversals, Reversal, i).change, fates);
    State *state = undoing->job->state;
    return state_begin(state, false, error) &&
           state_end(state, journal_set_fates(state, undoing->id, bytes_in(fates), true, error),
                     error);
}

/* Reads a batch, and readies its target for it. */
static Target *undoing_open(Undoing *undoing, Job *job, int64_t id, GError **error)
{
    *undoing = (Undoing){.job = job,
                         .id = id,
                         .storage = g_string_chunk_new(65536),
                         .reversals = g_array_new(FALSE, FALSE, sizeof(Reversal))};
    if (!journal_visit_batch(job->state, id, undoing_take, undoing, error))
        return NULL;
    Target *target = undoing->target_name ? job_find_target(job, undoing->target_name) : NULL;
    if (!target) {
        fail(error, ERROR_FAILED, "the journal's batch %" PRId64 " is damaged", id);
        return NULL;
    }
    return target->kind->adopt(target, undoing->layout, error) ? target : NULL;
}

/* Workers write in another order than they journal, so any batch may have emptied a key. */
static void undoing_find_emptied(const Undoing *undoing, const Target *target, PairMap *emptied)
{
    for (size_t i = 0; target->keyed && i < undoing->reversals->len; i++) {
        const Reversal *reversal = &g_array_index(undoing->reversals, Reversal, i);
        Pair pair;
        if (reversal->pending && reversal->change.absent_after &&
            change_unpack_pair(reversal->change.pair, target->schema->ids, &pair))
            *pair_map_at(emptied, (Pair){pair.owner, target->index}) = 1;
    }
}

/* A target that cannot be undone must stop the undo before another has been. */
static bool undo_vet(Job *job, const GArray *batches, PairMap *emptied, GError **error)
{
    bool vetted[CONFIG_MAX_TARGETS] = {0};
    for (size_t i = 0; i < batches->len; i++) {
        g_auto(Undoing) undoing = {0};
        Target *target = undoing_open(&undoing, job, g_array_index(batches, int64_t, i), error);
        if (!target)
            return false;
        undoing_find_emptied(&undoing, target, emptied);
        if (vetted[target->index])
            continue;
        if (target->kind->prepare && !target->kind->prepare(target, &job->lead, INTENT_UNDO, error))
            return false;
        vetted[target->index] = true;
    }
    return true;
}

static bool undo_batch(Job *job, int64_t id, const PairMap *emptied, GError **error)
{
    g_auto(Undoing) undoing = {0};
    Target *target = undoing_open(&undoing, job, id, error);
    if (!target)
        return false;
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    for (size_t i = 0; i < undoing.reversals->len; i++) {
        Reversal *reversal = &g_array_index(undoing.reversals, Reversal, i);
        Entry *entry = &reversal->item.entry;
        entry->target = target;
        if (!reversal->pending)
            continue;
        if (!change_unpack_pair(reversal->change.pair, job->schema->ids, &entry->pair))
            return fail(error, ERROR_CONFIG, "the type of the ids has changed since that run");
        reversal->emptied = pair_map_get(emptied, (Pair){entry->pair.owner, target->index});
        g_ptr_array_add(entries, entry);
    }
    Batch batch = {(Entry **)entries->pdata, entries->len, undoing.storage};
    if (batch.count == 0)
        return true;
    if (!throttle_wait_to_write(job->throttle, batch.count, error))
        return false;
    lease_begin_turn(job->lease, job);
    bool ok = undoing_reverse(&undoing, &job->lead, &batch, error);
    lease_end_turn(job->lease);
    return undoing_save_fates(&undoing, ok ? error : NULL) && ok;
}

typedef struct {
    bool found;
    char *database, *config;
} Past;

static void past_take(const JournalRun *run, void *data)
{
    *(Past *)data = (Past){true, g_strdup(run->database), g_strdup(run->config)};
}

/* `cascade` is a permission, which may have been given only now, for this undo. */
static void cascades_carry_over(const Config *today, Config *then)
{
    for (size_t i = 0; i < today->targets->len; i++) {
        const Section *given = today->targets->pdata[i];
        for (size_t j = 0; given->cascade && j < then->targets->len; j++) {
            Section *section = then->targets->pdata[j];
            if (!section->cascade && g_str_equal(section->name, given->name))
                section->cascade = true;
        }
    }
}

static bool undo_adopt_config(Job *job, GError **error)
{
    int64_t run = job->request->undo;
    Past past = {0};
    if (!journal_visit_runs(job->state, run, false, past_take, &past, error))
        return false;
    g_autofree char *database = past.database;
    g_autofree char *data = past.config;
    if (!past.found)
        return fail(error, ERROR_CONFIG,
                    "there is no run %" PRId64 ", or it has expired; see mutuald history", run);
    if (g_strcmp0(database, job->config->mysql.database) != 0)
        return fail(error, ERROR_CONFIG,
                    "run %" PRId64 " was on the database %s; set that in [mysql] to undo it", run,
                    database);
    Config *config = data ? config_with_data(job->config, data, error) : config_ref(job->config);
    if (!config)
        return false;
    cascades_carry_over(job->config, config);
    config_unref(job->config);
    job->config = config;
    return true;
}

bool undo_perform(Job *job, GError **error)
{
    int64_t run = job->request->undo;
    if (!undo_adopt_config(job, error) || !job_connect(job, error) || !job_take_lease(job, error))
        return false;
    g_autoptr(GArray) batches = journal_list_batches(job->state, run, false, error);
    if (!batches || batches->len == 0)
        return batches != NULL;
    g_autoptr(PairMap) emptied = pair_map_new(0);
    if (!undo_vet(job, batches, emptied, error))
        return false;
    /* Otherwise the next night would do it all again. */
    g_autofree char *reason = g_strdup_printf("run %" PRId64 " was undone", run);
    if (!state_set(job->state, STATE_PAUSED, reason, error))
        return false;
    notes_add(job->schema->notes, NULL, NULL,
              "unattended runs are paused until `mutualctl resume`");
    control_begin_phase(job->control, PHASE_CONVERGE, batches->len);
    for (size_t i = batches->len; i-- > 0; control_advance(job->control, 1))
        if (!undo_batch(job, g_array_index(batches, int64_t, i), emptied, error))
            return false;
    return true;
}
