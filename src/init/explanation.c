/* Where to look for an explanation. */
#include "init/explanation.h"

#include "init/hint.h"
#include "init/reference.h"
#include "truth/truth.h"

enum { LONGEST_SCAN = 200000 /* rows */ };

static const Column *counted_end(const Target *target)
{
    const PairTable *follow = target_relation(target)->rows;
    return target->meaning.holds == HOLDS_FOLLOWERS ? follow->member : follow->owner;
}

static User sampled_id(const Sample *sample, size_t row, const PairTable *table, const Column *end)
{
    return user_at(pair_table_entity(table, end)->ids, sample->rows, row,
                   (size_t)sample_place(sample, end->name), end);
}

/* Owners from all over a counter's table; for one in Redis, its entity's or its relation's. */
static void add_other_owners(Search *search)
{
    const Target *target = search->target;
    const PairTable *owners = target->source ? target->source : target_owners(target)->rows;
    const PairTable *table = owners ? owners : target_relation(target)->rows;
    const Column *end = owners ? table->owner : counted_end(target);
    const Sample *sample = sample_of(search->study, table);
    g_autoptr(PairMap) added = pair_map_new(sample->rows->count);
    for (size_t row = 0; row < sample->rows->count; row++) {
        Pair owner = {sampled_id(sample, row, table, end), NO_USER};
        if (owner.owner != NO_USER && (owners || ++*pair_map_at(added, owner) == 1))
            pairs_add(search->entries, pair_canonical(target->schema->ids, owner));
    }
}

