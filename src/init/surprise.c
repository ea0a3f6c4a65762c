#include "init/surprise.h"

#include <math.h>

#include "base/text.h"
#include "init/drift.h"
#include "init/trait.h"
#include "truth/truth.h"

enum { KEYS_A_STATEMENT = 500, LEAST_OF_ONE_MEMBER = 10 };

/* Chance gives such a surprise about once in a few thousand tries. */
constexpr double LEAST_SURPRISE = 7.0;

/* Of the entries that have a trait, the share that must differ for it to be a cause. Large users
 * lose more writes, and that alone is no cause. */
constexpr double LEAST_SHARE = 0.25;

void explanation_clear(Explanation *explanation)
{
    g_free(explanation->sentence);
    g_free(explanation->filter);
}

const Sample *sample_of(const Study *study, const PairTable *source)
{
    for (size_t i = 0; i < study->samples->len; i++) {
        const Sample *sample = study->samples->pdata[i];
        if (g_str_equal(sample->table->quoted, source->table->quoted))
            return sample;
    }
    g_assert_not_reached();
}

static Pair view_key(const View *view, Pair entry)
{
    Pair key = view->reversed ? pair_reversed(entry) : entry;
    return view->by || !view->table->member ? (Pair){key.owner, NO_USER} : key;
}

static GString *view_sql(const View *view, Ids *ids, const GArray *traits, const Pair *keys,
                         size_t count)
{
    const PairTable *table = view->table;
    const Column *first = view->by ? view->by : table->owner;
    bool pairs = !view->by && table->member;
    const char *second = pairs ? table->member->quoted : "NULL";
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT %s, %s", view->joined ? "mutuald_key" : first->quoted,
                    view->joined ? "mutuald_member" : second);
    for (size_t i = 0; i < traits->len; i++) {
        const Trait *trait = &g_array_index(traits, Trait, i);
        g_string_append_printf(sql, trait->of_all ? ", %s" : ", MAX((%s) IS TRUE)", trait->sql);
    }
    if (view->joined)
        g_string_append_printf(sql,
                               " FROM (SELECT %s mutuald_key, %s mutuald_member, %s mutuald_other",
                               first->quoted, second, view->via->quoted);
    g_string_append_printf(sql, " FROM %s WHERE %s AND (", table->table->quoted, view->condition);
    if (pairs)
        lookup_append_pairs(sql, table, ids, keys, count);
    else
        lookup_append_users(sql, first, ids, keys, count);
    g_string_append_c(sql, ')');
    if (view->joined)
        g_string_append_printf(sql, ") f LEFT JOIN %s ON %s = mutuald_other",
                               view->joined->table->quoted, view->joined->owner->quoted);
    return g_string_append(sql, pairs ? " GROUP BY 1, 2" : " GROUP BY 1");
}

User user_at(Ids *ids, const Rows *rows, size_t row, size_t place, const Column *column)
{
    Id id;
    return column && id_from_bytes(ids_kind(ids), column_value(column, rows, row, place), &id)
               ? ids_number_one(ids, id, SEEN_IN_TABLE)
               : NO_USER;
}

/* Adds a byte for each trait to `has` for each key that has rows, and its number from 1 to `found`.
 */
static bool view_read(const View *view, const Search *search, const GArray *traits, PairMap *found,
                      GByteArray *has, GError **error)
{
    Ids *ends[] = {target_owners(search->target)->ids, target_members(search->target)->ids};
    Ids *ids = ends[view->reversed];
    g_autoptr(GArray) keys = pairs_new();
    for (size_t i = 0; i < search->entries->len; i++)
        pairs_add(keys, view_key(view, g_array_index(search->entries, Pair, i)));
    pairs_sort_unique(keys);
    for (size_t first = 0, number = 0; first < keys->len; first += KEYS_A_STATEMENT) {
        g_autoptr(GString) sql = view_sql(view, ids, traits, &g_array_index(keys, Pair, first),
                                          MIN(KEYS_A_STATEMENT, keys->len - first));
        g_autoptr(Rows) rows = db_query(search->connections->db, sql->str, error);
        if (!rows)
            return false;
        for (size_t row = 0; row < rows->count; row++) {
            Pair key = {user_at(ids, rows, row, 0, view->by ? view->by : view->table->owner),
                        user_at(ends[!view->reversed], rows, row, 1, view->table->member)};
            *pair_map_at(found, pair_canonical(ids, key)) = (uint32_t)++number;
            for (size_t i = 0; i < traits->len; i++) {
                int64_t value;
                if (!rows_read_integer(rows, row, 2 + i, &value, error))
                    return false;
                g_byte_array_append(has, &(guint8){value != 0}, 1);
            }
        }
    }
    return true;
}

