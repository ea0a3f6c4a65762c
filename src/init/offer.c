/* The sections for the truth and for flags. */
#include "init/offer.h"

#include "base/text.h"
#include "init/hint.h"

enum { LEAST_EVIDENCE = 4 };

Verdict fit_verdict(const Fit *fit)
{
    size_t most = MAX(fit->held, fit->wanted);
    if (fit->right >= LEAST_EVIDENCE && fit->right * 10 >= most * 9)
        return VERDICT_YES;
    return fit->right > 0 && fit->right * 4 >= fit->held * 3 && fit->right * 5 >= fit->wanted
               ? VERDICT_MAYBE
               : VERDICT_NO;
}

Holds holds_as_named(const Offer *offer, Holds holds)
{
    return holds == HOLDS_FRIENDS || !offer->reversed ? holds
           : holds == HOLDS_FOLLOWING                 ? HOLDS_FOLLOWERS
                                                      : HOLDS_FOLLOWING;
}

void offer_holds(const Offer *offer, DraftSection *part, const Fit *fit, const char *things)
{
    static const char *const meanings[] = {"mutual follows", "users whom the owner follows",
                                           "the owner's followers"};
    Holds holds = holds_as_named(offer, fit->holds);
    part_set(part, "holds", HOLDS_NAMES[holds]);
    part_say(part, "%.1f%% of %s sampled %s are %s. It has %.1f%% of those that it should have.",
             percent(fit->right, fit->held), text_count(fit->held).text, things, meanings[holds],
             percent(fit->right, fit->wanted));
}

const Link **follows_by_slot(const Model *model, Holds holds, unsigned place)
{
    const LinkTable *follow = model->guess.follow;
    const Link **rows = g_new0(const Link *, model->study->slot_count + 1);
    const Links *links =
        holds == HOLDS_FRIENDS ? &follow->by_either : &follow->by_end[holds == HOLDS_FOLLOWERS];
    for (size_t i = 0; i < links->links->len; i++) {
        const Link *link = links_at(links, i), *other = rows[link->slot];
        if (model_counts(model, link) &&
            (!other || link_number(link, place) > link_number(other, place)))
            rows[link->slot] = link;
    }
    return rows;
}

static bool is_status(const LinkTable *relation, const Column *column)
{
    return column_looks_like_status(column) && column != relation_column(relation, 0) &&
           column != relation_column(relation, 1);
}

Filter offer_where(DraftSection *part, const LinkTable *relation, Filter filter)
{
    const Sample *sample = relation->sample;
    const Links *links = &relation->by_either;
    size_t live = links_count(links, filter);
    bool needed = filter != 0;
    if (filter) {
        g_autofree char *sql = sample_filter_sql(sample, filter);
        part_say(part, "Taken as live: the %.1f%% of sampled rows with %s.",
                 percent(live, links->links->len), sql);
    }
    for (size_t i = 0; i < sample->table->columns->len; i++)
        needed |= is_status(relation, sample->table->columns->pdata[i]);
    for (unsigned place = 0; place < sample->profiles->len; place++) {
        const Column *column = sample_column(sample, place);
        Filter about = sample_conditions_on(sample, place), first = about & -about;
        if (!is_status(relation, column) || (about & filter))
            continue;
        if (first && sample_profile(sample, place)->distinct == 1 &&
            links_count(links, filter | first) == live) {
            g_autofree char *sql = sample_filter_sql(sample, first);
            part_say(part, "Every sampled row has %s.", sql);
            filter |= first;
        } else {
            part_ask(part,
                     "`%s` looks like a status, but no value of it was seen to end a row. If one "
                     "does, say so in `where`.",
                     column->name);
        }
    }
    g_autofree char *where = sample_filter_sql(sample, filter);
    if (needed)
        part_set(part, "where", where);
    return filter;
}

/* Above 0 if `name` agrees that what it names holds `holds`, below 0 if it says the opposite. */
static int name_vote(const char *name, const Fit *fit)
{
    int fans = hint_in(name, HINT_FANS) ? 1 : -hint_in(name, HINT_IDOLS);
    if (fit->benefit == 0 || fit->holds == HOLDS_FRIENDS)
        return 0;
    return fit->holds == HOLDS_FOLLOWERS ? fans : -fans;
}

static unsigned greatest_count(const Model *model, Holds holds)
{
    const Links *links = &model->guess.follow->by_end[holds == HOLDS_FOLLOWERS];
    unsigned greatest = 0;
    for (size_t i = 0; i < model->study->panel->len; i++)
        greatest = MAX(greatest, links->skipped[i] ? MOST_LINKS : model->counts[holds][i]);
    return greatest;
}

