#include "base/clock.h"
#include "engine/change.h"
#include "engine/item.h"

static bool journal_part(Job *job, const Batch *part, Receipt *receipt, GError **error)
{
    const Target *target = part->entries[0]->target;
    g_autoptr(GString) changes = g_string_new(NULL);
    g_autoptr(GString) images = g_string_new(NULL);
    for (size_t i = 0; i < part->count; i++)
        change_pack(part->entries[i], changes, images);
    JournalBatch row = {.run = job->record.id,
                        .target = target->section->name,
                        .layout = bytes_in(target->layout),
                        .changes = bytes_in(changes),
                        .images = bytes_in(images)};
    bool ok = journal_add_batch(job->state, &row, error);
    receipt->ids[target->index] = row.id;
    return ok;
}

static bool journal_changes(Job *job, const Batch *batch, Receipt *receipt, GError **error)
{
    if (!state_begin(job->state, true, error))
        return false;
    bool ok = true;
    for (size_t first = 0; ok && first < batch->count;) {
        Batch part = batch_of_target(batch, first);
        first += part.count;
        ok = journal_part(job, &part, receipt, error);
    }
    return receipt->journalled = state_end(job->state, ok, error);
}

/* Halves a batch that fails until the changes that cannot be made stand alone. */
static bool write_around_failures(BatchOperation write, Connections *connections,
                                  const Batch *batch, GError **error)
{
    size_t due = 0;
    for (size_t i = 0; i < batch->count; i++)
        due += entry_is_due(batch->entries[i]);
    g_autoptr(GError) cause = NULL;
    double began = clock_monotonic();
    if (due == 0 || write(batch->entries[0]->target, connections, batch, &cause))
        return true;
    bool conflict = error_is(cause, ERROR_CONFLICT);
    if (!conflict && !error_is(cause, ERROR_REJECTED) && !error_is(cause, ERROR_TOO_BIG))
        return fail_with(error, &cause);
    /* Each half would wait as long again, on an observation that grows old: the rest can wait. */
    if (conflict && clock_monotonic() - began > 0.9)
        return true;
    if (batch->count == 1) {
        if (!conflict)
            batch->entries[0]->problem = batch_keep(batch, bytes_of(cause->message)).data;
        return true;
    }
    Batch first = batch_part(batch, 0, batch->count / 2);
    Batch second = batch_part(batch, first.count, batch->count);
    return write_around_failures(write, connections, &first, error) &&
           write_around_failures(write, connections, &second, error);
}

static bool write_part(Job *job, Connections *connections, const Batch *part, GError **error)
{
    const Target *target = part->entries[0]->target;
    /* Redis is shared, so it too must hear nothing from a primary that has been deposed. */
    if (!lease_verify(job->lease, connections->db, error))
        return false;
    g_autoptr(GError) cause = NULL;
    bool undoing = job->request->kind == RUN_UNDO;
    bool ok = write_around_failures(undoing ? target->kind->restore : target->kind->write,
                                    connections, part, &cause);
    for (size_t i = 0; i < part->count; i++) {
        Item *item = item_of(part->entries[i]);
        item->doubtful = error_is(cause, ERROR_CONNECTION) && !item->entry.made;
        if (item->entry.made || item->doubtful)
            job->wrote = true;
    }
    return ok || job_absorb(job, connections, target, &cause, error);
}

bool items_change(Job *job, Connections *connections, const Batch *batch, Receipt *receipt,
                  GError **error)
{
    if (!journal_changes(job, batch, receipt, error))
        return false;
    /* Tables first: the application fills its caches from them. */
    for (int tables = 1; tables >= 0; tables--) {
        for (size_t first = 0; first < batch->count;) {
            Batch part = batch_of_target(batch, first);
            first += part.count;
            if ((part.entries[0]->target->source != NULL) == tables &&
                !write_part(job, connections, &part, error))
                return false;
        }
    }
    return true;
}

static bool record_part(Job *job, const Batch *part, int64_t id, const int64_t *intended,
                        GError **error)
{
    g_autoptr(GString) fates = g_string_new(NULL);
    bool settled = true;
    for (size_t i = 0; i < part->count; i++) {
        const Item *item = item_of(part->entries[i]);
        const Entry *entry = &item->entry;
        Change change = {.fate = entry->made      ? FATE_MADE
                                 : item->doubtful ? FATE_UNKNOWN
                                                  : FATE_NOT_MADE};
        if (!item->unseen && entry->have == intended[i]) {
            change.absent_after = entry->absent;
            change.hash_after = bytes_hash(entry->image);
        }
        change_pack_fate(&change, fates);
        settled &= !item->unseen && entry->have == entry->want;
    }
    return journal_set_fates(job->state, id, bytes_in(fates), settled, error);
}

bool items_record(Job *job, const Batch *batch, const Receipt *receipt, const int64_t *intended,
                  GError **error)
{
    if (!receipt->journalled)
        return true;
    if (!state_begin(job->state, false, error))
        return false;
    bool ok = true;
    for (size_t first = 0; ok && first < batch->count;) {
        Batch part = batch_of_target(batch, first);
        ok = record_part(job, &part, receipt->ids[part.entries[0]->target->index], intended + first,
                         error);
        first += part.count;
    }
    return state_end(job->state, ok, error);
}