/* `with` is how many have something, of those that differ and of the others. Takes `what`, and says
 * whether it is now the best explanation. */
static bool weigh(Search *search, const size_t *with, char *what)
{
    static const char *const kinds[] = {
        [ADDITION] = "missing entries", [REMOVAL] = "extra entries", [WAYS] = "differences"};
    g_autofree char *words = what;
    double differing = (double)search->differing, others = search->entries->len - differing;
    double usual = ((double)with[1] + 1) / (others + 2), expected = differing * usual,
           seen = (double)with[0];
    double share = seen / differing * search->all_differing / (usual * search->size);
    double surprise = seen > expected ? seen * log(seen / expected) - seen + expected : 0;
    if (surprise < LEAST_SURPRISE || surprise <= search->best ||
        (with[1] > 0 && share < LEAST_SHARE))
        return false;
    search->best = surprise;
    explanation_clear(search->explanation);
    *search->explanation =
        (Explanation){.sentence = g_strdup_printf(
                          "For %zu of %zu %s, %s. That is so for %zu of %s others in a sample.",
                          with[0], search->differing, kinds[search->way], words, with[1],
                          text_count((size_t)others).text)};
    return true;
}

static GArray *view_traits(const Search *search, const View *view)
{
    const PairTable *described = view->joined ? view->joined : view->table;
    const Section *section = search->target->section;
    bool holds_value = section->column && search->target->source &&
                       g_str_equal(described->table->quoted, search->target->source->table->quoted);
    const char *skipped[] = {described->owner->name,
                             described->member ? described->member->name : "",
                             holds_value ? section->column : NULL, NULL};
    if (view->foreign)
        return traits_new();
    GArray *traits = traits_of(sample_of(search->study, described), skipped);
    if (described->member && described->compares_alike && described->owners == described->members)
        g_array_append_vals(traits,
                            &(Trait){.sql = g_strdup_printf("%s = %s", described->owner->quoted,
                                                            described->member->quoted),
                                     .words = g_strdup("one user at both ends")},
                            1);
    if (view->by && !view->joined && described->member && !pair_table_is_unique(described))
        g_array_append_vals(
            traits,
            &(Trait){.sql = g_strdup_printf("COUNT(*) > COUNT(DISTINCT %s, %s)",
                                            described->owner->quoted, described->member->quoted),
                     .words = g_strdup("the same pair as another"),
                     .of_all = true},
            1);
    return traits;
}

bool try_view(Search *search, View view, GError **error)
{
    const char *table =
        view.foreign ? view.foreign->name : (view.joined ? view.joined : view.table)->table->name;
    g_autoptr(GArray) traits = view_traits(search, &view);
    g_autoptr(PairMap) found = pair_map_new(search->entries->len);
    g_autoptr(GByteArray) has = g_byte_array_new();
    size_t count = traits->len + (view.needed || view.foreign);
    if (count > 0 && !view_read(&view, search, traits, found, has, error))
        return false;
    for (size_t place = 0; place < count; place++) {
        const Trait *trait = place < traits->len ? &g_array_index(traits, Trait, place) : NULL;
        size_t with[2] = {};
        for (size_t i = 0; i < search->entries->len; i++) {
            size_t number =
                pair_map_get(found, view_key(&view, g_array_index(search->entries, Pair, i)));
            with[i >= search->differing] +=
                trait ? number && has->data[(number - 1) * traits->len + place]
                      : !number == !view.foreign;
        }
        char *what =
            trait ? g_strdup_printf("%s in `%s` has %s", view.whose, table, trait_words(trait))
                  : g_strdup_printf("%s %s `%s`", view.whose,
                                    view.foreign ? "stands in" : "is absent from", table);
        if (weigh(search, with, what) && view.own && trait &&
            with[1] * 2 < search->entries->len - search->differing)
            search->explanation->filter = g_strdup(trait->opposite);
    }
    return true;
}

