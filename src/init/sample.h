/* Some rows from all over a table, and the conditions that might say which rows are live. */
#pragma once

#include "store/mysql/table.h"

enum { MAX_CONDITIONS = 64 };

/* Conditions that must all hold, as bits; or those that a row meets. */
typedef uint64_t Filter;

typedef struct {
    const Column *column;
    size_t distinct, nulls; /* NULL counts as one value */
    const char *commonest;  /* may be NULL */
    size_t commonest_count;
} ValueProfile;

typedef struct {
    unsigned place;    /* of its column */
    const char *value; /* NULL for NULL */
    bool differs;      /* <> in place of = */
} Condition;

typedef struct {
    Table *table;
    const char *bare_name; /* the table's, without a prefix that nearly all tables have */
    GArray *profiles;      /* of the short columns: the only ones read */
    char *select;          /* reads them, times as seconds since 1970 */
    Rows *rows;
    GArray *conditions;
} Sample;

/* Reads about a thousand rows, in short statements. */
Sample *sample_take(Db *db, const char *name, GError **error);
void sample_free(Sample *sample);

static inline const ValueProfile *sample_profile(const Sample *sample, unsigned place)
{
    return &g_array_index(sample->profiles, ValueProfile, place);
}

static inline const Column *sample_column(const Sample *sample, unsigned place)
{
    return sample_profile(sample, place)->column;
}

static inline const Condition *sample_condition(const Sample *sample, unsigned number)
{
    return &g_array_index(sample->conditions, Condition, number);
}

/* `rows` is any result of `sample->select`. */
Filter sample_conditions_met(const Sample *sample, const Rows *rows, size_t row);

/* The conditions about one column. */
Filter sample_conditions_on(const Sample *sample, unsigned place);

/* As SQL; "TRUE" for none. */
char *sample_filter_sql(const Sample *sample, Filter filter);

/* Whether the column may be an end of a relation. */
bool sample_may_hold_an_end(const Sample *sample, unsigned place);

/* The table's name as a configuration spells it. */
const char *sample_name(const Sample *sample);

/* Profiles `values`, an array of text. */
ValueProfile profile_of(const Column *column, const GPtrArray *values);

/* The place of the column of that name among the profiles; -1 if it is not read. */
int sample_place(const Sample *sample, const char *name);

/* A whole number from `rows`. False if it is NULL, or anything else. */
bool sample_number(const Sample *sample, const Rows *rows, size_t row, unsigned place,
                   int64_t *number);

/* 1 if `value` is seconds since 1970, 1000 if milliseconds, 0 if it is no likely time. */
unsigned time_scale(double value);

/* The same for an integer column. */
unsigned profile_time_scale(const ValueProfile *profile);

/* Whether it is NULL, or short and printable enough to stand in a condition. */
bool value_is_code(const char *value);

/* A value that was read from `column`, as SQL. */
char *column_literal(const Column *column, const char *value);

bool column_is_time(const Column *column);
bool column_may_hold_ids(const Column *column);