/* Sets `reversed`, and returns the reason. */
static const char *choose_direction(Offer *offer)
{
    const Study *study = offer->study;
    const Model *model = offer->model;
    const LinkTable *follow = model->guess.follow;
    int votes = 0;
    for (size_t i = 0; i < study->tallies->len; i++) {
        const SampleCounts *tally = study->tallies->pdata[i];
        Fit fit = fit_tally(model, tally);
        votes += name_vote(tally->name, &fit);
    }
    for (size_t i = 0; i < study->families->len; i++) {
        const Family *family = study->families->pdata[i];
        Fit fit = fit_family(model, family);
        votes += name_vote(family->pattern, &fit);
    }
    const char *reason = "the names of your counters and keys";
    if (votes == 0) {
        reason = "the columns' names";
        for (unsigned end = 0; end < 2; end++) {
            const char *name = relation_column(follow, end)->name;
            Fit first_follows = {.holds = end ? HOLDS_FOLLOWING : HOLDS_FOLLOWERS, .benefit = 1};
            votes += name_vote(name, &first_follows);
        }
    }
    unsigned out = greatest_count(model, HOLDS_FOLLOWING),
             in = greatest_count(model, HOLDS_FOLLOWERS);
    if (votes == 0 && !follow->only_returned && MAX(in, out) > 3 * MIN(in, out)) {
        reason = "the few users who have very many followers";
        votes = in > out ? 1 : -1;
    }
    offer->reversed = votes ? votes < 0 : follow->ends[0] > follow->ends[1];
    return votes ? reason : "the columns' order";
}

static void offer_follow(Offer *offer)
{
    const Guess *guess = &offer->model->guess;
    const LinkTable *follow = guess->follow;
    DraftSection *part = draft_add(offer->draft, SECTION_FOLLOW, NULL);
    const char *reason = choose_direction(offer);
    Fit fit = fit_links(offer->model, &follow->by_end[0], HOLDS_FRIENDS, guess->filter);
    part_say(part,
             "The follows: mutuald trusts this table, and never adds or removes one. %.1f%% of %s "
             "sampled follows are followed back. It seems that `%s` follows `%s`, judging by %s.",
             percent(fit.right, fit.held), text_count(fit.held).text,
             relation_column(follow, offer->reversed)->name,
             relation_column(follow, !offer->reversed)->name, reason);
    part_set(part, "table", sample_name(follow->sample));
    part_set(part, "from", relation_column(follow, offer->reversed)->name);
    part_set(part, "to", relation_column(follow, !offer->reversed)->name);
    offer_where(part, follow, guess->filter);
    if (offer->rival)
        part_ask(part,
                 "`%s` holds the same pairs. Which of the two does the application write first?",
                 offer->rival->sample->table->name);
    if (follow->only_returned)
        part_say(
            part,
            "No index begins with `%s`, so init did not look for lists or counts by that column.",
            relation_column(follow, 1)->name);
    g_hash_table_add(offer->described, (void *)follow->sample);
}

static void suggest_live_users(DraftSection *part, const Sample *sample)
{
    for (unsigned i = 0; i < sample->conditions->len; i++) {
        const Condition *condition = sample_condition(sample, i);
        const ValueProfile *profile = sample_profile(sample, condition->place);
        if (!column_looks_like_status(profile->column) || condition->differs ||
            g_strcmp0(condition->value, profile->commonest) != 0)
            continue;
        g_autofree char *where = sample_filter_sql(sample, (Filter)1 << i);
        part_ask(part, "Do follows stop counting when a user's `%s` changes? No sample showed it.",
                 profile->column->name);
        part_suggest(part, "where", where);
        return;
    }
}

static void offer_users(const Offer *offer)
{
    const Guess *guess = &offer->model->guess;
    const Roster *users = offer->study->users;
    const Links *links = &guess->follow->by_either;
    size_t listed = 0, all = 0;
    for (size_t i = 0; i < links->links->len; i++) {
        const Link *link = links_at(links, i);
        all += link_passes(link, guess->filter);
        listed += link_passes(link, guess->filter) && link->other->listed;
    }
    DraftSection *part = draft_add(offer->draft, SECTION_USERS, NULL);
    part_say(part, "%.1f%% of the sampled follows lead to a row here.", percent(listed, all));
    part_set(part, "table", sample_name(users->sample));
    part_set(part, "id", sample_column(users->sample, users->key)->name);
    g_autofree char *where = sample_filter_sql(users->sample, guess->users_filter);
    if (guess->users_filter) {
        part_say(part, "What is derived leaves out the users who lack %s.", where);
        part_set(part, "where", where);
    } else {
        suggest_live_users(part, users->sample);
    }
    if (!guess->needs_users && listed < all)
        part_doubt(part, "Should follows of users who have no row here count for nothing? What is "
                         "derived was not seen to leave them out.");
    else if (!guess->needs_users && !offer->users_are_evident)
        part_doubt(part, "Is this the table of users?");
}

