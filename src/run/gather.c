#include "run/gather.h"

#include "engine/change.h"
#include "truth/lookup.h"

static bool find_spelling(Job *job, const PairTable *source, const Column *column, Id typed,
                          User *user, GError **error)
{
    g_autoptr(GString) value = g_string_new(NULL);
    if (*user != NO_USER || !column_append_comparand(value, column, typed))
        return true;
    g_autoptr(Rows) rows =
        db_queryf(job->lead.db, error, "SELECT %s FROM %s WHERE %s = %s LIMIT 1", column->quoted,
                  source->table->quoted, column->quoted, value->str);
    Id stored;
    if (rows && rows->count > 0 && id_from_bytes(source->kind, rows_bytes(rows, 0, 0), &stored))
        *user = ids_number_one(job->schema->ids, stored, SEEN_IN_TABLE);
    return rows != NULL;
}

bool gather_find_user(Job *job, const char *typed, User *user, GError **error)
{
    const Schema *schema = job->schema;
    const PairTable *follow = schema->follow;
    g_autoptr(GString) storage = g_string_new(NULL);
    Id id;
    *user = NO_USER;
    if (!id_from_typed(follow->kind, typed, storage, &id, error) ||
        !connections_db(&job->lead, error))
        return false;
    if (follow->kind != ID_INTEGER &&
        !((!schema->users ||
           find_spelling(job, schema->users, schema->users->owner, id, user, error)) &&
          find_spelling(job, follow, follow->owner, id, user, error) &&
          find_spelling(job, follow, follow->member, id, user, error)))
        return false;
    if (*user == NO_USER)
        *user = ids_number_one(schema->ids, id, SEEN_TYPED);
    if (!connections_join_spellings(&job->lead, error))
        return false;
    *user = ids_canonical(schema->ids, *user);
    return true;
}

void gather_pairs(const Job *job, GArray *pairs, const PairMap *whole, GArray *suspects)
{
    for (size_t i = 0, count = pairs->len; i < count; i++) {
        Pair *pair = &g_array_index(pairs, Pair, i);
        *pair = pair_canonical(job->schema->ids, *pair);
        if (pair->member != NO_USER)
            pairs_add(pairs, pair_reversed(*pair));
    }
    pairs_sort_unique(pairs);
    uint32_t now = suspect_clock();
    for (size_t i = 0; i < pairs->len; i++) {
        Pair pair = g_array_index(pairs, Pair, i), alone = {pair.owner, NO_USER};
        bool first = i == 0 || g_array_index(pairs, Pair, i - 1).owner != pair.owner;
        bool all = whole && pair_map_get(whole, alone);
        for (size_t index = 0; index < job->schema->targets->len; index++) {
            const Target *target = job_target(job, index);
            bool counter = target->shape == SHAPE_COUNT;
            bool wanted = counter ? first
                                  : pair.member != NO_USER &&
                                        (target->shape == SHAPE_PAIRS || pair.owner <= pair.member);
            Suspect suspect = suspect_new(
                target, counter ? alone : pair,
                SUSPECT_UNCHECKED | (all && target->keyed ? SUSPECT_MAY_CREATE_KEY : 0), now);
            if (wanted && !job->tallies[index].failed)
                g_array_append_val(suspects, suspect);
        }
    }
}

/* Adds (user, other) for each live follow of the `users`, from them or to them. */
static bool gather_follows(Connections *connections, LookupKind kind, const User *users,
                           size_t count, GArray *pairs, GError **error)
{
    g_autoptr(GArray) list = pairs_new();
    for (size_t i = 0; i < count; i++)
        pairs_add(list, (Pair){users[i], NO_USER});
    g_autoptr(PairMap) asked = pair_map_new(count);
    for (size_t i = 0; i < count; i++)
        *pair_map_at(asked, (Pair){users[i], NO_USER}) = 1;
    g_autoptr(Found) found = found_new();
    if (!lookup_rows(connections->schema->follow, connections, &(Lookup){.kind = kind}, list, found,
                     error))
        return false;
    for (size_t i = 0; i < found->rows->len; i++) {
        const Row *row = &g_array_index(found->rows, Row, i);
        Pair pair = kind == LOOKUP_OWNERS ? row->pair : pair_reversed(row->pair);
        if ((row->state & ROW_LIVE) && pair_map_get(asked, (Pair){pair.owner, NO_USER}))
            pairs_add(pairs, pair);
    }
    return true;
}

