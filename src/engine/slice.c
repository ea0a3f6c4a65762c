/* One slice of suspects: observe, settle, write, look again. */
#include <inttypes.h>

#include "base/thread.h"
#include "engine/converge_private.h"
#include "engine/item.h"
#include "run/report.h"
#include "run/retry.h"

enum { MOST_WRITES = 4, MOST_FAILURES_A_WORKER = 3 };

typedef struct {
    Item item; /* first, like the entry in it */
    Suspect suspect;
    bool due, finished;
    bool key_was_seen;
} Case;

typedef struct {
    Converge *converge;
    Job *job;
    Connections *connections;
    Case *cases;
    size_t count;
    Batch observed, glanced, changes;
} Work;

static Case *case_of(Entry *entry)
{
    return (Case *)entry;
}

static void batch_add(Batch *batch, Case *each)
{
    batch->entries[batch->count++] = &each->item.entry;
}

static int32_t narrow(int64_t value)
{
    return (int32_t)CLAMP(value, -1, INT32_MAX);
}

void suspect_leave(Converge *converge, const Suspect *suspect, const char *why)
{
    Job *job = converge->job;
    Target *target = job_target(job, suspect->target);
    job->tallies[suspect->target].left += MAX(suspect->counted, 1);
    retry_later(job, target, suspect->pair);
    if (target->shape == SHAPE_COUNT) {
        WITH_LOCK(&converge->mutex);
        *converge_key(converge, target->index, suspect->pair.owner) |= COUNTER_LEFT;
    }
    if (!why)
        return;
    g_autofree char *pair = item_describe(&(Entry){.target = target, .pair = suspect->pair});
    notes_add(job->schema->notes, target->section->name, NULL, "left %s: %s", pair, why);
}

static void case_leave(const Work *work, Case *each, const char *why)
{
    suspect_leave(work->converge, &each->suspect, why);
    each->finished = true;
}

static void case_list(Job *job, const Entry *entry)
{
    Ids *ids = job->schema->ids;
    const char *name = entry->target->section->name;
    const char *kind = entry->want < entry->have ? "extra" : "missing";
    bool counter = entry->target->shape == SHAPE_COUNT;
    g_autofree char *owner = ids_display(ids, entry->pair.owner);
    g_autofree char *member =
        counter ? g_strdup_printf("%" PRId64 "->%" PRId64, entry->have, entry->want)
                : ids_display(ids, entry->pair.member);
    WITH_LOCK(&job->mutex);
    for (uint64_t i = change_amount(entry->target, entry->have, entry->want); i > 0; i--) {
        if (!job->request->list_json) {
            fprintf(job->request->list, "%s\t%s\t%s\t%s\n", name, kind, owner, member);
            continue;
        }
        g_autoptr(json_t) difference =
            json_pack("{ss ss ss ss* sI sI}", "target", name, "kind", kind, "owner", owner,
                      "member", counter ? NULL : member, "have", (json_int_t)entry->have, "want",
                      (json_int_t)entry->want);
        fputs(job->listed++ ? ", " : "", job->request->list);
        json_dumpf(difference, job->request->list, 0);
    }
}

static _Atomic uint64_t *suspect_count(Job *job, const Suspect *suspect)
{
    Tally *tally = &job->tallies[suspect->target];
    return suspect->flags & SUSPECT_EXTRA ? &tally->extra : &tally->missing;
}

static void case_confirm(Job *job, Case *each)
{
    const Entry *entry = &each->item.entry;
    Suspect *suspect = &each->suspect;
    if (suspect->counted)
        return;
    suspect->counted = (uint32_t)change_amount(entry->target, entry->have, entry->want);
    suspect->flags |= entry->want < entry->have ? SUSPECT_EXTRA : 0;
    *suspect_count(job, suspect) += suspect->counted;
    if (job->request->list)
        case_list(job, entry);
}

static void case_finish(const Work *work, Case *each)
{
    Converge *converge = work->converge;
    if (job_writes(work->job))
        work->job->tallies[each->suspect.target].fixed += each->suspect.counted;
    if (converge->healed && (each->suspect.flags & SUSPECT_WRITTEN))
        converge->healed(&each->suspect, converge->healed_data);
    each->finished = true;
}

