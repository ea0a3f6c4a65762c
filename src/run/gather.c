#include "run/gather.h"

#include "engine/change.h"
#include "run/memory.h"
#include "store/state/retries.h"
#include "truth/lookup.h"
#include "truth/overview.h"

bool gather_find_user(Job *job, const char *typed, User *user, GError **error)
{
    g_autoptr(GString) storage = g_string_new(NULL);
    Id id;
    return id_from_typed(job->host.schema->follow->kind, typed, storage, &id, error) &&
           truth_find_user(&job->lead, id, user, error);
}

bool gather_entry(const Gathering *gathering, const Target *target, Pair pair, GError **error)
{
    Suspect suspect = gathering->model;
    suspect.target = (uint8_t)target->index;
    suspect.pair = target_entry_key(target, pair);
    suspect.may_create &= target->keyed;
    if (gathering->job->host.tallies[target->index].failed)
        return true;
    return gathering->sink ? gathering->sink(gathering->data, &suspect, error)
                           : engine_add(gathering->job->engine, &suspect, 1, error);
}

/* In each target of pairs. One that has a single entry for both ways gets that with the `first`. */
static bool gather_one_way(const Gathering *gathering, Pair pair, bool first, GError **error)
{
    for (size_t i = 0; i < host_targets(&gathering->job->host); i++) {
        const Target *target = job_target(gathering->job, i);
        bool wanted = target->shape == SHAPE_PAIRS || (target->shape == SHAPE_UNORDERED && first);
        if (wanted && !gather_entry(gathering, target, pair, error))
            return false;
    }
    return true;
}

bool gather_pair(const Gathering *gathering, Pair pair, GError **error)
{
    return gather_one_way(gathering, pair, true, error) &&
           (pair.owner == pair.member ||
            gather_one_way(gathering, pair_reversed(pair), false, error));
}

bool gather_counters(const Gathering *gathering, User user, GError **error)
{
    for (size_t i = 0; i < host_targets(&gathering->job->host); i++) {
        const Target *target = job_target(gathering->job, i);
        if (target->shape == SHAPE_COUNT &&
            !gather_entry(gathering, target, (Pair){user, NO_USER}, error))
            return false;
    }
    return true;
}

bool gather_counters_of_follow(const Gathering *gathering, Pair follow, GError **error)
{
    for (size_t i = 0; i < host_targets(&gathering->job->host); i++) {
        const Target *target = job_target(gathering->job, i);
        Pair entries[2];
        for (size_t count =
                 target->shape == SHAPE_COUNT ? target_entries_of(target, follow, entries) : 0;
             count-- > 0;)
            if (!gather_entry(gathering, target, entries[count], error))
                return false;
    }
    return true;
}

/* The bits of each user's byte. */
enum { MET = 1, COUNTED = 2, NAMED = 4 };

/* Those at the other end of one user's pairs. */
typedef struct {
    Ids *ids;
    User user;
    GByteArray *marks;
    GArray *met;    /* of User */
    GArray *unsure; /* of Pair: neither end is spelt as the user is, so far as is known */
} Neighbourhood;

static void meet(Pair pair, void *data)
{
    Neighbourhood *around = data;
    pair = pair_canonical(around->ids, pair);
    if (pair.owner != around->user && pair.member != around->user) {
        pairs_add(around->unsure, pair);
        return;
    }
    User other = pair.owner == around->user ? pair.member : pair.owner;
    uint8_t *mark = user_mark(&around->marks, other);
    if (!(*mark & MET))
        g_array_append_val(around->met, other);
    *mark |= MET;
}

static bool meet_in_targets(Job *job, Neighbourhood *around, bool remote, GError **error)
{
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        Target *target = job_target(job, i);
        g_autoptr(GError) cause = NULL;
        if (!target->kind->gather || job->host.tallies[i].failed || target->remote != remote ||
            target->kind->gather(target, &job->lead, around->user, meet, around, &cause))
            continue;
        if (!remote)
            return fail_with(error, &cause);
        host_fail_target(&job->host, target, &cause);
    }
    return true;
}

static bool meet_all(Job *job, Neighbourhood *around, GError **error)
{
    const PairTable *follow = job->host.schema->follow;
    /* Without the index, a user's followers cost a scan, and are no friends unless followed. */
    bool followers = follow->member_index != NULL;
    for (size_t i = 0; i < host_targets(&job->host); i++)
        followers |= job_target(job, i)->meaning.holds != HOLDS_FRIENDS;
    g_autoptr(GArray) user = pairs_new();
    pairs_add(user, (Pair){around->user, NO_USER});
    /* Tables come first, since a cache asks whether they know the user. The watch asks the caches
     * on another thread. */
    if (!lookup_visit(follow, &job->lead, LOOKUP_OWNERS, user, meet, around, error) ||
        (followers &&
         !lookup_visit(follow, &job->lead, LOOKUP_MEMBERS, user, meet, around, error)) ||
        !meet_in_targets(job, around, false, error) ||
        (!job->host.endless && !meet_in_targets(job, around, true, error)) ||
        !connections_join_spellings(&job->lead, error))
        return false;
    /* Spellings have been joined since some of them were met. */
    GArray *pairs = around->unsure;
    for (size_t i = 0; job->host.schema->collation && i < around->met->len; i++) {
        User other = g_array_index(around->met, User, i);
        if (ids_canonical(around->ids, other) != other)
            pairs_add(pairs, (Pair){around->user, other});
    }
    for (size_t i = 0, count = pairs->len; i < count; i++)
        meet(g_array_index(pairs, Pair, i), around);
    g_array_set_size(pairs, 0);
    return memory_check_ids(around->ids, 0, job->memory, error);
}

