#include "suggest/load.h"

#include "target/kinds.h"
#include "truth/lookup.h"
#include "truth/reading.h"

static bool read_check(void *run, uint64_t rows, GError **error)
{
    (void)run, (void)rows, (void)error;
    return true;
}

static bool read_wait(void *run, uint64_t rows, double seconds, GError **error)
{
    g_usleep((gulong)(seconds * G_USEC_PER_SEC));
    return read_check(run, rows, error);
}

static void swap_spools(Spool **a, Spool **b)
{
    Spool *first = *a;
    *a = *b;
    *b = first;
}

static bool load_everything(Follows *follows, Connections *lead, const Question *question,
                            GError **error)
{
    Schema *schema = lead->schema;
    g_autofree Connections *workers = g_new0(Connections, question->workers);
    for (unsigned i = 0; i < question->workers; i++)
        workers[i] = (Connections){.schema = schema, .replica = lead->replica};
    workers[0].db = g_steal_pointer(&lead->db);
    g_autoptr(Pool) pool = pool_new(question->workers);
    g_autoptr(GPtrArray) plans = g_ptr_array_new();
    ReadContext context = {pool, workers, NULL, read_wait, read_check, plans};
    Reading *edges = reading_new(&context, NULL), *users = reading_new(&context, NULL);
    Reading *excluded = reading_new(&context, NULL);
    reading_plan_table(edges, schema->follow->rows, NULL);
    if (schema->follow->from->rows)
        reading_plan_table(users, schema->follow->from->rows, NULL);
    for (size_t i = 0; question->mutual && i < schema->excludes->len; i++)
        reading_plan_table(excluded, schema->excludes->pdata[i], NULL);
    reading_start_tables(&context);
    bool done = pool_wait(pool, error) && connections_join_spellings(&workers[0], error);
    swap_spools(&follows->edges, &edges->edges);
    swap_spools(&follows->excluded, &excluded->edges);
    reading_free(edges);
    reading_free(users);
    reading_free(excluded);
    for (unsigned i = 0; i < question->workers; i++)
        connections_clear(&workers[i]);
    return done;
}

/* Adds to `live` the pairs of the live rows that `wanted` names, and perhaps of some others. */
static bool look_up(Connections *connections, const PairTable *source, LookupKind kind,
                    GArray *wanted, GArray *live, GError **error)
{
    g_autoptr(Found) found = found_new();
    if (!lookup_rows(source, connections, &(Lookup){.kind = kind}, wanted, found, error))
        return false;
    for (size_t i = 0; i < found->rows->len; i++) {
        const Row *row = &g_array_index(found->rows, Row, i);
        if (row->state & ROW_LIVE)
            pairs_add(live, row->pair);
    }
    return true;
}

static Pair pair_at(const GArray *pairs, size_t index)
{
    return g_array_index(pairs, Pair, index);
}

static GArray *pairs_all_reversed(const GArray *pairs)
{
    GArray *reversed = pairs_new();
    for (size_t i = 0; i < pairs->len; i++)
        pairs_add(reversed, pair_reversed(pair_at(pairs, i)));
    return reversed;
}

/* The rows around the users asked about, gathered one step outward at a time. */
typedef struct {
    Connections *connections;
    const Question *question;
    GArray *asked;  /* users, as pairs without a member */
    GArray *edges;  /* every live follow found so far */
    GArray *middle; /* from each user who may be shared, to each user asked about */
} Vicinity;

/* Sets `middle` to those whom everyone asked about follows, and with `returned`, is followed by. */
static void vicinity_narrow(Vicinity *vicinity, bool returned)
{
    const GArray *edges = vicinity->edges, *asked = vicinity->asked;
    g_autoptr(PairMap) known = pair_map_new(edges->len);
    for (size_t i = 0; i < edges->len; i++)
        *pair_map_at(known, pair_at(edges, i)) = 1;
    g_array_set_size(vicinity->middle, 0);
    for (size_t i = 0; i < edges->len; i++) {
        Pair edge = pair_at(edges, i);
        bool shared = edge.owner == pair_at(asked, 0).owner && edge.owner != edge.member;
        for (size_t j = 0; shared && j < asked->len; j++) {
            Pair link = {pair_at(asked, j).owner, edge.member};
            shared = pair_map_get(known, link) &&
                     (!returned || pair_map_get(known, pair_reversed(link)));
        }
        for (size_t j = 0; shared && j < asked->len; j++)
            pairs_add(vicinity->middle, (Pair){edge.member, pair_at(asked, j).owner});
    }
}

static bool vicinity_add(Vicinity *vicinity, LookupKind kind, const GArray *wanted, GArray *live,
                         GError **error)
{
    g_autoptr(GArray) copy = g_array_copy((GArray *)wanted);
    return look_up(vicinity->connections, vicinity->connections->schema->follow->rows, kind, copy,
                   live, error);
}

/* Adds the friends of those in the middle, and to `met`, the pairs that an exclusion may forbid.
 * It asks who returns each follow, since a list of followers can be far longer. */
static bool vicinity_add_candidates(Vicinity *vicinity, GArray *met, GError **error)
{
    g_autoptr(GArray) outward = pairs_new();
    if (!vicinity_add(vicinity, LOOKUP_OWNERS, vicinity->middle, outward, error))
        return false;
    g_array_append_vals(vicinity->edges, outward->data, outward->len);
    g_autoptr(GArray) inward = pairs_all_reversed(outward);
    size_t first = vicinity->edges->len;
    if (!vicinity_add(vicinity, LOOKUP_PAIRS, inward, vicinity->edges, error))
        return false;
    for (size_t i = first; i < vicinity->edges->len; i++) {
        Pair edge = pair_at(vicinity->edges, i);
        pairs_add(met, edge);
        pairs_add(met, (Pair){edge.owner, pair_at(vicinity->asked, 0).owner});
    }
    return true;
}

