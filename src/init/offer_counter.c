/* Counters, in tables and in Redis. */
#include "base/text.h"
#include "init/hint.h"
#include "init/offer.h"
#include "store/mysql/sql.h"

enum { LEAST_IDLE_USERS = 3 };

/* `label` is what the application calls it, and `place` its table or its keys. */
static DraftSection *add_counter(const Offer *offer, const Fit *fit, const char *label,
                                 const char *place)
{
    const char *holds = HOLDS_NAMES[holds_as_named(offer, fit->holds)];
    g_autofree char *count = g_strconcat(holds, "_count", NULL);
    g_autofree char *full = g_strjoin(" ", place, label, NULL);
    bool telling = hint_in(label, HINT_FANS) || hint_in(label, HINT_IDOLS) ||
                   hint_in(label, HINT_FRIEND) || hint_in(label, HINT_BADGE);
    DraftSection *part = draft_add(
        offer->draft, SECTION_COUNTER,
        draft_free_name(offer->draft, (const char *[]){telling ? label : count, full, NULL}));
    part_say(part, "For %.1f%% of %s sampled users, `%s` is the count of their %s.",
             percent(fit->right, fit->held), text_count(fit->held).text, label, holds);
    part_set(part, "holds", holds);
    return part;
}

void doubt_badge(DraftSection *part)
{
    part_doubt(part, "Is it meant to be that count? Its name is that of a badge, a score, a record "
                     "or a past value.");
}

static void offer_in_redis(const Offer *offer, const SampleCounts *tally, const Fit *fit)
{
    const Family *family = tally->family;
    bool hash = family->type == FAMILY_HASH;
    g_autofree char *stem = family_stem(family);
    DraftSection *part = add_counter(offer, fit, hash ? tally->name : stem, hash ? stem : "redis");
    offer_key(offer, part, family);
    if (hash)
        part_set(part, "field", tally->name);
    /* A record that had only this field would pass for a whole one. */
    bool whole = offer_presence(offer, part, family, tally->present, fit->holds) &&
                 !(hash && family->has_text);
    part_set(part, "mode", whole ? "mirror" : "lazy");
    offer_ttl(part, family);
    offer_format(part, tally->format);
    if (hint_in(tally->name, HINT_BADGE) || hint_in(stem, HINT_BADGE) ||
        hint_in(tally->name, HINT_EVENTS) || hint_in(stem, HINT_EVENTS))
        doubt_badge(part);
}

/* The value that makes a new row one of the tally's; NULL if the column has no part in that. */
static char *selecting_value(const SampleCounts *tally, const Column *column)
{
    const Roster *roster = tally->roster;
    if (!roster)
        return column == tally->named.label ? sql_text(tally->name) : NULL;
    for (unsigned i = 0; i < roster->sample->conditions->len; i++) {
        const Condition *condition = sample_condition(roster->sample, i);
        if ((roster->filter >> i & 1) && sample_column(roster->sample, condition->place) == column)
            return column_literal(column, condition->value);
    }
    return NULL;
}

/* False unless the column holds a time, a constant or another count. `*value` stays NULL if the
 * default will do. */
static bool value_beside_count(const Sample *sample, const Column *column, char **value)
{
    int place = sample_place(sample, column->name);
    if (place < 0 || column_is_unique(sample->table, column))
        return false;
    const ValueProfile *profile = sample_profile(sample, (unsigned)place);
    const char *now = now_for(profile);
    bool constant = !now && profile->distinct == 1 && value_is_code(profile->commonest);
    bool counts = column->type == COLUMN_INTEGER && !column_looks_like_status(column) &&
                  !g_str_has_suffix(column->name, "id");
    if (constant) {
        g_autofree char *usual = column_literal(column, profile->commonest);
        *value = is_default(column, usual) ? NULL : g_steal_pointer(&usual);
    } else if (!column->default_sql) {
        *value = g_strdup(now ? now : "0");
    }
    return now || constant || counts;
}

/* What a missing row is to hold; NULL if the table holds more than counts. */
static char *insert_of(const SampleCounts *tally, const NamedValues *at)
{
    const GPtrArray *columns = at->sample->table->columns;
    g_autoptr(GString) insert = g_string_new(NULL);
    for (size_t i = 0; i < columns->len; i++) {
        const Column *column = columns->pdata[i];
        if (column == at->owner || column == at->value || column->auto_increment ||
            column->generated)
            continue;
        g_autofree char *value = selecting_value(tally, column);
        if (!value && !value_beside_count(at->sample, column, &value))
            return NULL;
        if (value)
            assignments_add(insert, column, value);
    }
    return g_strdup(insert->len ? insert->str : "yes");
}

