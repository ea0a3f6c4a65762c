#include "run/gather.h"

#include "engine/change.h"
#include "run/memory.h"
#include "store/state/retries.h"
#include "truth/lookup.h"
#include "truth/overview.h"

/* What follows NAME=, if `typed` begins so with the entity's name; otherwise NULL. */
static const char *after_name(const Entity *entity, const char *typed)
{
    size_t length = strlen(entity->name);
    return g_ascii_strncasecmp(typed, entity->name, length) == 0 && typed[length] == '='
               ? typed + length + 1
               : NULL;
}

bool gather_find_in(Job *job, const Entity *entity, const char *typed, bool any, User *user,
                    GError **error)
{
    const GPtrArray *entities = job->host.schema->entities;
    const char *own = after_name(entity, typed);
    bool meant = own || any || entity->acts || entities->len == 1;
    for (size_t i = 0; !own && i < entities->len; i++)
        meant &= !after_name(entities->pdata[i], typed);
    *user = NO_USER;
    g_autoptr(GString) storage = g_string_new(NULL);
    Id id;
    return !meant || (id_from_typed(entity->kind, own ? own : typed, storage, &id, error) &&
                      truth_find_user(&job->lead, entity, id, user, error));
}

bool gather_find_users(Job *job, const char *typed, GArray *users, GError **error)
{
    const GPtrArray *entities = job->host.schema->entities;
    g_autoptr(GError) unfit = NULL;
    g_autoptr(GString) names = g_string_new(NULL);
    guint before = users->len;
    for (size_t i = 0; i < entities->len; i++) {
        const Entity *entity = entities->pdata[i];
        g_autoptr(GError) cause = NULL;
        User user;
        g_string_append_printf(names, "%s%s=", i ? ", " : "", entity->name);
        if (!gather_find_in(job, entity, typed, false, &user, &cause) &&
            !error_is(cause, ERROR_CONFIG))
            return fail_with(error, &cause);
        if (user != NO_USER)
            g_array_append_val(users, user);
        unfit = unfit ? unfit : g_steal_pointer(&cause);
    }
    if (users->len > before)
        return true;
    if (entities->len == 1)
        return fail_with(error, &unfit);
    return fail(error, ERROR_CONFIG, "%s; to say whose id it is, begin it with one of: %s",
                unfit ? unfit->message : "each end of the relations is an [entity]", names->str);
}

bool gather_entry(const Gathering *gathering, const Target *target, Pair pair, GError **error)
{
    Suspect suspect = gathering->model;
    suspect.target = (uint8_t)target->index;
    suspect.pair = target_entry_key(target, pair);
    suspect.may_create &= target->keyed;
    if (gathering->job->host.tallies[target->index].failed || pair.owner == NO_USER ||
        (target_relation(target)->by_rows &&
         id_is_nobody(ids_get(target->schema->ids, pair.owner))))
        return true;
    return gathering->sink ? gathering->sink(gathering->data, &suspect, error)
                           : engine_add(gathering->job->engine, &suspect, 1, error);
}

/* In each of `targets` (as bits) that has such pairs. One that has a single entry for both ways
 * gets that with the `first`. */
static bool gather_one_way(const Gathering *gathering, uint64_t targets, Pair pair, bool first,
                           GError **error)
{
    for (size_t i = 0; i < host_targets(&gathering->job->host); i++) {
        const Target *target = job_target(gathering->job, i);
        bool wanted = targets >> i & 1 &&
                      (target->shape == SHAPE_PAIRS || (target->shape == SHAPE_UNORDERED && first));
        if (wanted && target_takes_owner(target, pair.owner) &&
            !gather_entry(gathering, target, pair, error))
            return false;
    }
    return true;
}

/* A bit for each target of `relation`; of any, if that is NULL. */
static uint64_t targets_of(const Job *job, const Relation *relation)
{
    uint64_t targets = 0;
    for (size_t i = 0; i < host_targets(&job->host); i++)
        targets |= (uint64_t)(!relation || target_relation(job_target(job, i)) == relation) << i;
    return targets;
}

bool gather_pair(const Gathering *gathering, const Relation *relation, Pair pair, GError **error)
{
    uint64_t targets = targets_of(gathering->job, relation);
    return gather_one_way(gathering, targets, pair, true, error) &&
           (pair.owner == pair.member ||
            gather_one_way(gathering, targets, pair_reversed(pair), false, error));
}

bool gather_counters(const Gathering *gathering, const Relation *relation, User user,
                     GError **error)
{
    uint64_t targets = targets_of(gathering->job, relation);
    for (size_t i = 0; i < host_targets(&gathering->job->host); i++) {
        const Target *target = job_target(gathering->job, i);
        if (targets >> i & 1 && target->shape == SHAPE_COUNT && target_takes_owner(target, user) &&
            !gather_entry(gathering, target, (Pair){user, NO_USER}, error))
            return false;
    }
    return true;
}

bool gather_counters_of_follow(const Gathering *gathering, const Relation *relation, Pair follow,
                               GError **error)
{
    for (size_t i = 0; i < host_targets(&gathering->job->host); i++) {
        const Target *target = job_target(gathering->job, i);
        Pair entries[2];
        bool counts = target->shape == SHAPE_COUNT && target_relation(target) == relation;
        for (size_t count = counts ? target_entries_of(target, follow, entries) : 0; count-- > 0;)
            if (!gather_entry(gathering, target, entries[count], error))
                return false;
    }
    return true;
}

