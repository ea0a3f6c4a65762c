/* Which families of keys are derived from the follows, and how the application keeps them. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "init/hint.h"
#include "init/offer.h"

enum { LEAST_CAPPED_KEYS = 3, LEAST_PAIR_KEYS = 5, SCORE_SLACK_SECONDS = 2 };

/* The length at which sets are cut, if the shorter ones are whole; otherwise 0. */
static unsigned cap_of(const Model *model, const Family *family, Holds holds)
{
    size_t size = model->study->panel->len;
    unsigned *lengths = g_new0(unsigned, size + 1);
    unsigned keys_cut_at[MOST_LINKS + 2] = {0}, cap = 0;
    for (size_t i = 0; i < family->members.links->len; i++)
        lengths[links_at(&family->members, i)->place]++;
    for (unsigned place = 0; place < size; place++)
        if (model_covers(model, &family->members, place) &&
            lengths[place] < model->counts[holds][place] &&
            ++keys_cut_at[lengths[place]] > keys_cut_at[cap])
            cap = lengths[place];
    size_t keys = 0, explained = 0;
    for (unsigned place = 0; place < size; place++) {
        keys += model_covers(model, &family->members, place);
        explained += model_covers(model, &family->members, place) &&
                     lengths[place] == MIN(cap, model->counts[holds][place]);
    }
    g_free(lengths);
    size_t short_keys = 0;
    for (size_t length = 0; length < G_N_ELEMENTS(keys_cut_at); length++)
        short_keys += keys_cut_at[length];
    bool capped = keys_cut_at[cap] >= LEAST_CAPPED_KEYS && keys_cut_at[cap] * 2 > short_keys &&
                  explained * 4 >= keys * 3;
    return capped ? cap : 0;
}

/* The longest life seen, rounded up to a span that a programmer would choose. */
static char *ttl_of(int64_t milliseconds)
{
    static const struct {
        int64_t length;
        const char *name;
    } units[] = {{86400000, "d"}, {3600000, "h"}, {60000, "m"}, {1000, "s"}};
    size_t i = 0;
    while (i + 1 < G_N_ELEMENTS(units) &&
           (units[i].length - milliseconds % units[i].length) % units[i].length * 10 > milliseconds)
        i++;
    return g_strdup_printf("%" PRId64 "%s", MAX((milliseconds - 1) / units[i].length + 1, 1),
                           units[i].name);
}

static void offer_mode(const Offer *offer, DraftSection *part, const Family *family, const Fit *fit,
                       unsigned cap)
{
    const GPtrArray *panel = offer->study->panel;
    size_t owed = 0, present = 0;
    for (size_t i = 0; i < panel->len; i++) {
        bool owes =
            offer->model->counts[fit->holds][i] > 0 && !((Person *)panel->pdata[i])->from_keys;
        owed += owes;
        present += owes && family->present[i];
    }
    bool expire = family->expiring * 2 > family->keys;
    part_say(part, "%.1f%% of the sampled users who would have a key have one, and %s expire.",
             percent(present, owed),
             expire             ? "most keys"
             : family->expiring ? "few"
                                : "none");
    if (cap)
        part_say(part, "Sets are cut at %u members, so only wrong ones are removed.", cap);
    bool partial = cap || fit->right * 10 < fit->wanted * 9;
    bool mirror = !expire && present > 0 && present * 10 >= owed * 9;
    part_set(part, "mode", partial ? "partial" : mirror ? "mirror" : "lazy");
    if (expire) {
        g_autofree char *ttl = ttl_of(family->longest_life);
        part_set(part, "ttl", ttl);
    }
}

/* How many members have as their score the follow row's column at `place`, times `factor`. */
static size_t count_scored(const Model *model, const Family *family, Holds holds, unsigned place,
                           double factor)
{
    const LinkTable *follow = model->guess.follow;
    double *values = g_new0(double, model->study->slot_count + 1);
    const Links *links =
        holds == HOLDS_FRIENDS ? &follow->by_either : &follow->by_end[holds == HOLDS_FOLLOWERS];
    for (size_t i = 0; i < links->links->len; i++) {
        const Link *link = links_at(links, i);
        const char *text = rows_text(link->rows, link->row, place);
        if (text && model_counts(model, link))
            values[link->slot] = MAX(values[link->slot], g_ascii_strtod(text, NULL) * factor);
    }
    size_t count = 0;
    for (size_t i = 0; i < family->members.links->len; i++) {
        const Link *link = links_at(&family->members, i);
        count +=
            model_has(model, link, holds) && values[link->slot] != 0 &&
            fabs(link->score - values[link->slot]) <= SCORE_SLACK_SECONDS * time_scale(link->score);
    }
    g_free(values);
    return count;
}

static void offer_score(const Offer *offer, DraftSection *part, const Family *family,
                        const Fit *fit)
{
    static const struct {
        double factor;
        const char *sql;
    } scales[] = {{1, ""}, {1000, " * 1000"}, {0.001, " DIV 1000"}};
    const Sample *sample = offer->model->guess.follow->sample;
    g_autofree char *score = NULL;
    size_t best = fit->right / 2;
    for (unsigned i = 0; i < sample->profiles->len * G_N_ELEMENTS(scales); i++) {
        unsigned place = i / G_N_ELEMENTS(scales), scale = i % G_N_ELEMENTS(scales);
        const Column *column = sample_column(sample, place);
        size_t count = count_scored(offer->model, family, fit->holds, place, scales[scale].factor);
        if (count <= best)
            continue;
        best = count;
        g_free(score);
        score = g_strdup_printf(column_is_time(column) ? "UNIX_TIMESTAMP(%s)%s" : "%s%s",
                                column->quoted, scales[scale].sql);
    }
    const Links *members = &family->members;
    double middle = links_at(members, members->links->len / 2)->score;
    size_t alike = 0;
    for (size_t i = 0; i < members->links->len; i++)
        alike += links_at(members, i)->score == middle;
    if (score) {
        part_say(part, "%.1f%% of the scores are this value of the follow row.",
                 MIN(percent(best, fit->right), 100));
    } else if (time_scale(middle)) {
        part_say(part,
                 "The scores are times that no follow row has, so new members get the present.");
        score = g_strconcat("UNIX_TIMESTAMP()", scales[time_scale(middle) > 1].sql, NULL);
    } else if (alike * 10 >= members->links->len * 9 && isfinite(middle)) {
        score = g_strdup_printf("%.15g", middle);
    } else {
        part_doubt(part, "What is a member's score? No column of the follow row matches.");
    }
    part_set(part, "score", score ? score : "...");
}

