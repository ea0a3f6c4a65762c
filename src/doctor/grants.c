/* The least rights in MySQL. A right is tried by preparing a statement that needs it, which changes
 * nothing and lets the server weigh roles and wildcards itself. */
#include "doctor/parts.h"
#include "store/mysql/sql.h"
#include "store/mysql/table.h"

typedef enum { RIGHT_SELECT, RIGHT_INSERT, RIGHT_UPDATE, RIGHT_DELETE, RIGHTS } Right;
static const char *const RIGHT_NAMES[] = {"SELECT", "INSERT", "UPDATE", "DELETE"};

/* What the configuration needs of one table. */
typedef struct {
    char *quoted;
    Table *table;  /* NULL if the account cannot see it */
    bool all_seen; /* and all of its columns */
    bool whole[RIGHTS];
    GPtrArray *columns[RIGHTS]; /* of Column, unless `whole` */
    GPtrArray *titles;
} Need;

typedef struct {
    Findings *findings;
    const Config *config;
    Db *db;
    char *account;
    Rows *granted; /* SHOW GRANTS */
    bool sees_all; /* every column of every table shows in information_schema */
    GPtrArray *needs;
} Audit;

static char *account_of(Db *db)
{
    g_autoptr(Rows) rows = db_query(db, "SELECT CURRENT_USER()", NULL);
    g_autofree char *user = g_strdup(rows ? rows_text(rows, 0, 0) : "");
    char *at = strrchr(user, '@');
    if (!at)
        return g_strdup("CURRENT_USER");
    *at = '\0';
    g_autofree char *quoted_user = sql_text(user);
    g_autofree char *quoted_host = sql_text(at + 1);
    return g_strjoin("@", quoted_user, quoted_host, NULL);
}

static bool is_denied(Db *db, const char *statement)
{
    g_autofree char *text = sql_text(statement);
    g_autofree char *sql = g_strconcat("PREPARE mutuald_doctor FROM ", text, NULL);
    return !db_execute(db, sql, NULL, NULL) && db_was_denied(db);
}

/* "table" or "database.table", as a GRANT spells it, whether or not the account can see it. */
static char *table_quote(const char *name, const char *database)
{
    g_autoptr(GRegex) form = g_regex_new("^(?:(`(?:[^`]|``)+`|[^.`]+)\\.)?(.+)$", 0, 0, NULL);
    g_auto(GStrv) parts = g_regex_split(form, name, 0);
    GString *quoted = g_string_new(NULL);
    for (size_t i = 1; i <= 2 && g_strv_length(parts) > 2; i++) {
        sql_separate(quoted, 0, ".");
        if (*parts[i] == '`')
            g_string_append(quoted, parts[i]);
        else
            sql_append_name(quoted, *parts[i] ? parts[i] : database);
    }
    return g_string_free(quoted, FALSE);
}

static void need_free(void *data)
{
    Need *need = data;
    g_free(need->quoted);
    table_free(need->table);
    for (Right right = 0; right < RIGHTS; right++)
        g_ptr_array_unref(need->columns[right]);
    g_ptr_array_unref(need->titles);
    g_free(need);
}

static void add_once(GPtrArray *list, const void *item)
{
    if (!g_ptr_array_find(list, item, NULL))
        g_ptr_array_add(list, (void *)item);
}

static Need *need_of(const Audit *audit, const char *name, const char *title)
{
    g_autofree char *quoted = table_quote(name, audit->config->mysql.database);
    Need *need = NULL;
    for (size_t i = 0; i < audit->needs->len; i++)
        if (g_str_equal(((Need *)audit->needs->pdata[i])->quoted, quoted))
            need = audit->needs->pdata[i];
    if (!need) {
        need = g_new0(Need, 1);
        need->table = table_read(audit->db, quoted, NULL);
        need->all_seen =
            need->table &&
            (audit->sees_all || table_require_all_columns(need->table, audit->db, "", NULL));
        need->quoted = g_steal_pointer(&quoted);
        for (Right right = 0; right < RIGHTS; right++)
            need->columns[right] = g_ptr_array_new();
        need->titles = g_ptr_array_new();
        g_ptr_array_add(audit->needs, need);
    }
    add_once(need->titles, title);
    return need;
}

/* A column that cannot be seen may hide others, so then only the whole table is sure to do. */
static void need_column(Need *need, Right right, const char *name)
{
    const Column *column = need->table ? table_column(need->table, name, NULL) : NULL;
    if (column)
        add_once(need->columns[right], column);
    else if (!need->all_seen)
        need->whole[right] = true;
}

