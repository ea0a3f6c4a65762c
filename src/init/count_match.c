#include "init/count_match.h"

#include <math.h>

#include "init/hint.h"
#include "truth/pair_table.h"

enum {
    OWNERS_A_TABLE = 256,
    OWNERS_A_COUNTER = 32, /* beyond those, so that a counter that is mostly 0 is seen */
    LEAST_COUNTS = 5,
    LEAST_GAIN = 3,
    MOST_ROWS_READ = 300000,
    SHORT_SCAN = 20000,
    LONGEST_SCAN = 3000000,
    MOST_BLIND_READS = 1000, /* of columns whose names do not say what they refer to */
    SHORTEST_STEM = 3,
};

#define UNKNOWN INT64_MIN

/* Names */

/* "post" for post_id or postId, in lower case; NULL for a name of another form. */
static char *stem_of(const Column *column)
{
    if (!hint_in(column->name, HINT_ID))
        return NULL;
    char *stem = g_ascii_strdown(column->name, (gssize)strlen(column->name) - 2);
    if (g_str_has_suffix(stem, "_"))
        stem[strlen(stem) - 1] = '\0';
    if (strlen(stem) < SHORTEST_STEM)
        g_clear_pointer(&stem, g_free);
    return stem;
}

static bool name_has(const char *name, const char *word)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return strstr(lower, word) != NULL;
}

/* post_id names post, posts and t_post. */
static bool names_table(const Column *column, const Table *table)
{
    g_autofree char *stem = stem_of(column);
    g_autofree char *escaped = stem ? g_regex_escape_string(stem, -1) : NULL;
    g_autofree char *pattern = stem ? g_strdup_printf("^([a-z]{1,3}_)?%s(e?s)?$", escaped) : NULL;
    return stem && g_regex_match_simple(pattern, table->name, G_REGEX_CASELESS, 0);
}

static const Column *key_of(const OwnerTable *owners)
{
    return sample_column(owners->sample, owners->key);
}

const char *owner_table_name(const OwnerTable *owners)
{
    return owners->keys ? owners->keys->family->pattern : owners->sample->table->name;
}

const char *count_match_name(const CountMatch *match)
{
    return match->owners->keys ? count_match_tally(match)->name
                               : sample_column(match->owners->sample, match->counter)->name;
}

/* post_id suits post_stats too. */
static bool name_suits(const Column *end, const OwnerTable *owners)
{
    g_autofree char *stem = stem_of(end);
    const char *table = owner_table_name(owners), *key = owners->keys ? "" : key_of(owners)->name;
    return (stem && (name_has(table, stem) || name_has(key, stem))) ||
           (hint_in(end->name, HINT_ACTOR) &&
            (hint_in(table, HINT_USER) || hint_in(key, HINT_ACTOR)));
}

bool count_match_is_named(const CountMatch *match)
{
    const char *place = owner_table_name(match->owners);
    bool in_redis = match->owners->keys;
    g_autofree char *counter = g_strjoin(" ", count_match_name(match), in_redis ? place : "", NULL);
    /* The word for the owner, as post is in post_like, says nothing of what is counted. */
    const char *owner = in_redis ? sample_column(match->rows, match->own)->name : place;
    g_autofree char *table = g_ascii_strdown(match->rows->table->name, -1);
    g_auto(GStrv) words = g_strsplit(table, "_", -1);
    for (char **word = words; *word; word++) {
        /* The first letters are the same in the plural. */
        g_autofree char *start = g_strndup(*word, SHORTEST_STEM + 1);
        if (strlen(start) >= SHORTEST_STEM && name_has(counter, start) && !name_has(owner, start))
            return true;
    }
    return false;
}

bool count_match_has_any_name(const CountMatch *match)
{
    return count_match_is_named(match) || hint_in(count_match_name(match), HINT_COUNTED) ||
           name_suits(sample_column(match->rows, match->own), match->owners);
}

static bool is_thing_id(const Column *column)
{
    return hint_in(column->name, HINT_THING_ID) && !hint_in(column->name, HINT_USER_ID);
}

