#include "run/swapped.h"

#include "base/text.h"
#include "truth/lookup.h"

enum { LEAST_SAMPLES = 10 };

static void count_row(Pair, void *rows)
{
    ++*(uint64_t *)rows;
}

/* Whoever has the same id in `entity`. */
static User namesake(const Target *target, const Entity *entity, User user)
{
    return ids_number_one(entity->ids, ids_get(target->schema->ids, user), 0);
}

/* Whether the relation's rows bear out `entry`. The entities' own tables are left aside, since
 * `from_in` and `to_in` may be swapped or not. */
static bool has_rows(Connections *connections, const Target *target, Holds holds, Pair entry,
                     bool *found, GError **error)
{
    bool counts = target->shape == SHAPE_COUNT, incoming = holds == HOLDS_FOLLOWERS;
    g_autoptr(GArray) sought = pairs_new();
    pairs_add(sought, counts     ? (Pair){entry.owner, NO_USER}
                      : incoming ? pair_reversed(entry)
                                 : entry);
    LookupKind kind = !counts ? LOOKUP_PAIRS : incoming ? LOOKUP_MEMBERS : LOOKUP_OWNERS;
    uint64_t rows = 0;
    bool ok = lookup_visit(target_relation(target)->rows, connections, kind, sought, count_row,
                           &rows, error);
    *found = counts ? rows == entry.member : rows > 0;
    return ok;
}

static Holds opposite_of(const Target *target)
{
    return target->meaning.holds == HOLDS_FOLLOWERS ? HOLDS_FOLLOWING : HOLDS_FOLLOWERS;
}

/* Where nearly every pair is related, both directions fit, which tells nothing. */
static bool fits_only_swapped(Connections *connections, const Target *target, Pair entry,
                              bool *fits, GError **error)
{
    Pair swapped = {namesake(target, target_members(target), entry.owner),
                    target->shape == SHAPE_COUNT
                        ? entry.member
                        : namesake(target, target_owners(target), entry.member)};
    bool as_it_is = false;
    bool ok =
        has_rows(connections, target, opposite_of(target), swapped, fits, error) &&
        (!*fits || has_rows(connections, target, target->meaning.holds, entry, &as_it_is, error));
    *fits = *fits && !as_it_is;
    return ok;
}

/* Without the index, each sample would cost a scan. */
static bool can_ask(const Target *target)
{
    const Relation *relation = target_relation(target);
    const PairTable *rows = relation->rows;
    bool indexed = target->shape == SHAPE_COUNT ? rows->owner_index && rows->member_index
                                                : rows->pair_index != NULL;
    return indexed && relation->from != relation->to && relation->from->kind == relation->to->kind;
}

static bool refuse(const Target *target, const char *finding, GError **error)
{
    return fail(
        error, ERROR_MISFIT,
        "%s fits the opposite direction: %s. Set `holds = %s`, or swap `from` and `to` in %s",
        target->section->title, finding, section_holds_word(target->section, opposite_of(target)),
        target_relation(target)->section->title);
}

static bool check_within_entity(const Target *target, const Evidence *evidence, GError **error)
{
    if (evidence->with_opposite < 5 || evidence->with_opposite <= evidence->with_us * 4 ||
        evidence->with_opposite * 2 < evidence->one_way)
        return true;
    const Section *section = target->section;
    g_autofree char *finding = g_strdup_printf(
        "where the two differ, %s entries are %s and %s are %s",
        text_count(evidence->with_opposite).text, section_holds_word(section, opposite_of(target)),
        text_count(evidence->with_us).text, section_holds_word(section, section->holds));
    return refuse(target, finding, error);
}

static bool check_between_entities(Connections *connections, const Target *target,
                                   const Evidence *evidence, GError **error)
{
    unsigned samples = (unsigned)MIN(evidence->wrong, EVIDENCE_SAMPLES), fitting = 0;
    if (samples < LEAST_SAMPLES || evidence->wrong <= evidence->right || !can_ask(target))
        return true;
    for (unsigned i = 0; i < samples; i++) {
        bool fits;
        if (!connections_db(connections, error) ||
            !fits_only_swapped(connections, target, evidence->samples[i], &fits, error))
            return false;
        fitting += fits;
    }
    g_autofree char *finding = g_strdup_printf(
        "%u of %u sampled entries that differ are right that way", fitting, samples);
    return fitting * 4 < samples * 3 || refuse(target, finding, error);
}

bool swapped_check(Connections *connections, const Target *target, const Evidence *evidence,
                   GError **error)
{
    return check_within_entity(target, evidence, error) &&
           check_between_entities(connections, target, evidence, error);
}
