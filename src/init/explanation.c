/* Where to look for an explanation. */
#include "init/explanation.h"

#include "init/hint.h"
#include "truth/truth.h"

enum { LONGEST_SCAN = 200000 /* rows */ };

static const Column *counted_end(const Target *target)
{
    const PairTable *follow = target_relation(target)->rows;
    return target->meaning.holds == HOLDS_FOLLOWERS ? follow->member : follow->owner;
}

/* Entries from all over the target: its rows' owners, or those that the follows call for. */
static bool add_others(Search *search, GError **error)
{
    const Target *target = search->target;
    Ids *ids = target->schema->ids;
    const PairTable *owners = target->source ? target->source : target_owners(target)->rows;
    PairTable rows =
        *(target->shape == SHAPE_COUNT && owners ? owners : target_relation(target)->rows);
    if (target->shape == SHAPE_COUNT && !owners) {
        rows.owner = counted_end(target);
        rows.member = NULL;
    }
    const PairTable *source = &rows;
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
    const PairTable *follow = target_relation(target)->rows;
    const Column *end = counted_end(target);
    g_autofree char *not_live = g_strconcat("NOT ", follow->live, NULL);
    bool joins = users && users->compares_alike && follow->compares_alike;
    return (!target->source ||
            try_view(search,
                     (View){"the user's row", target->source, target->source->live, .own = true},
                     error)) &&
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

static bool search_pairs(Search *search, const PairTable *users, Way way, GError **error)
{
    const Target *target = search->target;
    const PairTable *follow = target_relation(target)->rows;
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
    if (!table->compares_alike || table->table->estimated_rows * 2 > follow->table->estimated_rows)
        return true;
    g_autofree char *condition = g_strdup_printf(
        "%s AND (%s, %s) IN (SELECT %s, %s FROM %s)", follow->live, follow->owner->quoted,
        follow->member->quoted, (reversed ? table->member : table->owner)->quoted,
        (reversed ? table->owner : table->member)->quoted, table->table->quoted);
    return try_view(
        search,
        (View){"a follow", follow, condition, .by = counted_end(search->target), .foreign = table},
        error);
}

/* Mutes, blocks or requests, which one target may leave out or take in. */
static bool search_relation(Search *search, const LinkTable *relation, GError **error)
{
    g_autoptr(GError) cause = NULL;
    PairTable *table = open_table(search, relation->sample, relation_column(relation, 0),
                                  relation_column(relation, 1), &cause);
    for (int end = 0; table && !cause && end < 2 && is_quick(table->table, table->owner); end++) {
        const Column *by = end ? table->member : table->owner;
        if (search->target->shape != SHAPE_COUNT)
            try_view(search, (View){"the pair", table, "TRUE", .reversed = end, .foreign = table},
                     &cause);
        else if (try_follows_in(search, table, end, &cause) && is_quick(table->table, by))
            try_view(search, (View){"the user", table, "TRUE", .by = by, .foreign = table}, &cause);
    }
    pair_table_free(table);
    return !cause || fail_with(error, &cause);
}

/* Follows of tags or groups, which a counter may take in. */
static bool search_other_follows(Search *search, const Sample *sample, GError **error)
{
    g_autoptr(GError) cause = NULL;
    for (unsigned place = 0; !cause && place < sample->profiles->len; place++) {
        const Column *column = sample_column(sample, place);
        PairTable *table = column_may_hold_ids(column) && hint_in(column->name, HINT_USER_ID) &&
                                   is_quick(sample->table, column)
                               ? open_table(search, sample, column, NULL, &cause)
                               : NULL;
        if (table)
            try_view(search, (View){"the user", table, "TRUE", .foreign = table}, &cause);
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

static bool search_other_tables(Search *search, GError **error)
{
    const Study *study = search->study;
    for (size_t i = 0; i < study->relations->len; i++) {
        const LinkTable *relation = study->relations->pdata[i];
        if (!is_in_use(search, relation->sample) && !search_relation(search, relation, error))
            return false;
    }
    for (size_t i = 0; search->target->shape == SHAPE_COUNT && i < study->samples->len; i++) {
        const Sample *sample = study->samples->pdata[i];
        if (hint_in(sample->table->name, HINT_FOLLOW) && !is_in_use(search, sample) &&
            !search_other_follows(search, sample, error))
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
