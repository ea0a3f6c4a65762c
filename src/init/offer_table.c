/* Which tables are derived from the follows, and which only look it. */
#include "base/text.h"
#include "init/hint.h"
#include "init/offer.h"

enum { LEAST_EXTRAS = 3, LEAST_FEED_PAIRS = 20 };

static const Links *links_of(const LinkTable *relation, const Fit *fit)
{
    return fit->unordered ? &relation->by_either : &relation->by_end[0];
}

/* A wanted pair whose row is there, but not live, may be blocked rather than missing. */
static Verdict table_verdict(const Model *model, const LinkTable *relation, const Fit *fit)
{
    Fit lenient = *fit;
    size_t with_a_row = fit_links(model, links_of(relation, fit), fit->holds, 0).right;
    if (fit->right * 4 >= with_a_row * 3 && relation != model->guess.follow)
        lenient.wanted -= MIN(with_a_row - fit->right, lenient.wanted);
    return fit_verdict(&lenient);
}

/* Whether `source` has a row for most of the friendships, and in particular for those that the
 * follows do not explain. */
static bool feeds(const Model *model, const LinkTable *source, const LinkTable *table,
                  const Fit *fit)
{
    bool *has = g_new0(bool, model->study->slot_count + 1);
    for (size_t i = 0; i < source->by_either.links->len; i++)
        has[links_at(&source->by_either, i)->slot] = true;
    const Links *links = links_of(table, fit);
    size_t rows[2] = {}, fed[2] = {};
    for (size_t i = 0; i < links->links->len; i++) {
        const Link *link = links_at(links, i);
        if (!link_passes(link, fit->filter) || !model_covers(model, links, link->place))
            continue;
        bool extra = !model_has(model, link, HOLDS_FRIENDS);
        rows[extra]++;
        fed[extra] += has[link->slot];
    }
    g_free(has);
    if (fit->held == 0 || (fed[0] + fed[1]) * 5 < fit->held * 4)
        return false;
    if (hint_in(source->sample->table->name, HINT_REQUEST))
        return true;
    Fit own = fit_table(model, source);
    bool derived =
        table_verdict(model, source, &own) == VERDICT_YES && !(own.unordered && own.filter);
    return !derived && rows[1] >= LEAST_EXTRAS && fed[1] * 5 >= rows[1] * 4;
}

static const LinkTable *find_requests(const Model *model, const LinkTable *table, const Fit *fit)
{
    const GPtrArray *relations = model->study->relations;
    for (size_t i = 0; fit->holds == HOLDS_FRIENDS && i < relations->len; i++) {
        const LinkTable *other = relations->pdata[i];
        if (other->sample != table->sample && other->sample != model->guess.follow->sample &&
            feeds(model, other, table, fit))
            return other;
    }
    return NULL;
}

/* A repair writes a new pair with the smaller id as its owner. */
static bool greater_comes_first(const Model *model, const LinkTable *relation)
{
    const Rows *rows = relation->sample->rows;
    size_t greater = 0;
    for (size_t row = 0; row < rows->count; row++) {
        Id ends[2];
        greater +=
            rows_text(rows, row, relation->ends[0]) && rows_text(rows, row, relation->ends[1]) &&
            id_from_bytes(model->study->kind, rows_bytes(rows, row, relation->ends[0]), &ends[0]) &&
            id_from_bytes(model->study->kind, rows_bytes(rows, row, relation->ends[1]), &ends[1]) &&
            id_compare(ends[0], ends[1]) > 0;
    }
    return greater * 10 > rows->count * 9;
}

/* A rare value of a status may mean blocked or retired even though its pairs are wanted. Among
 * friends, a row that is not live is left alone, so the narrower filter is the safer one. */
