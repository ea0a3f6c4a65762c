#include "watch/keys.h"

#include "base/clock.h"
#include "run/gather.h"
#include "truth/overview.h"

enum { USERS_A_QUERY = 100 };

/* Leaves NO_USER for bytes that are no id. */
static bool take_user(Job *job, Bytes *packed, User *user, GError **error)
{
    const Schema *schema = job->host.schema;
    KeyEnd end;
    *user = NO_USER;
    if (!key_take_end(packed, schema->ids, &end))
        return true;
    uint32_t known = ids_count(schema->ids);
    *user = ids_number_one(end.space, end.id, 0);
    const Entity *entity = *user >= known ? schema_entity_of(schema, *user) : NULL;
    /* The row may spell the user otherwise than the table with the best claim, which Redis gets. */
    if (entity && entity->collation &&
        !truth_find_user(&job->lead, entity, end.id, &(User){}, error))
        return false;
    ids_number_one(end.space, end.id, end.seen);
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
            return fail(error, ERROR_TOO_BIG, "%s than [watch] queue",
                        job->host.schema->follow && job->host.schema->relations->len == 1
                            ? "users changed who have more follows"
                            : "ids changed that are in more rows");
        if (!gather_users(gathering, users, count, error))
            return false;
    }
    return true;
}

typedef struct {
    KeyKind kind;
    unsigned index;
    Pair pair;
    bool repeated;
    uint32_t weight, transaction;
} NumberedKey;

/* Counting is costly, and needless where each transaction moved a counter just as far as it moved
 * the count. The weights of the two then cancel. */
typedef struct {
    Job *job;
    const NumberedKey *key; /* that is being turned into suspects; or NULL */
    PairMap *sums;          /* by change_key; those of all transactions together too */
    PairMap *follows;       /* by change_key: those transactions that changed a counter's follows */
    GArray *counters;       /* of Suspect */
    GArray *changes;        /* of Pair: the change_key of each */
    bool applies[CONFIG_MAX_TARGETS];
} Balance;

/* Whether each row of its relation counts, once and for one counter. */
static bool counts_plain_rows(const Target *target)
{
    const Relation *relation = target_relation(target);
    return target->shape == SHAPE_COUNT && target->source &&
           target->meaning.holds != HOLDS_FRIENDS &&
           column_is_unique(target->source->table, target->source->owner) &&
           !relation->from->rows && !relation->to->rows &&
           (relation->by_rows || pair_table_is_unique(relation->rows));
}

constexpr uint32_t ALL_TRANSACTIONS = UINT32_MAX / 2 + 1; /* the numbers of single ones are odd */

static Pair change_key(const Suspect *suspect, uint32_t transaction)
{
    return (Pair){suspect->pair.owner, transaction + 2U * suspect->target};
}

static bool balance_take(void *data, const Suspect *suspect, GError **error)
{
    Balance *balance = data;
    const NumberedKey *key = balance->key;
    if (!key || (key->kind != KEY_FOLLOW && key->kind != KEY_COUNTER) ||
        !balance->applies[suspect->target])
        return engine_add(balance->job->engine, suspect, 1, error);
    uint32_t weight = key->kind == KEY_COUNTER ? key->weight : -key->weight;
    *pair_map_at(balance->sums, change_key(suspect, key->transaction)) += weight;
    *pair_map_at(balance->sums, change_key(suspect, ALL_TRANSACTIONS)) += weight;
    if (key->kind == KEY_FOLLOW && key->transaction)
        *pair_map_at(balance->follows, change_key(suspect, key->transaction)) = 1;
    g_array_append_vals(balance->counters, suspect, 1);
    pairs_add(balance->changes, change_key(suspect, key->transaction));
    return true;
}