bool count_match_is_of_things(const CountMatch *match)
{
    if (match->owners->keys)
        return false;
    const Table *table = match->owners->sample->table;
    const Column *end = sample_column(match->rows, match->own);
    return count_match_has_any_name(match) && !hint_in(table->name, HINT_USER) &&
           !hint_in(key_of(match->owners)->name, HINT_ACTOR) &&
           (hint_in(table->name, HINT_THING_ID) ||
            (names_table(end, table) && !hint_in(end->name, HINT_USER_ID)));
}

bool count_match_has_kind_at(const CountMatch *match, unsigned place)
{
    return place != match->own && place != match->other &&
           hint_in(sample_column(match->rows, place)->name, HINT_KIND) &&
           !hint_in(sample_column(match->rows, place)->name, HINT_ID);
}

/* Owners */

static void owner_table_free(void *data)
{
    OwnerTable *owners = data;
    g_array_unref(owners->counters);
    g_array_unref(owners->picked);
    g_hash_table_unref(owners->number);
    g_clear_pointer(&owners->keys, key_sample_free);
    g_free(owners);
}

static int64_t counter_at(const Sample *sample, size_t row, unsigned place)
{
    int64_t value;
    return sample_number(sample, sample->rows, row, place, &value) ? value : 0;
}

static bool may_be_a_counter(const Sample *sample, unsigned place)
{
    const ValueProfile *profile = sample_profile(sample, place);
    const Column *column = profile->column;
    if (column->type > COLUMN_TEXT || column->generated || profile->distinct < 2 ||
        column_is_unique(sample->table, column) || hint_in(column->name, HINT_ID))
        return false;
    size_t counts = 0;
    for (size_t row = 0; row < sample->rows->count; row++) {
        int64_t value = counter_at(sample, row, place);
        counts += value > 0 && value <= MOST_LINKS;
    }
    return counts >= LEAST_COUNTS;
}

static Bytes picked_key(const OwnerTable *owners, size_t row)
{
    return owners->keys ? ((const Person *)owners->keys->study->panel->pdata[row])->spelling
                        : column_value(key_of(owners), owners->sample->rows, row, owners->key);
}

/* UNKNOWN where Redis has none. */
static int64_t owners_count(const OwnerTable *owners, size_t row, unsigned counter)
{
    if (!owners->keys)
        return counter_at(owners->sample, row, counter);
    const SampleCounts *tally = owners->keys->study->tallies->pdata[counter];
    return tally->present[row] ? tally->values[row] : UNKNOWN;
}

/* Owners with great counts would take long to count. */
static void owners_pick(OwnerTable *owners, size_t row)
{
    Bytes key = picked_key(owners, row);
    if (!key.data)
        return;
    for (size_t i = 0; i < owners->counters->len; i++) {
        CountMatch each = {.owners = owners,
                           .counter = g_array_index(owners->counters, unsigned, i)};
        if (owners_count(owners, row, each.counter) > MOST_LINKS &&
            hint_in(count_match_name(&each), HINT_COUNTED))
            return;
    }
    g_autoptr(GString) text = g_string_new_len(key.data, (gssize)key.length);
    if (g_hash_table_contains(owners->number, text))
        return;
    g_array_append_val(owners->picked, row);
    g_hash_table_insert(owners->number, g_steal_pointer(&text),
                        GSIZE_TO_POINTER((size_t)owners->picked->len));
}

static OwnerTable *owner_table_new(const Sample *sample, KeySample *keys, unsigned key)
{
    OwnerTable *owners = g_new(OwnerTable, 1);
    *owners =
        (OwnerTable){sample,
                     keys,
                     key,
                     g_array_new(FALSE, FALSE, sizeof(unsigned)),
                     g_array_new(FALSE, FALSE, sizeof(size_t)),
                     g_hash_table_new_full((GHashFunc)g_string_hash, (GEqualFunc)g_string_equal,
                                           bytes_free_string, NULL),
                     INFINITY,
                     -INFINITY};
    return owners;
}

static OwnerTable *owners_in_redis(KeySample *keys)
{
    OwnerTable *owners = owner_table_new(NULL, keys, 0);
    for (unsigned i = 0; i < keys->study->tallies->len; i++)
        if (!((const SampleCounts *)keys->study->tallies->pdata[i])->embedded)
            g_array_append_val(owners->counters, i);
    for (size_t i = 0; i < keys->study->panel->len; i++)
        owners_pick(owners, i);
    return owners;
}