static Filter narrow_to_usual(const LinkTable *relation, const Fit *fit)
{
    const Sample *sample = relation->sample;
    const Links *links = &relation->by_end[0];
    Filter filter = fit->filter;
    for (unsigned i = 0; i < sample->conditions->len; i++) {
        const Condition *condition = sample_condition(sample, i);
        const ValueProfile *profile = sample_profile(sample, condition->place);
        Filter narrow = (filter & ~sample_conditions_on(sample, condition->place)) | (Filter)1 << i;
        if (column_looks_like_status(profile->column) && !condition->differs &&
            profile->distinct > 1 &&
            (fit->holds == HOLDS_FRIENDS || hint_in(profile->column->name, HINT_SWITCH)) &&
            links_count(links, filter | narrow) * 5 > links_count(links, filter) * 4)
            filter = narrow;
    }
    return filter;
}

static void offer_table(const Offer *offer, const LinkTable *relation, Fit fit, Verdict verdict)
{
    const Sample *sample = relation->sample;
    DraftSection *part = draft_add(offer->draft, SECTION_TABLE, sample->table->name);
    offer_holds(offer, part, &fit, "rows");
    /* Friends read the same either way round, so there the columns keep their order. */
    bool swap = fit.unordered ? greater_comes_first(offer->model, relation)
                              : fit.holds == HOLDS_FRIENDS && relation->ends[0] > relation->ends[1];
    const unsigned ends[] = {relation->ends[swap], relation->ends[!swap]};
    part_set(part, "table", sample_name(sample));
    part_set(part, "owner", sample_column(sample, ends[0])->name);
    part_set(part, "member", sample_column(sample, ends[1])->name);
    if (fit.unordered) {
        part_say(part, "A friendship has one row, not two.");
        part_set(part, "rows", "pair");
    }
    fit.filter = offer_where(part, relation, narrow_to_usual(relation, &fit));
    const Links *links = links_of(relation, &fit);
    part->vetoes = fit.holds == HOLDS_FRIENDS && relation != offer->model->guess.follow &&
                   fit_links(offer->model, links, fit.holds, 0).right >
                       fit_links(offer->model, links, fit.holds, fit.filter).right;
    for (unsigned place = 0; place < sample->profiles->len; place++) {
        Filter own = fit.filter & sample_conditions_on(sample, place);
        if (own && !column_looks_like_status(sample_column(sample, place)))
            part->share_wrong += 1 - percent(links_count(links, own), links->links->len) / 100;
    }
    offer_row_life(offer, part, relation, ends, &fit);
    if (hint_in(sample->table->name, HINT_OPT_IN))
        part_doubt(part, "It is named like something that users can turn off. Must every follow "
                         "have a row here?");
    if (relation == offer->rival)
        part_doubt(part, "Is this the copy, and `%s` the original?",
                   offer->model->guess.follow->sample->table->name);
    else if (hint_in(sample->table->name, HINT_BACKUP))
        part_doubt(part,
                   "Does the application use this table? Its name is that of a backup or a log.");
    else if (verdict == VERDICT_MAYBE)
        part_doubt(part,
                   "Is this table derived from the follows alone? That much drift is rare; if "
                   "anything else feeds it, such as friend requests, leave it out.");
}

static bool is_best_of_its_table(const Model *model, const LinkTable *relation, const Fit *fit)
{
    const GPtrArray *relations = model->study->relations;
    for (size_t i = 0; i < relations->len; i++) {
        const LinkTable *other = relations->pdata[i];
        if (other->sample == relation->sample && fit_table(model, other).benefit > fit->benefit)
            return false;
    }
    return true;
}

/* How far a table with any number of rows a pair has rows only for follows, and for the owner's
 * own items. `benefit` is 0 unless nearly all are such. */
static Fit fit_feed(const Model *model, const LinkTable *relation)
{
    const Links *links = &relation->by_end[0];
    bool named = hint_in(relation->sample->table->name, HINT_FEED);
    Fit best = {};
    for (Holds holds = HOLDS_FOLLOWING; holds <= HOLDS_FOLLOWERS; holds++) {
        Fit fit = fit_links(model, links, holds, 0);
        size_t pairs = fit.right;
        fit.right = 0;
        for (size_t i = 0; i < links->links->len; i++) {
            const Link *link = links_at(links, i);
            bool own = link->other->place == (int)link->place;
            fit.held -= own && model_covers(model, links, link->place);
            fit.right +=
                !own && model_covers(model, links, link->place) && model_has(model, link, holds);
        }
        fit.benefit = fit.right;
        if (pairs >= LEAST_FEED_PAIRS && fit.right * 10 >= fit.held * 9 &&
            (named || fit.right * 2 >= pairs * 3) && fit.benefit > best.benefit)
            best = fit;
    }
    return best;
}