static bool vicinity_find_exclusions(const Vicinity *vicinity, GArray *met, GArray *excluded,
                                     GError **error)
{
    const GPtrArray *excludes = vicinity->connections->schema->excludes;
    g_array_append_vals(met, vicinity->middle->data, vicinity->middle->len);
    g_autoptr(GArray) reversed = pairs_all_reversed(met);
    g_array_append_vals(met, reversed->data, reversed->len);
    for (size_t i = 0; i < excludes->len; i++)
        if (!look_up(vicinity->connections, excludes->pdata[i], LOOKUP_PAIRS, met, excluded, error))
            return false;
    return true;
}

static bool vicinity_mark_users(const Vicinity *vicinity, GError **error)
{
    Schema *schema = vicinity->connections->schema;
    g_autoptr(GArray) ends = pairs_all_reversed(vicinity->edges);
    g_array_append_vals(ends, vicinity->edges->data, vicinity->edges->len);
    g_autoptr(GArray) live = pairs_new();
    if (!look_up(vicinity->connections, schema->follow->from->rows, LOOKUP_OWNERS, ends, live,
                 error))
        return false;
    for (size_t i = 0; i < live->len; i++)
        ids_number_one(schema->ids, ids_get(schema->ids, pair_at(live, i).owner), SEEN_IN_USERS);
    return true;
}

static bool vicinity_gather(Vicinity *vicinity, GArray *excluded, GError **error)
{
    const Question *question = vicinity->question;
    GArray *edges = vicinity->edges;
    if (!vicinity_add(vicinity, LOOKUP_OWNERS, vicinity->asked, edges, error))
        return false;
    /* Only now, so that a stored spelling is preferred to the typed one. */
    for (size_t i = 0; i < vicinity->asked->len; i++)
        g_array_index(vicinity->asked, Pair, i) =
            pair_canonical(vicinity->connections->schema->ids, pair_at(vicinity->asked, i));
    vicinity_narrow(vicinity, false);
    if (question->mutual) {
        if (!vicinity_add(vicinity, LOOKUP_PAIRS, vicinity->middle, edges, error))
            return false;
        vicinity_narrow(vicinity, true);
        g_autoptr(GArray) met = pairs_new();
        if ((question->typed_count == 1 && !vicinity_add_candidates(vicinity, met, error)) ||
            !vicinity_find_exclusions(vicinity, met, excluded, error))
            return false;
    }
    if (question->max_followers &&
        !vicinity_add(vicinity, LOOKUP_MEMBERS, vicinity->middle, edges, error))
        return false;
    return !vicinity->connections->schema->follow->from->rows ||
           vicinity_mark_users(vicinity, error);
}

static bool spool_pairs(Spool *spool, Ids *ids, const GArray *pairs, GError **error)
{
    g_autoptr(EdgeWriter) writer = edge_writer_new(spool, ids, ids, 0, 0);
    for (size_t i = 0; i < pairs->len; i++) {
        edge_writer_value(writer, pair_at(pairs, i).owner | EDGES_OWNER);
        edge_writer_value(writer, pair_at(pairs, i).member);
    }
    return edge_writer_commit(writer, error);
}

static bool load_vicinity(Follows *follows, Connections *connections, const Question *question,
                          GError **error)
{
    Ids *ids = connections->schema->ids;
    g_autoptr(GString) storage = g_string_new(NULL);
    g_autoptr(GArray) asked = pairs_new();
    for (unsigned i = 0; i < question->typed_count; i++) {
        Id id;
        if (!id_from_typed(ids_kind(ids), question->typed[i], storage, &id, error))
            return false;
        follows->asked[i] = ids_number_one(ids, id, SEEN_TYPED);
        pairs_add(asked, (Pair){follows->asked[i], NO_USER});
    }
    g_autoptr(GArray) edges = pairs_new();
    g_autoptr(GArray) middle = pairs_new();
    g_autoptr(GArray) excluded = pairs_new();
    return vicinity_gather(&(Vicinity){connections, question, asked, edges, middle}, excluded,
                           error) &&
           spool_pairs(follows->edges, ids, edges, error) &&
           spool_pairs(follows->excluded, ids, excluded, error);
}

Follows *load_follows(Config *config, const Question *question, GError **error)
{
    g_autoptr(Db) db = db_connect(&config->mysql, NULL, error);
    g_autoptr(Schema) schema = db ? schema_open(config, true, db, NULL, error) : NULL;
    if (!schema)
        return NULL;
    g_autoptr(GPtrArray) tables = schema_tables(schema);
    g_autoptr(Replica) replica = NULL;
    if (!replica_open(config, db, tables, NULL, &replica, error) ||
        (replica && !replica_await(replica, db, NULL, NULL, error)))
        return NULL;
    g_auto(Connections) connections = {.schema = schema, .db = g_steal_pointer(&db)};
    connections_use_replica(&connections, replica);
    g_autoptr(Follows) follows = follows_new();
    if (!connections_db(&connections, error) ||
        !(question->typed_count ? load_vicinity : load_everything)(follows, &connections, question,
                                                                   error))
        return NULL;
    follows->required = schema->follow->from->rows ? SEEN_IN_USERS : 0;
    follows->ids = schema_renew_ids(schema);
    return g_steal_pointer(&follows);
}