static OwnerTable *owners_in_table(const Sample *sample, unsigned key)
{
    OwnerTable *owners = owner_table_new(sample, NULL, key);
    for (unsigned place = 0; place < sample->profiles->len; place++)
        if (may_be_a_counter(sample, place))
            g_array_append_val(owners->counters, place);
    size_t step = sample->rows->count / OWNERS_A_TABLE + 1;
    for (size_t row = 0; row < sample->rows->count; row++) {
        if (row % step == 0)
            owners_pick(owners, row);
        owners->least = MIN(owners->least, (double)counter_at(sample, row, key));
        owners->most = MAX(owners->most, (double)counter_at(sample, row, key));
    }
    for (size_t i = 0; i < owners->counters->len; i++) {
        size_t seen = 0;
        for (size_t row = 0; row < sample->rows->count && seen < OWNERS_A_COUNTER; row++) {
            if (counter_at(sample, row, g_array_index(owners->counters, unsigned, i)) > 0) {
                seen++;
                owners_pick(owners, row);
            }
        }
    }
    return owners;
}

/* Whether the key numbers the table's own rows, where post_stats.post_id refers to another's. */
static bool lists_an_entity(const OwnerTable *owners)
{
    const Column *key = owners->keys ? NULL : key_of(owners);
    return key && (key->auto_increment || g_ascii_strcasecmp(key->name, "id") == 0 ||
                   names_table(key, owners->sample->table));
}

/* Counting */

/* The rows of one owner that meet the same conditions. */
typedef struct {
    size_t owner; /* index in `picked` */
    Filter met;
    bool listed; /* their other end is in the table of others, and meets `others_met` there */
    Filter others_met;
    int64_t rows, pairs;
} RowGroup;

static void append_conditions_met(GString *sql, const Sample *sample, Filter wanted)
{
    g_string_append_c(sql, '0');
    for (unsigned i = 0; i < sample->conditions->len; i++) {
        g_autofree char *condition = sample_filter_sql(sample, (Filter)1 << i);
        if (wanted >> i & 1)
            g_string_append_printf(sql, " | ((%s) IS TRUE) << %u", condition, i);
    }
}

/* A condition on an id or a time would only explain drift away. */
static Filter usable_conditions(const Sample *sample)
{
    Filter usable = 0;
    for (unsigned place = 0; place < sample->profiles->len; place++) {
        const ValueProfile *profile = sample_profile(sample, place);
        if (column_looks_like_status(profile->column) ||
            (!profile_time_scale(profile) && !hint_in(profile->column->name, HINT_COUNTED) &&
             !hint_in(profile->column->name, HINT_ACTOR)))
            usable |= sample_conditions_on(sample, place);
    }
    return usable;
}

static Filter row_conditions(const CountMatch *match)
{
    return usable_conditions(match->rows) & ~sample_conditions_on(match->rows, match->own) &
           ~sample_conditions_on(match->rows, match->other);
}

static char *owners_condition(const OwnerTable *owners, const Column *column)
{
    size_t count = owners->picked->len;
    g_autofree Person *people = g_new0(Person, count + 1);
    g_autofree Person **list = g_new(Person *, count + 1);
    for (size_t i = 0; i < count; i++) {
        people[i].spelling = picked_key(owners, g_array_index(owners->picked, size_t, i));
        list[i] = &people[i];
    }
    return people_condition(column, list, count);
}

static char *groups_sql(const CountMatch *match, const OwnerTable *others)
{
    const Column *own = sample_column(match->rows, match->own);
    const Column *other = sample_column(match->rows, match->other);
    g_autofree char *of_owners = owners_condition(match->owners, own);
    GString *sql = g_string_new(NULL);
    g_string_printf(sql,
                    "SELECT own, met, others_met, COUNT(*), COUNT(DISTINCT other) FROM "
                    "(SELECT %s own, %s other, ",
                    own->quoted, other->quoted);
    append_conditions_met(sql, match->rows, row_conditions(match));
    g_string_append(sql, " met, (SELECT ");
    if (others) {
        append_conditions_met(sql, others->sample, usable_conditions(others->sample));
        g_string_append_printf(sql, " FROM %s WHERE %s = counted.%s", others->sample->table->quoted,
                               key_of(others)->quoted, other->quoted);
    } else {
        g_string_append(sql, "NULL");
    }
    g_string_append_printf(sql,
                           ") others_met FROM %s counted WHERE %s LIMIT %d) some_rows "
                           "GROUP BY 1, 2, 3",
                           match->rows->table->quoted, of_owners, MOST_ROWS_READ);
    return g_string_free(sql, FALSE);
}