static bool gather_counters_once(const Gathering *gathering, Neighbourhood *around, User user,
                                 GError **error)
{
    uint8_t *mark = user_mark(&around->marks, user);
    bool counted = *mark & COUNTED;
    *mark |= COUNTED;
    return counted || gather_counters(gathering, user, error);
}

/* A pair between two of the named users is gathered from each end as its owner. */
static bool gather_neighbourhood(const Gathering *gathering, Neighbourhood *around,
                                 PairMap *between, GError **error)
{
    Gathering own = *gathering;
    own.model.may_create = true;
    for (size_t i = 0; i < around->met->len * 2; i++) {
        bool outward = i < around->met->len;
        User other = g_array_index(around->met, User, i % around->met->len);
        uint8_t *mark = user_mark(&around->marks, other);
        bool named = *mark & NAMED;
        *mark &= (uint8_t)~MET;
        Pair pair = outward ? (Pair){around->user, other} : (Pair){other, around->user};
        if (ids_canonical(around->ids, other) != other ||
            (named && (*pair_map_at(between, pair))++ > 0))
            continue;
        if (!gather_one_way(outward || named ? &own : gathering, pair, outward, error) ||
            !gather_counters_once(gathering, around, other, error))
            return false;
    }
    return gather_counters_once(gathering, around, around->user, error);
}

bool gather_users(const Gathering *gathering, const User *users, size_t count, GError **error)
{
    Job *job = gathering->job;
    g_autoptr(GArray) met = g_array_new(FALSE, FALSE, sizeof(User));
    g_autoptr(GArray) unsure = pairs_new();
    g_autoptr(PairMap) between = pair_map_new(0);
    Neighbourhood around = {.ids = job->host.schema->ids, .met = met, .unsure = unsure};
    for (size_t i = 0; i < count; i++)
        *user_mark(&around.marks, users[i]) = NAMED;
    bool ok = connections_db(&job->lead, error) != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        around.user = users[i];
        g_array_set_size(met, 0);
        ok = (*pair_map_at(between, (Pair){users[i], NO_USER}))++ > 0 ||
             (meet_all(job, &around, error) &&
              gather_neighbourhood(gathering, &around, between, error));
    }
    g_clear_pointer(&around.marks, g_byte_array_unref);
    return ok;
}

typedef struct {
    Host *host;
    GArray *pairs[CONFIG_MAX_TARGETS];
} Retries;

static void retry_entry(const Target *target, Pair pair, void *retries)
{
    /* The name may have passed to another kind of target since. */
    if ((pair.member == NO_USER) == (target->shape == SHAPE_COUNT))
        pairs_add(((Retries *)retries)->pairs[target->index], pair);
}

static void retry_packed(const char *name, Bytes packed, void *retries)
{
    Host *host = ((Retries *)retries)->host;
    const Target *target = host_find_target(host, name);
    Pair pair;
    if (target && change_unpack_pair(packed, host->schema->ids, &pair))
        retry_entry(target, pair, retries);
}

bool gather_retries(const Gathering *gathering, GError **error)
{
    Job *job = gathering->job;
    Retries retries = {.host = &job->host};
    for (size_t i = 0; i < host_targets(&job->host); i++)
        retries.pairs[i] = pairs_new();
    bool ok =
        retry_visit_due(job->host.state, job->record.started, retry_packed, &retries, error) &&
        later_look_visit(&job->host, job->record.started, retry_entry, &retries, error) &&
        connections_join_spellings(&job->lead, error);
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        /* The same pair may be queued under two spellings, or either way round. */
        g_autoptr(GArray) pairs = retries.pairs[i];
        for (size_t j = 0; j < pairs->len; j++)
            g_array_index(pairs, Pair, j) =
                target_entry_key(job_target(job, i), g_array_index(pairs, Pair, j));
        pairs_sort_unique(pairs);
        for (size_t j = 0; ok && j < pairs->len; j++) {
            /* Not by gather_entry: those of a target that has failed are to be left, and so kept.
             */
            Suspect suspect = gathering->model;
            suspect.target = (uint8_t)i;
            suspect.pair = g_array_index(pairs, Pair, j);
            ok = engine_add(job->engine, &suspect, 1, error);
        }
    }
    return ok;
}
