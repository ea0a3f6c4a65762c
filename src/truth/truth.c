#include "truth/truth.h"

#include "truth/lookup.h"
#include "truth/relation.h"

enum { LIVE_USER = FACTS };

typedef struct {
    Connections *connections;
    Lock lock;
    PairMap *known; /* FOLLOWS, EXCLUDED and VETOED by pair; LIVE_USER by user */
} Truth;

static void truth_clear(Truth *truth)
{
    pair_map_free(truth->known);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Truth, truth_clear)

/* Records `fact` for the rows that have `state`. */
static bool truth_read(Truth *truth, const PairTable *source, LookupKind kind, GArray *pairs,
                       unsigned state, unsigned fact, GError **error)
{
    g_autoptr(Found) found = found_new();
    if (!lookup_rows(source, truth->connections, &(Lookup){.kind = kind, .lock = truth->lock},
                     pairs, found, error))
        return false;
    for (size_t i = 0; i < found->rows->len; i++) {
        const Row *row = &g_array_index(found->rows, Row, i);
        if (row->state & state)
            *pair_map_at(truth->known, row->pair) |= fact;
    }
    return true;
}

static bool truth_is_live(const Truth *truth, User user)
{
    const Schema *schema = truth->connections->schema;
    return !schema->users ||
           pair_map_get(truth->known, (Pair){ids_canonical(schema->ids, user), NO_USER}) &
               LIVE_USER;
}

/* With [users] left aside. */
static unsigned truth_facts(const Truth *truth, Pair pair)
{
    pair = pair_canonical(truth->connections->schema->ids, pair);
    unsigned forward = pair_map_get(truth->known, pair);
    unsigned backward = pair_map_get(truth->known, pair_reversed(pair));
    return (forward & FOLLOWS) | (backward & FOLLOWS ? FOLLOWED : 0) |
           ((forward | backward) & (EXCLUDED | VETOED)) | (pair.owner == pair.member ? ONESELF : 0);
}

static Expectation truth_expects(const Truth *truth, const Target *target, Pair pair)
{
    bool live = truth_is_live(truth, pair.owner) && truth_is_live(truth, pair.member);
    return relation_expects(target, live ? truth_facts(truth, pair) : 0);
}

/* What may still speak against pairs that the follows speak for. */
typedef struct {
    GArray *users, *friendships;
} Doubts;

static void doubts_clear(Doubts *doubts)
{
    g_array_unref(doubts->users);
    g_array_unref(doubts->friendships);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Doubts, doubts_clear)

static void doubts_add(Doubts *doubts, Pair pair, bool friendship)
{
    const Pair both[] = {pair, pair_reversed(pair)};
    g_array_append_vals(doubts->users, both, 2);
    g_array_append_vals(doubts->friendships, both, friendship ? 2 : 0);
}

static void doubts_raise(Doubts *doubts, const Truth *truth, const Target *target, Pair pair)
{
    if (relation_expects(target, truth_facts(truth, pair)).most)
        doubts_add(doubts, pair, target->section->holds == HOLDS_FRIENDS);
}

static bool doubts_settle(Doubts *doubts, Truth *truth, GError **error)
{
    const Schema *schema = truth->connections->schema;
    if (schema->users &&
        !truth_read(truth, schema->users, LOOKUP_OWNERS, doubts->users, ROW_LIVE, LIVE_USER, error))
        return false;
    for (size_t i = 0; i < schema->excludes->len; i++)
        if (!truth_read(truth, schema->excludes->pdata[i], LOOKUP_PAIRS, doubts->friendships,
                        ROW_LIVE, EXCLUDED, error))
            return false;
    for (size_t i = 0; i < schema->targets->len; i++) {
        const PairTable *source = ((const Target *)schema->targets->pdata[i])->source;
        if (source && source->vetoes &&
            !truth_read(truth, source, LOOKUP_PAIRS, doubts->friendships, ROW_VETO, VETOED, error))
            return false;
    }
    return true;
}