/* Whether most of the users who have nothing to count have no row either. */
static bool is_made_on_first_use(const Model *model, const SampleCounts *tally, Holds holds)
{
    size_t idle = 0, without_row = 0;
    for (size_t i = 0; i < model->study->panel->len; i++) {
        if (model->counts[holds][i] > 0 ||
            model->counts[HOLDS_FOLLOWING][i] + model->counts[HOLDS_FOLLOWERS][i] == 0)
            continue;
        idle++;
        without_row += !tally->present[i];
    }
    return without_row >= LEAST_IDLE_USERS && without_row * 2 > idle;
}

static bool has_users(const Draft *draft)
{
    for (size_t i = 0; i < draft->parts->len; i++) {
        const DraftSection *part = draft->parts->pdata[i];
        if (part->kind == SECTION_USERS)
            return part->sure;
    }
    return false;
}

static void offer_missing_rows(const Offer *offer, DraftSection *part, const SampleCounts *tally,
                               const NamedValues *at, Holds holds)
{
    const Roster *users = offer->study->users;
    bool first_use = is_made_on_first_use(offer->model, tally, holds);
    bool among_users = users && users->sample == at->sample;
    g_autofree char *insert = at->owner->auto_increment ? NULL : insert_of(tally, at);
    if (!insert || (among_users && (has_users(offer->draft) || !first_use)))
        return;
    /* Without a list of the users, one who has no row may have left. */
    (first_use || has_users(offer->draft) ? part_set : part_suggest)(part, "insert", insert);
}

static char *where_of(const Offer *offer, const SampleCounts *tally)
{
    const Roster *roster = tally->roster;
    if (!roster) {
        g_autofree char *name = sql_text(tally->name);
        return g_strdup_printf("%s = %s", tally->named.label->quoted, name);
    }
    Filter live = roster == offer->study->users ? offer->model->guess.users_filter : roster->filter;
    return live ? sample_filter_sql(roster->sample, live) : NULL;
}

static void offer_in_table(const Offer *offer, const SampleCounts *tally, const NamedValues *at,
                           const Fit *fit)
{
    DraftSection *part = add_counter(offer, fit, tally->name, at->sample->table->name);
    g_autofree char *where = where_of(offer, tally);
    part_set(part, "table", sample_name(at->sample));
    part_set(part, "owner", at->owner->name);
    part_set(part, "column", at->value->name);
    if (where)
        part_set(part, "where", where);
    offer_missing_rows(offer, part, tally, at, fit->holds);
    if (hint_in(tally->name, HINT_BADGE) ||
        (tally->roster && tally->roster->filter && hint_in(where, HINT_BADGE)))
        doubt_badge(part);
}

static NamedValues columns_of(const SampleCounts *tally)
{
    const Roster *roster = tally->roster;
    return roster ? (NamedValues){.sample = roster->sample,
                                  .owner = sample_column(roster->sample, roster->key),
                                  .value = sample_column(roster->sample, tally->place)}
                  : tally->named;
}

static bool is_a_count(const Fit *fit)
{
    return fit->benefit > 0 && fit->right * 2 >= fit->held;
}

void offer_counters(const Offer *offer)
{
    const GPtrArray *tallies = offer->study->tallies;
    /* A table may have two keys with the same values. */
    g_autoptr(GHashTable) offered = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int preferred = 1; preferred >= 0; preferred--) {
        for (size_t i = 0; i < tallies->len; i++) {
            const SampleCounts *tally = tallies->pdata[i];
            NamedValues at = columns_of(tally);
            if (!at.sample || at.value->generated || preferred == at.owner->auto_increment)
                continue;
            Fit fit = fit_tally(offer->model, tally);
            if (is_a_count(&fit) &&
                g_hash_table_add(offered,
                                 g_strdup_printf("%s %s %" G_GUINT64_FORMAT,
                                                 at.sample->table->quoted, tally->name,
                                                 tally->roster ? tally->roster->filter : 0)))
                offer_in_table(offer, tally, &at, &fit);
        }
    }
    for (size_t i = 0; i < tallies->len; i++) {
        const SampleCounts *tally = tallies->pdata[i];
        Fit fit = tally->family && !tally->embedded ? fit_tally(offer->model, tally) : (Fit){};
        if (is_a_count(&fit))
            offer_in_redis(offer, tally, &fit);
    }
}