static uint64_t number_at(const Rows *rows, size_t row, size_t place)
{
    const char *text = rows_text(rows, row, place);
    return text ? g_ascii_strtoull(text, NULL, 10) : 0;
}

/* `others` is optional. The array is empty if there are too many rows to count. */
static GArray *groups_read(const CountMatch *match, Db *db, const OwnerTable *others,
                           GError **error)
{
    g_autofree char *sql = groups_sql(match, others);
    g_autoptr(Rows) rows = db_query(db, sql, error);
    if (!rows)
        return NULL;
    GArray *groups = g_array_new(FALSE, FALSE, sizeof(RowGroup));
    uint64_t total = 0;
    for (size_t row = 0; row < rows->count; row++) {
        Bytes key = column_value(sample_column(match->rows, match->own), rows, row, 0);
        g_autoptr(GString) text = g_string_new_len(key.data, (gssize)key.length);
        size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(match->owners->number, text));
        RowGroup group = {number - 1,
                          number_at(rows, row, 1),
                          rows_text(rows, row, 2) != NULL,
                          number_at(rows, row, 2),
                          (int64_t)number_at(rows, row, 3),
                          (int64_t)number_at(rows, row, 4)};
        total += (uint64_t)group.rows;
        if (number)
            g_array_append_val(groups, group);
    }
    return total < MOST_ROWS_READ ? groups : g_array_set_size(groups, 0);
}

/* Fitting */

typedef struct {
    const GArray *groups;
    size_t count;
    int64_t *values; /* of the counter, for each picked owner */
    bool needs_others;
    Filter others_filter;
} Comparison;

static Comparison comparison_new(const CountMatch *match, const GArray *groups)
{
    const GArray *picked = match->owners->picked;
    Comparison comparison = {
        .groups = groups, .count = picked->len, .values = g_new(int64_t, picked->len + 1)};
    for (size_t i = 0; i < picked->len; i++)
        comparison.values[i] =
            owners_count(match->owners, g_array_index(picked, size_t, i), match->counter);
    return comparison;
}

static ssize_t balance(CountFit fit)
{
    return 2 * (ssize_t)fit.right - (ssize_t)fit.held;
}

static CountFit fit_one_way(const Comparison *comparison, Filter filter, bool by_rows)
{
    g_autofree int64_t *counts = g_new0(int64_t, comparison->count + 1);
    for (size_t i = 0; i < comparison->groups->len; i++) {
        const RowGroup *group = &g_array_index(comparison->groups, RowGroup, i);
        Filter theirs = comparison->others_filter;
        if ((group->met & filter) == filter &&
            (!comparison->needs_others ||
             (group->listed && (group->others_met & theirs) == theirs)))
            counts[group->owner] += by_rows ? group->rows : group->pairs;
    }
    CountFit fit = {.filter = filter, .by_rows = by_rows};
    int64_t first = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        fit.held +=
            comparison->values[i] != UNKNOWN && (counts[i] != 0 || comparison->values[i] != 0);
        if (counts[i] == 0 || counts[i] != comparison->values[i])
            continue;
        fit.right++;
        first = first ? first : counts[i];
        fit.varies |= counts[i] != first;
    }
    return fit;
}

static CountFit fit_filter(const Comparison *comparison, Filter filter)
{
    CountFit rows = fit_one_way(comparison, filter, true);
    CountFit pairs = fit_one_way(comparison, filter, false);
    rows.repeats = pairs.repeats = balance(rows) != balance(pairs);
    return balance(rows) > balance(pairs) ? rows : pairs;
}

/* A condition must explain more than drift would, unless its column says what it is. */
static bool is_gain(const Sample *sample, unsigned number, CountFit narrow, CountFit wide)
{
    const Column *column = sample_column(sample, sample_condition(sample, number)->place);
    bool named = column_looks_like_status(column) || hint_in(column->name, HINT_KIND) ||
                 hint_in(column->name, HINT_MODE);
    return balance(narrow) - balance(wide) >= (named ? 1 : 2 * LEAST_GAIN);
}

