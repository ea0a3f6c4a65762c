/* Would writing to this table, as configured, do harm? The server answers for an imagined row. */
#include "base/clock.h"
#include "store/mysql/sql.h"
#include "target/sql/table.h"
#include "truth/reciprocity.h"

/* A foreign key or a trigger can be added at any time. Among many tables, asking is slow. */
constexpr double CASCADES_FRESH_SECONDS = 1.0;
constexpr double RESTS_PER_ASKING = 20;

const char *assigned_value(const GArray *assignments, const Column *column)
{
    for (size_t i = 0; i < assignments->len; i++) {
        const Assignment *assignment = &g_array_index(assignments, Assignment, i);
        if (sql_same_name(assignment->column, column->name))
            return assignment->value;
    }
    return NULL;
}

static bool check_required_columns(const TableTarget *table, GError **error)
{
    const PairTable *source = table->rows.target.source;
    const Index *key = source->table->identity;
    for (size_t i = 0; i < source->table->columns->len; i++) {
        const Column *column = source->table->columns->pdata[i];
        if (column->default_sql || column->auto_increment || column->generated ||
            table_fills(table, column) || column == table->snowflake ||
            assigned_value(table->inserts, column))
            continue;
        bool row_id = column->type == COLUMN_INTEGER && key && key->columns->len == 1 &&
                      key->columns->pdata[0] == column;
        return fail(error, ERROR_CONFIG,
                    "%s: a new row would lack `%s`, which has no default; add `%s%s%s`%s",
                    source->section->title, column->name,
                    row_id ? "snowflake = " : "insert = ", column->name, row_id ? "" : " = ...",
                    row_id ? " and snowflake_worker, or give it a value in `insert`" : "");
    }
    return true;
}

/* Selects every column of a row: `from` (optional) after `assignments`, or else a new one. */
static char *imagined_row(const TableTarget *table, const GArray *assignments, const char *from)
{
    const PairTable *source = table->rows.target.source;
    GString *sql = g_string_new("SELECT");
    for (size_t i = 0; i < source->table->columns->len; i++) {
        const Column *column = source->table->columns->pdata[i];
        const char *value = assigned_value(assignments, column);
        if (!value || g_ascii_strcasecmp(value, "DEFAULT") == 0)
            value = from && !value ? column->quoted : column->default_sql;
        bool given = value && !table_fills(table, column) && !column->auto_increment;
        g_autofree char *filled = copied_fill(&table->copied, given ? value : "'1'", (Bytes){});
        g_string_append(sql, i ? ", (" : " (");
        sql_append_filled(sql, filled, "'1'", "'1'");
        /* As a string, a BIT's value would compare as 0. */
        g_string_append_printf(sql, ")%s AS %s",
                               g_str_equal(column->data_type, "bit") ? " + 0" : "", column->quoted);
    }
    if (from) {
        g_string_append_printf(sql, " FROM (%s) AS ", from);
        sql_append_name(sql, source->table->name);
    }
    return g_string_free(sql, FALSE);
}

/* Only a `where` that is about the row's own, given values can be tried on an imagined row. */
static bool where_is_predictable(const TableTarget *table)
{
    const PairTable *source = table->rows.target.source;
    for (size_t i = 0; i < source->table->columns->len; i++) {
        const Column *column = source->table->columns->pdata[i];
        const char *value = assigned_value(table->inserts, column);
        bool varies = column->generated || column_may_hide_null(column) ||
                      table_fills(table, column) ||
                      (value && (sql_mentions(value, "SELECT") || strchr(value, '{')));
        if (varies && sql_mentions(source->live, column->name))
            return false;
    }
    return true;
}

static bool check_row(const TableTarget *table, Db *db, const char *setting, const char *row,
                      bool live, const char *complaint, GError **error)
{
    const PairTable *source = table->rows.target.source;
    g_autofree char *name = sql_name(source->table->name);
    int64_t is_live;
    if (!db_query_integer(db, &is_live, error, "SELECT %s FROM (%s) AS %s", source->live, row,
                          name)) {
        g_prefix_error(error, "%s %s: ", source->section->title, setting);
        return false;
    }
    return is_live == live || !where_is_predictable(table) ||
           fail(error, ERROR_CONFIG, "%s: %s by `where = %s`; change `%s`", source->section->title,
                complaint, source->section->where, setting);
}

static bool check_life_of_a_row(const TableTarget *table, Db *db, GError **error)
{
    const PairTable *source = table->rows.target.source;
    if (!source->state && table->inserts->len == 0)
        return true;
    g_autoptr(GArray) nothing = sql_parse_assignments(NULL, NULL);
    g_autofree char *blank = imagined_row(table, nothing, NULL);
    g_autofree char *inserted = imagined_row(table, table->inserts, blank);
    g_autofree char *removed = imagined_row(table, table->removes, inserted);
    g_autofree char *revived = imagined_row(table, table->revives, removed);
    bool adds = table->rows.target.mode == MODE_MIRROR;
    return (!adds ||
            check_row(table, db, "insert", inserted, true, "a new row would not be live", error)) &&
           (!table->remove || check_row(table, db, "remove", removed, false,
                                        "a removed row would still be live", error)) &&
           (!table->revive || check_row(table, db, "revive", revived, true,
                                        "a revived row would not be live", error));
}