static DraftSection *add_exclusion(const Offer *offer, const LinkTable *relation, Filter filter)
{
    DraftSection *part = draft_add(offer->draft, SECTION_EXCLUDE, relation->sample->table->name);
    part_set(part, "table", sample_name(relation->sample));
    part_set(part, "from", relation_column(relation, 0)->name);
    part_set(part, "to", relation_column(relation, 1)->name);
    offer_where(part, relation, filter);
    g_hash_table_add(offer->described, (void *)relation->sample);
    return part;
}

static bool has_users_at_both_ends(const Offer *offer, const LinkTable *relation)
{
    const Links *links = &relation->by_end[0];
    size_t users = 0, count = links->links->len;
    for (size_t i = 0; i < count; i++)
        users += links_at(links, i)->other->listed;
    const Column *first = relation_column(relation, 0), *second = relation_column(relation, 1);
    /* Small numbers are users by chance, and only those near the panel are known to be listed. */
    return first->type == second->type &&
           ((hint_in(first->name, HINT_USER_ID) && hint_in(second->name, HINT_USER_ID)) ||
            (!hint_in(first->name, HINT_THING_ID) && !hint_in(second->name, HINT_THING_ID) &&
             count > 0 && (!offer->study->users || users * 10 >= count * 9)));
}

/* Unnamed, a block list is a narrow table of distinct pairs of users who seldom follow each other.
 */
static bool looks_like_blocks(const Offer *offer, const LinkTable *relation)
{
    const Table *table = relation->sample->table;
    if (!has_users_at_both_ends(offer, relation) || hint_in(table->name, HINT_REQUEST))
        return false;
    const Links *links = &relation->by_end[0];
    size_t followed = 0;
    for (size_t i = 0; i < links->links->len; i++)
        followed += model_has(offer->model, links_at(links, i), HOLDS_FOLLOWING);
    const Column *first = relation_column(relation, 0), *second = relation_column(relation, 1);
    const Index *pair = table_index(table, first, second);
    return hint_in(table->name, HINT_BLOCK) ||
           (offer->study->users && pair && pair->unique && table->columns->len <= 5 &&
            g_str_equal(first->full_type, second->full_type) && followed * 5 <= links->links->len &&
            table->estimated_rows * 2 <= offer->model->guess.follow->sample->table->estimated_rows);
}

/* A block bears on nothing else. */
static bool has_friends(const Draft *draft)
{
    for (size_t i = 0; i < draft->parts->len; i++)
        if (g_strcmp0(part_value(draft->parts->pdata[i], "holds"), "friends") == 0)
            return true;
    return false;
}

static void offer_possible_blocks(const Offer *offer)
{
    const Study *study = offer->study;
    for (size_t i = 0; i < study->relations->len; i++) {
        const LinkTable *relation = study->relations->pdata[i];
        if (g_hash_table_contains(offer->described, relation->sample) ||
            !looks_like_blocks(offer, relation))
            continue;
        part_doubt(add_exclusion(offer, relation, 0),
                   "`%s` looks like a block list. Does a row here forbid a friendship? No sample "
                   "showed it.",
                   relation->sample->table->name);
    }
}

/* Only a table of pairs of users can hold follows or blocks. */
static bool pairs_users(const Offer *offer, const Sample *sample)
{
    const Study *study = offer->study;
    for (size_t i = 0; i < study->relations->len; i++) {
        const LinkTable *relation = study->relations->pdata[i];
        if (relation->sample == sample && has_users_at_both_ends(offer, relation))
            return true;
    }
    return false;
}

static bool has_two_ids(const Table *table)
{
    unsigned ids = 0;
    for (size_t i = 0; i < table->columns->len; i++) {
        const Column *column = table->columns->pdata[i];
        ids += column_may_hold_ids(column) && !column->auto_increment &&
               hint_in(column->name, HINT_USER_ID);
    }
    return ids >= 2;
}

