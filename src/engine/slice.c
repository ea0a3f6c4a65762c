#include "engine/slice.h"

#include "engine/apply.h"

typedef bool (*CaseChoice)(const Case *each);

static Case *case_of(Entry *entry)
{
    return (Case *)entry;
}

/* The caller frees `entries`. */
static Batch slice_choose(const Slice *slice, CaseChoice choice)
{
    Batch batch = {g_new(Entry *, slice->cases->len + 1), 0, slice->storage};
    for (size_t target = 0; target < host_targets(slice->host); target++) {
        for (size_t i = 0; i < slice->cases->len; i++) {
            Case *each = &g_array_index(slice->cases, Case, i);
            if (each->item.entry.target->index == target && (!choice || choice(each)))
                batch.entries[batch.count++] = &each->item.entry;
        }
    }
    return batch;
}

void suspect_leave(Host *host, const Suspect *suspect, const char *why)
{
    const Target *target = host_target(host, suspect->target);
    host->tallies[suspect->target].left += MAX(suspect->counted, 1);
    host->ops->left(host, target, suspect->pair, false);
    g_autofree char *pair = why ? target_describe_pair(target, suspect->pair) : NULL;
    if (why)
        notes_add(host->schema->notes, target->name, why, "left %s", pair);
}

static void case_leave(const Slice *slice, Case *each, const char *why)
{
    suspect_leave(slice->host, &each->slot->suspect, why);
    if (each->slot->suspect.may_create)
        owners_mark_part_left(slice->owners, &each->item.entry);
    each->decision.action = ACTION_FINISH;
}

static _Atomic uint64_t *drift_count(Host *host, const Suspect *suspect)
{
    Tally *tally = &host->tallies[suspect->target];
    return suspect->extra ? &tally->extra : &tally->missing;
}

static void case_confirm(Host *host, Case *each)
{
    const Entry *entry = &each->item.entry;
    Suspect *suspect = &each->slot->suspect;
    if (suspect->counted)
        return;
    suspect->counted = (uint32_t)change_amount(entry->target, entry->have, entry->want);
    suspect->extra = entry->want < entry->have;
    *drift_count(host, suspect) += suspect->counted;
    host->ops->confirmed(host, entry);
}

static void case_finish(const Slice *slice, Case *each)
{
    Host *host = slice->host;
    const Suspect *suspect = &each->slot->suspect;
    const Entry *entry = &each->item.entry;
    each->decision.action = ACTION_FINISH;
    if (host->writes)
        host->tallies[suspect->target].fixed += suspect->counted;
    if (suspect->writes == 0)
        return;
    if (suspect->may_create || entry->at_limit)
        owners_mark_healed(slice->owners, entry);
    /* A full run has suspected all of that owner, but the others may have only the pair. */
    if (entry->at_limit && !host->full && !suspect->may_create)
        owners_request(slice->owners, entry, suspect->origin);
    host->ops->healed(host, entry->target, entry->pair, host->ops->now(host) - suspect->origin);
}

/* What was proved of it has been corrected; the rest waits for a quieter time. */
static void case_leave_busy(const Slice *slice, Case *each)
{
    Host *host = slice->host;
    const Entry *entry = &each->item.entry;
    g_autofree char *owner = target_describe_pair(entry->target, entry->pair);
    notes_add(host->schema->notes, entry->target->name, NULL,
              "the counter of %s changes too fast to be proved right or wrong", owner);
    host->tallies[entry->target->index].busy++;
    host->ops->left(host, entry->target, entry->pair, true);
    if (each->slot->suspect.writes > 0)
        case_finish(slice, each);
    else if (host->writes)
        *drift_count(host, &each->slot->suspect) -= each->slot->suspect.counted;
    each->decision.action = ACTION_FINISH;
}

static void case_conclude(const Slice *slice, Case *each)
{
    if (each->decision.action == ACTION_FINISH)
        case_finish(slice, each);
    else if (each->decision.action == ACTION_LOCKED)
        case_leave(slice, each, "it was locked, or kept changing");
    else if (each->decision.action == ACTION_BUSY)
        case_leave_busy(slice, each);
}

