#include "truth/counts.h"

enum { PAIRS_A_PART = 4000 };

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

static void note_repeats(const Counting *counting)
{
    const Section *section = counting->queries->meaning.relation->section;
    notes_add(counting->connections->schema->notes, NULL, NULL,
              "%s repeats pairs, or has rows with a NULL end; give each of its counters "
              "`count = rows` or `count = pairs`",
              section->title);
}

/* Counts `count` of `follows` from `first` on. They are sorted, and have the counted user as owner.
 */
static bool count_some_pairs(const Counting *counting, const Pair *follows, size_t first,
                             size_t count, GError **error)
{
    Ids *ids = counting->connections->schema->ids;
    Meaning meaning = counting->queries->meaning;
    g_autofree TruthQuery *pairs = g_new(TruthQuery, count);
    for (size_t i = 0; i < count; i++)
        pairs[i] = (TruthQuery){.meaning = meaning, .pair = follows[first + i]};
    if (!truth_of_follows(counting->connections, pairs, count, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        const TruthQuery *pair = &pairs[i];
        TruthQuery *query = counting_find(counting, pair->pair.owner);
        bool repeats = !meaning.relation->by_rows && first + i > 0 &&
                       pair_compare(&follows[first + i - 1], &pair->pair) == 0;
        if (!query || !pair->most || (repeats && !meaning.unsure))
            continue;
        if (repeats)
            note_repeats(counting);
        /* By id, not by row: which rows were read depends on who else is counted. */
        Id id = ids_get(ids, pair->pair.member);
        uint32_t hash = version_add(pair->least + 1, id.text.data ? bytes_hash(id.text) : id.value);
        query->least += repeats ? 0 : pair->least;
        query->most += pair->most;
        query->version += hash;
        if (query->members)
            g_array_append_val(query->members, hash);
    }
    return true;
}

bool truth_list_follows(Connections *connections, Meaning meaning, GArray *owners, GArray *pairs,
                        GError **error)
{
    size_t first = pairs->len;
    if (!lookup_visit(meaning.relation->rows, connections,
                      meaning.holds == HOLDS_FOLLOWERS ? LOOKUP_MEMBERS : LOOKUP_OWNERS, owners,
                      pairs_collect, pairs, error))
        return false;
    for (size_t i = first; i < pairs->len; i++) {
        Pair *pair = &g_array_index(pairs, Pair, i);
        *pair = pair_canonical(connections->schema->ids, meaning_follow(meaning, *pair));
    }
    return true;
}

static bool count_pairs(const Counting *counting, GError **error)
{
    Meaning meaning = counting->queries->meaning;
    g_autoptr(GArray) follows = pairs_new();
    if (!truth_list_follows(counting->connections, meaning, counting->owners, follows, error))
        return false;
    g_array_sort(follows, pair_compare);
    size_t step = meaning.relation->rows->pair_index ? PAIRS_A_PART : follows->len;
    for (size_t first = 0; first < follows->len; first += step)
        if (!count_some_pairs(counting, (Pair *)(void *)follows->data, first,
                              MIN(step, follows->len - first), error))
            return false;
    return true;
}

static void append_liveness(GString *sql, const PairTable *follow, const Column *end)
{
    const Entity *entity = pair_table_entity(follow, end);
    const PairTable *users = entity->rows;
    if (!users)
        return;
    /* MySQL may join by hashes, which tell some padding apart that its comparison does not. */
    if (collation_pads(entity->collation) && users->pair_index &&
        !g_str_equal(users->table->quoted, follow->table->quoted))
        g_string_append_printf(sql, " AND (SELECT 1 FROM %s WHERE %s AND %s = %s.%s LIMIT 1)",
                               users->table->quoted, users->live, users->owner->quoted,
                               follow->table->quoted, end->quoted);
    else
        g_string_append_printf(sql, " AND %s IN (SELECT %s FROM %s WHERE %s)", end->quoted,
                               users->owner->quoted, users->table->quoted, users->live);
}

/* Selects the owner and each row's hash; or, `grouped`, the sum of those, the rows and the pairs.
 */
static GString *follows_select(const Counting *counting, const GArray *owners, bool grouped)
{
    Meaning meaning = counting->queries->meaning;
    const PairTable *follow = meaning.relation->rows;
    bool following = meaning.holds == HOLDS_FOLLOWING, by_rows = meaning.relation->by_rows;
    const Column *own = following ? follow->owner : follow->member,
                 *other = following ? follow->member : follow->owner;
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT %s%s, %s(CRC32(COALESCE(%s, '-')))", own->quoted,
                    own->type == COLUMN_INTEGER ? " + 0" : "", grouped ? "SUM" : "",
                    (follow->row_id ? follow->row_id : other)->quoted);
    /* Only a full run can tell that no pair repeats. Otherwise it may be rows that are counted, and
     * with them those that lack their other end. */
    bool unique = pair_table_is_unique(follow), halves = by_rows || (meaning.unsure && !unique);
    if (grouped && (by_rows || unique))
        g_string_append(sql, ", COUNT(*), COUNT(*)");
    else if (grouped)
        g_string_append_printf(sql, ", COUNT(%s), COUNT(DISTINCT %s)",
                               counting->connections->schema->loaded ? other->quoted : "*",
                               other->quoted);
    g_string_append_printf(sql, " FROM %s WHERE %s AND ", follow->table->quoted, follow->live);
    if (!halves)
        g_string_append_printf(sql, "%s IS NOT NULL AND ", other->quoted);
    lookup_append_users(sql, own, counting->connections->schema->ids, (Pair *)(void *)owners->data,
                        owners->len);
    append_liveness(sql, follow, own);
    append_liveness(sql, follow, other);
    if (grouped)
        g_string_append_printf(sql, " GROUP BY %s", own->quoted);
    return sql;
}

