#include "init/sample.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "init/hint.h"
#include "store/mysql/sql.h"

constexpr int WINDOWS = 16;
enum { SAMPLE_ROWS = 1024, SHORT_READ = 20000, LONG_READ = 100000 };
enum { LONGEST_TEXT = 255, LONGEST_CODE = 32, MOST_CODES = 8 };

bool column_is_time(const Column *column)
{
    return column->type == COLUMN_TIMESTAMP || g_str_has_prefix(column->data_type, "date");
}

static bool column_is_bit(const Column *column)
{
    return g_str_equal(column->data_type, "bit");
}

static bool is_printable(const char *text)
{
    g_autofree char *printable = text_printable(text, strlen(text));
    return g_str_equal(text, printable);
}

bool value_is_code(const char *value)
{
    return !value || (strlen(value) <= LONGEST_CODE && is_printable(value));
}

unsigned time_scale(double value)
{
    const double earliest = 946684800; /* the year 2000 */
    double latest = (double)clock_wall() + 366 * 86400.0;
    if (value >= earliest && value <= latest)
        return 1;
    return value >= earliest * 1000 && value <= latest * 1000 ? 1000 : 0;
}

unsigned profile_time_scale(const ValueProfile *profile)
{
    return profile->column->type == COLUMN_INTEGER && profile->commonest
               ? time_scale(g_ascii_strtod(profile->commonest, NULL))
               : 0;
}

int sample_place(const Sample *sample, const char *name)
{
    for (unsigned place = 0; place < sample->profiles->len; place++)
        if (g_str_equal(sample_column(sample, place)->name, name))
            return (int)place;
    return -1;
}

bool sample_number(const Sample *sample, const Rows *rows, size_t row, unsigned place,
                   int64_t *number)
{
    const char *text = column_value(sample_column(sample, place), rows, row, place).data;
    return text && g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, number, NULL);
}

static bool column_is_short(const Column *column)
{
    bool stringy = column->type == COLUMN_TEXT || column->type == COLUMN_BINARY;
    return is_printable(column->name) &&
           (stringy ? column->length <= LONGEST_TEXT
                    : column->type == COLUMN_INTEGER || column_is_time(column) ||
                          column_is_bit(column));
}

bool column_may_hold_ids(const Column *column)
{
    if (column->type == COLUMN_INTEGER)
        return column->greatest >= INT16_MAX;
    return column->type <= COLUMN_BINARY && !g_str_equal(column->data_type, "enum") &&
           !g_str_equal(column->data_type, "set") && column->length != 1;
}

/* `blocked_id` is named like a status, but has too many values for one. */
bool sample_may_hold_an_end(const Sample *sample, unsigned place)
{
    const ValueProfile *profile = sample_profile(sample, place);
    return column_may_hold_ids(profile->column) && !profile->column->auto_increment &&
           !column_is_unique(sample->table, profile->column) &&
           !(column_looks_like_status(profile->column) &&
             profile->distinct * 4 < sample->rows->count) &&
           profile->nulls * 2 < sample->rows->count;
}

char *column_literal(const Column *column, const char *value)
{
    return value && (column->type == COLUMN_INTEGER || column_is_bit(column)) ? g_strdup(value)
                                                                              : sql_text(value);
}

const char *sample_name(const Sample *sample)
{
    const Table *table = sample->table;
    return strpbrk(table->name, ".`") ? table->quoted : table->name;
}

static void sample_choose_columns(Sample *sample)
{
    GString *select = g_string_new("SELECT");
    for (size_t i = 0; i < sample->table->columns->len; i++) {
        const Column *column = sample->table->columns->pdata[i];
        if (!column_is_short(column))
            continue;
        g_string_append(select, sample->profiles->len ? ", " : " ");
        if (column_is_time(column))
            g_string_append_printf(select, "UNIX_TIMESTAMP(%s)", column->quoted);
        else
            g_string_append_printf(select, column_is_bit(column) ? "%s + 0" : "%s", column->quoted);
        g_array_append_vals(sample->profiles, &(ValueProfile){.column = column}, 1);
    }
    g_string_append_printf(select, "%s FROM %s", sample->profiles->len ? "" : " 1",
                           sample->table->quoted);
    sample->select = g_string_free(select, FALSE);
}

