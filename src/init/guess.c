/* The search for the guess that explains the most. */
#include "init/guess.h"

#include "init/hint.h"
#include "init/reference.h"

enum { LEAST_GAIN = 3, CHANCE_AGREEMENT = 20 /* one row in so many */ };

static bool may_derive(const Model *widest, const Links *links)
{
    for (Holds holds = 0; holds <= HOLDS_FOLLOWERS; holds++) {
        Fit fit = fit_links(widest, links, holds, 0);
        if (fit.right > 0 && fit.right * CHANCE_AGREEMENT >= MIN(fit.held, fit.wanted))
            return true;
    }
    return false;
}

/* Filters only take rows away, so what has little in common with all of a relation's rows can be
 * left out of the search. */
static Guess guess_begin(const Study *study, const LinkTable *follow)
{
    Guess guess = {.follow = follow};
    g_autoptr(Model) widest = model_new(study, &guess);
    for (unsigned i = 0; i < study->relations->len; i++) {
        const LinkTable *relation = study->relations->pdata[i];
        guess.related |= (uint32_t)may_derive(widest, &relation->by_end[0]) << i;
    }
    return guess;
}

/* Leaves out the table of `ignored` (optional). */
static size_t guess_benefit(const Study *study, const Guess *guess, const LinkTable *ignored)
{
    g_autoptr(Model) model = model_new(study, guess);
    size_t benefit = 0;
    for (size_t i = 0; i < study->relations->len; i++) {
        const LinkTable *relation = study->relations->pdata[i];
        if ((guess->related >> i & 1) && (!ignored || relation->sample != ignored->sample))
            benefit += fit_table(model, relation).benefit;
    }
    for (size_t i = 0; i < study->families->len; i++)
        benefit += fit_family(model, study->families->pdata[i]).benefit;
    for (size_t i = 0; i < study->tallies->len; i++)
        benefit += fit_tally(model, study->tallies->pdata[i]).benefit;
    /* A flag counts for less: a friend table's soft delete passes for one. */
    for (unsigned i = 0; i < guess->follow->sample->conditions->len; i++)
        benefit += fit_flag(model, i).benefit / 2;
    return benefit;
}

/* One step of the search: the best of the guesses that add something to `start`. */
typedef struct {
    const Study *study;
    Guess start, best;
    size_t start_benefit, best_benefit;
} GuessStep;

static void step_try(GuessStep *step, const Guess *guess, bool named)
{
    size_t benefit = guess_benefit(step->study, guess, NULL);
    if (benefit > step->best_benefit && (named || benefit >= step->start_benefit + LEAST_GAIN)) {
        step->best = *guess;
        step->best_benefit = benefit;
    }
}

static bool condition_is_named(const Sample *sample, unsigned number)
{
    return column_looks_like_status(sample_column(sample, sample_condition(sample, number)->place));
}

static void try_conditions(GuessStep *step, Filter first)
{
    const Sample *sample = step->start.follow->sample;
    for (unsigned i = 0; i < sample->conditions->len && (!first || (Filter)1 << i < first); i++) {
        Guess guess = step->start;
        guess.filter |= first | (Filter)1 << i;
        if (!(sample_conditions_on(sample, sample_condition(sample, i)->place) & first))
            step_try(step, &guess, !first && condition_is_named(sample, i));
    }
}

static void try_users(GuessStep *step)
{
    const Sample *sample = step->study->users->sample;
    Guess guess = step->start;
    guess.needs_users = true;
    step_try(step, &guess, false);
    for (unsigned i = 0; i < sample->conditions->len; i++) {
        guess.users_filter = step->start.users_filter | (Filter)1 << i;
        step_try(step, &guess, false);
    }
}