/* The key is absent, and this suspect is not part of a plan for all of it. */
static void case_gather_key(const Work *work, Case *each)
{
    Converge *converge = work->converge;
    const Suspect *suspect = &each->suspect;
    pthread_mutex_lock(&converge->mutex);
    bool may = *converge_key(converge, suspect->target, suspect->pair.owner) / KEY_GATHERED <
               MOST_GATHERINGS;
    if (may)
        pairs_add(converge->to_gather, (Pair){suspect->pair.owner, suspect->target});
    pthread_mutex_unlock(&converge->mutex);
    if (may)
        *suspect_count(work->job, suspect) -= suspect->counted;
    else
        case_leave(work, each, "its key keeps vanishing");
    each->finished = true;
}

/* Takes in an observation. True if it shows the same difference as the last one. */
static bool case_judge(const Work *work, Case *each)
{
    Entry *entry = &each->item.entry;
    Suspect *suspect = &each->suspect;
    bool was_sighted = suspect->flags & SUSPECT_DIFFERS;
    if (each->item.unseen) {
        suspect->flags = (uint8_t)((suspect->flags & ~SUSPECT_DIFFERS) | SUSPECT_UNREADABLE);
        work->converge->stuck = true;
        return false;
    }
    if (suspect->flags & SUSPECT_UNCHECKED)
        work->job->tallies[suspect->target].checked +=
            entry->target->shape == SHAPE_COUNT ? !entry->absent : (uint64_t)entry->have;
    suspect->flags &= (uint8_t) ~(SUSPECT_UNCHECKED | SUSPECT_UNREADABLE);
    if (entry->have == entry->want) {
        case_finish(work, each);
        return false;
    }
    entry->may_create =
        entry->absent && (suspect->flags & SUSPECT_MAY_CREATE_KEY) && !each->key_was_seen;
    if (entry->absent && !entry->may_create && !entry->problem && job_writes(work->job)) {
        case_gather_key(work, each);
        return false;
    }
    if (was_sighted && suspect->have == narrow(entry->have) && suspect->want == narrow(entry->want))
        return true;
    suspect->flags |= SUSPECT_DIFFERS;
    suspect->have = narrow(entry->have);
    suspect->want = narrow(entry->want);
    suspect->since = suspect_clock();
    return false;
}

/* Once a key has been seen, its absence means that it expired, and a part must not bring it back.
 */
static void work_track_keys(const Work *work, const Batch *batch, bool before)
{
    WITH_LOCK(&work->converge->mutex);
    for (size_t i = 0; i < batch->count; i++) {
        Case *each = case_of(batch->entries[i]);
        const Entry *entry = &each->item.entry;
        if (!(each->suspect.flags & SUSPECT_MAY_CREATE_KEY))
            continue;
        uint8_t *key = converge_key(work->converge, each->suspect.target, entry->pair.owner);
        if (before)
            each->key_was_seen = *key & KEY_SEEN;
        else if (entry->made || (!each->item.unseen && !entry->absent))
            *key |= KEY_SEEN;
    }
}

static bool work_observe(const Work *work, const Batch *batch, GError **error)
{
    work_track_keys(work, batch, true);
    bool ok = items_observe(work->job, work->connections, batch, error);
    work_track_keys(work, batch, false);
    return ok;
}

static bool work_glance(const Work *work, GError **error)
{
    bool ok = items_reread_target(work->job, work->connections, &work->glanced, error);
    for (size_t i = 0; i < work->glanced.count; i++) {
        Case *each = case_of(work->glanced.entries[i]);
        if (!each->item.unseen && narrow(each->item.entry.have) != each->suspect.have)
            each->suspect.flags &= (uint8_t)~SUSPECT_DIFFERS;
    }
    return ok;
}

static void work_choose_changes(Work *work)
{
    for (size_t i = 0; i < work->observed.count; i++) {
        Case *each = case_of(work->observed.entries[i]);
        const Entry *entry = &each->item.entry;
        if (!case_judge(work, each) || !each->due)
            continue;
        case_confirm(work->job, each);
        if (!job_writes(work->job))
            case_finish(work, each);
        else if (entry->problem || each->suspect.writes >= MOST_WRITES)
            case_leave(work, each,
                       entry->problem ? entry->problem : "it stays wrong after a write");
        else
            batch_add(&work->changes, each);
    }
}

