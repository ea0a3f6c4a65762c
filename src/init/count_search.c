/* Tries each column that may refer to some owners, and keeps the best match for each counter. */
#include "init/count_parts.h"
#include "init/hint.h"
#include "truth/pair_table.h"

enum {
    SHORT_SCAN = 20000,
    LONGEST_SCAN = 3000000,
    MOST_BLIND_READS = 1000, /* of columns whose names do not say what they refer to */
};

static bool may_refer(const Sample *sample, unsigned place)
{
    const ValueProfile *profile = sample_profile(sample, place);
    return sample_may_hold_an_end(sample, place) && profile->distinct > 1 &&
           !profile_time_scale(profile);
}

static bool share_an_index(const Table *table, const Column *a, const Column *b)
{
    for (size_t i = 0; i < table->indexes->len; i++) {
        GPtrArray *columns = ((const Index *)table->indexes->pdata[i])->columns;
        if (g_ptr_array_find(columns, a, NULL) && g_ptr_array_find(columns, b, NULL))
            return true;
    }
    return false;
}

/* The relation's other end, or else the row's own id. It is -1 if there is neither. */
static int other_end_of(const Sample *sample, unsigned own)
{
    int best = -1, best_merit = 0;
    for (unsigned place = 0; place < sample->profiles->len; place++) {
        const Column *column = sample_column(sample, place);
        int merit = column_is_unique(sample->table, column);
        bool named = hint_in(column->name, HINT_ID) || hint_in(column->name, HINT_ACTOR);
        if (may_refer(sample, place) && !hint_in(column->name, HINT_KIND))
            merit = 2 * (named || table_index(sample->table, column, NULL)) +
                    named * hint_in(column->name, HINT_ACTOR) +
                    2 * share_an_index(sample->table, sample_column(sample, own), column);
        if (place != own && column_may_hold_ids(column) && merit > best_merit) {
            best = (int)place;
            best_merit = merit;
        }
    }
    return best;
}

static bool values_suit(const Sample *sample, unsigned end, const OwnerTable *owners)
{
    const Column *column = sample_column(sample, end);
    if (owners->keys)
        return column_id_kind(column) == owners->keys->study->kind;
    if (column->type != owners_key(owners)->type)
        return false;
    /* The sample may lack the least and the greatest keys. */
    double margin = (owners->most - owners->least) / 4;
    size_t within = 0;
    for (size_t row = 0; row < sample->rows->count; row++) {
        double value = (double)sample_count(sample, row, end);
        within += value >= owners->least - margin && value <= owners->most + margin;
    }
    return within * 10 >= sample->rows->count;
}

static const OwnerTable *entity_named_by(const CountMatches *matches, const Column *end)
{
    for (size_t i = 0; i < matches->owner_tables->len; i++) {
        const OwnerTable *owners = matches->owner_tables->pdata[i];
        if (owners_list_an_entity(owners) && end->type == owners_key(owners)->type &&
            names_table(end, owners->sample))
            return owners;
    }
    return NULL;
}

static bool fits_about_as_well(const CountMatch *a, const CountMatch *b)
{
    return a->fit.right * b->fit.held * 10 >= b->fit.right * a->fit.held * 9;
}

static bool is_better(const CountMatch *new, const CountMatch *old)
{
    bool named = count_match_is_named(new);
    if (named != count_match_is_named(old) && fits_about_as_well(new, old) &&
        fits_about_as_well(old, new))
        return named;
    /* A table of counts may have a row number that equals its owner's id. */
    return count_fit_balance(new->fit) != count_fit_balance(old->fit)
               ? count_fit_balance(new->fit) > count_fit_balance(old->fit)
               : !old->owners->keys && owners_key(old->owners)->auto_increment &&
                     !owners_key(new->owners)->auto_increment;
}

static void matches_add(CountMatches *matches, CountMatch match)
{
    for (size_t i = 0; i < matches->all->len; i++) {
        CountMatch *known = &g_array_index(matches->all, CountMatch, i);
        if (known->owners->sample != match.owners->sample ||
            known->owners->keys != match.owners->keys || known->counter != match.counter)
            continue;
        CountMatch worse = match;
        if (is_better(&match, known)) {
            worse = *known;
            *known = match;
        }
        if (worse.rows != known->rows && fits_about_as_well(&worse, known) &&
            count_match_is_named(&worse) >= count_match_is_named(known))
            known->rival = worse.rows;
        return;
    }
    g_array_append_val(matches->all, match);
}

/* Keys such as likes:{id} do not say whose they are, and may call the likes votes. */
static bool names_any_tally(CountMatch match)
{
    if (hint_in(owner_table_name(match.owners), HINT_COUNTED) &&
        hint_in(match.rows->table->name, HINT_COUNTED))
        return true;
    for (match.counter = 0; match.counter < match.owners->keys->study->tallies->len;
         match.counter++)
        if (count_match_is_named(&match))
            return true;
    return false;
}

