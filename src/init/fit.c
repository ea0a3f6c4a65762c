/* Measuring a guess against the data. */
#include "init/guess.h"

#include "init/hint.h"

/* A target's own filter must explain more than drift would, unless its column says what it is. */
enum { UNNAMED_FILTER_PERCENT = 4, LEAST_GAIN = 3, LEAST_COUNTS = 5, WEIGHT_OF_A_COUNT = 5 };

static bool person_counts(const Guess *guess, const Person *person)
{
    return !guess->needs_users ||
           (person->listed && (person->met & guess->users_filter) == guess->users_filter);
}

bool model_counts(const Model *model, const Link *link)
{
    const Guess *guess = &model->guess;
    return link_passes(link, guess->filter) && person_counts(guess, link->other) &&
           person_counts(guess, model->study->panel->pdata[link->place]);
}

bool model_covers(const Model *model, const Links *links, unsigned place)
{
    return !links->skipped[place] && !model->guess.follow->by_either.skipped[place];
}

static void model_learn(Model *model, const Links *links, Filter filter, Fact fact)
{
    for (size_t i = 0; i < links->links->len; i++) {
        const Link *link = links_at(links, i);
        if (fact == EXCLUDED ? link_passes(link, filter) : model_counts(model, link))
            model->slots[link->slot] |=
                (uint8_t)(fact | (link->other->place == (int)link->place ? ONESELF : 0));
    }
}

Model *model_new(const Study *study, const Guess *guess)
{
    Model *model = g_new(Model, 1);
    *model = (Model){study, *guess, g_new0(uint8_t, study->slot_count + 1), {}};
    model_learn(model, &guess->follow->by_end[0], 0, FOLLOWS);
    model_learn(model, &guess->follow->by_end[1], 0, FOLLOWED);
    for (size_t i = 0; i < guess->exclusion_count; i++)
        model_learn(model, &guess->exclusions[i].relation->by_either, guess->exclusions[i].filter,
                    EXCLUDED);
    const Links *links = &guess->follow->by_either;
    for (Holds holds = 0; holds <= HOLDS_FOLLOWERS; holds++) {
        model->counts[holds] = g_new0(unsigned, study->panel->len + 1);
        for (size_t i = 0; i < links->links->len; i++)
            if (i == 0 || links_at(links, i)->slot != links_at(links, i - 1)->slot)
                model->counts[holds][links_at(links, i)->place] +=
                    model_has(model, links_at(links, i), holds);
    }
    return model;
}

void model_free(Model *model)
{
    g_free(model->slots);
    for (Holds holds = 0; holds <= HOLDS_FOLLOWERS; holds++)
        g_free(model->counts[holds]);
    g_free(model);
}

static ssize_t fit_balance(const Fit *fit)
{
    return 3 * (ssize_t)fit->right - (ssize_t)fit->held - (ssize_t)fit->wanted;
}

static Fit fit_settle(Fit fit)
{
    fit.benefit = (size_t)MAX(fit_balance(&fit), 0);
    return fit;
}

static bool is_testable(const Model *model, Holds holds)
{
    return holds != HOLDS_FOLLOWERS || !model->guess.follow->only_returned;
}

Fit fit_links(const Model *model, const Links *links, Holds holds, Filter filter)
{
    Fit fit = {.holds = holds, .filter = filter};
    for (unsigned place = 0; place < model->study->panel->len; place++)
        fit.wanted += model_covers(model, links, place) ? model->counts[holds][place] : 0;
    uint32_t last = 0;
    for (size_t i = 0; i < links->links->len; i++) {
        const Link *link = links_at(links, i);
        if (!link_passes(link, filter) || !model_covers(model, links, link->place))
            continue;
        fit.held++;
        fit.right += link->slot != last && model_has(model, link, holds);
        last = link->slot;
    }
    return fit_settle(fit);
}

static Fit fit_with_filter(const Model *model, const Sample *sample, const Links *links,
                           Holds holds)
{
    Fit fit = fit_links(model, links, holds, 0);
    /* No filter finds what is not there. */
    for (bool improved = fit.right * 3 >= fit.wanted; improved;) {
        Fit best = fit;
        for (unsigned i = 0; i < sample->conditions->len; i++) {
            Fit tried = fit_links(model, links, holds, fit.filter | (Filter)1 << i);
            const Column *column = sample_column(sample, sample_condition(sample, i)->place);
            ssize_t gain = fit_balance(&tried) - fit_balance(&fit);
            if (fit_balance(&tried) > fit_balance(&best) && tried.right * 2 > fit.right &&
                (gain >= MAX(LEAST_GAIN, (ssize_t)fit.held * UNNAMED_FILTER_PERCENT / 100) ||
                 column_looks_like_status(column)))
                best = tried;
        }
        improved = best.filter != fit.filter;
        fit = best;
    }
    return fit;
}

