#include "init/explanation.h"

#include <math.h>

#include "base/text.h"
#include "init/trait.h"
#include "truth/truth.h"

enum { KEYS_A_STATEMENT = 500, LEAST_OF_ONE_MEMBER = 10, LONGEST_SCAN = 200000 /* rows */ };

/* Chance gives such a surprise about once in a few thousand tries. */
#define LEAST_SURPRISE 7.0

/* Of the entries that have a trait, the share that must differ for it to be a cause. Large users
 * lose more writes, and that alone is no cause. */
#define LEAST_SHARE 0.25

typedef struct {
    const Study *study;
    Connections *connections;
    const Target *target;
    GArray *entries; /* of Pair: those that differ, then the others */
    size_t differing;
    double all_differing, size; /* in the whole target */
    double best;
    Explanation *explanation;
} Search;

/* The rows that bear on an entry in one way. */
typedef struct {
    const char *whose; /* "the owner's row" */
    const PairTable *table;
    const char *condition;
    bool reversed;    /* it is found by the entry's member, or by its pair the other way round */
    const Column *by; /* optional: all rows with the owner here count together */
    const PairTable
        *users;   /* optional, with `by`: their other ends' rows here count in their place */
    bool own;     /* a `where` of the target could leave them out */
    bool needed;  /* an entry that has none stands out */
    bool foreign; /* one that has any stands out, and what they hold is not asked */
} View;

void explanation_clear(Explanation *explanation)
{
    g_free(explanation->sentence);
    g_free(explanation->filter);
}

static const Sample *sample_of(const Study *study, const PairTable *source)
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
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT %s, %s", view->users ? "mutuald_key" : first->quoted,
                    pairs ? table->member->quoted : "NULL");
    for (size_t i = 0; i < traits->len; i++)
        g_string_append_printf(sql, ", MAX((%s) IS TRUE)", g_array_index(traits, Trait, i).sql);
    if (view->users)
        g_string_append_printf(sql, " FROM (SELECT %s mutuald_key, %s mutuald_other", first->quoted,
                               (first == table->owner ? table->member : table->owner)->quoted);
    g_string_append_printf(sql, " FROM %s WHERE %s AND (", table->table->quoted, view->condition);
    if (pairs)
        lookup_append_pairs(sql, table, ids, keys, count);
    else
        lookup_append_users(sql, first, ids, keys, count);
    g_string_append_c(sql, ')');
    if (view->users)
        g_string_append_printf(sql, ") f LEFT JOIN %s ON %s = mutuald_other",
                               view->users->table->quoted, view->users->owner->quoted);
    return g_string_append(sql, pairs ? " GROUP BY 1, 2" : " GROUP BY 1");
}

/* NO_USER for NULL, and for what is no id. */
static User user_at(Ids *ids, const Rows *rows, size_t row, size_t place, const Column *column)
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
    Ids *ids = search->target->schema->ids;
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
                        user_at(ids, rows, row, 1, view->table->member)};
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
    *search->explanation = (Explanation){
        .sentence = g_strdup_printf(
            "For %.0f%% of the differences, %s. That is so for only %zu of %s sampled entries.",
            percent(with[0], search->differing), words, with[1], text_count((size_t)others).text)};
    return true;
}

static GArray *view_traits(const Search *search, const View *view)
{
    const PairTable *described = view->users ? view->users : view->table;
    const Section *section = search->target->section;
    bool holds_value = section->column &&
                       g_str_equal(described->table->quoted, search->target->source->table->quoted);
    const char *skipped[] = {described->owner->name,
                             described->member ? described->member->name : "",
                             holds_value ? section->column : NULL, NULL};
    if (view->foreign)
        return traits_new();
    GArray *traits = traits_of(sample_of(search->study, described), skipped);
    if (described->member && described->compares_alike)
        g_array_append_vals(traits,
                            &(Trait){.sql = g_strdup_printf("%s = %s", described->owner->quoted,
                                                            described->member->quoted),
                                     .words = g_strdup("one user at both ends")},
                            1);
    return traits;
}