static void need_mentioned(Need *need, const char *sql)
{
    need->whole[RIGHT_SELECT] |= !need->table;
    for (size_t i = 0; need->table && i < need->table->columns->len; i++) {
        const Column *column = need->table->columns->pdata[i];
        if (sql_mentions(sql, column->name))
            add_once(need->columns[RIGHT_SELECT], column);
    }
    need->whole[RIGHT_SELECT] |= need->columns[RIGHT_SELECT]->len == 0;
}

/* The tables that the subqueries in a setting read. */
static void need_subqueries(const Audit *audit, const char *sql, const char *title)
{
#define NAME "(?:`(?:[^`]|``)+`|[\\w$]+)"
    if (!sql_mentions(sql, "SELECT"))
        return;
    g_autoptr(GRegex) tables =
        g_regex_new("'(?:[^'\\\\]|\\\\.)*'|\\b(?:FROM|JOIN)\\s+(?!DUAL\\b|information_schema\\.)"
                    "(" NAME "(?:\\." NAME ")?)",
                    G_REGEX_CASELESS, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(tables, sql, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 1);
        if (!name || !*name)
            continue;
        Need *need = need_of(audit, name, title);
        need_mentioned(need, sql);
        need->whole[RIGHT_SELECT] |= !need->all_seen;
    }
}

/* Changing one column also names the row's key, and holds self-updating columns still. */
static void need_single_update(Need *need, const char *name)
{
    need_column(need, RIGHT_SELECT, name);
    need_column(need, RIGHT_UPDATE, name);
    const Table *table = need->table;
    for (size_t i = 0; table && i < table->columns->len; i++) {
        const Column *column = table->columns->pdata[i];
        if (column->self_updating)
            add_once(need->columns[RIGHT_UPDATE], column);
        if (column->self_updating || table_key_has(table, column))
            add_once(need->columns[RIGHT_SELECT], column);
    }
}

/* Undo puts back what `remove` and `revive` changed, and the times that this moved. */
static void need_assignments(Need *need, const char *text)
{
    g_autoptr(GArray) assignments = sql_parse_assignments(text, NULL);
    for (size_t i = 0; assignments && i < assignments->len; i++)
        need_single_update(need, g_array_index(assignments, Assignment, i).column);
}

static void need_ids(const Audit *audit, Need *need, const Section *section)
{
    need_column(need, RIGHT_SELECT, section->owner);
    if (section->member)
        need_column(need, RIGHT_SELECT, section->member);
    need_mentioned(need, section->where);
    if (section->where && !audit->sees_all) {
        g_autofree char *sql = g_strdup_printf("SELECT (%s) FROM %s", section->where, need->quoted);
        need->whole[RIGHT_SELECT] |= is_denied(audit->db, sql);
    }
}

/* Relations and target tables are read whole: a hidden column could be a status, and would
 * be missing from the journal. */
static void need_section(void *item, void *data)
{
    const Section *section = item;
    const Audit *audit = data;
    const char *table =
        section->kind == SECTION_FLAG ? audit->config->follow->table : section->table;
    Need *need = table ? need_of(audit, table, section->title) : NULL;
    if ((section->kind == SECTION_FOLLOW || section->kind == SECTION_RELATION) && need) {
        need->whole[RIGHT_SELECT] = true;
    } else if (section->kind == SECTION_TABLE && need) {
        need->whole[RIGHT_SELECT] = need->whole[RIGHT_INSERT] = need->whole[RIGHT_DELETE] = true;
        need_assignments(need, section->remove);
        need_assignments(need, section->revive);
    } else if (need) {
        if (section->owner)
            need_ids(audit, need, section);
        if (section->column)
            need_single_update(need, section->column);
        /* An undo deletes a row that was added, if its other columns are still as they were. */
        if (section->insert)
            need->whole[RIGHT_SELECT] = need->whole[RIGHT_INSERT] = need->whole[RIGHT_DELETE] =
                true;
    }
    const char *settings[] = {section->where,  section->veto,  section->insert, section->remove,
                              section->revive, section->score, section->filter};
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        need_subqueries(audit, settings[i], section->title);
}

/* On MySQL, an insert first locks the rows that its foreign keys point to. */
static void need_parents(const Audit *audit, const Section *section)
{
    Table *table = need_of(audit, section->table, section->title)->table;
    if (!table || !table_read_references(table, audit->db, NULL))
        return;
    for (size_t i = 0; i < table->parents->len; i++) {
        const Reference *parent = table->parents->pdata[i];
        const Column *column = table_column(table, parent->column, NULL);
        if (column == table_column(table, section->owner, NULL) ||
            (section->member && column == table_column(table, section->member, NULL)))
            need_column(need_of(audit, parent->quoted, section->title), RIGHT_SELECT,
                        parent->other_column);
    }
}