static void work_judge_changes(const Work *work, const char **problems)
{
    for (size_t i = 0; i < work->changes.count; i++) {
        Case *each = case_of(work->changes.entries[i]);
        if (each->item.entry.made || each->item.doubtful) {
            each->suspect.flags |= SUSPECT_WRITTEN;
            each->suspect.writes++;
        }
        /* Whatever is wrong now must settle afresh. */
        each->suspect.flags &= (uint8_t)~SUSPECT_DIFFERS;
        case_judge(work, each);
        if (each->finished)
            continue;
        work->converge->stuck = true;
        if (problems[i] && !each->item.unseen)
            case_leave(work, each, problems[i]);
    }
}

static bool work_change(const Work *work, GError **error)
{
    const Batch *changes = &work->changes;
    Receipt receipt = {0};
    g_autoptr(GError) failure = NULL;
    if (guard_draw(work->job, work->connections, changes, &failure))
        items_change(work->job, work->connections, changes, &receipt, &failure);
    guard_refund(work->job, changes);
    if (!receipt.journalled)
        return fail_with(error, &failure);

    g_autofree int64_t *intended = g_new0(int64_t, changes->count);
    g_autofree const char **problems = g_new0(const char *, changes->count);
    for (size_t i = 0; i < changes->count; i++) {
        intended[i] = changes->entries[i]->want;
        problems[i] = changes->entries[i]->problem;
    }
    /* Also after a failure: what was written must be looked at. */
    work_observe(work, changes, failure ? NULL : &failure);
    items_record(work->job, changes, &receipt, intended, failure ? NULL : &failure);
    work_judge_changes(work, problems);
    return !failure || fail_with(error, &failure);
}

static bool work_perform(Work *work, GError **error)
{
    if (work->observed.count + work->glanced.count == 0)
        return true;
    if (!connections_db(work->connections, error) || !work_glance(work, error))
        return false;
    bool ok = work_observe(work, &work->observed, error);
    work_choose_changes(work);
    return ok && (work->changes.count == 0 || work_change(work, error));
}

/* Sorts the cases by what this sweep does with them, and returns how many may be written. */
static size_t work_sort(Work *work)
{
    const Sweep *sweep = &work->converge->sweep;
    uint32_t now = suspect_clock();
    size_t due = 0;
    for (size_t i = 0; i < work->count; i++) {
        Case *each = &work->cases[i];
        const Suspect *suspect = &each->suspect;
        const Target *target = each->item.entry.target;
        bool sighted = suspect->flags & SUSPECT_DIFFERS;
        each->due = sweep->acts && sighted &&
                    suspect_age(now, suspect->since) >= converge_settle(work->converge, target);
        due += each->due;
        if (work->job->tallies[suspect->target].failed)
            case_leave(work, each, NULL);
        else if (suspect_age(now, suspect->origin) > sweep->patience)
            case_leave(work, each, "it was locked, or kept changing");
        else if (each->due || !sighted || sweep->observes_all)
            batch_add(&work->observed, each);
        else if (sweep->glances && (!target->source || target->source->pair_index))
            batch_add(&work->glanced, each);
    }
    return job_writes(work->job) ? due : 0;
}

static void work_fill(Work *work, const GArray *suspects)
{
    for (size_t index = 0; index < work->job->schema->targets->len; index++) {
        for (size_t i = 0; i < suspects->len; i++) {
            const Suspect *suspect = &g_array_index(suspects, Suspect, i);
            if (suspect->target != index)
                continue;
            Case *each = &work->cases[work->count++];
            each->suspect = *suspect;
            each->item.was_unseen = suspect->flags & SUSPECT_UNREADABLE;
            each->item.entry = (Entry){.target = job_target(work->job, index),
                                       .pair = suspect->pair,
                                       .crowded = suspect->flags & SUSPECT_CROWDED,
                                       .least = (uint32_t)suspect->want,
                                       .most = (uint32_t)suspect->want};
        }
    }
}