static void try_exclusions(GuessStep *step)
{
    g_autoptr(Model) model = model_new(step->study, &step->start);
    for (size_t i = 0; i < step->study->relations->len; i++) {
        const LinkTable *relation = step->study->relations->pdata[i];
        bool shared = relation->sample == step->start.follow->sample;
        /* A target's retired rows would explain its own drift away. */
        if (shared ? relation != step->start.follow : fit_table(model, relation).benefit > 0)
            continue;
        if (fit_links(model, &relation->by_either, HOLDS_FRIENDS, 0).right == 0)
            continue;
        for (unsigned each = shared; each <= relation->sample->conditions->len; each++) {
            Guess guess = step->start;
            guess.exclusions[guess.exclusion_count++] =
                (Exclusion){relation, each ? (Filter)1 << (each - 1) : 0};
            step_try(step, &guess, hint_in(relation->sample->table->name, HINT_BLOCK));
        }
    }
}

/* What a narrower model takes away from the things that agreed with a wider one. */
typedef struct {
    ssize_t dropped, new_errors;
} Loss;

static void loss_add(Loss *loss, Fit wide, Fit narrow)
{
    if (wide.benefit == 0)
        return;
    loss->dropped += (ssize_t)wide.wanted - (ssize_t)narrow.wanted;
    loss->new_errors += narrow.benefit == 0
                            ? 2 * (ssize_t)wide.wanted
                            : (ssize_t)(narrow.held + narrow.wanted - 2 * narrow.right) -
                                  (ssize_t)(wide.held + wide.wanted - 2 * wide.right);
}

static Loss loss_between(const Model *wide, const Model *narrow)
{
    const Study *study = wide->study;
    Loss loss = {};
    for (size_t i = 0; i < study->relations->len; i++)
        if (wide->guess.related >> i & 1)
            loss_add(&loss, fit_table(wide, study->relations->pdata[i]),
                     fit_table(narrow, study->relations->pdata[i]));
    for (size_t i = 0; i < study->families->len; i++)
        loss_add(&loss, fit_family(wide, study->families->pdata[i]),
                 fit_family(narrow, study->families->pdata[i]));
    for (size_t i = 0; i < study->tallies->len; i++)
        loss_add(&loss, fit_tally(wide, study->tallies->pdata[i]),
                 fit_tally(narrow, study->tallies->pdata[i]));
    return loss;
}

/* Where an unfollow retires both the follow and its derived rows, all the rows of one table agree
 * with all of the other, and no filter explains more. So a switch on the follow rows is also taken
 * if the targets have a switch that goes with it, or if it is named like one and nothing objects.
 */
static bool is_soft_delete(const Model *wide, const Guess *narrower, unsigned number,
                           size_t benefit)
{
    const Sample *sample = narrower->follow->sample;
    const Condition *condition = sample_condition(sample, number);
    const ValueProfile *profile = sample_profile(sample, condition->place);
    Filter on_column = sample_conditions_on(sample, condition->place);
    if (profile->distinct < 2 || (on_column & wide->guess.filter))
        return false;
    for (unsigned i = 0; i < sample->conditions->len; i++)
        if ((on_column >> i & 1) && fit_flag(wide, i).benefit > 0)
            return false;
    bool named = condition_is_named(sample, number) &&
                 (profile->distinct == 2 || hint_in(profile->column->name, HINT_SWITCH));
    if (benefit == 0)
        return named && g_strcmp0(condition->value, profile->commonest) == 0;
    g_autoptr(Model) narrow = model_new(wide->study, narrower);
    Loss loss = loss_between(wide, narrow);
    return (named && loss.new_errors <= 0) ||
           (loss.dropped >= LEAST_GAIN && loss.new_errors * 2 < loss.dropped);
}

static size_t guess_add_soft_deletes(const Study *study, Guess *guess, size_t benefit)
{
    for (;;) {
        g_autoptr(Model) wide = model_new(study, guess);
        size_t best = 0;
        for (unsigned i = 0; i < guess->follow->sample->conditions->len; i++) {
            Guess tried = wide->guess;
            tried.filter |= (Filter)1 << i;
            size_t merit = is_soft_delete(wide, &tried, i, benefit)
                               ? guess_benefit(study, &tried, NULL) + 1
                               : 0;
            if (merit > best) {
                best = merit;
                *guess = tried;
            }
        }
        if (best == 0)
            return benefit;
        benefit = best - 1;
    }
}