/* Each column's name, followed by `suffix`. */
static char *column_list(const GPtrArray *columns, const char *suffix)
{
    GString *list = g_string_new(NULL);
    for (size_t i = 0; i < columns->len; i++) {
        sql_separate(list, 0, ", ");
        g_string_append_printf(list, "%s%s", ((const Column *)columns->pdata[i])->quoted, suffix);
    }
    return g_string_free(list, FALSE);
}

static char *probe_of(const Need *need, Right right)
{
    const GPtrArray *columns = need->whole[right] ? need->table->columns : need->columns[right];
    g_autofree char *list = column_list(columns, right == RIGHT_UPDATE ? " = DEFAULT" : "");
    g_autoptr(GString) values = g_string_new("DEFAULT");
    for (size_t i = 1; i < columns->len; i++)
        g_string_append(values, ", DEFAULT");
    switch (right) {
    case RIGHT_SELECT:
        return g_strdup_printf("SELECT %s FROM %s", need->whole[right] ? "*" : list, need->quoted);
    case RIGHT_INSERT:
        return g_strdup_printf("INSERT INTO %s (%s) VALUES (%s)", need->quoted, list, values->str);
    case RIGHT_UPDATE:
        return g_strdup_printf("UPDATE %s SET %s", need->quoted, list);
    default:
        return g_strdup_printf("DELETE FROM %s", need->quoted);
    }
}

static bool need_is_denied(const Need *need, Db *db, Right right)
{
    g_autofree char *probe =
        need->table ? probe_of(need, right) : g_strconcat("SELECT 1 FROM ", need->quoted, NULL);
    return is_denied(db, probe);
}

static void audit_need(const Audit *audit, const Need *need)
{
    g_autoptr(GString) rights = g_string_new(NULL);
    g_autoptr(GString) lacking = g_string_new(NULL);
    for (Right right = 0; right < RIGHTS; right++) {
        if (!need->whole[right] && need->columns[right]->len == 0)
            continue;
        g_autofree char *columns = column_list(need->columns[right], "");
        sql_separate(rights, 0, ", ");
        g_string_append(rights, RIGHT_NAMES[right]);
        if (!need->whole[right])
            g_string_append_printf(rights, " (%s)", columns);
        if (need_is_denied(need, audit->db, right)) {
            sql_separate(lacking, 0, ", ");
            g_string_append(lacking, RIGHT_NAMES[right]);
        }
    }
    g_autofree char *statement =
        g_strdup_printf("GRANT %s ON %s TO %s;", rights->str, need->quoted, audit->account);
    g_ptr_array_add(need->titles, NULL);
    g_autofree char *titles = g_strjoinv(", ", (char **)need->titles->pdata);
    findings_add_grant(audit->findings, statement, titles, lacking->len > 0);
    if (lacking->len)
        findings_add(audit->findings, LEVEL_PROBLEM, "[mysql]", statement,
                     "the account lacks %s on %s, for %s", lacking->str, need->quoted, titles);
}

/* Whether the account or one of its roles has `right` on all of `scope`. */
static bool is_granted(const Audit *audit, const char *right, const char *scope)
{
    g_autofree char *on = g_strdup_printf(" ON %s TO ", scope);
    for (size_t i = 0; audit->granted && i < audit->granted->count; i++) {
        const char *line = rows_text(audit->granted, i, 0), *end = strstr(line, on);
        if (end && g_str_has_prefix(line, "GRANT ") &&
            (g_str_has_prefix(line, "GRANT ALL PRIVILEGES") ||
             g_strstr_len(line, end + 1 - line, right)))
            return true;
    }
    return false;
}

/* The servers show a foreign key only to an account that has some right on its table, and on
 * MariaDB SELECT is not enough. */
static bool sees_tables_of(const Audit *audit, const char *scope)
{
    static const char *const rights[] = {"REFERENCES", "INSERT", "UPDATE", "DELETE", "SHOW VIEW"};
    for (size_t i = 0; i < G_N_ELEMENTS(rights); i++)
        if (is_granted(audit, rights[i], scope))
            return true;
    return !db_is_mariadb(audit->db) && is_granted(audit, "SELECT", scope);
}

/* `level` is that of the finding; LEVEL_OK if the account has the right. */
static void audit_global(const Audit *audit, const char *right, const char *reason, Level level)
{
    g_autofree char *statement = g_strdup_printf("GRANT %s ON *.* TO %s;", right, audit->account);
    findings_add_grant(audit->findings, statement, reason, level != LEVEL_OK);
    if (level != LEVEL_OK)
        findings_add(audit->findings, level, "[mysql]", statement, "the account lacks %s, %s",
                     right, reason);
}