static bool refuse_deletion(const PairTable *source, const char *effect, const char *name,
                            GError **error)
{
    return fail(error, ERROR_GUARD,
                "%s: deleting from `%s` %s `%s`, and undo could not bring back what is lost there; "
                "set `cascade = yes` to allow it, or retire rows with `remove`",
                source->section->title, source->table->name, effect, name);
}

static bool check_cascades(const PairTable *source, Table *table, Db *db, GError **error)
{
    if (!table->engine)
        return refuse_deletion(source, "may cascade from the table behind the view", table->name,
                               error);
    if (!table_read_references(table, db, error))
        return false;
    for (size_t i = 0; i < table->children->len; i++) {
        const Reference *child = table->children->pdata[i];
        if (child->cascades)
            return refuse_deletion(source, "would cascade to", child->table, error);
    }
    for (size_t i = 0; i < table->triggers->len; i++) {
        const Trigger *trigger = table->triggers->pdata[i];
        if (strstr(trigger->event, "DELETE"))
            return refuse_deletion(source, "would fire the trigger", trigger->name, error);
    }
    return true;
}

/* Retiring a row in place of deleting it can lose data too. */
static bool check_retiring(const PairTable *source, Table *table, Db *db, GError **error)
{
    if (!table_read_triggers(table, db, error))
        return false;
    for (size_t i = 0; i < table->triggers->len; i++) {
        const Trigger *trigger = table->triggers->pdata[i];
        if (strstr(trigger->event, "UPDATE") && sql_mentions(trigger->body, "DELETE"))
            return fail(
                error, ERROR_GUARD,
                "%s: `remove` would fire the trigger `%s`, which deletes rows that undo could not "
                "bring back; set `cascade = yes` to allow it",
                source->section->title, trigger->name);
    }
    return true;
}

/* A `where`, a view or a trigger can make a new row another one than was meant. Without an index,
 * finding that out takes a scan, so it is left out where an imagined row can tell. */
static bool must_check_new_rows(const TableTarget *table)
{
    const PairTable *source = table->rows.target.source;
    bool altered = !source->table->engine;
    for (size_t i = 0; i < source->table->triggers->len; i++)
        altered |= strstr(((Trigger *)source->table->triggers->pdata[i])->event, "INSERT") != NULL;
    if (source->table->engine && !source->table->row_locks)
        return false;
    return altered || (source->state && (source->pair_index || !where_is_predictable(table)));
}

bool table_check_removal(TableTarget *table, Db *db, Intent intent, GError **error)
{
    const PairTable *source = table->rows.target.source;
    bool retires = intent == INTENT_REMOVE && table->remove;
    double start = clock_monotonic();
    if (source->section->cascade || start < table->removes_safely_until[retires])
        return true;
    g_autoptr(Table) fresh = table_read(db, source->table->quoted, error);
    if (!fresh || !(retires ? check_retiring : check_cascades)(source, fresh, db, error))
        return false;
    table->removes_safely_until[retires] =
        start + MAX(CASCADES_FRESH_SECONDS, (clock_monotonic() - start) * RESTS_PER_ASKING);
    return true;
}

bool table_vet(Target *target, Connections *connections, Intent intent, GError **error)
{
    TableTarget *table = (TableTarget *)target;
    Db *db = connections_db(connections, error);
    if (!db)
        return false;
    if (!table->vetted) {
        if ((target->mode == MODE_MIRROR && !check_required_columns(table, error)) ||
            !check_life_of_a_row(table, db, error) ||
            !table_read_triggers(target->source->table, db, error) ||
            (table->rows.whole &&
             !table_require_all_columns(target->source->table, db,
                                        "undo could not bring a row back whole", error)))
            return false;
        table->checks_new_rows = must_check_new_rows(table);
        table->vetted = true;
    }
    return (intent == INTENT_ADD || table_check_removal(table, db, intent, error)) &&
           rows_prepare(target, connections, intent, error);
}

/* With `rows = pair`, half of a table that has a row each way would pass for repeats. */
bool table_survey(Target *target, Connections *connections, bool thorough, GError **error)
{
    const PairTable *source = target->source;
    if (target->shape != SHAPE_UNORDERED || !(thorough || source->pair_index))
        return true;
    Reciprocity live;
    if (!reciprocity_sample(source, connections, source->live, &live, error))
        return false;
    return !reciprocity_is_usual(live) ||
           fail(error, ERROR_CONFIG,
                "%s: %u of %u sampled rows also stand the other way round, so a friendship has "
                "two; set `rows = both`",
                target->section->title, live.returned, live.sampled);
}