static bool try_end(CountMatches *matches, Db *db, const Sample *sample, unsigned end,
                    unsigned *blind_reads, GError **error)
{
    const Column *column = sample_column(sample, end);
    bool indexed = table_index(sample->table, column, NULL);
    int other = may_refer(sample, end) && sample_profile(sample, end)->distinct >= LEAST_COUNTS &&
                        (indexed || sample->table->estimated_rows <= LONGEST_SCAN)
                    ? other_end_of(sample, end)
                    : -1;
    if (other < 0)
        return true;
    bool may_be_any = !entity_named_by(matches, column) &&
                      (indexed || (hint_in(column->name, HINT_ID) &&
                                   sample->table->estimated_rows <= SHORT_SCAN));
    for (size_t i = 0; i < matches->owner_tables->len; i++) {
        const OwnerTable *owners = matches->owner_tables->pdata[i];
        CountMatch match = {.owners = owners, .rows = sample, .own = end, .other = (unsigned)other};
        if (owners->counters->len == 0 || !values_suit(sample, end, owners))
            continue;
        if (!name_suits_owners(column, owners) &&
            (owners->keys ? !names_any_tally(match)
                          : !may_be_any || ++*blind_reads > MOST_BLIND_READS))
            continue;
        g_autoptr(GArray) found = count_fit_each(match, db, error);
        if (!found)
            return false;
        for (size_t j = 0; j < found->len; j++)
            matches_add(matches, g_array_index(found, CountMatch, j));
    }
    return true;
}

static bool add_keys(CountMatches *matches, const Study *study, const GPtrArray *families,
                     const Server *redis, GError **error)
{
    for (size_t i = 0; i < families->len; i++) {
        const Family *family = families->pdata[i];
        if (family->type > FAMILY_HASH || family->names_another || family->seen < LEAST_COUNTS)
            continue;
        KeySample *keys = key_sample_take(study, family, redis, error);
        if (!keys)
            return false;
        g_ptr_array_add(matches->owner_tables, owners_in_redis(keys));
    }
    return true;
}

CountMatches *count_matches_find(Study *study, const Server *redis, GError **error)
{
    g_autoptr(CountMatches) matches = g_new(CountMatches, 1);
    *matches = (CountMatches){g_ptr_array_new_with_free_func(owner_table_free),
                              g_array_new(FALSE, FALSE, sizeof(CountMatch))};
    g_autoptr(GPtrArray) samples = g_ptr_array_new();
    for (size_t i = 0; i < study->samples->len; i++) {
        Sample *sample = study->samples->pdata[i];
        if (sample->rows->count == 0 || hint_in(sample->table->name, HINT_BACKUP))
            continue;
        g_ptr_array_add(samples, sample);
        for (unsigned place = 0; place < sample->profiles->len; place++)
            if (column_may_hold_ids(sample_column(sample, place)) &&
                column_is_unique(sample->table, sample_column(sample, place)))
                g_ptr_array_add(matches->owner_tables, owners_in_table(sample, place));
    }
    if (!add_keys(matches, study, study->families, redis, error) ||
        !add_keys(matches, study, study->other_families, redis, error))
        return NULL;
    unsigned blind_reads = 0;
    for (size_t i = 0; i < samples->len; i++) {
        const Sample *sample = samples->pdata[i];
        g_autoptr(GError) cause = NULL;
        for (unsigned end = 0; !cause && end < sample->profiles->len; end++)
            try_end(matches, study->db, sample, end, &blind_reads, &cause);
        if (cause && !study_pass_over(study, sample->table->name, &cause, error))
            return NULL;
    }
    if (blind_reads > MOST_BLIND_READS)
        draft_remark(study->draft,
                     "There are too many tables to try every column against every counter. A "
                     "counter may be missing if its rows do not name its table, as post_id does.");
    return g_steal_pointer(&matches);
}

void count_matches_free(CountMatches *matches)
{
    g_ptr_array_unref(matches->owner_tables);
    g_array_unref(matches->all);
    g_free(matches);
}

const OwnerTable *count_matches_entity(const CountMatches *matches, const Sample *rows,
                                       unsigned end)
{
    const OwnerTable *named = entity_named_by(matches, sample_column(rows, end)), *found = NULL;
    for (size_t i = 0; !named && i < matches->all->len; i++) {
        const CountMatch *match = count_match_at(matches, i);
        if (match->rows != rows || match->own != end || !owners_list_an_entity(match->owners))
            continue;
        /* The column refers to several kinds of thing. */
        if (found && found != match->owners)
            return NULL;
        found = match->owners;
    }
    return named ? named : found;
}

static bool picks_a_kind(const CountMatch *match)
{
    for (unsigned place = 0; place < match->rows->profiles->len; place++)
        if (count_match_has_kind_at(match, place) &&
            (sample_conditions_on(match->rows, place) & match->fit.filter))
            return true;
    return false;
}

bool count_matches_show_things(const CountMatches *matches, const LinkTable *relation)
{
    /* A table of follows may have other kinds of row for topics. */
    bool named = hint_in(relation->sample->table->name, HINT_FOLLOW);
    for (unsigned end = 0; end < 2; end++) {
        const Column *column = relation_column(relation, end);
        bool things = names_a_thing(column) && entity_named_by(matches, column), users = false;
        for (size_t i = 0; i < matches->all->len; i++) {
            const CountMatch *match = count_match_at(matches, i);
            if (match->rows != relation->sample || match->own != relation->ends[end])
                continue;
            things |= count_match_is_of_things(match) && !(named && picks_a_kind(match));
            users |= !match->owners->keys && hint_in(owner_table_name(match->owners), HINT_USER);
        }
        if (things && !users)
            return true;
    }
    return false;
}
