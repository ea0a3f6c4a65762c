#include "watch/keys.h"

#include "base/clock.h"
#include "run/gather.h"
#include "truth/overview.h"

enum { USERS_A_QUERY = 100 };

/* Leaves NO_USER for bytes that are no id. */
static bool take_user(Job *job, Bytes *packed, User *user, GError **error)
{
    Ids *ids = job->host.schema->ids;
    unsigned seen = (unsigned)unpack_number(packed);
    Bytes bytes = unpack_bytes(packed);
    Id id;
    *user = NO_USER;
    if (!bytes.data || !id_from_bytes(ids_kind(ids), bytes, &id))
        return true;
    uint32_t known = ids_count(ids);
    *user = ids_number_one(ids, id, 0);
    /* The row may spell the user otherwise than the table with the best claim, which Redis gets. */
    if (job->host.schema->collation && *user >= known &&
        !truth_find_user(&job->lead, id, &(User){0}, error))
        return false;
    ids_number_one(ids, id, seen);
    return true;
}

/* One user may have millions of followers, which are not for a small process to hold. */
static bool suspect_users(const Gathering *gathering, GArray *alone, GError **error)
{
    Job *job = gathering->job;
    pairs_sort_unique(alone);
    uint64_t follows = 0, most = job->config->watch_queue;
    for (size_t first = 0; first < alone->len; first += USERS_A_QUERY) {
        const Pair *some = &g_array_index(alone, Pair, first);
        size_t count = MIN(alone->len - first, USERS_A_QUERY);
        User users[USERS_A_QUERY];
        for (size_t i = 0; i < count; i++)
            users[i] = some[i].owner;
        if (!connections_db(&job->lead, error) ||
            !truth_count_follows_of(&job->lead, some, count, most + 1, &follows, error))
            return false;
        if (follows > most)
            return fail(error, ERROR_TOO_BIG,
                        "users changed who have more follows than [watch] queue");
        if (!gather_users(gathering, users, count, error))
            return false;
    }
    return true;
}

typedef struct {
    unsigned kind;
    Pair pair;
} NumberedKey;

bool keys_suspect(Job *job, const GPtrArray *keys, GArray *follows, GArray *users, GError **error)
{
    if (keys->len == 0)
        return true;
    g_autofree NumberedKey *numbered = g_new0(NumberedKey, keys->len);
    for (size_t i = 0; i < keys->len; i++) {
        const ChangedKey *key = keys->pdata[i];
        Bytes packed = {key->packed, key->length};
        numbered[i].kind = (unsigned)unpack_number(&packed);
        if (!take_user(job, &packed, &numbered[i].pair.owner, error) ||
            !take_user(job, &packed, &numbered[i].pair.member, error))
            return false;
    }
    Gathering gathering = {.job = job, .model = suspect_new(0, (Pair){0}, clock_monotonic())};
    gathering.model.origin = ((const ChangedKey *)keys->pdata[0])->origin;
    gathering.model.unchecked = true;
    bool ok = connections_join_spellings(&job->lead, error);
    for (const NumberedKey *key = numbered; ok && key < numbered + keys->len; key++) {
        Pair pair = pair_canonical(job->host.schema->ids, key->pair);
        gathering.model.changed = key->kind <= KEY_EXCLUSION;
        if (pair.owner == NO_USER || (pair.member == NO_USER && key->kind < KEY_USER))
            continue;
        if (key->kind == KEY_FOLLOW)
            pairs_add(follows, pair);
        if (key->kind == KEY_USER)
            pairs_add(users, pair);
        else if (key->kind >= KEY_COUNTER)
            ok = gather_entry(&gathering, job_target(job, key->kind - KEY_COUNTER), pair, error);
        else
            ok = gather_pair(&gathering, pair, error) &&
                 (key->kind == KEY_TARGET_PAIR ||
                  gather_counters_of_follow(&gathering, pair, error));
    }
    gathering.model.changed = true;
    return ok && suspect_users(&gathering, users, error);
}