void try_members(Search *search)
{
    const Pair *entries = (Pair *)(void *)search->entries->data;
    g_autoptr(PairMap) counts = pair_map_new(search->differing);
    User commonest = NO_USER;
    size_t ones[2] = {}, selves[2] = {};
    for (size_t i = 0; i < search->entries->len; i++) {
        selves[i >= search->differing] += entries[i].owner == entries[i].member;
        if (i >= search->differing) {
            ones[1] += entries[i].member == commonest;
        } else if (++*pair_map_at(counts, (Pair){entries[i].member, NO_USER}) > ones[0]) {
            ones[0]++;
            commonest = entries[i].member;
        }
    }
    weigh(search, selves, g_strdup("the member is the owner"));
    g_autofree char *member = ids_display(search->target->schema->ids, commonest);
    if (ones[0] >= LEAST_OF_ONE_MEMBER)
        weigh(search, ones,
              g_strdup_printf("the member is %s%s", is_of_follows(search->target) ? "user " : "",
                              member));
}

/* One `where` in [follow] may not suit every target. A lost unfollow also leaves an entry whose row
 * it leaves out, but that befalls few of those rows. */
bool try_left_out(Search *search, bool reversed, GError **error)
{
    const PairTable *follow = target_relation(search->target)->rows;
    g_autofree char *not_live = g_strconcat("NOT ", follow->live, NULL);
    View view = {.table = follow, .condition = not_live, .reversed = reversed};
    const char *skipped[] = {follow->owner->name, follow->member->name, NULL};
    g_autoptr(GArray) traits = traits_of(sample_of(search->study, follow), skipped);
    g_autoptr(PairMap) found = pair_map_new(search->entries->len);
    g_autoptr(GByteArray) has = g_byte_array_new();
    g_autoptr(GString) sql = g_string_new("SELECT COUNT(*)");
    for (size_t i = 0; i < traits->len; i++)
        g_string_append_printf(sql, ", COUNT((%s) IS TRUE OR NULL)",
                               g_array_index(traits, Trait, i).sql);
    g_string_append_printf(sql, " FROM %s WHERE %s", follow->table->quoted, not_live);
    g_autoptr(Rows) totals = view_read(&view, search, traits, found, has, error)
                                 ? db_query(search->connections->db, sql->str, error)
                                 : NULL;
    /* A lazy cache, or a list of friends, holds only some of any kind of row. */
    double coverage = MIN(1, search->size / (double)MAX(follow->table->estimated_rows, 1));
    for (size_t trait = 0; totals && trait < traits->len; trait++) {
        int64_t total;
        if (!rows_read_integer(totals, 0, 1 + trait, &total, error))
            return false;
        double seen = 0;
        for (size_t i = 0; i < search->differing; i++) {
            size_t number =
                pair_map_get(found, view_key(&view, g_array_index(search->entries, Pair, i)));
            seen += number && has->data[(number - 1) * traits->len + trait];
        }
        double kept = seen / (double)search->differing * search->all_differing;
        if (seen < LEAST_SURPRISE || seen <= search->best ||
            kept < LEAST_SHARE * coverage * (double)total)
            continue;
        search->best = seen;
        explanation_clear(search->explanation);
        *search->explanation = (Explanation){
            .sentence = g_strdup_printf(
                "It holds %.0f%% of the rows of `%s` that have %s and are not taken for follows.",
                MIN(100, 100 * kept / (double)total), follow->table->name,
                trait_words(&g_array_index(traits, Trait, trait)))};
    }
    return totals != NULL;
}