/* A connection that breaks now and then only costs its slice a turn. */
static bool work_absorb(const Work *work, GError **cause, GError **error)
{
    Converge *converge = work->converge;
    bool may_pass = error_is(*cause, ERROR_CONNECTION) || error_is(*cause, ERROR_CONFLICT);
    if (!may_pass ||
        ++converge->failures > MOST_FAILURES_A_WORKER * pool_size(work->job->context.pool))
        return fail_with(error, cause);
    converge->troubled = true;
    return control_wait(work->job->control, 0.05, error);
}

/* Until a table was repaired, the application may have filled a cache from its wrong rows, and the
 * scan cannot have seen that. So what is healed in a table becomes suspect in such caches. */
static void work_suspect_copies(const Work *work, const Target *cache, GArray *suspects)
{
    g_autoptr(PairMap) taken = pair_map_new(0);
    for (size_t i = 0; i < work->count; i++)
        if (work->cases[i].suspect.target == cache->index)
            *pair_map_at(taken, work->cases[i].suspect.pair) = 1;
    uint32_t now = suspect_clock();
    for (size_t i = 0; i < work->count; i++) {
        const Case *each = &work->cases[i];
        const Target *table = each->item.entry.target;
        if (!each->finished || !(each->suspect.flags & SUSPECT_WRITTEN) || !table->source ||
            table->shape == SHAPE_COUNT || table->section->holds != cache->section->holds)
            continue;
        const Pair pairs[] = {each->suspect.pair, pair_reversed(each->suspect.pair)};
        for (size_t way = 0; way < (table->shape == SHAPE_UNORDERED ? 2U : 1U); way++)
            if ((*pair_map_at(taken, pairs[way]))++ == 0)
                g_array_append_vals(suspects, (Suspect[]){suspect_new(cache, pairs[way], 0, now)},
                                    1);
    }
}

/* A trigger on a table may keep the counter, and then our own writes move it. */
static void work_mark_counters(const Work *work, const Target *counter)
{
    WITH_LOCK(&work->converge->mutex);
    for (size_t i = 0; i < work->changes.count; i++) {
        const Entry *entry = work->changes.entries[i];
        if (!entry->target->source || entry->target->shape == SHAPE_COUNT)
            continue;
        *converge_key(work->converge, counter->index, entry->pair.owner) |= COUNTER_TOUCHED;
        *converge_key(work->converge, counter->index, entry->pair.member) |= COUNTER_TOUCHED;
    }
}

static bool work_keep_unfinished(const Work *work, GError **error)
{
    g_autoptr(GArray) kept = suspects_new();
    for (size_t i = 0; i < work->count; i++)
        if (!work->cases[i].finished)
            g_array_append_val(kept, work->cases[i].suspect);
    control_advance(work->job->control, work->count - kept->len);
    for (size_t i = 0; work->changes.count > 0 && i < work->job->schema->targets->len; i++) {
        const Target *target = job_target(work->job, i);
        if (target->keyed && target->mode != MODE_MIRROR && !work->job->tallies[i].failed)
            work_suspect_copies(work, target, kept);
        if (target->shape == SHAPE_COUNT)
            work_mark_counters(work, target);
    }
    if (job_is_troubled(work->job))
        work->converge->troubled = true;
    return converge_add(work->converge, kept, error);
}

bool slice_converge(Converge *converge, Connections *connections, const GArray *suspects,
                    GError **error)
{
    Job *job = converge->job;
    size_t count = suspects->len;
    g_autofree Case *cases = g_new0(Case, count);
    g_autofree Entry **entries = g_new(Entry *, count * 3);
    g_autoptr(GStringChunk) storage = g_string_chunk_new(65536);
    Work work = {converge,
                 job,
                 connections,
                 cases,
                 0,
                 .observed = {entries, 0, storage},
                 .glanced = {entries + count, 0, storage},
                 .changes = {entries + count * 2, 0, storage}};
    work_fill(&work, suspects);
    size_t writes = work_sort(&work);
    g_autoptr(GError) cause = NULL;
    if (throttle_wait_to_write(job->throttle, writes, &cause)) {
        if (writes)
            lease_begin_turn(job->lease, job);
        if (work_perform(&work, &cause) && work.observed.count > 0)
            converge->failures = 0;
        if (writes)
            lease_end_turn(job->lease);
    }
    return work_keep_unfinished(&work, error) && (!cause || work_absorb(&work, &cause, error));
}