/* One table may hold the follows of users and of films, and a counter may count both. Only the
 * first are about users, whatever agrees better. */
static void guess_keep_to_users(const Study *study, Guess *guess)
{
    const Sample *sample = guess->follow->sample;
    const Links *links = &guess->follow->by_either;
    for (unsigned i = 0; i < sample->conditions->len; i++) {
        const Condition *condition = sample_condition(sample, i);
        size_t rows[2] = {}, among_users[2] = {};
        for (size_t j = 0; j < links->links->len; j++) {
            const Link *link = links_at(links, j);
            bool passes = link_passes(link, (Filter)1 << i);
            rows[passes]++;
            among_users[passes] +=
                link->other->listed && ((const Person *)study->panel->pdata[link->place])->listed;
        }
        bool seen = among_users[1] * 10 > rows[1] * 9 && rows[0] >= LEAST_GAIN &&
                    among_users[0] * 10 < rows[0];
        if (!condition->differs && rows[0] > 0 &&
            !(guess->filter & sample_conditions_on(sample, condition->place)) &&
            (seen || hint_in(condition->value, HINT_USER_KIND)))
            guess->filter |= (Filter)1 << i;
    }
}

size_t guess_refine(const Study *study, Guess *guess, bool thorough)
{
    if (thorough)
        guess_keep_to_users(study, guess);
    for (size_t benefit = guess_benefit(study, guess, NULL);;) {
        GuessStep step = {study, *guess, *guess, benefit, benefit};
        try_conditions(&step, 0);
        /* Counters agree only once the filter is whole, so a first step may need two conditions. */
        for (unsigned i = 1; step.best_benefit == 0 && i < guess->follow->sample->conditions->len;
             i++)
            try_conditions(&step, (Filter)1 << i);
        if (thorough && study->users)
            try_users(&step);
        if (thorough && guess->exclusion_count < MOST_EXCLUSIONS)
            try_exclusions(&step);
        if (step.best_benefit == benefit)
            return guess_add_soft_deletes(study, guess, benefit);
        *guess = step.best;
        benefit = step.best_benefit;
    }
}

/* The share of a relation's rows whose reverse is there too. */
static double share_returned(const Study *study, const Guess *guess)
{
    g_autoptr(Model) model = model_new(study, guess);
    Fit fit = fit_links(model, &guess->follow->by_end[0], HOLDS_FRIENDS, guess->filter);
    return (double)fit.right / (double)MAX(fit.held, 1);
}

/* Above 0 if the name is that of an original, below if that of something derived. */
static int name_merit(const LinkTable *relation)
{
    const char *name = relation->sample->table->name;
    if (hint_in(name, HINT_BACKUP))
        return -1;
    if (hint_in(name, HINT_FANS))
        return 1;
    if (hint_in(name, HINT_FOLLOW))
        return hint_in(name, HINT_FRIEND) ? 1 : 2;
    return -(hint_in(name, HINT_FRIEND) || hint_in(name, HINT_REQUEST) ||
             hint_in(name, HINT_BLOCK));
}

/* A post, a community, or a count of likes. */
static bool names_no_user(const Study *study, const Column *end)
{
    const Sample *other;
    return !hint_in(end->name, HINT_USER_ID) &&
           (names_a_thing(end) ||
            (hint_in(end->name, HINT_COUNTED) && hint_in(end->name, HINT_COUNT)) ||
            (referenced_key(study, end, &other) && !hint_in(other->table->name, HINT_USER)));
}

