#include "truth/values.h"

/* Rows that are read beyond those wanted, since some may tie or not count. */
enum { SPARE_ROWS = 64 };

static double first_number(Bytes values)
{
    Bytes first = unpack_bytes(&values);
    g_autofree char *text = g_strndup(first.data, first.length);
    return text ? g_ascii_strtod(text, NULL) : 0;
}

static bool is_later(const Row *row, const Row *other)
{
    double difference = first_number(row->values) - first_number(other->values);
    return difference > 0 || (difference == 0 && row->id > other->id);
}

bool truth_row_values(Connections *connections, Meaning meaning, const char *columns,
                      const Pair *pairs, size_t count, GStringChunk *storage, Bytes *values,
                      GError **error)
{
    bool both = meaning.holds == HOLDS_FRIENDS;
    g_autoptr(GArray) follows = pairs_new();
    for (size_t i = 0; i < count; i++) {
        pairs_add(follows, meaning_follow(meaning, pairs[i]));
        if (both)
            pairs_add(follows, pair_reversed(pairs[i]));
    }
    g_autoptr(Found) found = found_new();
    if (!lookup_rows(meaning.relation->rows, connections,
                     &(Lookup){.row_ids = true, .columns = columns}, follows, found, error))
        return false;

    /* Places among the rows, plus one. */
    g_autoptr(PairMap) latest = pair_map_new(found->rows->len);
    const Row *rows = (const Row *)(void *)found->rows->data;
    for (uint32_t i = 0; i < found->rows->len; i++) {
        for (int reversed = 0; (rows[i].state & ROW_LIVE) && reversed <= both; reversed++) {
            uint32_t *place =
                pair_map_at(latest, reversed ? pair_reversed(rows[i].pair) : rows[i].pair);
            *place = !*place || is_later(&rows[i], &rows[*place - 1]) ? i + 1 : *place;
        }
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t place = pair_map_get(
            latest, pair_canonical(connections->schema->ids, meaning_follow(meaning, pairs[i])));
        values[i] = place ? rows[place - 1].values : (Bytes){};
        if (values[i].data)
            values[i].data =
                g_string_chunk_insert_len(storage, values[i].data, (gssize)values[i].length);
    }
    return true;
}

/* Ties go by id, so that every look sees the same order. */
static int ranked_compare(const void *first, const void *second, void *ids)
{
    const Ranked *a = first, *b = second;
    if (a->score != b->score)
        return a->score < b->score ? 1 : -1;
    return id_compare(ids_get(ids, b->member), ids_get(ids, a->member));
}

/* Adds the owner's members among `rows` that count, each once. The rows are by descending score. */
static bool rank_rows(Connections *connections, Meaning meaning, const char *score, User owner,
                      const GArray *rows, GArray *ranked, GError **error)
{
    g_autofree TruthQuery *queries = g_new(TruthQuery, rows->len + 1);
    g_autofree Pair *pairs = g_new(Pair, rows->len + 1);
    g_autofree Bytes *scores = g_new(Bytes, rows->len + 1);
    g_autoptr(PairMap) met = pair_map_new(rows->len);
    size_t count = 0;
    for (const Row *row = (const Row *)(void *)rows->data, *end = row + rows->len; row < end;
         row++) {
        Pair pair = meaning_follow(meaning, row->pair);
        if (pair.owner != owner || (*pair_map_at(met, pair))++ > 0)
            continue;
        queries[count] = (TruthQuery){.meaning = meaning, .pair = pair};
        pairs[count] = pair;
        scores[count++] = row->values;
    }
    g_autoptr(GStringChunk) storage = g_string_chunk_new(16384);
    if (count > 0 &&
        (!truth_of_follows(connections, queries, count, error) ||
         (meaning.holds == HOLDS_FRIENDS &&
          !truth_row_values(connections, meaning, score, pairs, count, storage, scores, error))))
        return false;
    for (size_t i = 0; i < count; i++)
        if (queries[i].most)
            g_array_append_vals(ranked, &(Ranked){pairs[i].member, first_number(scores[i])}, 1);
    g_array_sort_with_data(ranked, ranked_compare, connections->schema->ids);
    return true;
}

/* The server sorts, since one user may have millions of followers. A friend's score needs two rows,
 * so for friends all are read. */
GArray *truth_rank(Connections *connections, Meaning meaning, const char *score, User owner,
                   size_t count, GError **error)
{
    const PairTable *follow = meaning.relation->rows;
    bool incoming = meaning.holds == HOLDS_FOLLOWERS;
    for (size_t limit = meaning.holds == HOLDS_FRIENDS ? G_MAXINT : count + SPARE_ROWS;;
         limit *= 4) {
        g_autoptr(GString) condition = g_string_new(NULL);
        lookup_append_users(condition, incoming ? follow->member : follow->owner,
                            connections->schema->ids, &(Pair){owner, NO_USER}, 1);
        g_string_append_printf(condition, " AND %s AND %s IS NOT NULL ORDER BY %s DESC LIMIT %zu",
                               follow->live, (incoming ? follow->owner : follow->member)->quoted,
                               score, limit);
        g_autoptr(Found) found = found_new();
        g_autoptr(GArray) ranked = g_array_new(FALSE, FALSE, sizeof(Ranked));
        if (!lookup_where(follow, connections, &(Lookup){.columns = score},
                          incoming ? follow->member_index : follow->owner_index, condition->str,
                          found, error) ||
            !rank_rows(connections, meaning, score, owner, found->rows, ranked, error))
            return NULL;
        if (found->rows->len < limit ||
            (ranked->len > count && g_array_index(ranked, Ranked, ranked->len - 1).score <
                                        g_array_index(ranked, Ranked, count - 1).score))
            return g_steal_pointer(&ranked);
    }
}