/* The first rows of a table are its oldest, and seldom typical: so read windows across its key. */
static Rows *sample_windows(const Sample *sample, Db *db, const Column *key, GError **error)
{
    g_autoptr(Rows) range = db_queryf(db, error, "SELECT MIN(%s), MAX(%s) FROM %s", key->quoted,
                                      key->quoted, sample->table->quoted);
    if (!range || !rows_text(range, 0, 0))
        return range ? db_queryf(db, error, "%s LIMIT 0", sample->select) : NULL;
    double least = g_ascii_strtod(rows_text(range, 0, 0), NULL);
    double width = (g_ascii_strtod(rows_text(range, 0, 1), NULL) - least) / WINDOWS;
    g_autoptr(GString) sql = g_string_new(NULL);
    for (int i = 0; i < WINDOWS; i++) {
        sql_separate(sql, 0, " UNION ALL ");
        g_string_append_printf(sql, "(%s WHERE TRUE", sample->select);
        if (i > 0)
            g_string_append_printf(sql, " AND %s >= %.0f", key->quoted, least + width * i);
        if (i + 1 < WINDOWS)
            g_string_append_printf(sql, " AND %s < %.0f", key->quoted, least + width * (i + 1));
        g_string_append_printf(sql, " ORDER BY %s LIMIT %d)", key->quoted, SAMPLE_ROWS / WINDOWS);
    }
    return db_query(db, sql->str, error);
}

/* Rows at random from among the first `most`. */
static Rows *sample_at_random(const Sample *sample, Db *db, int64_t most, GError **error)
{
    return db_queryf(db, error, "%s WHERE RAND(1) * %" PRId64 " < %d LIMIT %d", sample->select,
                     most, SAMPLE_ROWS, SAMPLE_ROWS + SAMPLE_ROWS / 8);
}

static Rows *sample_rows(const Sample *sample, Db *db, GError **error)
{
    const Index *identity = sample->table->identity;
    const Column *key = identity ? identity->columns->pdata[0] : NULL;
    bool has_windows = key && key->type == COLUMN_INTEGER;
    int most = has_windows ? SHORT_READ : LONG_READ;
    int64_t size;
    if (!db_query_integer(db, &size, error,
                          "SELECT COUNT(*) FROM (SELECT 1 FROM %s LIMIT %d) AS some_rows",
                          sample->table->quoted, most))
        return NULL;
    if (has_windows && size == most) {
        g_autoptr(Rows) spread = sample_windows(sample, db, key, error);
        /* One far-off key leaves most windows empty. */
        if (!spread || spread->count >= SAMPLE_ROWS / 4)
            return g_steal_pointer(&spread);
    }
    return sample_at_random(sample, db, size, error);
}

ValueProfile profile_of(const Column *column, const GPtrArray *values)
{
    ValueProfile profile = {.column = column};
    g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < values->len; i++) {
        char *value = values->pdata[i];
        size_t count =
            value ? GPOINTER_TO_SIZE(g_hash_table_lookup(counts, value)) + 1 : ++profile.nulls;
        if (value)
            g_hash_table_insert(counts, value, GSIZE_TO_POINTER(count));
        if (count > profile.commonest_count) {
            profile.commonest = value;
            profile.commonest_count = count;
        }
    }
    profile.distinct = g_hash_table_size(counts) + (profile.nulls > 0);
    return profile;
}

static void sample_add_condition(Sample *sample, unsigned place, const char *value, bool differs)
{
    for (unsigned i = 0; i < sample->conditions->len; i++) {
        const Condition *known = sample_condition(sample, i);
        if (known->place == place && known->differs == differs &&
            g_strcmp0(known->value, value) == 0)
            return;
    }
    if (sample->conditions->len < MAX_CONDITIONS && value_is_code(value))
        g_array_append_vals(sample->conditions, &(Condition){place, value, differs}, 1);
}

