#include "engine/stale.h"

#include "engine/observe.h"

/* By then the run has dealt with them, unless it died or Redis failed. */
enum { RETRY_SECONDS = 10 };

bool stale_note(Host *host, const Batch *part, StaleKeys *stale, GError **error)
{
    const Target *target = part->entries[0]->target;
    *stale = (StaleKeys){.target = target->name, .db = target->section->db};
    if (!target->section->invalidate)
        return true;
    g_autoptr(GString) all = g_string_new(NULL);
    for (size_t i = 0; i < part->count; i++)
        entry_pack_stale_keys(part->entries[i], all);

    g_autoptr(GString) keys = g_string_new(NULL);
    g_autoptr(GHashTable) met =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    for (Bytes rest = bytes_in(all); rest.length > 0;) {
        Bytes key = unpack_bytes(&rest);
        if (g_hash_table_add(met, g_bytes_new_static(key.data, key.length)))
            pack_bytes(keys, key);
    }
    stale->keys = batch_keep(part, bytes_in(keys));
    return stale_add(host->state, stale, host->ops->wall(host) + RETRY_SECONDS, error);
}

bool stale_delete(Host *host, Connections *connections, const Batch *part, const StaleKeys *stale)
{
    bool changed = false;
    for (size_t i = 0; i < part->count; i++)
        changed |= part->entries[i]->made || item_of(part->entries[i])->doubtful;
    if (!changed)
        return true;
    /* A Redis that hangs must not cost each batch its timeout. */
    if (host->ops->now(host) < host->invalidates_from)
        return false;
    if (host->ops->delete_keys(connections, stale->db, stale->keys, NULL))
        return true;
    host->invalidates_from = host->ops->now(host) + RETRY_SECONDS * 6;
    return false;
}

static bool delete_stored(Host *host, Connections *connections, GError **error)
{
    g_autoptr(GStringChunk) storage = g_string_chunk_new(4096);
    for (StaleKeys stale = {}; stale_next(host->state, &stale, storage, error);
         g_string_chunk_clear(storage)) {
        g_autoptr(GError) cause = NULL;
        if (!stale.id)
            return true;
        if (host->ops->delete_keys(connections, stale.db, stale.keys, &cause)) {
            if (!stale_remove(host->state, stale.id, error))
                return false;
            continue;
        }
        g_prefix_error(
            &cause, "the keys of `invalidate` are not deleted yet, and wait for the next repair: ");
        const Target *target = host_find_target(host, stale.target);
        if (target)
            host_fail_target(host, target, &cause);
        else
            notes_add(host->schema->notes, stale.target, NULL, "%s", cause->message);
        return stale_put_off(host->state, host->ops->wall(host), error);
    }
    return false;
}

/* In a turn, so that none belongs to a change that is still to be made. */
bool stale_catch_up(Host *host, Connections *connections, GError **error)
{
    if (!host->ops->begin_turn(host, connections, error))
        return false;
    bool ok = delete_stored(host, connections, error);
    return host->ops->end_turn(host, ok ? error : NULL) && ok;
}
