#include "truth/truth.h"

enum { LIVE_USER = FACTS, ROW_ID_SHIFT = 8, PAIRS_A_PART = 4000 };

typedef struct {
    Connections *connections;
    Lock lock;
    PairMap
        *known; /* by pair, FOLLOWS, EXCLUDED, VETOED and the follow's row id; by user, LIVE_USER */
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
    if (!lookup_rows(source, truth->connections,
                     &(Lookup){.kind = kind, .lock = truth->lock, .row_ids = fact == FOLLOWS},
                     pairs, found, error))
        return false;
    for (size_t i = 0; i < found->rows->len; i++) {
        const Row *row = &g_array_index(found->rows, Row, i);
        if (!(row->state & state))
            continue;
        uint32_t *known = pair_map_at(truth->known, row->pair);
        *known = MAX(*known | fact, (*known & 0xff) | fact | row->id << ROW_ID_SHIFT);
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

/* With [users] left aside. `known` gets what is known of the pair, by the Holds of each direction.
 */
static unsigned truth_facts(const Truth *truth, Pair pair, uint32_t *known)
{
    pair = pair_canonical(truth->connections->schema->ids, pair);
    unsigned forward = known[HOLDS_FOLLOWING] = pair_map_get(truth->known, pair);
    unsigned backward = known[HOLDS_FOLLOWERS] = pair_map_get(truth->known, pair_reversed(pair));
    return (forward & FOLLOWS) | (backward & FOLLOWS ? FOLLOWED : 0) |
           ((forward | backward) & (EXCLUDED | VETOED)) | (pair.owner == pair.member ? ONESELF : 0);
}

static uint32_t hash_add(uint32_t hash, uint64_t value)
{
    return (uint32_t)(((uint64_t)hash << 32 ^ value ^ value >> 29) * 0x9e3779b97f4a7c15 >> 32) +
           hash;
}

/* A follow that was withdrawn and made again has a new row id, and so a new version. */
static void truth_answer(const Truth *truth, TruthQuery *query)
{
    uint32_t known[HOLDS_FOLLOWERS + 1];
    unsigned facts = truth_facts(truth, query->pair, known);
    bool live = truth_is_live(truth, query->pair.owner) && truth_is_live(truth, query->pair.member);
    Expectation expected = relation_expects(query->meaning, live ? facts : 0);
    query->least = expected.least;
    query->most = expected.most;
    uint32_t version = expected.least + expected.most * 2U;
    /* A sum, since a friendship may be asked about from either end. */
    for (Holds way = HOLDS_FOLLOWING; way <= HOLDS_FOLLOWERS; way++)
        if ((known[way] & FOLLOWS) &&
            (query->meaning.holds == HOLDS_FRIENDS || query->meaning.holds == way))
            version += hash_add(1, known[way] >> ROW_ID_SHIFT);
    query->version = MAX(version, 1);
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
    for (size_t i = 0; i < schema->vetoes->len; i++)
        if (!truth_read(truth, schema->vetoes->pdata[i], LOOKUP_PAIRS, doubts->friendships,
                        ROW_VETO, VETOED, error))
            return false;
    return true;
}

static bool truth_read_follows(Truth *truth, LookupKind kind, GArray *pairs, GError **error)
{
    return truth_read(truth, truth->connections->schema->follow, kind, pairs, ROW_LIVE, FOLLOWS,
                      error);
}

/* Once the follows are known. */
static bool truth_answer_all(Truth *truth, TruthQuery *queries, size_t count, GError **error)
{
    g_auto(Doubts) doubts = {pairs_new(), pairs_new()};
    const Schema *schema = truth->connections->schema;
    bool any = schema->users || schema->excludes->len > 0 || schema->vetoes->len > 0;
    uint32_t known[HOLDS_FOLLOWERS + 1];
    for (const TruthQuery *query = queries; any && query < queries + count; query++)
        if (relation_expects(query->meaning, truth_facts(truth, query->pair, known)).most)
            doubts_add(&doubts, query->pair, query->meaning.holds == HOLDS_FRIENDS);
    if (!doubts_settle(&doubts, truth, error))
        return false;
    for (size_t i = 0; i < count; i++)
        truth_answer(truth, &queries[i]);
    return true;
}

bool truth_of_pairs(Connections *connections, Lock lock, TruthQuery *queries, size_t count,
                    GError **error)
{
    const PairTable *follow = connections->schema->follow;
    g_auto(Truth) truth = {connections, lock, pair_map_new(count * 4)};
    g_autoptr(GArray) pairs = pairs_new();
    g_autoptr(GArray) owners = pairs_new();
    g_autoptr(GArray) members = pairs_new();
    /* Otherwise each follower costs as much as a pair. */
    bool by_member = pair_table_is_covered(follow, follow->member_index);
    for (const TruthQuery *query = queries; query < queries + count; query++) {
        Holds holds = query->meaning.holds;
        if (holds != HOLDS_FOLLOWERS)
            pairs_add(query->crowded && follow->owner_index ? owners : pairs, query->pair);
        if (holds != HOLDS_FOLLOWING && query->crowded && by_member)
            pairs_add(members, query->pair);
        else if (holds != HOLDS_FOLLOWING)
            pairs_add(pairs, pair_reversed(query->pair));
    }
    return truth_read_follows(&truth, LOOKUP_OWNERS, owners, error) &&
           truth_read_follows(&truth, LOOKUP_MEMBERS, members, error) &&
           truth_read_follows(&truth, LOOKUP_PAIRS, pairs, error) &&
           truth_answer_all(&truth, queries, count, error);
}

/* Queries for counts, found by their owner. */
typedef struct {
    Connections *connections;
    TruthQuery *queries;
    GArray *owners;
    PairMap *places; /* plus one */
    GString *scratch;
    GArray *listed; /* of Pair: an owner as spelt, and a row's hash */
} Counting;

static TruthQuery *counting_find(const Counting *counting, User spelling)
{
    User owner = ids_canonical(counting->connections->schema->ids, spelling);
    uint32_t place = pair_map_get(counting->places, (Pair){owner, NO_USER});
    return place ? &counting->queries[place - 1] : NULL;
}

/* `follows` have the counted user as owner. */
static bool count_some_pairs(const Counting *counting, const Pair *follows, size_t count,
                             GError **error)
{
    Ids *ids = counting->connections->schema->ids;
    Meaning meaning = counting->queries->meaning;
    g_auto(Truth) truth = {counting->connections, LOCK_NONE, pair_map_new(count * 2)};
    g_autofree TruthQuery *pairs = g_new(TruthQuery, count);
    g_autoptr(GArray) back = pairs_new();
    for (size_t i = 0; i < count; i++) {
        pairs[i] = (TruthQuery){.meaning = meaning, .pair = follows[i]};
        *pair_map_at(truth.known, meaning.holds == HOLDS_FOLLOWERS ? pair_reversed(follows[i])
                                                                   : follows[i]) = FOLLOWS;
        if (meaning.holds == HOLDS_FRIENDS)
            pairs_add(back, pair_reversed(follows[i]));
    }
    if (!truth_read_follows(&truth, LOOKUP_PAIRS, back, error) ||
        !truth_answer_all(&truth, pairs, count, error))
        return false;
    for (const TruthQuery *pair = pairs; pair < pairs + count; pair++) {
        TruthQuery *query = counting_find(counting, pair->pair.owner);
        if (!query || !pair->most)
            continue;
        /* By id, not by row: which rows were read depends on who else is counted. */
        Id id = ids_get(ids, pair->pair.member);
        uint32_t hash = hash_add(pair->least + 1, id.text.data ? bytes_hash(id.text) : id.value);
        query->least += pair->least;
        query->most += pair->most;
        query->version += hash;
        if (query->members)
            g_array_append_val(query->members, hash);
    }
    return true;
}

static bool count_pairs(const Counting *counting, GError **error)
{
    const Schema *schema = counting->connections->schema;
    g_autoptr(GArray) follows = pairs_new();
    bool followers = counting->queries->meaning.holds == HOLDS_FOLLOWERS;
    if (!lookup_visit(schema->follow, counting->connections,
                      followers ? LOOKUP_MEMBERS : LOOKUP_OWNERS, counting->owners, pairs_collect,
                      follows, error))
        return false;
    for (Pair *pair = (Pair *)(void *)follows->data, *end = pair + follows->len; pair < end; pair++)
        *pair = pair_canonical(schema->ids, followers ? pair_reversed(*pair) : *pair);
    pairs_sort_unique(follows);
    size_t step = schema->follow->pair_index ? PAIRS_A_PART : follows->len;
    for (size_t first = 0; first < follows->len; first += step)
        if (!count_some_pairs(counting, &g_array_index(follows, Pair, first),
                              MIN(step, follows->len - first), error))
            return false;
    return true;
}

/* Selects the owner and each row's hash; or, `grouped`, the sum of those and the count. */
static GString *follows_select(const Counting *counting, const GArray *owners, bool grouped)
{
    const Schema *schema = counting->connections->schema;
    const PairTable *follow = schema->follow, *users = schema->users;
    bool following = counting->queries->meaning.holds == HOLDS_FOLLOWING;
    const Column *ends[] = {following ? follow->owner : follow->member,
                            following ? follow->member : follow->owner};
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT %s%s, %s(CRC32(%s))", ends[0]->quoted,
                    ends[0]->type == COLUMN_INTEGER ? " + 0" : "", grouped ? "SUM" : "",
                    (follow->row_id ? follow->row_id : ends[1])->quoted);
    if (grouped)
        g_string_append_printf(sql, ", COUNT(DISTINCT %s)", ends[1]->quoted);
    g_string_append_printf(sql, " FROM %s WHERE %s AND %s IS NOT NULL AND ", follow->table->quoted,
                           follow->live, ends[1]->quoted);
    lookup_append_users(sql, ends[0], schema->ids, (Pair *)(void *)owners->data, owners->len);
    for (size_t i = 0; users && i < G_N_ELEMENTS(ends); i++) {
        /* MySQL may join by hashes, which tell some padding apart that its comparison does not. */
        if (collation_pads(schema->collation) && users->pair_index)
            g_string_append_printf(sql, " AND (SELECT 1 FROM %s WHERE %s AND %s = %s.%s LIMIT 1)",
                                   users->table->quoted, users->live, users->owner->quoted,
                                   follow->table->quoted, ends[i]->quoted);
        else
            g_string_append_printf(sql, " AND %s IN (SELECT %s FROM %s WHERE %s)", ends[i]->quoted,
                                   users->owner->quoted, users->table->quoted, users->live);
    }
    if (grouped)
        g_string_append_printf(sql, " GROUP BY %s", ends[0]->quoted);
    return sql;
}

static bool fail_unreadable(GError **error)
{
    return fail(error, ERROR_FAILED,
                "the server counted the follows of an id that mutuald cannot read; "
                "mutuald check names it");
}

static bool list_visit(const Field *row, void *data, GError **error)
{
    const Counting *counting = data;
    Ids *ids = counting->connections->schema->ids;
    Id owner;
    if (!field_to_id(ids_kind(ids), row, counting->scratch, &owner))
        return fail_unreadable(error);
    pairs_add(counting->listed,
              (Pair){ids_number_one(ids, owner, SEEN_IN_TABLE), (uint32_t)row[1].value});
    return true;
}

static bool list_follows(Counting *counting, size_t count, GError **error)
{
    g_autoptr(GArray) owners = pairs_new();
    for (size_t i = 0; i < count; i++)
        if (counting->queries[i].members)
            pairs_add(owners, counting->queries[i].pair);
    if (owners->len == 0)
        return true;
    g_autoptr(GString) sql = follows_select(counting, owners, false);
    g_autoptr(GString) scratch = g_string_new(NULL);
    counting->scratch = scratch;
    g_autoptr(GArray) listed = counting->listed = pairs_new();
    Db *db = counting->connections->db;
    if (!pair_table_begin_read(counting->connections->schema->follow, db, false, error) ||
        !db_stream(db, sql->str, list_visit, counting, error) ||
        !connections_join_spellings(counting->connections, error))
        return false;
    for (size_t i = 0; i < listed->len; i++) {
        const Pair *row = &g_array_index(listed, Pair, i);
        TruthQuery *query = counting_find(counting, row->owner);
        if (query && query->members)
            g_array_append_val(query->members, row->member);
    }
    return true;
}

/* The server counts these, since one user may have millions of followers. */
static bool count_follows(const Counting *counting, GError **error)
{
    Ids *ids = counting->connections->schema->ids;
    g_autoptr(GString) sql = follows_select(counting, counting->owners, true);
    g_autoptr(Rows) rows = db_query(counting->connections->db, sql->str, error);
    for (size_t i = 0; rows && i < rows->count; i++) {
        Id id;
        int64_t hashes, count;
        if (!id_from_bytes(ids_kind(ids), rows_bytes(rows, i, 0), &id))
            return fail_unreadable(error);
        if (!rows_read_integer(rows, i, 1, &hashes, error) ||
            !rows_read_integer(rows, i, 2, &count, error))
            return false;
        User owner = ids_number_one(ids, id, SEEN_IN_TABLE);
        if (!connections_join_spellings(counting->connections, error))
            return false;
        TruthQuery *query = counting_find(counting, owner);
        if (!query)
            continue;
        query->version += (uint32_t)hashes;
        query->least = query->most += (uint32_t)count;
    }
    return rows != NULL;
}

bool truth_of_counts(Connections *connections, TruthQuery *queries, size_t count, GError **error)
{
    g_autoptr(GArray) owners = pairs_new();
    g_autoptr(PairMap) places = pair_map_new(count);
    for (uint32_t i = 0; i < count; i++) {
        Pair owner = pair_canonical(connections->schema->ids, queries[i].pair);
        pairs_add(owners, owner);
        *pair_map_at(places, owner) = i + 1;
        queries[i].least = queries[i].most = 0;
        queries[i].version = 1;
        if (queries[i].members)
            g_array_set_size(queries[i].members, 0);
    }
    Counting counting = {connections, queries, owners, places, NULL, NULL};

    return queries->meaning.holds == HOLDS_FRIENDS || !schema_compares_alike(connections->schema)
               ? count_pairs(&counting, error)
               : count_follows(&counting, error) && list_follows(&counting, count, error);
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
    *facts = truth_facts(&truth, pair, (uint32_t[HOLDS_FOLLOWERS + 1]){0});
    live[0] = truth_is_live(&truth, pair.owner);
    live[1] = truth_is_live(&truth, pair.member);
    return true;
}

bool truth_needs_scans(const Schema *schema, Holds holds, bool counts)
{
    const PairTable *follow = schema->follow;
    const Index *index = !counts                    ? follow->pair_index
                         : holds == HOLDS_FOLLOWERS ? follow->member_index
                                                    : follow->owner_index;
    bool scans = !index || (schema->users && !schema->users->pair_index);
    const GPtrArray *lists[] = {schema->excludes, schema->vetoes};
    for (size_t list = 0; holds == HOLDS_FRIENDS && list < G_N_ELEMENTS(lists); list++)
        for (size_t i = 0; i < lists[list]->len; i++)
            scans |= !((const PairTable *)lists[list]->pdata[i])->pair_index;
    return scans;
}
