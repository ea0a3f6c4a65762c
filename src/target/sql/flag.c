/* A column of the follow table that says "followed back". To the shared row code, a live follow
 * with the flag set is live, and one without it is retired.
 *
 * The column may also say whether the row is a follow. Then a row is ours to change only if it has
 * one of the two values, and would still be a follow with the other. */
#include "store/mysql/sql.h"
#include "target/sql/edit.h"
#include "truth/reciprocity.h"

enum { SAMPLE_ROWS = 100 };

typedef struct {
    RowTarget rows;
    char *set, *clear; /* assignments */
    bool shared;       /* with the status */
    char *unset;       /* the condition for a live follow without the flag */
} Flag;

/* A bare word, as in `yes = Y`, is text. So is a number for a text column: an ENUM would take it
 * for a position. */
static char *flag_value(const Column *column, const char *value)
{
    bool quoted = *value == '\'' || *value == '"';
    return sql_is_literal(value) &&
                   (quoted || column->type != COLUMN_TEXT || g_ascii_strcasecmp(value, "NULL") == 0)
               ? g_strdup(value)
               : sql_text(value);
}

/* SQL for whether a row would be live with `value` in the column. */
static char *live_with(const PairTable *follow, const Column *column, const char *value)
{
    g_autofree char *table = sql_name(follow->table->name);
    g_autofree char *typed = column->charset
                                 ? g_strdup_printf("CONVERT(%s USING %s) COLLATE %s", value,
                                                   column->charset, column->collation)
                                 : g_strdup(value);
    return g_strdup_printf("(SELECT %s FROM (SELECT %s AS %s) %s)", follow->live, typed,
                           column->quoted, table);
}

static char *may_change(const PairTable *follow, const Column *column, const char *from,
                        const char *to)
{
    g_autofree char *stays = live_with(follow, column, to);
    return g_strdup_printf("%s AND %s <=> %s AND %s", follow->live, column->quoted, from, stays);
}

static bool check_status_values(const Target *target, Db *db, const Column *column, const char *yes,
                                const char *no, GError **error)
{
    const PairTable *follow = target_relation(target)->rows;
    g_autofree char *with_yes = live_with(follow, column, yes);
    g_autofree char *with_no = live_with(follow, column, no);
    int64_t fits;
    return db_query_integer(db, &fits, error,
                            "SELECT COALESCE(MAX(fits), 1) FROM (SELECT %s AND %s AS fits FROM %s "
                            "WHERE %s LIMIT %d) sample",
                            with_yes, with_no, follow->table->quoted, follow->live, SAMPLE_ROWS) &&
           (fits ||
            fail(error, ERROR_CONFIG,
                 "%s column: `%s` is part of what makes a row a follow, and `where` does not take "
                 "both %s and %s, so changing it would change the truth; check `yes` and `no`, or "
                 "name another column",
                 target->section->title, column->name, yes, no));
}

static bool flag_open(Target *target, Db *db, GError **error)
{
    Flag *flag = (Flag *)target;
    const Section *section = target->section;
    const PairTable *follow = target_relation(target)->rows;
    target->meaning.annotates = true;
    target->source = pair_table_reopen(follow, section, db, error);
    const Column *column =
        target->source ? pair_table_column(target->source, "column", section->column, error) : NULL;
    if (!column)
        return false;
    if (column == target->source->owner || column == target->source->member || column->generated ||
        table_key_has(target->source->table, column))
        return fail(error, ERROR_CONFIG,
                    "%s column: `%s` is generated, or part of what makes a row a follow, so "
                    "changing it would change the truth; name another column",
                    section->title, column->name);
    rows_open(&flag->rows, column);
    g_autofree char *yes = flag_value(column, section->yes);
    g_autofree char *no = flag_value(column, section->no);
    flag->set = g_strdup_printf("%s = %s%s", column->quoted, yes, flag->rows.keep_times);
    flag->clear = g_strdup_printf("%s = %s%s", column->quoted, no, flag->rows.keep_times);
    flag->shared = sql_mentions(follow->state, column->name);
    if (flag->shared && !check_status_values(target, db, column, yes, no, error))
        return false;
    flag->unset =
        flag->shared ? may_change(follow, column, no, yes)
                     : g_strdup_printf("%s AND NOT (%s <=> %s)", follow->live, column->quoted, yes);
    g_autofree char *is_set =
        flag->shared ? may_change(follow, column, yes, no)
                     : g_strdup_printf("%s AND %s <=> %s", follow->live, column->quoted, yes);
    return pair_table_define_state(target->source, db, is_set, NULL, flag->unset, error);
}

static void flag_close(Target *target)
{
    Flag *flag = (Flag *)target;
    g_free(flag->set);
    g_free(flag->clear);
    g_free(flag->unset);
    rows_close(target);
}

/* Drift leaves many flags right. Nearly all wrong, both ways, means that the values are swapped. */
static bool flag_survey(Target *target, Connections *connections, bool thorough, GError **error)
{
    const PairTable *follow = target_relation(target)->rows;
    const Section *section = target->section;
    Reciprocity set = {}, unset = {};
    if (thorough && !reciprocity_sample(follow, connections, target->source->live, &set, error))
        return false;
    if (reciprocity_is_rare(set) &&
        !reciprocity_sample(follow, connections, ((Flag *)target)->unset, &unset, error))
        return false;
    return !reciprocity_is_usual(unset) ||
           fail(error, ERROR_CONFIG,
                "%s fits the opposite meaning: of sampled follows, %u of %u with `%s` = %s are "
                "followed back, and %u of %u others; swap `yes` and `no`",
                section->title, set.returned, set.sampled, section->column, section->yes,
                unset.returned, unset.sampled);
}

/* A follow that is stored twice is right only if both rows are. */
static bool flag_observe(Target *target, Connections *connections, const Batch *batch,
                         GError **error)
{
    if (!rows_observe(target, connections, batch, error))
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        unsigned states = 0;
        Bytes image = entry->image;
        for (Row row; image_next(&image, &row);)
            states |= row.state;
        entry->have = (states & ROW_LIVE) && !(entry->least > 0 && (states & ROW_RETIRED));
        entry->exempt = ((Flag *)target)->shared && !states && entry->most > 0;
    }
    return true;
}

static void flag_plan(Edit *edit, const RowTarget *rows, const Entry *entry)
{
    const Flag *flag = (const Flag *)rows;
    if (entry->want)
        edit_rows_in_state(edit, ROW_RETIRED, flag->unset, flag->set);
    else
        edit_rows_in_state(edit, ROW_LIVE, rows->target.source->live, flag->clear);
}

static bool flag_write(Target *target, Connections *connections, const Batch *batch, GError **error)
{
    return edit_entries((RowTarget *)target, connections, batch, NULL, flag_plan, error);
}

const TargetKind FLAG_TARGET = {
    .size = sizeof(Flag),
    .open = flag_open,
    .close = flag_close,
    .survey = flag_survey,
    .prepare = rows_prepare,
    .adopt = rows_adopt,
    .scan = rows_scan,
    .gather = rows_gather,
    .observe = flag_observe,
    .write = flag_write,
    .restore = rows_restore,
};
