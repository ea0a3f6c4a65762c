#include "engine/change.h"

static void pack_id(GString *out, Ids *ids, User user)
{
    Id id = user == NO_USER ? (Id){} : ids_get(ids, user);
    if (user == NO_USER || id.text.data) {
        pack_bytes(out, id.text);
        return;
    }
    /* An integer's length takes one byte. */
    size_t header = g_string_append_c(out, 0)->len - 1;
    id_append(out, id);
    out->str[header] = (char)(out->len - header);
}

void change_pack_pair(GString *out, Ids *ids, Pair pair)
{
    pack_id(out, ids, pair.owner);
    pack_id(out, ids, pair.member);
}

bool change_unpack_pair(Bytes packed, const Target *target, Pair *pair)
{
    Bytes owner = unpack_bytes(&packed), member = unpack_bytes(&packed);
    const Entity *owners = target_owners(target), *members = target_members(target);
    Id ends[2];
    if (!id_from_bytes(owners->kind, owner, &ends[0]) ||
        (member.data && !id_from_bytes(members->kind, member, &ends[1])))
        return false;
    pair->owner = ids_number_one(owners->ids, ends[0], SEEN_IN_TABLE);
    pair->member = member.data ? ids_number_one(members->ids, ends[1], SEEN_IN_TABLE) : NO_USER;
    return true;
}

void change_pack_entry(GString *out, const Entry *entry)
{
    change_pack_pair(out, entry->target->schema->ids, entry_spelling(entry));
}

void change_pack(const Entry *entry, GString *changes, GString *images, GString *versions)
{
    change_pack_entry(changes, entry);
    pack_number(versions, entry->version);
    pack_number(changes, (uint64_t)entry->have);
    pack_number(changes, (uint64_t)entry->want);
    pack_number(images, (uint64_t)entry->lifetime);
    pack_bytes(images, entry->image);
}

void change_pack_fate(const Change *change, GString *fates)
{
    pack_number(fates, change->fate);
    pack_number(fates, change->absent_after);
    pack_number(fates, change->hash_after);
}

bool change_next(JournalBatch *batch, Change *change)
{
    if (batch->changes.length == 0)
        return false;
    change->pair = batch->changes;
    change->owner = unpack_bytes(&batch->changes);
    change->member = unpack_bytes(&batch->changes);
    change->pair.length -= batch->changes.length;
    change->have = (int64_t)unpack_number(&batch->changes);
    change->want = (int64_t)unpack_number(&batch->changes);
    change->lifetime = (int64_t)unpack_number(&batch->images);
    change->image = unpack_bytes(&batch->images);
    change->version = (uint32_t)unpack_number(&batch->versions);
    change->fate = (Fate)(unpack_number(&batch->fates) & 3);
    change->absent_after = unpack_number(&batch->fates);
    change->hash_after = unpack_number(&batch->fates);
    return true;
}
