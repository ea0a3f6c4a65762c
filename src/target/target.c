#include "target/target.h"

#include "truth/truth.h"

static bool read_entries(Connections *connections, const Batch *batch, bool counts, GError **error)
{
    g_autofree TruthQuery *queries = g_new(TruthQuery, batch->count + 1);
    g_autofree Entry **asked = g_new(Entry *, batch->count + 1);
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = asked[count] = batch->entries[i];
        if ((entry->target->shape == SHAPE_COUNT) == counts)
            queries[count++] = (TruthQuery){.meaning = entry->target->meaning,
                                            .pair = entry->pair,
                                            .crowded = entry->crowded,
                                            .members = entry->members};
    }
    if (count > 0 && !(counts ? truth_of_counts(connections, queries, count, error)
                              : truth_of_pairs(connections, LOCK_SHARE, queries, count, error)))
        return false;
    for (size_t i = 0; i < count; i++) {
        asked[i]->least = queries[i].least;
        asked[i]->most = queries[i].most;
        asked[i]->version = queries[i].version;
    }
    return true;
}

bool batch_read_truth(Connections *connections, const Batch *batch, GError **error)
{
    return read_entries(connections, batch, false, error);
}

bool batch_read_counts(Connections *connections, const Batch *batch, GError **error)
{
    return read_entries(connections, batch, true, error);
}

size_t target_entries_of(const Target *target, Pair follow, Pair entries[2])
{
    Holds holds = target->meaning.holds;
    entries[0] = holds == HOLDS_FOLLOWERS ? pair_reversed(follow) : follow;
    entries[1] = pair_reversed(follow);
    for (size_t i = 0; i < 2; i++) {
        entries[i] = target_entry_key(target, entries[i]);
        if (target->shape == SHAPE_COUNT)
            entries[i].member = NO_USER;
    }
    return holds == HOLDS_FRIENDS && entries[0].owner != entries[1].owner ? 2 : 1;
}

char *target_describe_pair(const Target *target, Pair pair)
{
    Ids *ids = target->schema->ids;
    g_autofree char *owner = ids_display(ids, pair.owner);
    g_autofree char *member = pair.member == NO_USER ? NULL : ids_display(ids, pair.member);
    return g_strjoin(" -> ", owner, member, NULL);
}

Bytes batch_keep(const Batch *batch, Bytes bytes)
{
    if (bytes.length == 0)
        return (Bytes){"", 0};
    return (Bytes){g_string_chunk_insert_len(batch->storage, bytes.data, (gssize)bytes.length),
                   bytes.length};
}