static bool balance_finish(Balance *balance, GError **error)
{
    Suspect *suspects = (Suspect *)(void *)balance->counters->data;
    for (size_t i = 0; i < balance->counters->len; i++) {
        Suspect *suspect = &suspects[i];
        Pair change = g_array_index(balance->changes, Pair, i);
        suspect->balanced = !pair_map_get(balance->sums, change) ||
                            !pair_map_get(balance->sums, change_key(suspect, ALL_TRANSACTIONS));
        suspect->apart =
            !suspect->changed && !suspect->balanced && !pair_map_get(balance->follows, change);
    }
    balance->key = NULL;
    return engine_add(balance->job->engine, suspects, balance->counters->len, error);
}

static bool suspect_key(const Gathering *gathering, const NumberedKey *key, GArray **follows,
                        GArray *users, GError **error)
{
    const Schema *schema = gathering->job->host.schema;
    Pair pair = pair_canonical(schema->ids, key->pair);
    if (key->kind == KEY_COUNTER)
        return gather_entry(gathering, job_target(gathering->job, key->index), pair, error);
    if (key->kind == KEY_USER) {
        g_array_append_vals(users, &pair, pair.owner != NO_USER);
        return true;
    }
    const Relation *relation = schema_relation_at(schema, key->index);
    if (pair.owner == NO_USER || pair.member == NO_USER)
        return !relation->by_rows || gather_counters_of_follow(gathering, relation, pair, error);
    if (key->kind == KEY_FOLLOW && !key->repeated)
        pairs_add(follows[key->index], pair);
    if (!gather_pair(gathering, relation, pair, error))
        return false;
    /* An exclusion also bears on the counters that see the follows through a filter. */
    for (size_t i = 0; key->kind != KEY_TARGET_PAIR && i < schema->relations->len; i++) {
        const Relation *each = schema_relation_at(schema, i);
        if ((key->kind == KEY_FOLLOW ? each == relation : each->section == relation->section) &&
            !gather_counters_of_follow(gathering, each, pair, error))
            return false;
    }
    return true;
}

bool keys_suspect(Job *job, const GPtrArray *keys, GArray **follows, GArray *users, GError **error)
{
    if (keys->len == 0)
        return true;
    g_autofree NumberedKey *numbered = g_new0(NumberedKey, keys->len);
    for (size_t i = 0; i < keys->len; i++) {
        const ChangedKey *key = keys->pdata[i];
        Bytes packed = {key->packed, key->length};
        numbered[i].repeated = key->repeated;
        numbered[i].weight = key->weight;
        numbered[i].transaction = key->transaction;
        numbered[i].kind = (KeyKind)unpack_number(&packed);
        numbered[i].index = (unsigned)unpack_number(&packed);
        if (!take_user(job, &packed, &numbered[i].pair.owner, error) ||
            !take_user(job, &packed, &numbered[i].pair.member, error))
            return false;
    }
    g_autoptr(PairMap) sums = pair_map_new(keys->len);
    g_autoptr(GArray) counters = g_array_new(FALSE, FALSE, sizeof(Suspect));
    g_autoptr(PairMap) changed = pair_map_new(keys->len);
    g_autoptr(GArray) changes = pairs_new();
    Balance balance = {
        .job = job, .sums = sums, .follows = changed, .counters = counters, .changes = changes};
    for (size_t i = 0; i < host_targets(&job->host); i++)
        balance.applies[i] = counts_plain_rows(job_target(job, i));
    Gathering gathering = {job, suspect_new(0, (Pair){}, clock_monotonic()), balance_take,
                           &balance};
    gathering.model.origin = ((const ChangedKey *)keys->pdata[0])->origin;
    gathering.model.unchecked = true;
    bool ok = connections_join_spellings(&job->lead, error);
    for (const NumberedKey *key = numbered; ok && key < numbered + keys->len; key++) {
        balance.key = key;
        gathering.model.changed = key->kind <= KEY_EXCLUSION;
        ok = suspect_key(&gathering, key, follows, users, error);
    }
    gathering.model.changed = true;
    return ok && balance_finish(&balance, error) && suspect_users(&gathering, users, error);
}