/* Those that the data could not speak for. */
static void remark_on_named_tables(const Offer *offer)
{
    g_autoptr(GString) blocks = g_string_new(NULL);
    g_autoptr(GString) follows = g_string_new(NULL);
    g_autoptr(GString) empty = g_string_new(NULL);
    for (size_t i = 0; i < offer->study->samples->len; i++) {
        const Sample *sample = offer->study->samples->pdata[i];
        const char *name = sample->table->name;
        if (g_hash_table_contains(offer->described, sample))
            continue;
        if (sample->rows->count > 0 && hint_in(name, HINT_FOLLOW) && pairs_users(offer, sample))
            names_add(follows, name);
        else if (sample->rows->count > 0 || !has_two_ids(sample->table))
            continue;
        else if (hint_in(name, HINT_BLOCK))
            names_add(blocks, name);
        else if ((hint_in(name, HINT_FRIEND) || hint_in(name, HINT_FANS)) &&
                 !hint_in(name, HINT_REQUEST))
            names_add(empty, name);
    }
    if (blocks->len && has_friends(offer->draft))
        draft_remark(offer->draft,
                     "Empty, but named like a block list: %s. If a row there forbids a friendship, "
                     "add an [exclude] section for it.",
                     blocks->str);
    if (follows->len)
        draft_remark(offer->draft,
                     "Named like a table of follows, but in less agreement with the data: %s. If "
                     "that is the truth, name it in [follow].",
                     follows->str);
    if (empty->len)
        draft_remark(offer->draft,
                     "Not offered, since it is empty and nothing shows what it should hold: %s. If "
                     "it is derived from the follows, add a [table] section for it.",
                     empty->str);
}

static void offer_flag(const Offer *offer, unsigned number, const Fit *fit)
{
    const LinkTable *follow = offer->model->guess.follow;
    const Condition *yes = sample_condition(follow->sample, number);
    const Column *column = sample_column(follow->sample, yes->place);
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    for (size_t i = 0; i < follow->by_end[0].links->len; i++) {
        const Link *link = links_at(&follow->by_end[0], i);
        if (model_counts(offer->model, link) && !link_passes(link, fit->filter))
            g_ptr_array_add(others, (char *)rows_text(link->rows, link->row, yes->place));
    }
    g_autofree char *set = column_literal(column, yes->value);
    ValueProfile rest = profile_of(column, others);
    g_autofree char *clear = column_literal(column, rest.commonest);
    DraftSection *part = draft_add(offer->draft, SECTION_FLAG, column->name);
    part_say(
        part,
        "%.1f%% of %s sampled follows with `%s` = %s are followed back, and %.1f%% of those that "
        "are followed back have that value.",
        percent(fit->right, fit->held), text_count(fit->held).text, column->name, set,
        percent(fit->right, fit->wanted));
    part_set(part, "column", column->name);
    part_set(part, "yes", set);
    part_set(part, "no", clear);
    if (fit_verdict(fit) != VERDICT_YES)
        part_doubt(part, "Does this column say \"followed back\"?");
    else if (rest.distinct - (rest.nulls > 0) > 1 &&
             !(sample_conditions_on(follow->sample, yes->place) & offer->model->guess.filter))
        part_doubt(part,
                   "`%s` has other values than these two, which a repair could overwrite. If one "
                   "ends a follow, say so in the `where` of [follow].",
                   column->name);
}

void offer_all(Offer *offer)
{
    const Guess *guess = &offer->model->guess;
    offer_follow(offer);
    if (offer->study->users)
        offer_users(offer);
    for (unsigned i = 0; i < guess->exclusion_count; i++)
        part_say(add_exclusion(offer, guess->exclusions[i].relation, guess->exclusions[i].filter),
                 "A block list: mutual follows with a row here are left out of the friends.");
    offer_tables(offer);
    offer_caches(offer);
    for (unsigned i = 0; i < guess->follow->sample->conditions->len; i++) {
        Fit fit = fit_flag(offer->model, i);
        if (fit.benefit > 0 && fit_verdict(&fit) != VERDICT_NO)
            offer_flag(offer, i, &fit);
    }
    offer_counters(offer);
    offer_pages(offer);
    remark_on_other_keys(offer);
    for (size_t i = 0; guess->disputed && i < offer->draft->parts->len; i++) {
        DraftSection *part = offer->draft->parts->pdata[i];
        if (part->kind >= SECTION_TABLE && part->sure)
            part_doubt(part, "Some of what is derived agrees better with `%s`. Is [follow] right?",
                       guess->disputed->sample->table->name);
    }
    if (has_friends(offer->draft))
        offer_possible_blocks(offer);
    remark_on_named_tables(offer);
}