static bool try_view(Search *search, View view, GError **error)
{
    const char *table = (view.users ? view.users : view.table)->table->name;
    g_autoptr(GArray) traits = view_traits(search, &view);
    g_autoptr(PairMap) found = pair_map_new(search->entries->len);
    g_autoptr(GByteArray) has = g_byte_array_new();
    size_t count = traits->len + (view.needed || view.foreign);
    if (count > 0 && !view_read(&view, search, traits, found, has, error))
        return false;
    for (size_t place = 0; place < count; place++) {
        const Trait *trait = place < traits->len ? &g_array_index(traits, Trait, place) : NULL;
        size_t with[2] = {0};
        for (size_t i = 0; i < search->entries->len; i++) {
            size_t number =
                pair_map_get(found, view_key(&view, g_array_index(search->entries, Pair, i)));
            with[i >= search->differing] +=
                trait ? number && has->data[(number - 1) * traits->len + place]
                      : (number > 0) == view.foreign;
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

/* An official account in everyone's set, or the owner in their own. */
static void try_members(Search *search)
{
    const Pair *entries = (Pair *)(void *)search->entries->data;
    g_autoptr(PairMap) counts = pair_map_new(search->differing);
    User commonest = NO_USER;
    size_t ones[2] = {0}, selves[2] = {0};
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
        weigh(search, ones, g_strdup_printf("the member is user %s", member));
}

/* Entries from all over the target: its rows' owners, or those that the follows call for. */
static bool add_others(Search *search, GError **error)
{
    const Target *target = search->target;
    Ids *ids = target->schema->ids;
    const PairTable *source =
        target->shape == SHAPE_COUNT ? target->source : target->schema->follow;
    const Sample *sample = sample_of(search->study, source);
    g_autofree TruthQuery *queries = g_new0(TruthQuery, sample->rows->count + 1);
    unsigned owner = (unsigned)sample_place(sample, source->owner->name);
    unsigned member = source->member ? (unsigned)sample_place(sample, source->member->name) : 0;
    size_t count = 0;
    for (size_t row = 0; row < sample->rows->count; row++) {
        Pair pair = {user_at(ids, sample->rows, row, owner, source->owner),
                     user_at(ids, sample->rows, row, member, source->member)};
        Pair entries[2] = {pair_canonical(ids, pair)};
        if (pair.owner == NO_USER || (source->member && pair.member == NO_USER))
            continue;
        if (source->member)
            target_entries_of(target, pair, entries);
        queries[count++] = (TruthQuery){.meaning = target->meaning, .pair = entries[0], .least = 1};
    }
    if (source->member && !truth_of_pairs(search->connections, LOCK_NONE, queries, count, error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (queries[i].least > 0)
            pairs_add(search->entries, queries[i].pair);
    return true;
}

static bool search_counter(Search *search, const PairTable *users, GError **error)
{
    const Target *target = search->target;
    const PairTable *follow = target->schema->follow;
    const Column *end = target->meaning.holds == HOLDS_FOLLOWERS ? follow->member : follow->owner;
    g_autofree char *not_live = g_strconcat("NOT ", follow->live, NULL);
    bool joins = users && users->compares_alike && follow->compares_alike;
    return try_view(search,
                    (View){"the user's row", target->source, target->source->live, .own = true},
                    error) &&
           (!users ||
            try_view(search, (View){"the user's row", users, "TRUE", .needed = true}, error)) &&
           try_view(search, (View){"a follow", follow, follow->live, .by = end}, error) &&
           (!follow->state ||
            try_view(search,
                     (View){"a row that is not taken for a follow", follow, not_live, .by = end},
                     error)) &&
           (!joins || try_view(search,
                               (View){"the row of someone who is counted", follow, follow->live,
                                      .by = end, .users = users},
                               error));
}

/* One `where` in [follow] may not suit every target. A lost unfollow also leaves an entry whose row
 * it leaves out, but that befalls few of those rows. */
static bool search_left_out(Search *search, bool reversed, GError **error)
{
    const PairTable *follow = search->target->schema->follow;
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
        if (seen < LEAST_SURPRISE || seen <= search->best || kept < LEAST_SHARE * (double)total)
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

static bool search_pairs(Search *search, const PairTable *users, Way way, GError **error)
{
    const Target *target = search->target;
    const PairTable *follow = target->schema->follow;
    Holds holds = target->meaning.holds;
    for (int reversed = 0; reversed < 2; reversed++) {
        bool follows = holds != (reversed ? HOLDS_FOLLOWING : HOLDS_FOLLOWERS);
        bool has_row =
            way == REMOVAL && target->source && (!reversed || target->shape == SHAPE_UNORDERED);
        if ((users && !try_view(search,
                                (View){reversed ? "the member's row" : "the owner's row", users,
                                       "TRUE", reversed, .needed = way == ADDITION},
                                error)) ||
            (follows && way == ADDITION &&
             !try_view(search, (View){"the follow", follow, follow->live, .reversed = reversed},
                       error)) ||
            (follows && way == REMOVAL && follow->state &&
             !search_left_out(search, reversed, error)) ||
            (has_row && !try_view(search,
                                  (View){"the row", target->source, target->source->live,
                                         .reversed = reversed},
                                  error)))
            return false;
    }
    return true;
}

/* Of a roster's key, or of a relation's two ends. NULL with no error if its ids are of another
 * kind. */
static PairTable *open_table(const Search *search, const Sample *sample, const Column *owner,
                             const Column *member, GError **error)
{
    static const Section blank = {.kind = SECTION_USERS, .title = (char *)"[users]"};
    Section section = blank;
    section.table = sample->table->quoted;
    section.owner = owner->quoted;
    section.member = member ? member->quoted : NULL;
    g_autoptr(GError) cause = NULL;
    PairTable *table =
        pair_table_open(search->target->schema->follow, &section, search->connections->db, &cause);
    if (table)
        table->section = &blank;
    else if (!error_is(cause, ERROR_CONFIG))
        fail_with(error, &cause);
    return table;
}

static bool is_in_use(const Search *search, const Sample *sample)
{
    const Target *target = search->target;
    return sample == sample_of(search->study, target->schema->follow) ||
           (target->source && sample == sample_of(search->study, target->source));
}

/* Mutes, requests or follows of tags, which one target may leave out or take in. */
static bool search_relation(Search *search, const Relation *relation, GError **error)
{
    g_autoptr(GError) cause = NULL;
    PairTable *table = open_table(search, relation->sample, relation_column(relation, 0),
                                  relation_column(relation, 1), &cause);
    bool counts = search->target->shape == SHAPE_COUNT;
    for (int end = 0; table && !cause && end < 2; end++) {
        const Column *by = !counts ? NULL : relation_column(relation, (unsigned)end);
        bool indexed =
            table_index(relation->sample->table, by ? by : relation_column(relation, 0), NULL);
        if (indexed || table->table->estimated_rows <= LONGEST_SCAN)
            try_view(search,
                     (View){counts ? "the user" : "the pair", table, "TRUE",
                            .reversed = end && !counts,
                            .by = !by   ? NULL
                                  : end ? table->member
                                        : table->owner,
                            .foreign = true},
                     &cause);
    }
    pair_table_free(table);
    return !cause || fail_with(error, &cause);
}

/* Settings that are kept apart from the users. */
static bool search_roster(Search *search, const Roster *roster, GError **error)
{
    g_autoptr(GError) cause = NULL;
    PairTable *table = open_table(search, roster->sample,
                                  sample_column(roster->sample, roster->key), NULL, &cause);
    int ends = search->target->shape == SHAPE_COUNT ? 1 : 2;
    for (int end = 0; table && !cause && end < ends; end++)
        try_view(
            search,
            (View){end ? "the member's row" : "the owner's row", table, "TRUE", .reversed = end},
            &cause);
    pair_table_free(table);
    return !cause || fail_with(error, &cause);
}

static bool search_other_tables(Search *search, GError **error)
{
    const Study *study = search->study;
    for (size_t i = 0; i < study->relations->len; i++) {
        const Relation *relation = study->relations->pdata[i];
        if (!is_in_use(search, relation->sample) && !search_relation(search, relation, error))
            return false;
    }
    for (size_t i = 0; i < study->rosters->len; i++) {
        const Roster *roster = study->rosters->pdata[i];
        const Column *key = sample_column(roster->sample, roster->key);
        /* Row numbers of posts match small ids by chance. */
        if (!roster->filter && !key->auto_increment &&
            (!study->users || roster->sample != study->users->sample) &&
            !is_in_use(search, roster->sample) && !search_roster(search, roster, error))
            return false;
    }
    return true;
}

bool explanation_find(Explanation *explanation, const Study *study, Job *job, const Target *target,
                      const Drift *drift, Way way, GError **error)
{
    g_autoptr(GArray) entries = pairs_new();
    Search search = {study,
                     &job->lead,
                     target,
                     entries,
                     .explanation = explanation,
                     .size = (double)job->host.tallies[target->index].checked};
    for (Way each = 0; each < WAYS; each++) {
        const GArray *some = drift->some[each];
        for (size_t i = 0; (way == WAYS || way == each) && i < some->len; i++)
            pairs_add(entries, g_array_index(some, Suspect, i).pair);
        search.all_differing += way == WAYS || way == each ? (double)drift->entries[each] : 0;
    }
    search.differing = entries->len;
    if (entries->len < 2)
        return true;
    if (!connections_db(&job->lead, error) || !add_others(&search, error))
        return false;
    /* Also where [users] is switched off. */
    const Roster *roster = study->users;
    g_autoptr(GError) cause = NULL;
    PairTable *users = roster ? open_table(&search, roster->sample,
                                           sample_column(roster->sample, roster->key), NULL, &cause)
                              : NULL;
    if (target->shape != SHAPE_COUNT)
        try_members(&search);
    bool ok = !cause &&
              (target->shape == SHAPE_COUNT ? search_counter(&search, users, &cause)
                                            : search_pairs(&search, users, way, &cause)) &&
              search_other_tables(&search, &cause);
    pair_table_free(users);
    return ok || fail_with(error, &cause);
}