static void offer_cache(const Offer *offer, Family *family, const Fit *fit, unsigned cap)
{
    g_autoptr(GString) name = g_string_new(family->pattern);
    g_string_replace(name, "{id}", " ", 1);
    g_autofree char *plain =
        g_strconcat(HOLDS_NAMES[holds_as_named(offer, fit->holds)], "_cache", NULL);
    DraftSection *part = draft_add(
        offer->draft, SECTION_CACHE,
        draft_free_name(offer->draft,
                        (const char *[]){plain, g_string_append(name, " cache")->str, NULL}));
    offer_holds(offer, part, fit, "members");
    part_set(part, "key", family->pattern);
    g_autofree char *db = g_strdup_printf("%u", family->db);
    if (family->db)
        part_set(part, "db", db);
    offer_mode(offer, part, family, fit, cap);
    if (family->type == FAMILY_ZSET) {
        part_set(part, "type", "zset");
        offer_score(offer, part, family, fit);
    }
    if (family->key_format != FORMAT_PLAIN)
        part_set(part, "key_format", FORMAT_NAMES[family->key_format]);
    if (family->member_format != FORMAT_PLAIN)
        part_set(part, "member_format", FORMAT_NAMES[family->member_format]);
    if (family->markers->len) {
        g_ptr_array_add(family->markers, NULL);
        g_autofree char *keep = g_strjoinv(",", (char **)family->markers->pdata);
        part_say(part, "These members are not users: %s.", keep);
        part_set(part, "keep", keep);
    }
    if (!cap && fit_verdict(fit) != VERDICT_YES)
        part_doubt(part, "Are these sets derived from the follows alone, or do users choose what "
                         "is in them?");
}

static bool is_named(const Family *family)
{
    return hint_in(family->pattern, HINT_FRIEND) || hint_in(family->pattern, HINT_FOLLOW) ||
           hint_in(family->pattern, HINT_FANS);
}

/* What its keys are seen to hold of the follows; empty if nothing. */
static GString *describe_other(const Offer *offer, const Family *family)
{
    GString *text = g_string_new(NULL);
    const GPtrArray *tallies = offer->study->tallies;
    for (size_t i = 0; i < tallies->len; i++) {
        const SampleCounts *tally = tallies->pdata[i];
        Fit fit = tally->family == family ? fit_tally(offer->model, tally) : (Fit){0};
        if (fit.benefit == 0 || fit.right * 5 < fit.held * 4)
            continue;
        g_string_append_printf(text, "%sa count of %s", text->len ? " and " : "",
                               HOLDS_NAMES[holds_as_named(offer, fit.holds)]);
        if (family->type == FAMILY_HASH)
            g_string_append_printf(text, " in the field %s", tally->name);
    }
    for (Holds holds = 0; !text->len && holds <= HOLDS_FOLLOWERS; holds++) {
        Fit fit = fit_links(offer->model, &family->members, holds, 0);
        if (fit.right < LEAST_PAIR_KEYS || fit.right * 5 < fit.held * 4)
            continue;
        if (family->type == FAMILY_PAIRS)
            g_string_printf(text, "a mark for each %s",
                            holds == HOLDS_FRIENDS ? "friendship" : "follow");
        else
            g_string_printf(text, "a %s of %s", family->type == FAMILY_LIST ? "list" : "hash",
                            HOLDS_NAMES[holds_as_named(offer, holds)]);
    }
    return text;
}

static void remark_on_others(const Offer *offer)
{
    for (size_t i = 0; i < offer->study->other_families->len; i++) {
        const Family *family = offer->study->other_families->pdata[i];
        g_autoptr(GString) holding = describe_other(offer, family);
        if (holding->len || is_named(family))
            draft_remark(offer->draft,
                         "Not covered: the keys %s in database %u %s%s. A [cache] is a set or a "
                         "sorted set, so these will not be checked or repaired.",
                         family->pattern, family->db,
                         holding->len ? "hold " : "may come from the follows, by their name",
                         holding->str);
    }
}

void offer_caches(const Offer *offer)
{
    for (size_t i = 0; i < offer->study->families->len; i++) {
        Family *family = offer->study->families->pdata[i];
        Fit fit = fit_family(offer->model, family);
        bool exact = fit.right > 0 && fit.right * 10 >= (fit.held + family->strangers) * 9;
        unsigned cap = exact ? cap_of(offer->model, family, fit.holds) : 0;
        if (exact || (fit_verdict(&fit) != VERDICT_NO && family->strangers < fit.right))
            offer_cache(offer, family, &fit, cap);
        else if (is_named(family))
            draft_remark(offer->draft,
                         "Not offered: the keys %s in database %u. %.1f%% of %s sampled members "
                         "agree with the follows.",
                         family->pattern, family->db,
                         percent(fit.right, fit.held + family->strangers),
                         text_count(fit.held + family->strangers).text);
    }
    remark_on_others(offer);
}
