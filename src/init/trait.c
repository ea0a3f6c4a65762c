#include "init/trait.h"

#include "init/hint.h"

enum { MOST_TRAITS = 300, MOST_VALUES = 12, MOST_BITS = 32 };

static void trait_clear(void *data)
{
    Trait *trait = data;
    g_free(trait->sql);
    g_free(trait->opposite);
    g_free(trait->words);
}

static void add_value(GArray *traits, const Column *column, const char *value, bool differs)
{
    if (!value_is_code(value))
        return;
    g_autofree char *literal = column_literal(column, value);
    char *same = g_strdup_printf("%s %s %s", column->quoted,
                                 !value             ? "IS"
                                 : column->nullable ? "<=>"
                                                    : "=",
                                 literal);
    char *other = !value             ? g_strdup_printf("%s IS NOT NULL", column->quoted)
                  : column->nullable ? g_strdup_printf("NOT (%s)", same)
                                     : g_strdup_printf("%s <> %s", column->quoted, literal);
    g_array_append_vals(
        traits, &(Trait){.sql = differs ? other : same, .opposite = differs ? same : other}, 1);
}

static int time_compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The newest are left out: writes that are lost in one outage, or still under way, are all new. */
static void add_ages(GArray *traits, const Sample *sample, unsigned place)
{
    const Column *column = sample_column(sample, place);
    g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(double));
    for (size_t row = 0; row < sample->rows->count; row++)
        if (rows_text(sample->rows, row, place))
            g_array_append_vals(
                times, &(double){g_ascii_strtod(rows_text(sample->rows, row, place), NULL)}, 1);
    g_array_sort(times, time_compare);
    for (guint rank = 1; rank < times->len; rank *= 2) {
        double time = g_array_index(times, double, rank);
        g_autoptr(GDateTime) date =
            column_is_time(column) ? g_date_time_new_from_unix_utc((gint64)time) : NULL;
        g_autofree char *moment = date ? g_date_time_format(date, "%F %T UTC") : NULL;
        Trait older = {
            .sql =
                g_strdup_printf(column_is_time(column) ? "%s < FROM_UNIXTIME(%.0f)" : "%s < %.0f",
                                column->quoted, time),
            .words = moment ? g_strdup_printf("%s before %s", column->quoted, moment) : NULL};
        g_array_append_val(traits, older);
    }
}

/* A row that was changed after it was made. */
static void add_changes(GArray *traits, const Sample *sample, unsigned place)
{
    const Column *column = sample_column(sample, place);
    for (unsigned other = 0; other < place; other++)
        if (column_is_time(column) && column_is_time(sample_column(sample, other)))
            g_array_append_vals(
                traits,
                &(Trait){.sql = g_strdup_printf("%s <> %s", column->quoted,
                                                sample_column(sample, other)->quoted)},
                1);
}

static void add_bits(GArray *traits, const Column *column)
{
    for (unsigned bit = 0; bit < MOST_BITS && column->greatest >> bit; bit++)
        g_array_append_vals(
            traits, &(Trait){.sql = g_strdup_printf("%s & %u", column->quoted, 1U << bit)}, 1);
}

/* A sample leaves long values out, so the server finds the usual one. */
static void add_long_value(GArray *traits, const Table *table, const Column *column)
{
    const char *name = column->quoted;
    g_array_append_vals(
        traits,
        &(Trait){.sql = g_strdup_printf(
                     "NOT CRC32(%s) <=> (SELECT hash FROM (SELECT CRC32(%s) hash FROM %s LIMIT "
                     "1000) hashes GROUP BY hash ORDER BY COUNT(*) DESC LIMIT 1)",
                     name, name, table->quoted),
                 .words = g_strdup_printf("an unusual value in %s", name)},
        1);
}

static void add_column(GArray *traits, const Sample *sample, unsigned place)
{
    const ValueProfile *profile = sample_profile(sample, place);
    const Column *column = profile->column;
    if (column_is_time(column) || profile_time_scale(profile)) {
        add_value(traits, column, NULL, true);
        add_value(traits, column, NULL, false);
        add_ages(traits, sample, place);
        add_changes(traits, sample, place);
        return;
    }
    if (profile->distinct > 2 && hint_in(column->name, HINT_BITS))
        add_bits(traits, column);
    /* This comes first, and wins a tie: it also covers values that the sample lacks. */
    if (profile->commonest_count * 2 > sample->rows->count)
        add_value(traits, column, profile->commonest, true);
    if (profile->nulls > 0)
        add_value(traits, column, NULL, false);
    g_autoptr(GHashTable) added = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t row = 0; profile->distinct <= MOST_VALUES && row < sample->rows->count; row++) {
        const char *value = rows_text(sample->rows, row, place);
        if (value && g_hash_table_add(added, (char *)value))
            add_value(traits, column, value, false);
    }
}

GArray *traits_new(void)
{
    GArray *traits = g_array_new(FALSE, FALSE, sizeof(Trait));
    g_array_set_clear_func(traits, trait_clear);
    return traits;
}

GArray *traits_of(const Sample *sample, const char *const *skipped)
{
    GArray *traits = traits_new();
    for (unsigned place = 0; place < sample->profiles->len && traits->len < MOST_TRAITS; place++) {
        const Column *column = sample_column(sample, place);
        if (!column->auto_increment && column->type != COLUMN_BINARY &&
            !g_strv_contains(skipped, column->name) && !hint_in(column->name, HINT_FREE_TEXT))
            add_column(traits, sample, place);
    }
    for (size_t i = 0; i < sample->table->columns->len; i++) {
        const Column *column = sample->table->columns->pdata[i];
        if ((column->type == COLUMN_TEXT || g_str_equal(column->data_type, "json")) &&
            sample_place(sample, column->name) < 0 && !g_strv_contains(skipped, column->name) &&
            !hint_in(column->name, HINT_FREE_TEXT))
            add_long_value(traits, sample->table, column);
    }
    return traits;
}
