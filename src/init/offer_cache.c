/* Which families of keys are derived from the follows, and how the application keeps them. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "init/hint.h"
#include "init/offer.h"

enum { MANY_FOLLOWS = 100000, LEAST_CAPPED_KEYS = 3, LEAST_PAIR_KEYS = 5, SCORE_SLACK_SECONDS = 2 };

/* The length at which sets are cut, if the shorter ones are whole; otherwise 0. */
static unsigned cap_of(const Model *model, const Family *family, Holds holds)
{
    size_t size = model->study->panel->len;
    unsigned *lengths = g_new0(unsigned, size + 1);
    unsigned keys_cut_at[MOST_LINKS + 2] = {}, cap = 0;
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

static bool expires(const Family *family)
{
    return family->expiring * 2 > family->keys;
}

void offer_ttl(DraftSection *part, const Family *family)
{
    g_autofree char *ttl = ttl_of(family->longest_life);
    if (expires(family))
        part_set(part, "ttl", ttl);
}

void offer_format(DraftSection *part, Format format)
{
    if (format != FORMAT_PLAIN)
        part_set(part, "member_format", FORMAT_NAMES[format]);
}

void offer_members(DraftSection *part, const Family *family)
{
    offer_format(part, family->member_format);
    if (family->markers->len == 0)
        return;
    g_autoptr(GString) keep = g_string_new(NULL);
    for (size_t i = 0; i < family->markers->len; i++)
        g_string_append_printf(keep, "%s%s", i ? "," : "", (char *)family->markers->pdata[i]);
    part_say(part, "These members are not ids: %s.", keep->str);
    part_set(part, "keep", keep->str);
}

bool offer_presence(const Offer *offer, DraftSection *part, const Family *family,
                    const bool *has_key, Holds holds)
{
    const GPtrArray *panel = offer->study->panel;
    size_t owed = 0, present = 0;
    for (size_t i = 0; i < panel->len; i++) {
        bool owes = offer->model->counts[holds][i] > 0 && !((Person *)panel->pdata[i])->from_keys;
        owed += owes;
        present += owes && has_key[i];
    }
    part_say(part, "%.1f%% of the sampled users who would have a key have one, and %s expire.",
             percent(present, owed),
             expires(family)    ? "most keys"
             : family->expiring ? "few"
                                : "none");
    return !expires(family) && present > 0 && present * 10 >= owed * 9;
}

char *family_stem(const Family *family)
{
    g_autoptr(GRegex) ids = g_regex_new("\\W*\\{(id|owner|member)\\}\\W*", 0, 0, NULL);
    return g_strstrip(g_regex_replace_literal(ids, family->pattern, -1, 0, " ", 0, NULL));
}

void offer_key_place(DraftSection *part, const Family *family,
                     void (*put)(DraftSection *, const char *, const char *))
{
    g_autofree char *db = g_strdup_printf("%u", family->db);
    if (family->db)
        put(part, "db", db);
    if (family->key_format != FORMAT_PLAIN)
        put(part, "key_format", FORMAT_NAMES[family->key_format]);
}

void offer_key(const Offer *offer, DraftSection *part, const Family *family)
{
    part_set(part, "key", family->pattern);
    offer_key_place(part, family, part_set);
    g_hash_table_add(offer->described, (void *)family);
}

/* How many members have as their score the follow row's column at `place`, times `factor`. */
static size_t count_scored(const Model *model, const Family *family, Holds holds, unsigned place,
                           double factor)
{
    g_autofree const Link **follows = follows_by_slot(model, holds, place);
    size_t count = 0;
    for (size_t i = 0; i < family->members.links->len; i++) {
        const Link *link = links_at(&family->members, i);
        double value = follows[link->slot] ? link_number(follows[link->slot], place) * factor : 0;
        count += model_has(model, link, holds) && value != 0 &&
                 fabs(link->score - value) <= SCORE_SLACK_SECONDS * time_scale(link->score);
    }
    return count;
}

/* Returns whether the score is a column of the follow row. */
static bool offer_score(const Offer *offer, DraftSection *part, const Family *family,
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
    bool from_row = score != NULL;
    if (from_row) {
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
    return from_row;
}

static DraftSection *add_cache(const Offer *offer, const Family *family, Holds holds)
{
    g_autofree char *stem = family_stem(family);
    g_autofree char *full = g_strconcat(stem, " cache", NULL);
    g_autofree char *plain = g_strconcat(HOLDS_NAMES[holds_as_named(offer, holds)], "_cache", NULL);
    return draft_add(offer->draft, SECTION_CACHE,
                     draft_free_name(offer->draft, (const char *[]){plain, full, NULL}));
}

static void offer_cache(const Offer *offer, Family *family, const Fit *fit, unsigned cap)
{
    DraftSection *part = add_cache(offer, family, fit->holds);
    offer_holds(offer, part, fit, "members");
    offer_key(offer, part, family);
    bool mirror = offer_presence(offer, part, family, family->present, fit->holds);
    part_set(part, "mode", mirror ? "mirror" : "lazy");
    offer_ttl(part, family);
    if (family->type == FAMILY_ZSET)
        part_set(part, "type", "zset");
    bool ranked = family->type == FAMILY_ZSET && offer_score(offer, part, family, fit);
    if (cap)
        part_say(part, "Sets are cut at %u members, so %s.", cap,
                 ranked ? "each keeps its newest" : "only wrong ones are removed");
    g_autofree char *length = g_strdup_printf("%u", cap);
    if (cap && ranked)
        part_set(part, "newest", length);
    else if (cap || fit->right * 10 < fit->wanted * 9)
        part_set(part, "mode", "partial");
    offer_members(part, family);
    if (!cap && fit_verdict(fit) != VERDICT_YES)
        part_doubt(part, "Are these sets derived from the follows alone, or do users choose what "
                         "is in them?");
}

static bool is_named(const Family *family)
{
    return hint_in(family->pattern, HINT_FRIEND) || hint_in(family->pattern, HINT_FOLLOW) ||
           hint_in(family->pattern, HINT_FANS);
}

/* The first meaning that the most members agree with; `right` is 0 unless nearly all do. */
static Fit fit_members(const Model *model, const Family *family)
{
    Fit best = {};
    for (Holds holds = 0; holds <= HOLDS_FOLLOWERS; holds++) {
        Fit fit = fit_links(model, &family->members, holds, 0);
        if (fit.right >= LEAST_PAIR_KEYS && fit.right * 5 >= fit.held * 4 && fit.right > best.right)
            best = fit;
    }
    return best;
}

static void offer_pair_keys(const Offer *offer, const Family *family, const Fit *fit)
{
    DraftSection *part = add_cache(offer, family, fit->holds);
    part_say(part, "%.1f%% of %s sampled keys stand for a %s.", percent(fit->right, fit->held),
             text_count(fit->held).text, fit->holds == HOLDS_FRIENDS ? "friendship" : "follow");
    part_set(part, "holds", HOLDS_NAMES[holds_as_named(offer, fit->holds)]);
    offer_key(offer, part, family);
    part_set(part, "type", "key");
    /* Unless keys are far too few, the proof finds out whether every pair has one. */
    uint64_t follows = offer->model->guess.follow->sample->table->estimated_rows;
    bool mirror =
        family->value && !expires(family) && family->seen * 10 >= MIN(follows, MANY_FOLLOWS);
    part_set(part, "mode", mirror ? "mirror" : "partial");
    if (mirror)
        part_set(part, "value", family->value);
    else
        part_say(part, "Only wrong keys are removed.");
    if (family->varies)
        part_doubt(part, "The keys hold different values. Does every key mean that there is such a "
                         "pair, and does an unfollow delete it?");
    else if (hint_in(family->pattern, HINT_EVENTS) || hint_in(family->pattern, HINT_OWN_STATE) ||
             hint_in(family->pattern, HINT_BADGE) || (!mirror && !is_named(family)))
        part_doubt(part, "Does an unfollow delete such a key? Or does it record something else, "
                         "such as that a notice was sent?");
}

void remark_on_other_keys(const Offer *offer)
{
    for (size_t i = 0; i < offer->study->other_families->len; i++) {
        const Family *family = offer->study->other_families->pdata[i];
        Fit fit = fit_members(offer->model, family);
        if (g_hash_table_contains(offer->described, family))
            continue;
        if (fit.right > 0 && family->type != FAMILY_PAIRS)
            draft_remark(offer->draft,
                         "Not covered: the keys %s in database %u hold a %s of %s. A [cache] is a "
                         "set or a sorted set, so these will not be checked or repaired.",
                         family->pattern, family->db, family->type == FAMILY_LIST ? "list" : "hash",
                         HOLDS_NAMES[holds_as_named(offer, fit.holds)]);
        else if (fit.right > 0 || is_named(family))
            draft_remark(offer->draft,
                         "Not offered: the keys %s in database %u. They may come from the follows, "
                         "but what they hold fits no kind of target.",
                         family->pattern, family->db);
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
    for (size_t i = 0; i < offer->study->other_families->len; i++) {
        const Family *family = offer->study->other_families->pdata[i];
        Fit fit = family->marks > 0 ? fit_members(offer->model, family) : (Fit){};
        if (fit.right > 0)
            offer_pair_keys(offer, family, &fit);
    }
}
