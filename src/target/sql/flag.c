/* A column of the follow table that says "followed back". To the shared row code, a live follow
 * with the flag set is live, and one without it is retired. */
#include "store/mysql/sql.h"
#include "target/sql/edit.h"
#include "truth/reciprocity.h"

typedef struct {
    RowTarget rows;
    char *set, *clear; /* assignments */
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

static bool flag_open(Target *target, Db *db, GError **error)
{
    Flag *flag = (Flag *)target;
    const Section *section = target->section;
    const PairTable *follow = target->schema->follow;
    target->meaning.annotates = true;
    target->source = pair_table_reopen(follow, section, db, error);
    const Column *column =
        target->source ? pair_table_column(target->source, "column", section->column, error) : NULL;
    if (!column)
        return false;
    if (column == target->source->owner || column == target->source->member || column->generated ||
        table_key_has(target->source->table, column) || sql_mentions(follow->state, column->name))
        return fail(error, ERROR_CONFIG,
                    "%s column: `%s` is generated, or part of what makes a row a follow, so "
                    "changing it would change the truth; name another column",
                    section->title, column->name);
    rows_open(&flag->rows, column);
    g_autofree char *yes = flag_value(column, section->yes);
    g_autofree char *no = flag_value(column, section->no);
    flag->set = g_strdup_printf("%s = %s%s", column->quoted, yes, flag->rows.keep_times);
    flag->clear = g_strdup_printf("%s = %s%s", column->quoted, no, flag->rows.keep_times);
    flag->unset = g_strdup_printf("%s AND NOT (%s <=> %s)", follow->live, column->quoted, yes);
    g_autofree char *is_set =
        g_strdup_printf("%s AND %s <=> %s", follow->live, column->quoted, yes);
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
    const PairTable *follow = target->schema->follow;
    const Section *section = target->section;
    Reciprocity set = {0}, unset = {0};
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