static int hash_compare(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* Who came and went since the last sample. The lengths alone would hide one for another. */
static void case_compare_members(Case *each)
{
    GArray *now = each->item.entry.members, *before = each->slot->members;
    Observation *seen = &each->seen;
    seen->listed = now && before;
    if (now)
        g_array_sort(now, hash_compare);
    for (guint i = 0, j = 0; seen->listed && (i < now->len || j < before->len);) {
        int order = i == now->len      ? 1
                    : j == before->len ? -1
                                       : hash_compare(&g_array_index(now, uint32_t, i),
                                                      &g_array_index(before, uint32_t, j));
        seen->added += order < 0;
        seen->removed += order > 0;
        i += order <= 0;
        j += order >= 0;
    }
    g_clear_pointer(&each->slot->members, g_array_unref);
    each->slot->members = now ? g_array_copy(now) : NULL;
}

/* False if its owner is absent, and it is not part of a plan for all of that owner. Then such a
 * plan takes its place. */
static bool case_has_owner(const Slice *slice, Case *each)
{
    Entry *entry = &each->item.entry;
    const Suspect *suspect = &each->slot->suspect;
    entry->may_create = entry->absent && suspect->may_create && !each->key_was_seen;
    if (entry->needs_all && entry->may_create && owners_part_was_left(slice->owners, entry))
        entry->problem = "other members of its key were left, and a key is not made in part";
    if (!entry->needs_all || entry->may_create || entry->have == entry->want || entry->problem ||
        !slice->host->writes)
        return true;
    if (!owners_request(slice->owners, entry, suspect->origin)) {
        case_leave(slice, each, "its key keeps vanishing");
        return false;
    }
    /* A key that our own removal has just emptied comes back at once. */
    entry->may_create = suspect->state == SUSPECT_WRITTEN && suspect->want < suspect->have;
    if (!entry->may_create) {
        *drift_count(slice->host, suspect) -= suspect->counted;
        each->decision.action = ACTION_FINISH;
    }
    return entry->may_create;
}

/* Takes in an observation. Afterwards only a write may remain to be done. */
static void case_step(const Slice *slice, Case *each)
{
    Host *host = slice->host;
    Slot *slot = each->slot;
    Entry *entry = &each->item.entry;
    Suspect *suspect = &slot->suspect;
    each->decision = (Decision){.action = ACTION_LOOK_AGAIN};
    if (each->item.unanswered)
        return;
    each->seen =
        (Observation){each->item.locked, entry->have, entry->want, entry->version, false, 0, 0};
    /* A lock is often gone in a moment; the guard does not wait for longer. */
    suspect->unconfirmed &= each->item.locked && suspect->state != SUSPECT_UNREADABLE;
    if (!each->item.locked) {
        if (suspect->unchecked)
            host->tallies[suspect->target].checked += entry_size(entry);
        suspect->unchecked = false;
        each->met_by_truth = suspect->have != suspect->want && entry->have == suspect->have &&
                             entry->have == entry->want;
        case_compare_members(each);
        if (!case_has_owner(slice, each))
            return;
    }
    each->decision = suspect_step(suspect, &slot->log, &each->seen, &slice->rules[suspect->target]);
    entry->want = entry->have + each->decision.amount;
    entry->slack = each->decision.slack;
    case_conclude(slice, each);
}

static void slice_track_keys(const Slice *slice, const Batch *batch, bool before)
{
    for (size_t i = 0; i < batch->count; i++) {
        Case *each = case_of(batch->entries[i]);
        const Entry *entry = &each->item.entry;
        if (!each->slot || !each->slot->suspect.may_create)
            continue;
        if (!before && (entry->made || (item_was_read(&each->item) && !entry->absent)))
            owners_mark_seen(slice->owners, entry);
        if (before || entry->made)
            each->key_was_seen = owners_was_seen(slice->owners, entry);
    }
}

/* What was seen together comes due together. */
static void slice_observed(Slice *slice, const Batch *batch)
{
    double now = slice->host->ops->now(slice->host);
    for (size_t i = 0; i < host_targets(slice->host); i++)
        slice->rules[i].now = now;
    slice_track_keys(slice, batch, false);
}

static void case_after_write(const Slice *slice, Case *each)
{
    const Item *item = &each->item;
    Slot *slot = each->slot;
    bool sent = item->entry.made || item->doubtful;
    if (sent) {
        suspect_wrote(&slot->suspect, &slot->log, &each->seen, item->write.want - item->write.have,
                      item->entry.made);
        each->image_before = item->write.image.data ? item->write.image : bytes_of("");
    }
    case_step(slice, each);
    Action *action = &each->decision.action;
    bool still_wanted = *action == ACTION_CORRECT || *action == ACTION_TAKE_BACK;
    /* The application may have got in first, and made it a duplicate. */
    if (item->write.problem && (still_wanted || (item->unanswered && *action != ACTION_FINISH))) {
        each->futile = true;
        case_leave(slice, each, item->write.problem);
    } else if (!sent && still_wanted) {
        *action = suspect_met_lock(&slot->suspect, &slot->log, &slice->rules[slot->suspect.target]);
        case_conclude(slice, each);
    }
}

static bool slice_write(Slice *slice, Connections *connections, const Batch *batch, GError **error)
{
    bool ok = apply_changes(slice->host, connections, batch, items_observe,
                            later_look_time(slice->host), error);
    slice_observed(slice, batch);
    for (size_t i = 0; i < batch->count; i++)
        case_after_write(slice, case_of(batch->entries[i]));
    return ok;
}

static bool is_correction(const Case *each)
{
    return each->decision.action == ACTION_CORRECT;
}

static bool slice_correct(Slice *slice, Connections *connections, GError **error)
{
    Host *host = slice->host;
    Batch batch = slice_choose(slice, is_correction);
    g_autofree Entry **entries = batch.entries;
    Plan changes = {};
    size_t chosen = batch.count;
    batch.count = 0;
    for (size_t i = 0; i < chosen; i++) {
        Entry *entry = entries[i];
        if (!case_of(entry)->may_correct)
            continue;
        case_confirm(host, case_of(entry));
        if (!host->writes) {
            case_finish(slice, case_of(entry));
        } else if (entry->problem) {
            case_leave(slice, case_of(entry), entry->problem);
        } else {
            plan_count(&changes, entry->target, entry->have, entry->want, 1);
            case_of(entry)->charged = case_of(entry)->slot->suspect.charged;
            entries[batch.count++] = entry;
        }
    }
    if (batch.count == 0)
        return true;
    if (!recent_writes_learn(slice->recent, host, &batch, error) ||
        !guard_charge(host, connections, &changes, error))
        return false;
    bool ok = slice_write(slice, connections, &batch, error);
    for (size_t i = 0; i < batch.count; i++) {
        const Item *item = item_of(entries[i]);
        if ((item->entry.made || item->doubtful) && !case_of(entries[i])->charged)
            plan_count(&slice->written, item->entry.target, item->write.have, item->write.want, 1);
    }
    return guard_refund(host, &changes, &slice->written, ok ? error : NULL) && ok;
}

/* Where nothing but our write is in the way, the pair gets back exactly what it had. */
static bool is_exact_taking_back(const Case *each)
{
    return each->decision.action == ACTION_TAKE_BACK && each->image_before.data &&
           each->item.entry.have == each->slot->suspect.want &&
           each->item.entry.want == each->slot->suspect.have;
}

static bool is_taking_back(const Case *each)
{
    return each->decision.action == ACTION_TAKE_BACK && !is_exact_taking_back(each);
}

/* Such as a new row that is not live, in a table without transactions. */
static bool is_debris(const Case *each)
{
    return each->decision.action == ACTION_NO_EFFECT && each->image_before.data &&
           each->slot->suspect.writes == 1 &&
           !bytes_equal(each->item.entry.image, each->image_before);
}

/* These put right what we did, so they need neither the guard nor a wait. */
static bool slice_take_back(Slice *slice, Connections *connections, CaseChoice choice,
                            size_t *count, GError **error)
{
    Batch batch = slice_choose(slice, choice);
    g_autofree Entry **entries = batch.entries;
    for (size_t i = 0; i < batch.count; i++)
        entries[i]->wanted_image =
            choice == is_taking_back ? (Bytes){} : case_of(entries[i])->image_before;
    *count += batch.count;
    return choice == is_debris
               ? apply_changes(slice->host, connections, &batch, items_observe, 0, error)
               : slice_write(slice, connections, &batch, error);
}

static bool slice_act(Slice *slice, Connections *connections, GError **error)
{
    bool ok = slice_correct(slice, connections, error);
    for (size_t count = slice->writes; ok && count > 0;) {
        count = 0;
        ok = slice_take_back(slice, connections, is_exact_taking_back, &count, error) &&
             slice_take_back(slice, connections, is_taking_back, &count, error);
    }
    return ok &&
           (!slice->writes || slice_take_back(slice, connections, is_debris, &(size_t){}, error));
}

static bool slice_work(Slice *slice, Connections *connections, GError **error)
{
    Batch all = slice_choose(slice, NULL);
    g_autofree Entry **entries = all.entries;
    slice_track_keys(slice, &all, true);
    bool ok = items_observe(slice->host, connections, &all, error);
    slice_observed(slice, &all);
    for (size_t i = 0; i < all.count; i++)
        if (case_of(entries[i])->slot)
            case_step(slice, case_of(entries[i]));
    ok = ok && slice_act(slice, connections, error);
    for (size_t i = 0; i < all.count; i++) {
        Case *each = case_of(entries[i]);
        if (!each->slot || each->decision.action != ACTION_NO_EFFECT)
            continue;
        each->futile = true;
        case_leave(slice, each,
                   "it stays wrong after a write; does a trigger reverse it, or would a new "
                   "row not be live by `where`?");
    }
    return ok;
}

bool slice_perform(Slice *slice, Connections *connections, GError **error)
{
    Host *host = slice->host;
    g_autoptr(GError) cause = NULL;
    if (!host->ops->begin(host, connections, slice->writes, &cause))
        return host_bear(host, &cause, error);
    if (slice->writes && !host->ops->begin_turn(host, connections, &cause)) {
        if (!host->endless || !error_is(cause, ERROR_REFUSED))
            return host_bear(host, &cause, error);
        slice->obstacle = g_steal_pointer(&cause);
        return true;
    }
    slice->began = host->ops->now(host);
    if (slice_work(slice, connections, &cause))
        host_answered(host, NULL);
    if (slice->writes && !host->ops->end_turn(host, error))
        return false;
    /* The guard's hold, which the next judgement finds too. */
    if (host->endless && error_is(cause, ERROR_GUARD))
        return true;
    return !cause || host_bear(host, &cause, error);
}