/* The bits of each user's byte. */
enum { MET = 1, COUNTED = 2, NAMED = 4, CHOSEN = 8 };

/* Those at the other end of one user's pairs in one relation. */
typedef struct {
    Ids *ids;
    const Relation *relation;
    User user;
    GByteArray *marks;
    GArray *met;    /* of User */
    GArray *unsure; /* of Pair: neither end is spelt as the user is, so far as is known */
    uint8_t mark;   /* for those that are met now: CHOSEN once the caches are being asked */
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
    *mark |= MET | around->mark;
}

static bool meet_in_targets(Job *job, Neighbourhood *around, bool remote, GError **error)
{
    around->mark = remote ? CHOSEN : 0;
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        Target *target = job_target(job, i);
        g_autoptr(GError) cause = NULL;
        if (!target->kind->gather || target_relation(target) != around->relation ||
            job->host.tallies[i].failed || target->remote != remote ||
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
    const PairTable *follow = around->relation->rows;
    /* Without the index, a user's followers cost a scan, and are no friends unless followed. */
    bool followers = follow->member_index != NULL, others = false;
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        const Target *target = job_target(job, i);
        if (target_relation(target) != around->relation)
            continue;
        followers |= target->meaning.holds != HOLDS_FRIENDS;
        others |= target->shape != SHAPE_COUNT || entity_has(target_members(target), around->user);
    }
    if (!others)
        return true;
    followers &= entity_has(follow->members, around->user);
    g_autoptr(GArray) user = pairs_new();
    pairs_add(user, (Pair){around->user, NO_USER});
    /* Tables come first, since a cache asks whether they know the user. The watch asks the caches
     * on another thread. */
    if ((entity_has(follow->owners, around->user) &&
         !lookup_visit(follow, &job->lead, LOOKUP_OWNERS, user, meet, around, error)) ||
        (followers &&
         !lookup_visit(follow, &job->lead, LOOKUP_MEMBERS, user, meet, around, error)) ||
        !meet_in_targets(job, around, false, error) ||
        (!job->host.endless && !meet_in_targets(job, around, true, error)) ||
        !connections_join_spellings(&job->lead, error))
        return false;
    /* Spellings have been joined since some of them were met. */
    GArray *pairs = around->unsure;
    for (size_t i = 0; pair_table_is_collated(follow) && i < around->met->len; i++) {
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
    return counted || gather_counters(gathering, around->relation, user, error);
}

/* A pair between two of the named users is gathered from each end as its owner. */
static bool gather_neighbourhood(const Gathering *gathering, Neighbourhood *around,
                                 PairMap *between, GError **error)
{
    Gathering own = *gathering;
    own.model.may_create = true;
    uint64_t targets = targets_of(gathering->job, around->relation), capped = 0;
    /* Each look at a set with a limit ranks all its owner's rows, so it gets only the pairs that
     * its own `gather` found. */
    for (size_t i = 0; i < host_targets(&gathering->job->host); i++)
        capped |= (uint64_t)(job_target(gathering->job, i)->limit > 0) << i;
    for (size_t i = 0; i < around->met->len * 2; i++) {
        bool outward = i < around->met->len;
        User other = g_array_index(around->met, User, i % around->met->len);
        uint8_t *mark = user_mark(&around->marks, other);
        bool named = *mark & NAMED;
        uint64_t asked = outward && !(*mark & CHOSEN) ? targets & ~capped : targets;
        *mark &= (uint8_t)~(MET | CHOSEN);
        Pair pair = outward ? (Pair){around->user, other} : (Pair){other, around->user};
        if (ids_canonical(around->ids, other) != other ||
            (named && (*pair_map_at(between, pair))++ > 0))
            continue;
        if (!gather_one_way(outward || named ? &own : gathering, asked, pair, outward, error) ||
            !gather_counters_once(gathering, around, other, error))
            return false;
    }
    return gather_counters_once(gathering, around, around->user, error);
}

bool gather_users_in(const Gathering *gathering, const Relation *relation, const User *users,
                     size_t count, GError **error)
{
    Job *job = gathering->job;
    g_autoptr(GArray) met = g_array_new(FALSE, FALSE, sizeof(User));
    g_autoptr(GArray) unsure = pairs_new();
    g_autoptr(PairMap) between = pair_map_new(0);
    Neighbourhood around = {
        .ids = job->host.schema->ids, .relation = relation, .met = met, .unsure = unsure};
    for (size_t i = 0; i < count; i++)
        *user_mark(&around.marks, users[i]) = NAMED;
    bool ok = connections_db(&job->lead, error) != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        around.user = users[i];
        around.mark = 0;
        g_array_set_size(met, 0);
        ok = (!entity_has(relation->from, users[i]) && !entity_has(relation->to, users[i])) ||
             (*pair_map_at(between, (Pair){users[i], NO_USER}))++ > 0 ||
             (meet_all(job, &around, error) &&
              gather_neighbourhood(gathering, &around, between, error));
    }
    g_clear_pointer(&around.marks, g_byte_array_unref);
    return ok;
}

bool gather_users(const Gathering *gathering, const User *users, size_t count, GError **error)
{
    const Schema *schema = gathering->job->host.schema;
    for (size_t i = 0; i < schema->relations->len; i++)
        if (!gather_users_in(gathering, schema_relation_at(schema, i), users, count, error))
            return false;
    return true;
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
    if (target && change_unpack_pair(packed, target, &pair))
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