static Level level_of_foreign_keys(const Audit *audit)
{
    g_autofree char *database = sql_name(audit->config->mysql.database);
    g_autoptr(GString) scope = g_string_new(database);
    bool sees_own = sees_tables_of(audit, g_string_append(scope, ".*")->str);
    g_string_replace(scope, "_", "\\_", 0);
    if (audit->sees_all)
        return LEVEL_OK;
    return sees_own || sees_tables_of(audit, scope->str) ? LEVEL_WARNING : LEVEL_PROBLEM;
}

static void audit_globals(const Audit *audit, bool may_cascade)
{
    const Config *config = audit->config;
    Db *db = audit->db;
    if (may_cascade)
        audit_global(audit, "REFERENCES",
                     "to see whether deletes would cascade to tables in any database",
                     level_of_foreign_keys(audit));
    if (!config->mysql.primary_check || config->replicas || config->mysql.read_from) {
        g_autoptr(Rows) status = db_query(db, "SHOW REPLICA STATUS", NULL);
        audit_global(audit, db_is_mariadb(db) ? "SLAVE MONITOR" : "REPLICATION CLIENT",
                     "to tell a primary from a replica, and to see lag",
                     !status && db_was_denied(db) ? LEVEL_PROBLEM : LEVEL_OK);
    }
    if (config->watch || config->mysql.read_from) {
        g_autoptr(Rows) logs = db_query(db, "SHOW BINARY LOGS", NULL);
        audit_global(audit, db_is_mariadb(db) ? "BINLOG MONITOR" : "REPLICATION CLIENT",
                     "to find where the binary log ends",
                     !logs && db_was_denied(db) ? LEVEL_PROBLEM : LEVEL_OK);
    }
    if (!config->watch)
        return;
    audit_global(audit, "REPLICATION SLAVE", "to read the binary log",
                 is_granted(audit, "REPLICATION SLAVE,", "*.*") ||
                         is_granted(audit, "REPLICATION SLAVE ", "*.*")
                     ? LEVEL_OK
                     : LEVEL_PROBLEM);
}

/* The right also allows making triggers, so it is advice and not among the needed grants. */
static void audit_triggers(const Audit *audit, const Section *section)
{
    const Table *table = need_of(audit, section->table, section->title)->table;
    if (!table)
        return;
    g_autofree char *database = sql_name(table->database);
    g_autoptr(GString) all = g_string_append(g_string_new(database), ".*");
    bool sees = is_granted(audit, "TRIGGER", "*.*") ||
                is_granted(audit, "TRIGGER", table->quoted) ||
                is_granted(audit, "TRIGGER", all->str);
    g_string_replace(all, "_", "\\_", 0);
    g_autofree char *fix =
        g_strdup_printf("GRANT TRIGGER ON %s TO %s;", table->quoted, audit->account);
    if (!sees && !is_granted(audit, "TRIGGER", all->str))
        findings_add(
            audit->findings, LEVEL_WARNING, section->title, fix,
            "the account cannot see the triggers of `%s`. If SHOW TRIGGERS, run by you, lists none "
            "there, nothing is needed. With TRIGGER, mutuald guards against a trigger that "
            "would lose or change rows",
            table->name);
}

void doctor_grants(Findings *findings, const Config *config, Db *db)
{
    g_autofree char *account = account_of(db);
    g_autoptr(Rows) granted = db_query(db, "SHOW GRANTS", NULL);
    g_autoptr(GPtrArray) needs = g_ptr_array_new_with_free_func(need_free);
    Audit audit = {findings, config, db, account, granted, false, needs};
    audit.sees_all = sees_tables_of(&audit, "*.*");

    g_autoptr(GPtrArray) truth = config_truth_sections(config);
    g_ptr_array_foreach(truth, need_section, &audit);
    g_ptr_array_foreach(config->targets, need_section, &audit);
    need_subqueries(&audit, config->mysql.primary_check, "primary_check");
    bool may_cascade = false;
    for (size_t i = 0; i < config->targets->len; i++) {
        const Section *section = config->targets->pdata[i];
        bool adds_rows = section->kind == SECTION_TABLE || section->insert;
        may_cascade |= adds_rows && !section->cascade;
        if (adds_rows && !db_is_mariadb(db))
            need_parents(&audit, section);
        if (section->kind == SECTION_TABLE && !section->cascade)
            audit_triggers(&audit, section);
    }
    for (size_t i = 0; i < needs->len; i++)
        audit_need(&audit, needs->pdata[i]);
    audit_globals(&audit, may_cascade);
}