static bool fail_unreadable(GError **error)
{
    return fail(error, ERROR_FAILED,
                "the server counted the rows of an id that mutuald cannot read; "
                "mutuald check names it");
}

static bool list_visit(const Field *row, void *data, GError **error)
{
    const Counting *counting = data;
    Ids *ids = meaning_owners(counting->queries->meaning)->ids;
    Id owner;
    if (!field_to_id(ids_kind(ids), row, counting->scratch, &owner))
        return fail_unreadable(error);
    if (row[1].null || row[1].text.data)
        return fail(error, ERROR_FAILED, "the server's CRC32() gave no integer");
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
    if (!pair_table_begin_read(counting->queries->meaning.relation->rows, db, false, error) ||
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
    Meaning meaning = counting->queries->meaning;
    Ids *ids = meaning_owners(meaning)->ids;
    g_autoptr(GString) sql = follows_select(counting, counting->owners, true);
    g_autoptr(Rows) rows = db_query(counting->connections->db, sql->str, error);
    for (size_t i = 0; rows && i < rows->count; i++) {
        Id id;
        int64_t hashes, all, distinct;
        if (!id_from_bytes(ids_kind(ids), rows_bytes(rows, i, 0), &id))
            return fail_unreadable(error);
        if (!rows_read_integer(rows, i, 1, &hashes, error) ||
            !rows_read_integer(rows, i, 2, &all, error) ||
            !rows_read_integer(rows, i, 3, &distinct, error))
            return false;
        User owner = ids_number_one(ids, id, SEEN_IN_TABLE);
        if (!connections_join_spellings(counting->connections, error))
            return false;
        TruthQuery *query = counting_find(counting, owner);
        if (!query)
            continue;
        query->version += (uint32_t)hashes;
        query->least += (uint32_t)distinct;
        query->most += (uint32_t)(meaning.unsure ? all : distinct);
        if (query->most > query->least)
            note_repeats(counting);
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

    const Relation *relation = queries->meaning.relation;
    return queries->meaning.holds == HOLDS_FRIENDS || !relation_compares_alike(relation) ||
                   relation_is_sharded(relation)
               ? count_pairs(&counting, error)
               : count_follows(&counting, error) && list_follows(&counting, count, error);
}