static bool truth_read_follows(Truth *truth, LookupKind kind, GArray *pairs, GError **error)
{
    return truth_read(truth, truth->connections->schema->follow, kind, pairs, ROW_LIVE, FOLLOWS,
                      error);
}

bool truth_of_pairs(Connections *connections, const Batch *batch, GError **error)
{
    const PairTable *follow = connections->schema->follow;
    g_auto(Truth) truth = {connections, LOCK_SHARE, pair_map_new(batch->count * 4)};
    g_autoptr(GArray) pairs = pairs_new();
    g_autoptr(GArray) owners = pairs_new();
    g_autoptr(GArray) members = pairs_new();
    /* Otherwise each follower costs as much as a pair. */
    bool by_member = pair_table_is_covered(follow, follow->member_index);
    for (size_t i = 0; i < batch->count; i++) {
        const Entry *entry = batch->entries[i];
        Holds holds = entry->target->section->holds;
        if (holds != HOLDS_FOLLOWERS)
            pairs_add(entry->crowded && follow->owner_index ? owners : pairs, entry->pair);
        if (holds != HOLDS_FOLLOWING && entry->crowded && by_member)
            pairs_add(members, entry->pair);
        else if (holds != HOLDS_FOLLOWING)
            pairs_add(pairs, pair_reversed(entry->pair));
    }
    if (!truth_read_follows(&truth, LOOKUP_OWNERS, owners, error) ||
        !truth_read_follows(&truth, LOOKUP_MEMBERS, members, error) ||
        !truth_read_follows(&truth, LOOKUP_PAIRS, pairs, error))
        return false;
    g_auto(Doubts) doubts = {pairs_new(), pairs_new()};
    for (size_t i = 0; i < batch->count; i++)
        doubts_raise(&doubts, &truth, batch->entries[i]->target, batch->entries[i]->pair);
    if (!doubts_settle(&doubts, &truth, error))
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        Expectation expected = truth_expects(&truth, entry->target, entry->pair);
        entry->least = expected.least;
        entry->most = expected.most;
    }
    return true;
}

/* Counts by (user, 0) for the least and (user, 1) for the most. */
static bool count_friends(Connections *connections, const Target *target, GArray *owners,
                          PairMap *counts, GError **error)
{
    g_autoptr(Found) found = found_new();
    if (!lookup_rows(connections->schema->follow, connections, &(Lookup){.kind = LOOKUP_OWNERS},
                     owners, found, error))
        return false;
    g_auto(Truth) truth = {connections, LOCK_NONE, pair_map_new(found->rows->len * 2)};
    g_autoptr(GArray) back = pairs_new();
    for (size_t i = 0; i < found->rows->len; i++) {
        const Row *row = &g_array_index(found->rows, Row, i);
        if (row->state & ROW_LIVE) {
            *pair_map_at(truth.known, row->pair) |= FOLLOWS;
            pairs_add(back, pair_reversed(row->pair));
        }
    }
    if (!truth_read_follows(&truth, LOOKUP_PAIRS, back, error))
        return false;
    g_auto(Doubts) doubts = {pairs_new(), pairs_new()};
    for (size_t i = 0; i < back->len; i++)
        doubts_raise(&doubts, &truth, target, g_array_index(back, Pair, i));
    if (!doubts_settle(&doubts, &truth, error))
        return false;
    for (size_t i = 0; i < back->len; i++) {
        Pair pair = pair_reversed(g_array_index(back, Pair, i));
        Expectation expected = truth_expects(&truth, target, pair);
        *pair_map_at(counts, (Pair){pair.owner, 0}) += expected.least;
        *pair_map_at(counts, (Pair){pair.owner, 1}) += expected.most;
    }
    return true;
}