/* A status is one of a few codes; a soft delete may also be NULL or 0 beside any time or id. */
static void sample_add_conditions(Sample *sample, unsigned place)
{
    const ValueProfile *profile = sample_profile(sample, place);
    const Column *column = profile->column;
    bool named = column_looks_like_status(column), is_time = column_is_time(column);
    bool free_text = column->type == COLUMN_TEXT &&
                     (profile->nulls > 0 || hint_in(column->name, HINT_FREE_TEXT));
    if (column->auto_increment || column->type == COLUMN_BINARY ||
        (!named && (free_text || profile->distinct < 2)))
        return;
    if (is_time || profile->distinct > MOST_CODES) {
        if (profile->nulls > 0 && (named || is_time))
            sample_add_condition(sample, place, NULL, false);
        if (profile->nulls > 0 && named)
            sample_add_condition(sample, place, NULL, true);
        if (!is_time && g_strcmp0(profile->commonest, "0") == 0 &&
            profile->commonest_count * 5 > sample->rows->count)
            sample_add_condition(sample, place, "0", false);
        return;
    }
    for (int differs = 0; differs <= (profile->distinct > 2); differs++)
        for (size_t row = 0; row < sample->rows->count; row++)
            sample_add_condition(sample, place, rows_text(sample->rows, row, place), differs);
}

static void sample_describe(Sample *sample)
{
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    for (unsigned place = 0; place < sample->profiles->len; place++) {
        g_ptr_array_set_size(values, 0);
        for (size_t row = 0; row < sample->rows->count; row++)
            g_ptr_array_add(values, (char *)rows_text(sample->rows, row, place));
        g_array_index(sample->profiles, ValueProfile, place) =
            profile_of(sample_column(sample, place), values);
    }
    /* Columns named like a status come first: they win ties, and are not crowded out. */
    for (int named = 1; named >= 0; named--)
        for (unsigned place = 0; place < sample->profiles->len; place++)
            if (column_looks_like_status(sample_column(sample, place)) == named)
                sample_add_conditions(sample, place);
}

Sample *sample_take(Db *db, const char *name, GError **error)
{
    if (!is_printable(name)) {
        fail(error, ERROR_CONFIG, "a configuration cannot spell its name");
        return NULL;
    }
    g_autofree char *quoted = sql_name(name);
    Table *table = table_read(db, quoted, error);
    if (!table)
        return NULL;
    Sample *sample = g_new(Sample, 1);
    *sample = (Sample){.table = table,
                       .bare_name = table->name,
                       .profiles = g_array_new(FALSE, FALSE, sizeof(ValueProfile)),
                       .conditions = g_array_new(FALSE, FALSE, sizeof(Condition))};
    sample_choose_columns(sample);
    sample->rows = sample_rows(sample, db, error);
    if (sample->rows)
        sample_describe(sample);
    else
        g_clear_pointer(&sample, sample_free);
    return sample;
}

void sample_free(Sample *sample)
{
    table_free(sample->table);
    g_array_unref(sample->profiles);
    g_array_unref(sample->conditions);
    rows_free(sample->rows);
    g_free(sample->select);
    g_free(sample);
}

Filter sample_conditions_met(const Sample *sample, const Rows *rows, size_t row)
{
    Filter met = 0;
    for (unsigned i = 0; i < sample->conditions->len; i++) {
        const Condition *condition = sample_condition(sample, i);
        const char *value = rows_text(rows, row, condition->place);
        bool equal = g_strcmp0(value, condition->value) == 0;
        met |= (Filter)(condition->differs ? value && !equal : equal) << i;
    }
    return met;
}

Filter sample_conditions_on(const Sample *sample, unsigned place)
{
    Filter filter = 0;
    for (unsigned i = 0; i < sample->conditions->len; i++)
        filter |= (Filter)(sample_condition(sample, i)->place == place) << i;
    return filter;
}

char *sample_filter_sql(const Sample *sample, Filter filter)
{
    GString *sql = g_string_new(filter ? NULL : "TRUE");
    for (unsigned i = 0; i < sample->conditions->len; i++) {
        const Condition *condition = sample_condition(sample, i);
        if (!(filter >> i & 1))
            continue;
        const Column *column = sample_column(sample, condition->place);
        g_autofree char *value = column_literal(column, condition->value);
        static const char *const tests[2][2] = {{"IS", "IS NOT"}, {"=", "<>"}};
        sql_separate(sql, 0, " AND ");
        g_string_append_printf(sql, "%s %s %s", column->quoted,
                               tests[condition->value != NULL][condition->differs], value);
    }
    return g_string_free(sql, FALSE);
}