Fit fit_table(const Model *model, const LinkTable *relation)
{
    const Sample *sample = relation->sample;
    Fit best = fit_with_filter(model, sample, &relation->by_end[0], HOLDS_FRIENDS);
    if (sample == model->guess.follow->sample) {
        /* One table for several kinds of relation: the friends' rows must not be follows. */
        const Filter follows = model->guess.filter;
        bool apart = relation == model->guess.follow && best.filter && follows &&
                     links_count(&relation->by_end[0], best.filter | follows) == 0;
        return apart ? best : (Fit){};
    }
    Fit pairs = fit_with_filter(model, sample, &relation->by_either, HOLDS_FRIENDS);
    pairs.unordered = true;
    if (pairs.benefit > best.benefit)
        best = pairs;
    for (Holds holds = HOLDS_FOLLOWING; holds <= HOLDS_FOLLOWERS; holds++) {
        Fit fit = fit_with_filter(model, sample, &relation->by_end[0], holds);
        if (is_testable(model, holds) && fit.benefit > best.benefit)
            best = fit;
    }
    return best;
}

/* A set may lack members, so being right about those that it has comes first. */
Fit fit_family(const Model *model, const Family *family)
{
    Fit best = {};
    for (Holds holds = 0; holds <= HOLDS_FOLLOWERS; holds++) {
        Fit fit = fit_links(model, &family->members, holds, 0);
        bool exact = fit.right * 10 >= fit.held * 9, was_exact = best.right * 10 >= best.held * 9;
        if (holds == 0 || (is_testable(model, holds) &&
                           (exact == was_exact ? fit_balance(&fit) > fit_balance(&best) : exact)))
            best = fit;
    }
    return best;
}

static Fit fit_counts(const Model *model, const SampleCounts *tally, Holds holds)
{
    const Study *study = model->study;
    Fit fit = {.holds = holds};
    unsigned first = 0;
    bool varies = false;
    for (unsigned place = 0; place < study->panel->len; place++) {
        unsigned count = model->counts[holds][place];
        if (!tally->present[place] || model->guess.follow->by_either.skipped[place] ||
            !person_counts(&model->guess, study->panel->pdata[place]) ||
            (count == 0 && tally->values[place] == 0))
            continue;
        fit.held = ++fit.wanted;
        if (tally->values[place] != count)
            continue;
        fit.right++;
        fit.benefit += MIN(count, WEIGHT_OF_A_COUNT);
        first = first ? first : count;
        varies |= count != first;
    }
    /* Small numbers agree by chance. */
    if (!varies || fit.right < LEAST_COUNTS || fit.right * 3 < fit.held)
        fit.benefit = 0;
    return fit;
}

Fit fit_tally(const Model *model, const SampleCounts *tally)
{
    Fit best = {};
    for (Holds holds = 0; holds <= HOLDS_FOLLOWERS; holds++) {
        Fit fit = fit_counts(model, tally, holds);
        if (is_testable(model, holds) && fit.benefit > best.benefit)
            best = fit;
    }
    return best;
}

Fit fit_flag(const Model *model, unsigned number)
{
    const LinkTable *follow = model->guess.follow;
    const Condition *condition = sample_condition(follow->sample, number);
    Fit fit = {.filter = (Filter)1 << number};
    if (condition->differs || !condition->value ||
        hint_in(sample_column(follow->sample, condition->place)->name, HINT_SWITCH))
        return fit;
    Filter status = sample_conditions_on(follow->sample, condition->place) & model->guess.filter;
    size_t one_way = 0, ended = 0;
    for (size_t i = 0; i < follow->by_end[0].links->len; i++) {
        const Link *link = links_at(&follow->by_end[0], i);
        ended += !link_passes(link, status);
        if (!model_counts(model, link) || follow->by_either.skipped[link->place])
            continue;
        bool returned = model_has(model, link, HOLDS_FOLLOWERS),
             set = link_passes(link, fit.filter);
        one_way += !returned;
        fit.wanted += returned;
        fit.held += set;
        fit.right += returned && set;
    }
    /* Where most follows are returned, any common value would pass for a flag. So would the
     * follows themselves, among other kinds of row. */
    bool close = fit.right * 10 >= MAX(fit.held, fit.wanted) * 9;
    if ((fit.held - fit.right) * 4 < one_way && (close || !status))
        fit = fit_settle(fit);
    /* In a status column, "ended" and "not returned" fit a flag equally well with their values
     * swapped. So it speaks only for a filter that leaves out the rarer of the two. */
    if (ended > one_way)
        fit.benefit = MIN(fit.benefit, 1);
    return fit;
}