/* Entries that rows from all over the relation call for. */
static bool add_other_pairs(Search *search, GError **error)
{
    const Target *target = search->target;
    const PairTable *table = target_relation(target)->rows;
    const Sample *sample = sample_of(search->study, table);
    g_autofree TruthQuery *queries = g_new0(TruthQuery, sample->rows->count + 1);
    size_t count = 0;
    for (size_t row = 0; row < sample->rows->count; row++) {
        Pair pair = {sampled_id(sample, row, table, table->owner),
                     sampled_id(sample, row, table, table->member)};
        if (pair.owner == NO_USER || pair.member == NO_USER)
            continue;
        Pair entries[2] = {pair_canonical(target->schema->ids, pair)};
        target_entries_of(target, pair, entries);
        queries[count++] = (TruthQuery){.meaning = target->meaning, .pair = entries[0], .least = 1};
    }
    if (!truth_of_pairs(search->connections, LOCK_NONE, queries, count, error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (queries[i].least > 0)
            pairs_add(search->entries, queries[i].pair);
    return true;
}

static const char *owner_words(const Search *search)
{
    return is_of_follows(search->target) ? "the user" : "the owner";
}

static const char *row_words(const Search *search)
{
    return is_of_follows(search->target) ? "a follow" : "a counted row";
}

/* `listed` has the tables of the owners and of the members, each optional. */
static bool search_counter(Search *search, const PairTable *const *listed, GError **error)
{
    const Target *target = search->target;
    const PairTable *follow = target_relation(target)->rows;
    const Column *end = counted_end(target);
    g_autofree char *not_live = g_strconcat("NOT ", follow->live, NULL);
    g_autofree char *own_row = g_strconcat(owner_words(search), "'s row", NULL);
    bool joins = listed[1] && listed[1]->compares_alike && follow->compares_alike;
    bool follows = is_of_follows(target);
    const char *left_out =
        follows ? "a row that is not taken for a follow" : "a row that is not counted";
    const char *counted = follows ? "the row of someone who is counted" : "the other end of a row";
    return (!target->source ||
            try_view(search, (View){own_row, target->source, target->source->live, .own = true},
                     error)) &&
           (!listed[0] ||
            try_view(search, (View){own_row, listed[0], "TRUE", .needed = true}, error)) &&
           try_view(search, (View){row_words(search), follow, follow->live, .by = end}, error) &&
           (!follow->state ||
            try_view(search, (View){left_out, follow, not_live, .by = end}, error)) &&
           (!joins || try_view(search,
                               (View){counted, follow, follow->live, .by = end, .joined = listed[1],
                                      .via = end == follow->owner ? follow->member : follow->owner},
                               error));
}

static bool search_pairs(Search *search, const PairTable *const *listed, Way way, GError **error)
{
    const Target *target = search->target;
    const PairTable *follow = target_relation(target)->rows;
    Holds holds = target->meaning.holds;
    for (int reversed = 0; reversed < 2; reversed++) {
        const PairTable *users = listed[reversed];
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
             !try_left_out(search, reversed, error)) ||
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
        pair_table_open(target_owners(search->target), target_members(search->target), &section,
                        search->connections->db, &cause);
    if (table)
        table->section = &blank;
    else if (!error_is(cause, ERROR_CONFIG))
        fail_with(error, &cause);
    return table;
}

static bool is_in_use(const Search *search, const Sample *sample)
{
    const Target *target = search->target;
    return sample == sample_of(search->study, target_relation(target)->rows) ||
           (target->source && sample == sample_of(search->study, target->source));
}

static bool is_quick(const Table *table, const Column *column)
{
    return table_index(table, column, NULL) || table->estimated_rows <= LONGEST_SCAN;
}

/* The users who have a follow whose pair stands in `table`. */
static bool try_follows_in(Search *search, const PairTable *table, bool reversed, GError **error)
{
    const PairTable *follow = target_relation(search->target)->rows;
    bool quick = column_is_unique(table->table, table->owner) ||
                 table->table->estimated_rows * 2 <= follow->table->estimated_rows;
    if (!table->compares_alike || !quick)
        return true;
    g_autofree char *condition = g_strdup_printf(
        "%s AND (%s, %s) IN (SELECT %s, %s FROM %s)", follow->live, follow->owner->quoted,
        follow->member->quoted, (reversed ? table->member : table->owner)->quoted,
        (reversed ? table->owner : table->member)->quoted, table->table->quoted);
    return try_view(search,
                    (View){row_words(search), follow, condition, .by = counted_end(search->target),
                           .foreign = table->table},
                    error);
}

/* Mutes, blocks or requests, which one target may leave out or take in. */
static bool search_relation(Search *search, const Sample *sample, const Column *owner,
                            const Column *member, GError **error)
{
    g_autoptr(GError) cause = NULL;
    PairTable *table = open_table(search, sample, owner, member, &cause);
    for (int end = 0; table && !cause && end < 2 && is_quick(table->table, table->owner); end++) {
        const Column *by = end ? table->member : table->owner;
        if (search->target->shape != SHAPE_COUNT)
            try_view(search,
                     (View){"the pair", table, "TRUE", .reversed = end, .foreign = table->table},
                     &cause);
        else if (try_follows_in(search, table, end, &cause) && is_quick(table->table, by))
            try_view(search,
                     (View){owner_words(search), table, "TRUE", .by = by, .foreign = table->table},
                     &cause);
    }
    pair_table_free(table);
    return !cause || fail_with(error, &cause);
}

/* Follows of tags, or likes by guests, which a counter may take in. `owners` is the table that
 * their column must name, or NULL for users. */
static bool search_other_rows(Search *search, const Sample *sample, const Sample *owners,
                              GError **error)
{
    g_autoptr(GError) cause = NULL;
    for (unsigned place = 0; !cause && place < sample->profiles->len; place++) {
        const Column *column = sample_column(sample, place);
        PairTable *table =
            column_may_hold_ids(column) &&
                    (owners ? names_table(column, owners) : hint_in(column->name, HINT_USER_ID)) &&
                    is_quick(sample->table, column)
                ? open_table(search, sample, column, NULL, &cause)
                : NULL;
        if (table)
            try_view(search, (View){owner_words(search), table, "TRUE", .foreign = table->table},
                     &cause);
        pair_table_free(table);
    }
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

/* The rows that those of `view` refer to, such as a post's author or a feed's post. */
static bool search_references(Search *search, View view, GError **error)
{
    const GPtrArray *columns = view.table->table->columns;
    g_autoptr(GError) cause = NULL;
    for (size_t i = 0; !cause && i < columns->len; i++) {
        const Sample *sample;
        const Column *key = referenced_key(search->study, view.via = columns->pdata[i], &sample);
        PairTable *table = key ? open_table(search, sample, key, NULL, &cause) : NULL;
        g_autofree char *whose = g_strdup_printf("the row for `%s`", view.via->name);
        view.whose = whose;
        view.joined = table;
        if (table)
            try_view(search, view, &cause);
        pair_table_free(table);
    }
    return !cause || fail_with(error, &cause);
}

/* A post's author may be left out of its likes, or always be among them. */
static bool search_authors(Search *search, const Sample *things, const Column *key, GError **error)
{
    for (size_t i = 0; i < things->table->columns->len; i++) {
        const Column *column = things->table->columns->pdata[i];
        if (column != key && hint_in(column->name, HINT_ACTOR) &&
            !search_relation(search, things, key, column, error))
            return false;
    }
    return true;
}

static bool search_around_owners(Search *search, const Sample *owners, const Column *key,
                                 GError **error)
{
    g_autoptr(GError) cause = NULL;
    PairTable *table = open_table(search, owners, key, NULL, &cause);
    if (table)
        search_references(search, (View){.table = table, .condition = "TRUE"}, &cause);
    pair_table_free(table);
    const GPtrArray *samples = search->study->samples;
    for (size_t i = 0; !cause && search->target->shape == SHAPE_COUNT && i < samples->len; i++)
        if (!is_in_use(search, samples->pdata[i]))
            search_other_rows(search, samples->pdata[i], owners, &cause);
    return !cause || fail_with(error, &cause);
}

/* Hidden comments or voided likes: tables that list some rows of `view` by their own id. */
static bool search_listings(Search *search, View view, GError **error)
{
    const GPtrArray *samples = search->study->samples;
    const Sample *rows = sample_of(search->study, view.table);
    g_autoptr(GError) cause = NULL;
    for (size_t i = 0; !cause && i < samples->len; i++) {
        const Sample *sample = samples->pdata[i], *referred;
        for (unsigned place = 0; !cause && place < sample->profiles->len; place++) {
            const Column *column = sample_column(sample, place);
            const Column *key =
                sample != rows && names_table(column, rows) && is_quick(sample->table, column)
                    ? referenced_key(search->study, column, &referred)
                    : NULL;
            if (!key || referred != rows)
                continue;
            g_autofree char *condition =
                g_strdup_printf("%s AND %s IN (SELECT %s FROM %s)", view.table->live, key->quoted,
                                column->quoted, sample->table->quoted);
            view.whose = row_words(search);
            view.condition = condition;
            view.foreign = sample->table;
            try_view(search, view, &cause);
        }
    }
    return !cause || fail_with(error, &cause);
}

/* The tables at a relation's ends go by their names, since it need not name its entities. */
static bool search_around_relation(Search *search, GError **error)
{
    const PairTable *rows = target_relation(search->target)->rows;
    const Column *own = counted_end(search->target);
    for (int to = 0; to < 2; to++) {
        const Column *end = to ? rows->member : rows->owner;
        const Sample *sample;
        const Column *key = referenced_key(search->study, end, &sample);
        if (key && (!search_authors(search, sample, key, error) ||
                    (end == own && !search_around_owners(search, sample, key, error))))
            return false;
    }
    View counted = {.table = rows,
                    .condition = rows->live,
                    .reversed = own == rows->member && search->target->shape != SHAPE_COUNT,
                    .by = search->target->shape == SHAPE_COUNT ? own : NULL};
    return search_references(search, counted, error) && search_listings(search, counted, error);
}

static bool search_other_tables(Search *search, GError **error)
{
    const Study *study = search->study;
    for (size_t i = 0; i < study->relations->len; i++) {
        const LinkTable *relation = study->relations->pdata[i];
        if (!is_in_use(search, relation->sample) &&
            !search_relation(search, relation->sample, relation_column(relation, 0),
                             relation_column(relation, 1), error))
            return false;
    }
    if (!is_of_follows(search->target))
        return search_around_relation(search, error);
    for (size_t i = 0; search->target->shape == SHAPE_COUNT && i < study->samples->len; i++) {
        const Sample *sample = study->samples->pdata[i];
        if (hint_in(sample->table->name, HINT_FOLLOW) && !is_in_use(search, sample) &&
            !search_other_rows(search, sample, NULL, error))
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
                     .way = way,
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
    if (!connections_db(&job->lead, error))
        return false;
    if (target->shape == SHAPE_COUNT)
        add_other_owners(&search);
    else if (!add_other_pairs(&search, error))
        return false;
    /* Also where [users] is switched off. */
    const Roster *roster = is_of_follows(target) ? study->users : NULL;
    g_autoptr(GError) cause = NULL;
    PairTable *users = roster ? open_table(&search, roster->sample,
                                           sample_column(roster->sample, roster->key), NULL, &cause)
                              : NULL;
    const PairTable *listed[] = {users ? users : target_owners(target)->rows,
                                 users ? users : target_members(target)->rows};
    if (target->shape != SHAPE_COUNT)
        try_members(&search);
    bool ok =
        !cause &&
        (target->shape == SHAPE_COUNT ? search_counter(&search, listed, &cause)
                                      : search_pairs(&search, listed, way, &cause)) &&
        search_other_tables(&search, &cause) &&
        (way != REMOVAL || !target->source ||
         search_references(
             &search, (View){.table = target->source, .condition = target->source->live}, &cause));
    pair_table_free(users);
    return ok || fail_with(error, &cause);
}
