#include "engine/undo_batch.h"

void undo_batch_clear(UndoBatch *batch)
{
    g_free(batch->target_name);
    g_clear_pointer(&batch->standing.storage, g_string_chunk_free);
    g_free(batch->standing.entries);
    g_clear_pointer(&batch->reversals, g_array_unref);
}

static void undo_batch_take(const JournalBatch *row, void *data)
{
    UndoBatch *batch = data;
    JournalBatch rest = *row;
    rest.changes = batch_keep(&batch->standing, row->changes);
    rest.images = batch_keep(&batch->standing, row->images);
    batch->layout = batch_keep(&batch->standing, row->layout);
    batch->target_name = g_strdup(row->target);
    for (Reversal reversal = {}; change_next(&rest, &reversal.change);)
        g_array_append_val(batch->reversals, reversal);
}

bool undo_batch_read(UndoBatch *batch, Host *host, Connections *connections, int64_t id,
                     GError **error)
{
    *batch = (UndoBatch){.id = id,
                         .standing.storage = g_string_chunk_new(65536),
                         .reversals = g_array_new(FALSE, FALSE, sizeof(Reversal))};
    if (!journal_visit_batch(host->state, id, undo_batch_take, batch, error))
        return false;
    batch->target = host_find_target(host, batch->target_name);
    batch->standing.entries = g_new(Entry *, batch->reversals->len + 1);
    for (size_t i = 0; batch->target && i < batch->reversals->len; i++) {
        Reversal *reversal = &g_array_index(batch->reversals, Reversal, i);
        Entry *entry = &reversal->item.entry;
        entry->target = batch->target;
        if (!change_may_stand(&reversal->change))
            continue;
        if (!change_unpack_pair(reversal->change.pair, batch->target, &entry->pair))
            return fail(error, ERROR_CONFIG, "the type of the ids has changed since that run");
        batch->standing.entries[batch->standing.count++] = entry;
    }
    if (!connections_join_spellings(connections, error))
        return false;
    for (size_t i = 0; batch->target && i < batch->reversals->len; i++) {
        Reversal *reversal = &g_array_index(batch->reversals, Reversal, i);
        if (change_may_stand(&reversal->change))
            reversal->item.entry.pair = target_entry_key(batch->target, reversal->item.entry.pair);
    }
    return true;
}
