#include "engine/apply.h"

#include "engine/change.h"
#include "engine/stale.h"
#include "store/state/retries.h"

typedef struct {
    Host *host;
    Connections *connections;
    int64_t look_later;
    int64_t ids[CONFIG_MAX_TARGETS]; /* the journal's, for each target's part */
    StaleKeys stale[CONFIG_MAX_TARGETS];
    bool remote; /* which targets are being written */
} Application;

typedef bool (*PartStep)(Application *application, const Batch *part, GError **error);

static bool each_part(Application *application, const Batch *batch, PartStep step, GError **error)
{
    for (size_t first = 0; first < batch->count;) {
        Batch part = batch_of_target(batch, first);
        first += part.count;
        if (!step(application, &part, error))
            return false;
    }
    return true;
}

static bool in_journal(Application *application, const Batch *batch, PartStep step, bool durable,
                       GError **error)
{
    State *state = application->host->state;
    return state_begin(state, durable, error) &&
           state_end(state, each_part(application, batch, step, error), error);
}

static bool journal_part(Application *application, const Batch *part, GError **error)
{
    Host *host = application->host;
    const Target *target = part->entries[0]->target;
    g_autoptr(GString) changes = g_string_new(NULL);
    g_autoptr(GString) images = g_string_new(NULL);
    g_autoptr(GString) versions = g_string_new(NULL);
    for (size_t i = 0; i < part->count; i++)
        change_pack(part->entries[i], changes, images, versions);
    JournalBatch row = {.run = host->run,
                        .target = target->name,
                        .layout = bytes_in(target->layout),
                        .changes = bytes_in(changes),
                        .images = bytes_in(images),
                        .versions = bytes_in(versions),
                        .binary_ends = (target_owners(target)->kind == ID_BINARY) |
                                       (target_members(target)->kind == ID_BINARY) << 1};
    if (!journal_add_batch(host->state, &row, error) ||
        !stale_note(host, part, &application->stale[target->index], error))
        return false;
    application->ids[target->index] = row.id;
    /* A target that was empty has no writer whose work could land on ours. */
    return !application->look_later || host_found_empty(host, target->index) ||
           later_look_add(host->state, row.id, host->ops->wall(host), application->look_later,
                          error);
}

static bool write_due(Host *host, Connections *connections, const Batch *batch, GError **error)
{
    (void)host;
    Target *target = batch->entries[0]->target;
    BatchOperation write =
        batch->entries[0]->wanted_image.data ? target->kind->restore : target->kind->write;
    bool due = false;
    for (size_t i = 0; i < batch->count; i++)
        due |= entry_is_due(batch->entries[i]);
    if (!due || write(target, connections, batch, error))
        return true;
    for (size_t i = 0; target->no_rollback && i < batch->count; i++)
        item_of(batch->entries[i])->write.failed = true;
    return false;
}

static bool write_part(Application *application, const Batch *part, GError **error)
{
    Host *host = application->host;
    Connections *connections = application->connections;
    const Target *target = part->entries[0]->target;
    if (target->remote != application->remote)
        return true;
    /* Redis is shared, so it too must hear nothing from a primary that has been deposed. */
    if (!host->ops->verify_turn(host, connections, error))
        return false;
    g_autoptr(GError) cause = NULL;
    bool ok = items_by_halves(host, connections, part, write_due, true, &cause);
    for (size_t i = 0; i < part->count; i++) {
        Item *item = item_of(part->entries[i]);
        item->doubtful = error_is(cause, ERROR_CONNECTION) && !item->entry.made;
        item->write.problem = item->entry.problem;
        item->locked = false;
    }
    return ok || host_absorb(host, connections, target, &cause, error);
}

/* Only the look afterwards tells how far a failed write got. */
static void note_what_was_written(Host *host, const Batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        Item *item = item_of(batch->entries[i]);
        bool unchanged = item_was_read(item) && bytes_equal(item->entry.image, item->write.image);
        item->doubtful |= item->write.failed && !item->entry.made && !unchanged;
        if (item->entry.made || item->doubtful)
            host->wrote = true;
    }
}

/* Only once every target is written, since a page may be built again from any of them. */
static bool invalidate_part(Application *application, const Batch *part, GError **)
{
    StaleKeys *stale = &application->stale[part->entries[0]->target->index];
    if (stale->id && !stale_delete(application->host, application->connections, part, stale))
        stale->id = 0;
    return true;
}

static bool record_part(Application *application, const Batch *part, GError **error)
{
    g_autoptr(GString) fates = g_string_new(NULL);
    bool settled = true;
    for (size_t i = 0; i < part->count; i++) {
        const Item *item = item_of(part->entries[i]);
        const Entry *entry = &item->entry;
        Change change = {.fate = entry->made      ? FATE_MADE
                                 : item->doubtful ? FATE_UNKNOWN
                                                  : FATE_NOT_MADE};
        /* A failed write may have left only some of a pair's rows. */
        if (item_was_read(item) && (entry->have == item->write.want || item->write.failed)) {
            change.absent_after = entry->absent;
            change.hash_after = bytes_hash(entry->image);
        }
        change_pack_fate(&change, fates);
        settled &= item_was_read(item) && entry->have == entry->want;
    }
    State *state = application->host->state;
    unsigned index = part->entries[0]->target->index;
    return journal_set_fates(state, application->ids[index], bytes_in(fates), settled, error) &&
           (!application->stale[index].id ||
            stale_remove(state, application->stale[index].id, error));
}

bool apply_changes(Host *host, Connections *connections, const Batch *batch, ItemsOperation look,
                   int64_t look_later, GError **error)
{
    for (size_t i = 0; i < batch->count; i++) {
        Item *item = item_of(batch->entries[i]);
        item->entry.made = item->doubtful = item->write.failed = false;
        item->write.have = item->entry.have;
        item->write.want = item->entry.want;
        item->write.image = item->entry.image;
        item->write.problem = NULL;
        item->unanswered = true;
    }
    Application application = {.host = host, .connections = connections, .look_later = look_later};
    if (batch->count == 0)
        return true;
    if (!in_journal(&application, batch, journal_part, true, error))
        return false;
    /* The database first: the application fills its caches from it. */
    g_autoptr(GError) failure = NULL;
    application.remote = each_part(&application, batch, write_part, &failure);
    if (application.remote)
        each_part(&application, batch, write_part, &failure);
    /* Also after a failure: what was written must be looked at. */
    look(host, connections, batch, failure ? NULL : &failure);
    note_what_was_written(host, batch);
    each_part(&application, batch, invalidate_part, NULL);
    in_journal(&application, batch, record_part, false, failure ? NULL : &failure);
    return !failure || fail_with(error, &failure);
}
