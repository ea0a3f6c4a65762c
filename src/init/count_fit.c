/* Has the server count the picked owners' rows, and finds the filter that fits a counter best. */
#include "init/count_parts.h"
#include "init/hint.h"

enum { LEAST_GAIN = 3, MOST_ROWS_READ = 300000 };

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

static bool is_a_count(const Column *column)
{
    return column->type == COLUMN_INTEGER && hint_in(column->name, HINT_COUNTED) &&
           !hint_in(column->name, HINT_KIND) && !hint_in(column->name, HINT_ID);
}

/* A condition on a user, a count or a time would only explain drift away. */
static Filter usable_conditions(const Sample *sample)
{
    Filter usable = 0;
    for (unsigned place = 0; place < sample->profiles->len; place++) {
        const ValueProfile *profile = sample_profile(sample, place);
        if (column_looks_like_status(profile->column) ||
            (!profile_time_scale(profile) && !is_a_count(profile->column) &&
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
        people[i].spelling = owners_id(owners, g_array_index(owners->picked, size_t, i));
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
                               owners_key(others)->quoted, other->quoted);
    } else {
        g_string_append(sql, "NULL");
    }
    g_string_append_printf(sql,
                           ") others_met FROM %s counted WHERE %s LIMIT %d) some_rows "
                           "GROUP BY 1, 2, 3",
                           match->rows->table->quoted, of_owners, MOST_ROWS_READ);
    return g_string_free(sql, FALSE);
}

static bool read_filter(const Rows *rows, size_t row, size_t place, Filter *filter, GError **error)
{
    const char *text = rows_text(rows, row, place);
    return g_ascii_string_to_unsigned(text ? text : "NULL", 10, 0, G_MAXUINT64, filter, error);
}

/* `others` is optional. The array is empty if there are too many rows to count. */
static GArray *groups_read(const CountMatch *match, Db *db, const OwnerTable *others,
                           GError **error)
{
    g_autofree char *sql = groups_sql(match, others);
    g_autoptr(Rows) rows = db_query(db, sql, error);
    if (!rows)
        return NULL;
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(RowGroup));
    uint64_t total = 0;
    for (size_t row = 0; row < rows->count; row++) {
        Bytes key = column_value(sample_column(match->rows, match->own), rows, row, 0);
        g_autoptr(GString) text = g_string_new_len(key.data, (gssize)key.length);
        size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(match->owners->number, text));
        RowGroup group = {.owner = number - 1, .listed = rows_text(rows, row, 2) != NULL};
        if (!read_filter(rows, row, 1, &group.met, error) ||
            (group.listed && !read_filter(rows, row, 2, &group.others_met, error)) ||
            !rows_read_integer(rows, row, 3, &group.rows, error) ||
            !rows_read_integer(rows, row, 4, &group.pairs, error))
            return NULL;
        total += (uint64_t)group.rows;
        if (number)
            g_array_append_val(groups, group);
    }
    if (total >= MOST_ROWS_READ)
        g_array_set_size(groups, 0);
    return g_steal_pointer(&groups);
}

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

ssize_t count_fit_balance(CountFit fit)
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
        fit.held += comparison->values[i] != COUNT_UNKNOWN &&
                    (counts[i] != 0 || comparison->values[i] != 0);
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
    rows.repeats = pairs.repeats = count_fit_balance(rows) != count_fit_balance(pairs);
    return count_fit_balance(rows) > count_fit_balance(pairs) ? rows : pairs;
}

/* A condition must explain more than drift would, unless its column says what it is. */
static bool is_gain(const Sample *sample, unsigned number, CountFit narrow, CountFit wide)
{
    const Column *column = sample_column(sample, sample_condition(sample, number)->place);
    bool named = column_looks_like_status(column) || hint_in(column->name, HINT_KIND) ||
                 hint_in(column->name, HINT_MODE);
    return count_fit_balance(narrow) - count_fit_balance(wide) >= (named ? 1 : 2 * LEAST_GAIN);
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
            if (tried.right >= LEAST_COUNTS && count_fit_balance(tried) > count_fit_balance(best) &&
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
        if (count_fit_balance(fit) > count_fit_balance(best) &&
            is_gain(others->sample, i, fit, listed)) {
            best = fit;
            *filter = tried.others_filter;
        }
    }
    g_free(tried.values);
    /* One counter may have drifted that way by chance. */
    bool needed = count_fit_balance(best) - count_fit_balance(wide) >= LEAST_GAIN;
    match->fit = needed ? best : match->fit;
    *filter = needed ? *filter : 0;
    return needed;
}

GArray *count_fit_each(CountMatch match, Db *db, GError **error)
{
    g_autoptr(GArray) groups = groups_read(&match, db, NULL, error);
    if (!groups)
        return NULL;
    GArray *found = g_array_new(FALSE, FALSE, sizeof(CountMatch));
    for (size_t i = 0; groups->len > 0 && i < match.owners->counters->len; i++) {
        match.counter = g_array_index(match.owners->counters, unsigned, i);
        Comparison comparison = comparison_new(&match, groups);
        match.fit = fit_best(&match, &comparison);
        g_free(comparison.values);
        /* Small numbers agree by chance. */
        if (match.fit.varies && match.fit.right >= LEAST_COUNTS && count_fit_balance(match.fit) > 0)
            g_array_append_val(found, match);
    }
    return found;
}
