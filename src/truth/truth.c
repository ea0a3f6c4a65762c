#include "truth/truth.h"

#include "truth/spellings.h"

enum { LIVE_USER = FACTS, ROW_ID_SHIFT = 8 };

typedef struct {
    Connections *connections;
    const Relation *relation;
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

static bool truth_is_live(const Truth *truth, const Entity *entity, User user)
{
    return !entity->rows ||
           pair_map_get(truth->known, (Pair){ids_canonical(entity->ids, user), NO_USER}) &
               LIVE_USER;
}

/* With the entities left aside. `known` gets what is known of the pair, by the Holds of each
 * direction.
 */
static unsigned truth_facts(const Truth *truth, Pair pair, uint32_t *known)
{
    pair = pair_canonical(truth->connections->schema->ids, pair);
    unsigned forward = known[HOLDS_FOLLOWING] = pair_map_get(truth->known, pair);
    unsigned backward = known[HOLDS_FOLLOWERS] = pair_map_get(truth->known, pair_reversed(pair));
    return (forward & FOLLOWS) | (backward & FOLLOWS ? FOLLOWED : 0) |
           ((forward | backward) & (EXCLUDED | VETOED)) | (pair.owner == pair.member ? ONESELF : 0);
}

/* A follow that was withdrawn and made again has a new row id, and so a new version. */
static void truth_answer(const Truth *truth, TruthQuery *query)
{
    uint32_t known[HOLDS_FOLLOWERS + 1];
    unsigned facts = truth_facts(truth, query->pair, known);
    bool live = truth_is_live(truth, meaning_owners(query->meaning), query->pair.owner) &&
                truth_is_live(truth, meaning_members(query->meaning), query->pair.member);
    Expectation expected = relation_expects(query->meaning, live ? facts : 0);
    query->least = expected.least;
    query->most = expected.most;
    uint32_t version = expected.least + expected.most * 2U;
    /* A sum, since a friendship may be asked about from either end. */
    for (Holds way = HOLDS_FOLLOWING; way <= HOLDS_FOLLOWERS; way++)
        if ((known[way] & FOLLOWS) &&
            (query->meaning.holds == HOLDS_FRIENDS || query->meaning.holds == way))
            version += version_add(1, known[way] >> ROW_ID_SHIFT);
    query->version = MAX(version, 1);
}

/* Reads what may still speak against `follows` (from `from` to `to`) and `friendships`. */
static bool truth_read_objections(Truth *truth, GArray *follows, GArray *friendships,
                                  GError **error)
{
    const Schema *schema = truth->connections->schema;
    const Entity *from = truth->relation->from, *to = truth->relation->to;
    g_autoptr(GArray) reversed = pairs_new();
    for (size_t i = 0, count = follows->len; to->rows && i < count; i++)
        pairs_add(from == to ? follows : reversed, pair_reversed(g_array_index(follows, Pair, i)));
    for (size_t i = 0, count = friendships->len; i < count; i++)
        pairs_add(friendships, pair_reversed(g_array_index(friendships, Pair, i)));

    if ((from->rows &&
         !truth_read(truth, from->rows, LOOKUP_OWNERS, follows, ROW_LIVE, LIVE_USER, error)) ||
        (to->rows &&
         !truth_read(truth, to->rows, LOOKUP_OWNERS, reversed, ROW_LIVE, LIVE_USER, error)))
        return false;
    for (size_t i = 0; i < schema->excludes->len; i++)
        if (!truth_read(truth, schema->excludes->pdata[i], LOOKUP_PAIRS, friendships, ROW_LIVE,
                        EXCLUDED, error))
            return false;
    for (size_t i = 0; i < schema->vetoes->len; i++)
        if (!truth_read(truth, schema->vetoes->pdata[i], LOOKUP_PAIRS, friendships, ROW_VETO,
                        VETOED, error))
            return false;
    return true;
}

static bool truth_read_follows(Truth *truth, LookupKind kind, GArray *pairs, GError **error)
{
    return truth_read(truth, truth->relation->rows, kind, pairs, ROW_LIVE, FOLLOWS, error);
}

/* Answers the queries about its relation, once the follows are known. */
static bool truth_answer_all(Truth *truth, TruthQuery *queries, size_t count, GError **error)
{
    g_autoptr(GArray) follows = pairs_new();
    g_autoptr(GArray) friendships = pairs_new();
    const Schema *schema = truth->connections->schema;
    const Relation *relation = truth->relation;
    bool any = relation->from->rows || relation->to->rows || schema->excludes->len > 0 ||
               schema->vetoes->len > 0;
    uint32_t known[HOLDS_FOLLOWERS + 1];
    for (const TruthQuery *query = queries; any && query < queries + count; query++) {
        if (query->meaning.relation != relation ||
            !relation_expects(query->meaning, truth_facts(truth, query->pair, known)).most)
            continue;
        pairs_add(follows, meaning_follow(query->meaning, query->pair));
        if (query->meaning.holds == HOLDS_FRIENDS)
            pairs_add(friendships, query->pair);
    }
    if (!truth_read_objections(truth, follows, friendships, error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (queries[i].meaning.relation == relation)
            truth_answer(truth, &queries[i]);
    return true;
}

static bool truth_of_relation(Connections *connections, const Relation *relation, Lock lock,
                              TruthQuery *queries, size_t count, GError **error)
{
    const PairTable *follow = relation->rows;
    g_autoptr(GArray) pairs = pairs_new();
    g_autoptr(GArray) owners = pairs_new();
    g_autoptr(GArray) members = pairs_new();
    /* Otherwise each follower costs as much as a pair. */
    bool by_member = pair_table_is_covered(follow, follow->member_index);
    size_t asked = 0;
    for (const TruthQuery *query = queries; query < queries + count; query++) {
        if (query->meaning.relation != relation)
            continue;
        asked++;
        Holds holds = query->meaning.holds;
        if (holds != HOLDS_FOLLOWERS)
            pairs_add(query->crowded && follow->owner_index ? owners : pairs, query->pair);
        if (holds != HOLDS_FOLLOWING && query->crowded && by_member)
            pairs_add(members, query->pair);
        else if (holds != HOLDS_FOLLOWING)
            pairs_add(pairs, pair_reversed(query->pair));
    }
    g_auto(Truth) truth = {connections, relation, lock, pair_map_new(asked * 4)};
    return asked == 0 || (truth_read_follows(&truth, LOOKUP_OWNERS, owners, error) &&
                          truth_read_follows(&truth, LOOKUP_MEMBERS, members, error) &&
                          truth_read_follows(&truth, LOOKUP_PAIRS, pairs, error) &&
                          truth_answer_all(&truth, queries, count, error));
}

bool truth_of_pairs(Connections *connections, Lock lock, TruthQuery *queries, size_t count,
                    GError **error)
{
    for (size_t i = 0; i < connections->schema->relations->len; i++)
        if (!truth_of_relation(connections, schema_relation_at(connections->schema, i), lock,
                               queries, count, error))
            return false;
    return true;
}

bool truth_of_follows(Connections *connections, TruthQuery *queries, size_t count, GError **error)
{
    Meaning meaning = queries->meaning;
    g_auto(Truth) truth = {connections, meaning.relation, LOCK_NONE, pair_map_new(count * 2)};
    g_autoptr(GArray) back = pairs_new();
    for (size_t i = 0; i < count; i++) {
        *pair_map_at(truth.known, meaning_follow(meaning, queries[i].pair)) = FOLLOWS;
        if (meaning.holds == HOLDS_FRIENDS)
            pairs_add(back, pair_reversed(queries[i].pair));
    }
    return truth_read_follows(&truth, LOOKUP_PAIRS, back, error) &&
           truth_answer_all(&truth, queries, count, error);
}

bool truth_explain(Connections *connections, const Relation *relation, Pair follow, unsigned *facts,
                   bool live[2], GError **error)
{
    g_auto(Truth) truth = {connections, relation, LOCK_NONE, pair_map_new(8)};
    g_autoptr(GArray) follows = pairs_new();
    g_autoptr(GArray) friendships = pairs_new();
    g_autoptr(GArray) ways = pairs_new();
    pairs_add(follows, follow);
    pairs_add(ways, follow);
    if (relation->section->kind == SECTION_FOLLOW) {
        pairs_add(friendships, follow);
        pairs_add(ways, pair_reversed(follow));
    }
    if (!truth_read_follows(&truth, LOOKUP_PAIRS, ways, error) ||
        !truth_read_objections(&truth, follows, friendships, error))
        return false;
    *facts = truth_facts(&truth, follow, (uint32_t[HOLDS_FOLLOWERS + 1]){});
    live[0] = truth_is_live(&truth, relation->from, follow.owner);
    live[1] = truth_is_live(&truth, relation->to, follow.member);
    return true;
}

static bool lacks_index(const PairTable *source)
{
    return source && !source->pair_index;
}

/* Whether `test` holds for any of the tables that can speak against a follow. */
static bool any_objecting_table(const Schema *schema, Meaning meaning,
                                bool (*test)(const PairTable *source))
{
    bool any = test(meaning.relation->from->rows) || test(meaning.relation->to->rows);
    const GPtrArray *lists[] = {schema->excludes, schema->vetoes};
    for (size_t list = 0; meaning.holds == HOLDS_FRIENDS && list < G_N_ELEMENTS(lists); list++)
        for (size_t i = 0; i < lists[list]->len; i++)
            any |= test(lists[list]->pdata[i]);
    return any;
}

bool truth_needs_scans(const Schema *schema, Meaning meaning, bool counts)
{
    const PairTable *follow = meaning.relation->rows;
    const Index *index = !counts                            ? follow->pair_index
                         : meaning.holds == HOLDS_FOLLOWERS ? follow->member_index
                                                            : follow->owner_index;
    return !index || any_objecting_table(schema, meaning, lacks_index);
}

bool truth_hides_spellings(const Schema *schema, Meaning meaning)
{
    return spellings_take_scans(meaning.relation->rows) ||
           any_objecting_table(schema, meaning, spellings_take_scans);
}
