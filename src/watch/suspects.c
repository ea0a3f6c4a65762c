#include "watch/suspects.h"

#include "run/gather.h"
#include "truth/lookup.h"

enum { USERS_A_QUERY = 100 };

/* Leaves NO_USER for bytes that are no id. */
static bool take_user(Job *job, Bytes *packed, User *user, GError **error)
{
    Ids *ids = job->schema->ids;
    unsigned seen = (unsigned)unpack_number(packed);
    Bytes bytes = unpack_bytes(packed);
    Id id;
    *user = NO_USER;
    if (!bytes.data || !id_from_bytes(ids_kind(ids), bytes, &id))
        return true;
    uint32_t known = ids_count(ids);
    *user = ids_number_one(ids, id, 0);
    /* The row may spell the user otherwise than the table with the best claim, which Redis gets. */
    if (job->schema->collation && *user >= known) {
        g_autofree char *text = g_strndup(bytes.data, bytes.length);
        g_autoptr(GError) cause = NULL;
        if (!gather_find_user(job, text, &(User){0}, &cause) && !error_is(cause, ERROR_CONFIG))
            return fail_with(error, &cause);
    }
    ids_number_one(ids, id, seen);
    return true;
}

/* One user may have millions of followers, which are not for a small process to hold. */
static bool count_follows(Job *job, const Pair *users, size_t count, uint64_t *total,
                          GError **error)
{
    const PairTable *follow = job->schema->follow;
    const Column *ends[] = {follow->owner, follow->member_index ? follow->member : NULL};
    unsigned most = job->config->watch_queue;
    for (size_t i = 0; i < G_N_ELEMENTS(ends) && ends[i]; i++) {
        g_autoptr(GString) condition = g_string_new(NULL);
        lookup_append_users(condition, ends[i], job->schema->ids, users, count);
        g_autoptr(Rows) rows = db_queryf(
            job->lead.db, error, "SELECT COUNT(*) FROM (SELECT 1 FROM %s WHERE %s LIMIT %u) f",
            follow->table->quoted, condition->str, most + 1);
        if (!rows)
            return false;
        *total += (uint64_t)rows_integer(rows, 0, 0);
    }
    return *total <= most ||
           fail(error, ERROR_TOO_BIG, "users changed who have more follows than [watch] queue");
}

static bool suspect_users(Job *job, GArray *alone, GArray *suspects, GError **error)
{
    pairs_sort_unique(alone);
    uint64_t follows = 0;
    for (size_t first = 0; first < alone->len; first += USERS_A_QUERY) {
        const Pair *some = &g_array_index(alone, Pair, first);
        size_t count = MIN(alone->len - first, USERS_A_QUERY);
        User users[USERS_A_QUERY];
        for (size_t i = 0; i < count; i++)
            users[i] = ids_canonical(job->schema->ids, some[i].owner);
        if (!connections_db(&job->lead, error) ||
            !count_follows(job, some, count, &follows, error) ||
            !gather_users(job, users, count, suspects, error))
            return false;
    }
    return true;
}

bool suspects_of_keys(Job *job, const GPtrArray *keys, GArray *suspects, GError **error)
{
    g_autoptr(GArray) pairs = pairs_new();
    g_autoptr(GArray) users = pairs_new();
    for (size_t i = 0; i < keys->len; i++) {
        const ChangedKey *key = keys->pdata[i];
        Bytes packed = {key->packed, key->length};
        KeyKind kind = (KeyKind)unpack_number(&packed);
        Pair pair;
        if (!take_user(job, &packed, &pair.owner, error) ||
            !take_user(job, &packed, &pair.member, error))
            return false;
        if (pair.owner != NO_USER)
            pairs_add(kind == KEY_USER ? users : pairs, pair);
    }
    if (!connections_join_spellings(&job->lead, error))
        return false;
    gather_pairs(job, pairs, NULL, suspects);
    if (!suspect_users(job, users, suspects, error))
        return false;
    for (size_t i = 0; i < suspects->len; i++)
        g_array_index(suspects, Suspect, i).origin = ((const ChangedKey *)keys->pdata[0])->origin;
    return true;
}

/* What was written stays on record, so that our own writes cannot keep a pair going for ever. */
static void suspect_replace(Suspect *older, Suspect newer, bool supersede)
{
    newer.flags |= older->flags & (SUSPECT_WRITTEN | SUSPECT_EXTRA);
    newer.writes = MAX(newer.writes, older->writes);
    newer.counted = MAX(newer.counted, older->counted);
    if (!supersede && suspect_age(newer.origin, older->origin) > 0)
        newer.origin = older->origin;
    *older = newer;
}

void suspects_merge(GArray *suspects, GArray *newer, bool supersede)
{
    PairMap *places[CONFIG_MAX_TARGETS] = {0};
    if (newer->len == 0)
        return;
    g_array_append_vals(suspects, newer->data, newer->len);
    g_array_set_size(newer, 0);
    guint kept = 0;
    for (size_t i = 0; i < suspects->len; i++) {
        Suspect suspect = g_array_index(suspects, Suspect, i);
        if (!places[suspect.target])
            places[suspect.target] = pair_map_new(0);
        uint32_t *place = pair_map_at(places[suspect.target], suspect.pair);
        if (*place) {
            suspect_replace(&g_array_index(suspects, Suspect, *place - 1), suspect, supersede);
        } else {
            g_array_index(suspects, Suspect, kept) = suspect;
            *place = ++kept;
        }
    }
    g_array_set_size(suspects, kept);
    for (size_t i = 0; i < CONFIG_MAX_TARGETS; i++)
        g_clear_pointer(&places[i], pair_map_free);
}

static int compare_suspects(const void *first, const void *second)
{
    const Suspect *a = first, *b = second;
    if (a->pair.owner != b->pair.owner)
        return a->pair.owner < b->pair.owner ? -1 : 1;
    return (a->want < a->have) - (b->want < b->have);
}

void suspects_sort(GArray *suspects)
{
    g_array_sort(suspects, compare_suspects);
}

static User renumber(Ids *old, Ids *ids, User user)
{
    return user == NO_USER ? user : ids_number_one(ids, ids_get(old, user), ids_seen(old, user));
}

bool suspects_renumber(Job *job, Ids *old, GArray *suspects, GError **error)
{
    Ids *ids = job->schema->ids;
    for (size_t i = 0; i < suspects->len; i++) {
        Pair *pair = &g_array_index(suspects, Suspect, i).pair;
        *pair = (Pair){renumber(old, ids, pair->owner), renumber(old, ids, pair->member)};
    }
    if (!connections_join_spellings(&job->lead, error))
        return false;
    for (size_t i = 0; i < suspects->len; i++) {
        Suspect *suspect = &g_array_index(suspects, Suspect, i);
        suspect->pair = pair_canonical(ids, suspect->pair);
        if (job_target(job, suspect->target)->shape == SHAPE_UNORDERED &&
            suspect->pair.owner > suspect->pair.member)
            suspect->pair = pair_reversed(suspect->pair);
        /* Which keys were seen is forgotten with the numbering. */
        suspect->flags &= (uint8_t)~SUSPECT_MAY_CREATE_KEY;
    }
    return true;
}