/* Tables come first, since a cache asks whether they know the user. */
static bool gather_targets(Job *job, User user, bool tables, GArray *pairs, GError **error)
{
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        Target *target = job_target(job, i);
        if (!target->kind->gather || job->tallies[i].failed || (target->source != NULL) != tables)
            continue;
        g_autoptr(GError) cause = NULL;
        if (target->kind->gather(target, &job->lead, user, pairs, &cause))
            continue;
        if (tables)
            return fail_with(error, &cause);
        job_fail_target(job, target, &cause);
    }
    return true;
}

bool gather_users(Job *job, const User *users, size_t count, GArray *suspects, GError **error)
{
    bool friends_only = true;
    for (size_t i = 0; i < job->schema->targets->len; i++)
        friends_only &= job_target(job, i)->section->holds == HOLDS_FRIENDS;
    g_autoptr(GArray) pairs = pairs_new();
    /* Without the index, a user's followers cost a scan, and are no friends unless followed. */
    bool followers = !friends_only || job->schema->follow->member_index;
    if (!connections_db(&job->lead, error) ||
        !gather_follows(&job->lead, LOOKUP_OWNERS, users, count, pairs, error) ||
        (followers && !gather_follows(&job->lead, LOOKUP_MEMBERS, users, count, pairs, error)))
        return false;
    g_autoptr(PairMap) whole = pair_map_new(count);
    for (size_t i = 0; i < count; i++) {
        *pair_map_at(whole, (Pair){users[i], NO_USER}) = 1;
        pairs_add(pairs, (Pair){users[i], NO_USER});
        if (!gather_targets(job, users[i], true, pairs, error) ||
            !gather_targets(job, users[i], false, pairs, error))
            return false;
    }
    gather_pairs(job, pairs, whole, suspects);
    return true;
}

bool gather_owner(Connections *connections, const Target *target, User owner, GArray *suspects,
                  GError **error)
{
    g_autoptr(GArray) pairs = pairs_new();
    LookupKind kind = target->section->holds == HOLDS_FOLLOWERS ? LOOKUP_MEMBERS : LOOKUP_OWNERS;
    if (!gather_follows(connections, kind, &owner, 1, pairs, error))
        return false;
    pairs_sort_unique(pairs);
    uint32_t now = suspect_clock();
    for (size_t i = 0; i < pairs->len; i++) {
        Suspect suspect =
            suspect_new(target, g_array_index(pairs, Pair, i), SUSPECT_MAY_CREATE_KEY, now);
        g_array_append_val(suspects, suspect);
    }
    return true;
}

typedef struct {
    const Job *job;
    GArray *suspects;
} Retries;

static void visit_retry(const char *name, Bytes packed, void *data)
{
    const Retries *retries = data;
    const Target *target = job_find_target(retries->job, name);
    Pair pair;
    /* The name may have passed to another kind of target since. */
    if (target && change_unpack_pair(packed, retries->job->schema->ids, &pair) &&
        (pair.member == NO_USER) == (target->shape == SHAPE_COUNT))
        g_array_append_vals(
            retries->suspects,
            (Suspect[]){suspect_new(target, pair, SUSPECT_UNCHECKED, suspect_clock())}, 1);
}

bool gather_retries(Job *job, GArray *suspects, GError **error)
{
    if (!retry_visit_due(job->state, job->record.started, visit_retry, &(Retries){job, suspects},
                         error) ||
        !connections_join_spellings(&job->lead, error))
        return false;
    /* The same pair may be queued under two spellings, or either way round. */
    g_autoptr(GArray) all = suspects_new();
    g_array_append_vals(all, suspects->data, suspects->len);
    g_array_set_size(suspects, 0);
    for (size_t index = 0; index < job->schema->targets->len; index++) {
        g_autoptr(PairMap) taken = pair_map_new(0);
        for (size_t i = 0; i < all->len; i++) {
            Suspect suspect = g_array_index(all, Suspect, i);
            suspect.pair = pair_canonical(job->schema->ids, suspect.pair);
            if (job_target(job, index)->shape == SHAPE_UNORDERED &&
                suspect.pair.owner > suspect.pair.member)
                suspect.pair = pair_reversed(suspect.pair);
            if (suspect.target == index && (*pair_map_at(taken, suspect.pair))++ == 0)
                g_array_append_val(suspects, suspect);
        }
    }
    return true;
}