/* What a relation explains counts most. Beyond that, follows are often returned, but not always. */
static double merit_of(const Study *study, const Guess *guess, size_t benefit)
{
    double returned = share_returned(study, guess);
    int name = name_merit(guess->follow);
    if (name <= 0 && (returned > 0.9 || (benefit == 0 && (name < 0 || returned < 0.05))))
        return 0;
    /* Small ids are in every table, so only pairs that are returned outweigh such a name. */
    for (unsigned end = 0; end < 2 && returned < 0.05; end++)
        if (names_no_user(study, relation_column(guess->follow, end)))
            return 0;
    double likeness = returned < 0.1 ? 0.4 : MIN(1, 1.7 - returned);
    return (double)benefit * likeness *
               (name < 0   ? 0.25
                : name > 0 ? 4
                           : 1) +
           name + 2 + MIN(returned, 0.5) + guess->follow->promise / 100;
}

static bool has_flag(const Study *study, const Guess *guess)
{
    g_autoptr(Model) model = model_new(study, guess);
    bool found = false;
    for (unsigned i = 0; i < guess->follow->sample->conditions->len; i++)
        found |= fit_flag(model, i).benefit > 0;
    return found;
}

static bool fits_better(Fit a, Fit b)
{
    return a.benefit > 0 && b.benefit > 0 &&
           a.held + a.wanted - 2 * a.right < b.held + b.wanted - 2 * b.right;
}

static bool any_fits_better(const Study *study, const Guess *better, const Guess *worse)
{
    g_autoptr(Model) a = model_new(study, better);
    g_autoptr(Model) b = model_new(study, worse);
    bool any = false;
    for (size_t i = 0; i < study->families->len; i++)
        any |= fits_better(fit_family(a, study->families->pdata[i]),
                           fit_family(b, study->families->pdata[i]));
    for (size_t i = 0; i < study->tallies->len; i++)
        any |= fits_better(fit_tally(a, study->tallies->pdata[i]),
                           fit_tally(b, study->tallies->pdata[i]));
    return any;
}

/* A table of follows and its copy explain each other equally well, and a write that was lost to all
 * that is derived makes the copy look the truer. So only names or a flag settle it for sure. */
static const LinkTable *settle_copies(const Study *study, Guess *chosen, const Guess *other)
{
    g_autoptr(Model) model = model_new(study, chosen);
    Fit fit = fit_table(model, other->follow);
    if (other->follow->sample == chosen->follow->sample || fit.benefit == 0 || fit.unordered ||
        (fit.holds == HOLDS_FRIENDS && share_returned(study, chosen) <= 0.9))
        return NULL;
    int names[] = {name_merit(chosen->follow), name_merit(other->follow)};
    int lead = has_flag(study, chosen) - has_flag(study, other);
    if (lead == 0 && names[0] && names[1])
        lead = names[0] - names[1];
    size_t ours = guess_benefit(study, chosen, other->follow);
    size_t theirs = guess_benefit(study, other, chosen->follow);
    bool swap = lead ? lead < 0 : ours == theirs ? names[1] == 2 && names[0] < 2 : theirs > ours;
    Guess loser = swap ? *chosen : *other;
    if (swap)
        *chosen = *other;
    if (!lead && name_merit(loser.follow) >= name_merit(chosen->follow) &&
        any_fits_better(study, &loser, chosen))
        chosen->disputed = loser.follow;
    return lead ? NULL : loser.follow;
}

bool guess_follow(const Study *study, Guess *guess, const LinkTable **rival)
{
    size_t count = study->relations->len;
    Guess guesses[MOST_LINK_TABLES] = {};
    double best = 0;
    for (size_t i = 0; i < count; i++) {
        guesses[i] = guess_begin(study, study->relations->pdata[i]);
        size_t benefit = guess_refine(study, &guesses[i], false);
        double merit = guesses[i].follow->of_things ? 0 : merit_of(study, &guesses[i], benefit);
        if (merit > best) {
            best = merit;
            *guess = guesses[i];
        }
    }
    *rival = NULL;
    for (size_t i = 0; best > 0 && i < count; i++) {
        const LinkTable *loser = settle_copies(study, guess, &guesses[i]);
        *rival = loser ? loser : *rival;
    }
    return best > 0;
}
