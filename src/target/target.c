#include "target/target.h"

#include "target/redis/format.h"
#include "truth/counts.h"
#include "truth/truth.h"
#include "truth/values.h"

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

bool batch_read_row_values(Connections *connections, const Batch *batch, const char *columns,
                           GError **error)
{
    g_autofree Entry **asked = g_new(Entry *, batch->count + 1);
    g_autofree Pair *pairs = g_new(Pair, batch->count + 1);
    g_autofree Bytes *values = g_new(Bytes, batch->count + 1);
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = asked[count] = batch->entries[i];
        pairs[count] = entry->pair;
        count += entry_is_due(entry) && entry->want > entry->have;
    }
    if (count > 0 && !truth_row_values(connections, asked[0]->target->meaning, columns, pairs,
                                       count, batch->storage, values, error))
        return false;
    for (size_t i = 0; i < count; i++)
        asked[i]->row_values = values[i];
    return true;
}

/* For each spelling, since nobody knows by which the page was cached. */
static void pack_stale_keys(const Target *target, const char *pattern, Pair pair, GString *keys)
{
    Ids *ids = target->schema->ids;
    KeyFormat format = {pattern, target->section->key_format, target_owners(target)->kind, true,
                        target_members(target)->kind};
    g_autoptr(GString) key = g_string_new(NULL);
    User first_member = pair.member == NO_USER ? pair.owner : pair.member;
    for (User owner = pair.owner; owner != NO_USER; owner = ids_next_spelling(ids, owner)) {
        for (User member = first_member; member != NO_USER;
             member = ids_next_spelling(ids, member)) {
            key_encode_pair(&format, ids_get(ids, owner), ids_get(ids, member),
                            g_string_truncate(key, 0));
            pack_bytes(keys, bytes_in(key));
        }
    }
}

void entry_pack_stale_keys(const Entry *entry, GString *keys)
{
    const Target *target = entry->target;
    for (char **pattern = target->invalidates; *pattern; pattern++) {
        pack_stale_keys(target, *pattern, entry->pair, keys);
        if (target->shape == SHAPE_UNORDERED)
            pack_stale_keys(target, *pattern, pair_reversed(entry->pair), keys);
    }
}

PairTable *target_open_table(const Target *target, Db *db, GError **error)
{
    return pair_table_open(target_owners(target), target_members(target), target->section, db,
                           error);
}

size_t target_entries_of(const Target *target, Pair follow, Pair entries[2])
{
    Holds holds = target->meaning.holds;
    entries[0] = meaning_follow(target->meaning, follow);
    entries[1] = pair_reversed(follow);
    for (size_t i = 0; i < 2; i++) {
        entries[i] = target_entry_key(target, entries[i]);
        if (target->shape == SHAPE_COUNT)
            entries[i].member = NO_USER;
    }
    return holds == HOLDS_FRIENDS && entries[0].owner != entries[1].owner ? 2 : 1;
}

TargetWords target_words(const Target *target)
{
    switch (target->section->kind) {
    case SECTION_COUNTER:
        return (TargetWords){"counter", {"raise", "lower"}};
    case SECTION_FLAG:
        return (TargetWords){"flag", {"set", "clear"}};
    default:
        return (TargetWords){!target->remote ? "row"
                             : target->keyed ? "member"
                                             : "key",
                             {"add", "remove"}};
    }
}

char *target_describe_pair(const Target *target, Pair pair)
{
    Ids *ids = target->schema->ids;
    pair = pair.member == NO_USER ? pair : meaning_follow(target->meaning, pair);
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