static CountFit fit_best(const CountMatch *match, const Comparison *comparison)
{
    Filter usable = row_conditions(match);
    for (CountFit fit = fit_filter(comparison, 0);;) {
        CountFit best = fit;
        for (unsigned i = 0; i < match->rows->conditions->len; i++) {
            if (!(usable >> i & 1))
                continue;
            CountFit tried = fit_filter(comparison, fit.filter | (Filter)1 << i);
            if (tried.right >= LEAST_COUNTS && balance(tried) > balance(best) &&
                is_gain(match->rows, i, tried, fit))
                best = tried;
        }
        if (best.filter == fit.filter)
            return fit;
        fit = best;
    }
}

bool count_match_needs_others(CountMatch *match, Db *db, const OwnerTable *others, Filter *filter)
{
    *filter = 0;
    g_autoptr(GArray) groups = groups_read(match, db, others, NULL);
    if (!groups)
        return false;
    Comparison tried = comparison_new(match, groups);
    CountFit wide = fit_filter(&tried, match->fit.filter);
    tried.needs_others = true;
    CountFit best = fit_filter(&tried, match->fit.filter), listed = best;
    Filter usable = usable_conditions(others->sample);
    for (unsigned i = 0; i < others->sample->conditions->len; i++) {
        tried.others_filter = usable & (Filter)1 << i;
        CountFit fit = fit_filter(&tried, match->fit.filter);
        if (balance(fit) > balance(best) && is_gain(others->sample, i, fit, listed)) {
            best = fit;
            *filter = tried.others_filter;
        }
    }
    g_free(tried.values);
    /* One counter may have drifted that way by chance. */
    bool needed = balance(best) - balance(wide) >= LEAST_GAIN;
    match->fit = needed ? best : match->fit;
    *filter = needed ? *filter : 0;
    return needed;
}

/* Searching */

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
    if (column->type != key_of(owners)->type)
        return false;
    /* The sample may lack the least and the greatest keys. */
    double margin = (owners->most - owners->least) / 4;
    size_t within = 0;
    for (size_t row = 0; row < sample->rows->count; row++) {
        double value = (double)counter_at(sample, row, end);
        within += value >= owners->least - margin && value <= owners->most + margin;
    }
    return within * 10 >= sample->rows->count;
}

static const OwnerTable *entity_named_by(const CountMatches *matches, const Column *end)
{
    for (size_t i = 0; i < matches->owner_tables->len; i++) {
        const OwnerTable *owners = matches->owner_tables->pdata[i];
        if (lists_an_entity(owners) && end->type == key_of(owners)->type &&
            names_table(end, owners->sample->table))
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
    return balance(new->fit) != balance(old->fit)
               ? balance(new->fit) > balance(old->fit)
               : !old->owners->keys && key_of(old->owners)->auto_increment &&
                     !key_of(new->owners)->auto_increment;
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

static bool try_owners(CountMatches *matches, Db *db, CountMatch match, GError **error)
{
    g_autoptr(GArray) groups = groups_read(&match, db, NULL, error);
    for (size_t i = 0; groups && groups->len > 0 && i < match.owners->counters->len; i++) {
        match.counter = g_array_index(match.owners->counters, unsigned, i);
        Comparison comparison = comparison_new(&match, groups);
        match.fit = fit_best(&match, &comparison);
        g_free(comparison.values);
        /* Small numbers agree by chance. */
        if (match.fit.varies && match.fit.right >= LEAST_COUNTS && balance(match.fit) > 0)
            matches_add(matches, match);
    }
    return groups != NULL;
}

/* Keys such as likes:{id} do not say whose they are. */
static bool names_any_tally(CountMatch match)
{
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
        if (!name_suits(column, owners) &&
            (owners->keys ? !names_any_tally(match)
                          : !may_be_any || ++*blind_reads > MOST_BLIND_READS))
            continue;
        if (!try_owners(matches, db, match, error))
            return false;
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
        if (match->rows != rows || match->own != end || !lists_an_entity(match->owners))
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
        bool things = is_thing_id(column) && entity_named_by(matches, column), users = false;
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
