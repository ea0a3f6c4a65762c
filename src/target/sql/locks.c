#include "target/sql/locks.h"

#include "store/mysql/sql.h"

#define NAME "(?:`(?:[^`]|``)+`|[\\w$]+)"
#define TABLE "(" NAME "(?:\\." NAME ")?)"
#define ROW_VALUE "(?<![\\w$])`?(?:OLD|NEW)`?\\.(" NAME ")"

/* The locks for one kind of write. */
typedef struct {
    const PairTable *source;
    Db *db;
    bool inserts;
    GString *sql;
    GError *error;
} Planner;

static GRegex *pattern(const char *text)
{
    return g_regex_new(text, G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
}

/* A new row has only its pair so far. Anything else makes SQL that the server will not take. */
static void append_row_value(GString *sql, const Planner *planner, const char *name)
{
    const PairTable *source = planner->source;
    const Column *column = table_column(source->table, name, NULL);
    if (column && !planner->inserts)
        g_string_append_printf(sql, "%s.%s", source->table->quoted, column->quoted);
    else
        g_string_append(sql, column == source->owner              ? "{owner}"
                             : column && column == source->member ? "{member}"
                                                                  : "{}");
}

/* One that the account has no right to take, or that needs more than the row, is left out. */
static void planner_add(Planner *planner, const char *table, const char *condition, bool shared)
{
    g_autofree char *lock = g_strdup_printf("(SELECT COUNT(*) FROM %s WHERE %s FOR %s NOWAIT)",
                                            table, condition, shared ? "SHARE" : "UPDATE");
    g_autoptr(GString) trial = g_string_new("SELECT ");
    sql_append_filled(trial, lock, "NULL", "NULL");
    g_string_append_printf(trial, " FROM %s LIMIT 0", planner->source->table->quoted);
    g_autoptr(GError) cause = NULL;
    if (planner->error)
        return;
    if (db_execute(planner->db, trial->str, NULL, &cause)) {
        sql_separate(planner->sql, 0, " + ");
        g_string_append(planner->sql, lock);
    } else if (!error_is(cause, ERROR_CONFIG) && !error_is(cause, ERROR_FAILED)) {
        planner->error = g_steal_pointer(&cause);
    }
}

static void append_match(GString *sql, const Planner *planner, const char *other, const char *sign,
                         const char *own)
{
    sql_separate(sql, 0, " AND ");
    sql_append_name(g_string_append(sql, "mutuald_other."), other);
    append_row_value(g_string_append(sql, sign), planner, own);
}

static void lock_index(Planner *planner, const Index *index)
{
    const Table *table = planner->source->table;
    g_autoptr(GString) condition = g_string_new(NULL);
    for (size_t i = 0; i < table->columns->len; i++) {
        Column *column = table->columns->pdata[i];
        if (g_ptr_array_find(index->columns, column, NULL) || table_key_has(table, column))
            append_match(condition, planner, column->name, " <=> ", column->quoted);
    }
    g_autofree char *from =
        g_strdup_printf("%s mutuald_other FORCE INDEX (%s)", table->quoted, index->quoted);
    planner_add(planner, from, condition->str, false);
}

static void lock_references(Planner *planner, const GPtrArray *references)
{
    g_autoptr(GString) condition = g_string_new(NULL);
    for (size_t i = 0; i < references->len; i++) {
        const Reference *reference = references->pdata[i];
        if (!reference->column)
            continue;
        append_match(condition, planner, reference->other_column, " = ", reference->column);
        if (i + 1 < references->len && ((const Reference *)references->pdata[i + 1])->continues)
            continue;
        g_autofree char *from = g_strdup_printf("%s mutuald_other", reference->quoted);
        planner_add(planner, from, condition->str, !reference->cascades);
        g_string_truncate(condition, 0);
    }
}

static gboolean replace_row_value(const GMatchInfo *match, GString *sql, void *planner)
{
    g_autofree char *name = g_match_info_fetch(match, 1);
    append_row_value(sql, planner, name);
    return FALSE;
}

/* Only by a plain condition: a function in it could do anything. */
static void lock_trigger_rows(Planner *planner, const char *table, const char *condition)
{
    g_autoptr(GRegex) calls = pattern("(?<![\\w$])(?!(?:IN|AND|OR|NOT)\\b)" NAME "\\s*\\(|@");
    g_autoptr(GRegex) values = pattern(ROW_VALUE);
    if (g_regex_match(calls, condition, 0, NULL) || !g_regex_match(values, condition, 0, NULL))
        return;
    g_autofree char *database = sql_name(planner->source->table->database);
    g_autofree char *from =
        strchr(table, '.') ? g_strdup(table) : g_strjoin(".", database, table, NULL);
    g_autofree char *ours =
        g_regex_replace_eval(values, condition, -1, 0, 0, replace_row_value, planner, NULL);
    planner_add(planner, from, ours, false);
}

/* The row that an INSERT ... ON DUPLICATE KEY UPDATE would meet. */
static char *upsert_condition(const char *column_list, const char *value_list)
{
    g_autoptr(GRegex) plain = pattern("^\\s*(?:" ROW_VALUE "|'[^']*')\\s*$");
    g_auto(GStrv) columns = g_strsplit(column_list, ",", -1);
    g_auto(GStrv) values = g_strsplit(value_list, ",", -1);
    GString *condition = g_string_new(NULL);
    for (size_t i = 0; columns[i] && values[i]; i++)
        if (g_regex_match(plain, values[i], 0, NULL))
            g_string_append_printf(condition, "%s%s = %s", condition->len ? " AND " : "",
                                   columns[i], values[i]);
    return g_string_free(condition, FALSE);
}

static void lock_trigger(Planner *planner, const char *body)
{
    g_autoptr(GRegex) statements = pattern(
        "\\b(?|UPDATE\\s+" TABLE "\\s+SET\\b[^;]*|DELETE\\s+FROM\\s+" TABLE
        "\\s+)\\bWHERE\\b([^;]*)"
        "|\\bINSERT\\s+INTO\\s+" TABLE "\\s*\\(([^;)]*)\\)\\s*VALUES?\\s*\\(([^;]*?)\\)[^;)]*"
        "\\bON\\s+DUPLICATE\\b");
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(statements, body, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_auto(GStrv) parts = g_match_info_fetch_all(match);
        bool upsert = !*parts[1];
        g_autofree char *condition =
            upsert ? upsert_condition(parts[4], parts[5]) : g_strdup(parts[2]);
        lock_trigger_rows(planner, parts[upsert ? 3 : 1], condition);
    }
}

/* Whether there are any. */
static bool lock_triggers(Planner *planner, const char *event)
{
    const GPtrArray *triggers = planner->source->table->triggers;
    bool any = false;
    for (size_t i = 0; i < triggers->len; i++) {
        const Trigger *trigger = triggers->pdata[i];
        if (g_str_equal(trigger->event, event)) {
            lock_trigger(planner, trigger->body);
            any = true;
        }
    }
    return any;
}

/* An entry that changes is inserted anew, and no lock of ours keeps the application off that gap.
 */
static bool is_rewritten(const Index *index, const GPtrArray *updated)
{
    bool rewritten = !index->whole && !index->by_prefix;
    for (size_t i = 0; i < index->columns->len; i++) {
        Column *column = index->columns->pdata[i];
        rewritten |= column->generated || g_ptr_array_find((GPtrArray *)updated, column, NULL);
    }
    return rewritten && updated->len > 0;
}

/* Returns whether these are all that an edit can wait for. */
static bool plan_edit(Planner *planner, const GPtrArray *updated, bool deletes)
{
    const PairTable *source = planner->source;
    const Table *table = source->table;
    bool moves = table->identity && is_rewritten(table->identity, updated);
    bool complete = true, rewrites = false;
    for (size_t i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        bool rewritten = is_rewritten(index, updated);
        rewrites |= rewritten;
        complete &= index->columns->len > 0 || !deletes;
        /* An edit finds and locks its rows through the pair's index. */
        if ((deletes || rewritten || moves) && index != table->identity &&
            index != source->pair_index && index->columns->len > 0)
            lock_index(planner, index);
    }
    if (rewrites)
        lock_references(planner, table->parents);
    if (deletes)
        lock_references(planner, table->children);
    bool fires = deletes && lock_triggers(planner, "DELETE");
    fires |= updated->len > 0 && lock_triggers(planner, "UPDATE");
    return complete && !rewrites && !fires && !(deletes && table->children->len > 0);
}

static char *planner_take(Planner *planner)
{
    char *sql = planner->sql->len ? g_strdup(planner->sql->str) : NULL;
    g_string_truncate(planner->sql, 0);
    return sql;
}

Locks *locks_plan(PairTable *source, const GPtrArray *updated, bool deletes, Db *db, GError **error)
{
    Locks *locks = g_new0(Locks, 1);
    locks->complete = true;
    if (db_is_mariadb(db) || !source->table->row_locks)
        return locks;
    g_autoptr(GString) sql = g_string_new(NULL);
    Planner planner = {.source = source, .db = db, .sql = sql};
    if (table_read_references(source->table, db, &planner.error)) {
        locks->complete = plan_edit(&planner, updated, deletes);
        locks->for_edit = planner_take(&planner);
        planner.inserts = true;
        if (deletes) {
            lock_references(&planner, source->table->parents);
            lock_triggers(&planner, "INSERT");
        }
        locks->for_insert = planner_take(&planner);
    }
    if (planner.error) {
        fail_with(error, &planner.error);
        g_clear_pointer(&locks, locks_free);
    }
    return locks;
}

void locks_free(Locks *locks)
{
    g_free(locks->for_edit);
    g_free(locks->for_insert);
    g_free(locks);
}