/* Messages and gifts also pass mostly between those who follow, but outlive the follow. */
static void offer_feed(const Offer *offer, const LinkTable *relation, const Fit *fit)
{
    const Table *table = relation->sample->table;
    DraftSection *part = draft_add(offer->draft, SECTION_TABLE, table->name);
    part_say(part,
             "%.1f%% of %s sampled rows belong to a follow, as in a feed. The others are removed, "
             "and none is ever added.",
             percent(fit->right, fit->held), text_count(fit->held).text);
    part_set(part, "holds", HOLDS_NAMES[holds_as_named(offer, fit->holds)]);
    part_set(part, "table", sample_name(relation->sample));
    part_set(part, "owner", relation_column(relation, 0)->name);
    part_set(part, "member", relation_column(relation, 1)->name);
    part_set(part, "mode", "partial");
    offer_where(part, relation, 0);
    for (size_t i = 0; part->sure && i < table->columns->len; i++) {
        const Column *column = table->columns->pdata[i];
        if (hint_in(column->name, HINT_OWN_STATE))
            part_doubt(part,
                       "Its rows have something of their own in `%s`. Does an unfollow delete "
                       "them, or do they stay, as in an inbox?",
                       column->name);
    }
    if (part->sure && (!hint_in(table->name, HINT_FEED) || hint_in(table->name, HINT_BACKUP)))
        part_doubt(part, "Does an unfollow delete these rows, as in a feed? Or do they stay, as "
                         "messages do?");
    g_hash_table_add(offer->described, (void *)relation->sample);
}

static void consider_table(const Offer *offer, const LinkTable *relation)
{
    const Model *model = offer->model;
    const char *name = relation->sample->table->name;
    Fit fit = fit_table(model, relation);
    bool shared = relation == model->guess.follow;
    if ((!shared && g_hash_table_contains(offer->described, relation->sample)) ||
        !is_best_of_its_table(model, relation, &fit) || hint_in(name, HINT_REQUEST))
        return;
    Verdict verdict = table_verdict(model, relation, &fit);
    bool friendly = verdict != VERDICT_NO || hint_in(name, HINT_FRIEND);
    const LinkTable *requests = friendly ? find_requests(model, relation, &fit) : NULL;
    Fit feed = shared ? (Fit){} : fit_feed(model, relation);
    if (requests) {
        draft_remark(offer->draft,
                     "Not offered: `%s` is fed by friend requests. Its pairs have rows in `%s`, so "
                     "a repair from the follows would undo what users asked for.",
                     name, requests->sample->table->name);
        g_hash_table_add(offer->described, (void *)requests->sample);
    } else if (feed.benefit > 0 && (verdict == VERDICT_NO || hint_in(name, HINT_FEED))) {
        offer_feed(offer, relation, &feed);
    } else if (verdict != VERDICT_NO) {
        offer_table(offer, relation, fit, verdict);
    } else if (friendly && !shared) {
        draft_remark(offer->draft,
                     "Not offered: `%s`. %.1f%% of %s sampled rows agree with the follows, and "
                     "%.1f%% of what those imply is there, so something else feeds it, such as "
                     "friend requests.",
                     name, percent(fit.right, fit.held), text_count(fit.held).text,
                     percent(fit.right, fit.wanted));
    }
    if (friendly)
        g_hash_table_add(offer->described, (void *)relation->sample);
}

void offer_tables(const Offer *offer)
{
    /* Tables with a row each way come first: one with a row a pair may turn out to feed them. */
    for (int unordered = 0; unordered < 2; unordered++) {
        for (size_t i = 0; i < offer->study->relations->len; i++) {
            const LinkTable *relation = offer->study->relations->pdata[i];
            if (fit_table(offer->model, relation).unordered == unordered)
                consider_table(offer, relation);
        }
    }
}
