#include "init/propose_target.h"

#include "base/text.h"
#include "init/hint.h"
#include "init/offer.h"

/* Owners that must agree, where no name says that a column counts those rows. */
enum { LEAST_UNNAMED = 12 };

/* A sample of keys is small, so it may have a few more wrong than their share. */
enum { WRONG_BY_CHANCE = 3 };

static bool is_end(const Proposal *proposal, unsigned place)
{
    return place == proposal->ends[0].place || place == proposal->ends[1].place;
}

Filter constant_statuses(const Proposal *proposal)
{
    Filter constant = 0;
    for (unsigned place = 0; place < proposal->rows->profiles->len; place++)
        if (!is_end(proposal, place) && sample_profile(proposal->rows, place)->distinct == 1)
            constant |= sample_conditions_on(proposal->rows, place);
    return constant;
}

/* A column that tells kinds of row apart, of which the counter takes all. It may be NULL. */
static const Column *mixed_kinds(const CountMatch *match)
{
    for (unsigned place = 0; place < match->rows->profiles->len; place++)
        if (count_match_has_kind_at(match, place) &&
            sample_profile(match->rows, place)->distinct > 1 &&
            !(sample_conditions_on(match->rows, place) & match->fit.filter))
            return sample_column(match->rows, place);
    return NULL;
}

static void doubt_look_alikes(const Proposal *proposal, const CountMatch *match, DraftSection *part)
{
    const char *table = match->rows->table->name;
    const Column *kind = mixed_kinds(match);
    Filter constant = constant_statuses(proposal);
    bool named = count_match_is_named(match);
    const char *pattern = match->owners->keys ? owner_table_name(match->owners) : NULL;
    if (hint_in(count_match_name(match), HINT_BADGE) || hint_in(pattern, HINT_BADGE) ||
        (!named && hint_in(pattern, HINT_EVENTS)))
        doubt_badge(part);
    else if (kind)
        part_doubt(part,
                   "`%s` has several kinds of row, told apart by `%s`. Is this meant to count them "
                   "all?",
                   table, kind->name);
    else if (match->rival)
        part_doubt(part, "It agrees about as well with `%s`. Which of the two does it count?",
                   match->rival->table->name);
    else if (!named && hint_in(table, HINT_EVENTS))
        part_doubt(part, "`%s` is named like a record of events. Does this count those?", table);
    else if (constant & (constant - 1))
        part_doubt(part,
                   "`%s` has several columns like a status, and no sample shows which of them end "
                   "a row. Is the relation's `where` right?",
                   table);
    else if (!count_match_has_any_name(match))
        part_doubt(part, "No name ties it to `%s`. Does it count those rows?", table);
    else if (!named && match->fit.right < LEAST_UNNAMED)
        part_doubt(part, "So few counts may agree by chance. Does it count those rows?");
    else if (match->fit.held - match->fit.right > match->fit.held / 10 + WRONG_BY_CHANCE)
        part_doubt(part, "That is more drift than lost writes usually cause. Does anything else "
                         "change it? If not, switch it on.");
}

static void propose_column(DraftSection *part, const CountMatch *match)
{
    const Sample *sample = match->owners->sample;
    part_set(part, "table", sample_name(sample));
    part_set(part, "owner", sample_column(sample, match->owners->key)->name);
    part_set(part, "column", count_match_name(match));
}

/* The proof makes a mirror lazy if many keys are absent. */
static void propose_keys(DraftSection *part, const CountMatch *match)
{
    const Family *family = match->owners->keys->family;
    part_set(part, "key", family->pattern);
    offer_key_place(part, family, part_set);
    if (family->type == FAMILY_HASH)
        part_set(part, "field", count_match_name(match));
    offer_ttl(part, family);
    /* A record that had only this field would pass for a whole one. */
    part_set(part, "mode", part_value(part, "ttl") || family->has_text ? "lazy" : "mirror");
    if (family->type == FAMILY_ZSET) {
        part_say(
            part,
            "Only wrong members are removed. To add the missing ones, set `score` and `mode`.");
        part_set(part, "type", "zset");
        part_set(part, "mode", "partial");
    }
    if (family_has_sets(family))
        offer_members(part, family);
    else
        offer_format(part, count_match_tally(match)->format);
}

static DraftSection *add_target(Draft *draft, const CountMatch *match)
{
    const OwnerTable *owners = match->owners;
    const char *name = count_match_name(match), *place = owner_table_name(owners);
    bool whole_key = owners->keys && owners->keys->family->type != FAMILY_HASH;
    bool sets = count_match_is_of_sets(match);
    g_autofree char *stem = owners->keys ? family_stem(owners->keys->family) : g_strdup(place);
    g_autofree char *title = g_strjoin(" ", stem, whole_key ? "" : name, NULL);
    DraftSection *part = draft_add(draft, sets ? SECTION_CACHE : SECTION_COUNTER, title);
    g_autofree char *what =
        whole_key ? g_strdup(sets ? "the size" : "the value") : g_strdup_printf("`%s`", name);
    part_say(part, "For %.1f%% of %s sampled %s `%s`, %s is the count of their rows in `%s`.",
             percent(match->fit.right, match->fit.held), text_count(match->fit.held).text,
             owners->keys ? "keys" : "rows of", place, what, match->rows->table->name);
    return part;
}

/* One user may write two comments on a post, though no sample shows it. */
static bool holds_texts(const CountMatch *match)
{
    const Table *table = match->rows->table;
    const Index *pair = table_index(table, sample_column(match->rows, match->own),
                                    sample_column(match->rows, match->other));
    bool texts = false;
    for (size_t i = 0; i < table->columns->len; i++)
        texts |= g_str_has_suffix(((const Column *)table->columns->pdata[i])->data_type, "text");
    return texts && !(pair && pair->unique);
}

void propose_target(const Proposal *proposal, const DraftSection *relation, const CountMatch *match)
{
    bool incoming = match->own == proposal->ends[1].place;
    DraftSection *part = add_target(proposal->study->draft, match);
    part_set(part, "of", relation->name);
    part_set(part, "holds", incoming ? "incoming" : "outgoing");
    (match->owners->keys ? propose_keys : propose_column)(part, match);
    part_say(part, "For each id, it takes the rows that have that id in `%s`, the relation's `%s`.",
             sample_column(match->rows, match->own)->name, incoming ? "to" : "from");
    if (match->fit.repeats && part->kind == SECTION_COUNTER) {
        part_say(part, match->fit.by_rows ? "Pairs repeat, and each row counts."
                                          : "Pairs repeat, and each counts once.");
        part_set(part, "count", match->fit.by_rows ? "rows" : "pairs");
    } else if (part->kind == SECTION_COUNTER && holds_texts(match)) {
        part_set(part, "count", "rows");
    }
    g_autofree char *filter = sample_filter_sql(match->rows, match->fit.filter & ~proposal->shared);
    if (match->fit.filter != proposal->shared)
        part_set(part, "filter", filter);
    doubt_look_alikes(proposal, match, part);
    const End *own = &proposal->ends[incoming];
    if (!own->filter)
        return;
    /* An owner that is not live has a count of 0. */
    g_autofree char *live = sample_filter_sql(own->entity->sample, own->filter);
    if (own->entity->sample == match->owners->sample)
        part_set(part, "where", live);
    else
        part_doubt(part, "Should it hold nothing for the owners that lack %s?", live);
}