/* The server counts these, since one user may have millions of followers. */
static bool count_follows(Connections *connections, const Target *target, GArray *owners,
                          PairMap *counts, GError **error)
{
    const Schema *schema = connections->schema;
    const PairTable *follow = schema->follow, *users = schema->users;
    bool following = target->section->holds == HOLDS_FOLLOWING;
    const Column *ends[] = {following ? follow->owner : follow->member,
                            following ? follow->member : follow->owner};
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT %s%s, COUNT(DISTINCT %s) FROM %s WHERE %s AND ", ends[0]->quoted,
                    ends[0]->type == COLUMN_INTEGER ? " + 0" : "", ends[1]->quoted,
                    follow->table->quoted, follow->live);
    lookup_append_users(sql, ends[0], schema->ids, (Pair *)(void *)owners->data, owners->len);
    for (size_t i = 0; users && i < G_N_ELEMENTS(ends); i++)
        g_string_append_printf(sql, " AND %s IN (SELECT %s FROM %s WHERE %s)", ends[i]->quoted,
                               users->owner->quoted, users->table->quoted, users->live);
    g_string_append_printf(sql, " GROUP BY %s", ends[0]->quoted);
    g_autoptr(Rows) rows = db_query(connections->db, sql->str, error);
    for (size_t i = 0; rows && i < rows->count; i++) {
        Id id;
        if (!id_from_bytes(follow->kind, rows_bytes(rows, i, 0), &id))
            continue;
        User user = ids_number_one(schema->ids, id, SEEN_IN_TABLE);
        if (!connections_join_spellings(connections, error))
            return false;
        for (User bound = 0; bound < 2; bound++)
            *pair_map_at(counts, (Pair){ids_canonical(schema->ids, user), bound}) +=
                (uint32_t)rows_integer(rows, i, 1);
    }
    return rows != NULL;
}

bool truth_of_counts(Connections *connections, const Batch *batch, GError **error)
{
    const Target *target = batch->entries[0]->target;
    g_autoptr(GArray) owners = pairs_new();
    for (size_t i = 0; i < batch->count; i++)
        pairs_add(owners, batch->entries[i]->pair);
    g_autoptr(PairMap) counts = pair_map_new(batch->count * 2);
    bool friends = target->section->holds == HOLDS_FRIENDS;
    if (!(friends ? count_friends : count_follows)(connections, target, owners, counts, error))
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        User owner = ids_canonical(connections->schema->ids, entry->pair.owner);
        entry->least = pair_map_get(counts, (Pair){owner, 0});
        entry->most = pair_map_get(counts, (Pair){owner, 1});
    }
    return true;
}

bool truth_explain(Connections *connections, Pair pair, unsigned *facts, bool live[2],
                   GError **error)
{
    g_auto(Truth) truth = {connections, LOCK_NONE, pair_map_new(8)};
    g_auto(Doubts) doubts = {pairs_new(), pairs_new()};
    doubts_add(&doubts, pair, true);
    if (!truth_read_follows(&truth, LOOKUP_PAIRS, doubts.friendships, error) ||
        !doubts_settle(&doubts, &truth, error))
        return false;
    *facts = truth_facts(&truth, pair);
    live[0] = truth_is_live(&truth, pair.owner);
    live[1] = truth_is_live(&truth, pair.member);
    return true;
}

bool truth_needs_scans(const Target *target)
{
    const Schema *schema = target->schema;
    const PairTable *follow = schema->follow;
    Holds holds = target->section->holds;
    const Index *index = target->shape != SHAPE_COUNT ? follow->pair_index
                         : holds == HOLDS_FOLLOWERS   ? follow->member_index
                                                      : follow->owner_index;
    bool scans = !index || (schema->users && !schema->users->pair_index);
    for (size_t i = 0; holds == HOLDS_FRIENDS && i < schema->excludes->len; i++)
        scans |= !((const PairTable *)schema->excludes->pdata[i])->pair_index;
    for (size_t i = 0; holds == HOLDS_FRIENDS && i < schema->targets->len; i++) {
        const PairTable *source = ((const Target *)schema->targets->pdata[i])->source;
        scans |= source && source->vetoes && !source->pair_index;
    }
    return scans;
}
