#include "store/mysql/table.h"

#include "base/text.h"
#include "store/mysql/sql.h"

static void column_free(void *data)
{
    Column *column = data;
    char *texts[] = {column->name,    column->quoted,    column->data_type,   column->full_type,
                     column->charset, column->collation, column->default_sql, column->comment};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_free(column);
}

static void index_free(void *data)
{
    Index *index = data;
    g_free(index->name);
    g_free(index->quoted);
    g_ptr_array_unref(index->columns);
    g_free(index);
}

static void reference_free(void *data)
{
    Reference *reference = data;
    g_free(reference->column);
    g_free(reference->table);
    g_free(reference->quoted);
    g_free(reference->other_column);
    g_free(reference);
}

static void trigger_free(void *data)
{
    Trigger *trigger = data;
    g_free(trigger->name);
    g_free(trigger->event);
    g_free(trigger->body);
    g_free(trigger);
}

void table_free(Table *table)
{
    if (!table)
        return;
    g_free(table->database);
    g_free(table->name);
    g_free(table->quoted);
    g_free(table->engine);
    g_ptr_array_unref(table->indexes);
    g_ptr_array_unref(table->columns);
    g_clear_pointer(&table->parents, g_ptr_array_unref);
    g_clear_pointer(&table->children, g_ptr_array_unref);
    g_clear_pointer(&table->triggers, g_ptr_array_unref);
    g_free(table);
}

static char *unquoted(const char *name, size_t length)
{
    bool quoted = length >= 2 && name[0] == '`' && name[length - 1] == '`';
    GString *text = g_string_new_len(name + quoted, (gssize)length - (quoted ? 2 : 0));
    if (quoted)
        g_string_replace(text, "``", "`", 0);
    return g_string_free(text, FALSE);
}

static char *qualified(const char *database, const char *name)
{
    GString *sql = g_string_new(NULL);
    sql_append_name(sql, database);
    g_string_append_c(sql, '.');
    sql_append_name(sql, name);
    return g_string_free(sql, FALSE);
}

/* Asks one of information_schema's tables about ours. */
static Rows *table_ask(const Table *table, Db *db, const char *select, const char *rest,
                       GError **error)
{
    g_autofree char *database = table->database ? sql_text(table->database) : NULL;
    g_autofree char *name = sql_text(table->name);
    return db_query_catalog(db, error, "SELECT %s WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s %s",
                            select, database ? database : "DATABASE()", name, rest);
}

static bool fail_no_table(const Table *table, Db *db, GError **error)
{
    g_autofree char *database = sql_text(table->database);
    g_autoptr(Rows) rows =
        db_query_catalog(db, error,
                         "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = "
                         "COALESCE(%s, DATABASE())",
                         database);
    if (!rows)
        return false;
    g_autofree const char **names = g_new0(const char *, rows->count + 1);
    for (size_t i = 0; i < rows->count; i++)
        names[i] = rows_text(rows, i, 0);
    return fail(
        error, ERROR_CONFIG, "there is no table `%s`, or the account may not see it; %s",
        table->name,
        text_suggest(table->name, names, "``", "check the name, and the account's rights").text);
}

static bool table_read_header(Table *table, Db *db, GError **error)
{
    g_autoptr(Rows) rows = table_ask(
        table, db,
        "TABLE_SCHEMA, ENGINE, COALESCE(TABLE_ROWS, 0), COALESCE(AVG_ROW_LENGTH, 0), TABLE_TYPE, "
        "TABLE_COMMENT FROM information_schema.TABLES",
        "", error);
    if (!rows || rows->count == 0)
        return rows && fail_no_table(table, db, error);
    g_free(table->database);
    table->database = g_strdup(rows_text(rows, 0, 0));
    table->quoted = qualified(table->database, table->name);
    table->engine = g_strdup(rows_text(rows, 0, 1));
    if (!table->engine && g_strcmp0(rows_text(rows, 0, 4), "VIEW") != 0)
        return fail(error, ERROR_FAILED, "the server cannot open `%s`: %s", table->name,
                    rows_text(rows, 0, 5));
    if (!rows_read_integer(rows, 0, 2, (int64_t *)&table->estimated_rows, error) ||
        !rows_read_integer(rows, 0, 3, (int64_t *)&table->estimated_row_bytes, error))
        return false;
    static const char *const table_locking[] = {"MyISAM",     "Aria", "MEMORY",  "MRG_MyISAM",
                                                "MRG_MYISAM", "CSV",  "ARCHIVE", NULL};
    table->row_locks = table->engine && !g_strv_contains(table_locking, table->engine);
    table->sharded = g_strcmp0(table->engine, "SPIDER") == 0;
    return true;
}

static void column_classify(Column *column, int64_t scale)
{
    static const struct {
        const char *name;
        unsigned bits;
    } integers[] = {
        {"tinyint", 8}, {"smallint", 16}, {"mediumint", 24}, {"int", 32}, {"bigint", 64}};
    const char *type = column->data_type;
    column->is_unsigned = strstr(column->full_type, "unsigned") != NULL;
    if (g_str_equal(type, "decimal") && scale == 0)
        column->greatest = UINT64_MAX;
    for (size_t i = 0; i < G_N_ELEMENTS(integers); i++)
        if (g_str_equal(type, integers[i].name))
            column->greatest = UINT64_MAX >> (64 - integers[i].bits + !column->is_unsigned);
    if (column->greatest)
        column->type = COLUMN_INTEGER;
    else if (column->charset || g_str_equal(type, "uuid"))
        column->type = COLUMN_TEXT;
    else if (g_str_has_suffix(type, "binary") || g_str_has_suffix(type, "blob"))
        column->type = COLUMN_BINARY;
    else if (g_str_equal(type, "float"))
        column->type = COLUMN_FLOAT;
    else
        column->type = g_str_equal(type, "timestamp") ? COLUMN_TIMESTAMP : COLUMN_OTHER;
}

/* MariaDB gives a default as SQL; MySQL gives the bare value unless it is an expression. */
static char *default_sql(const Column *column, const char *given, const char *extra, bool mariadb)
{
    if (!given)
        return column->nullable ? g_strdup("NULL") : NULL;
    if (mariadb || column->type == COLUMN_INTEGER || g_str_equal(column->data_type, "bit"))
        return g_strdup(given);
    if (!strstr(extra, "DEFAULT_GENERATED"))
        return sql_text(given);
    GString *expression = g_string_new(given);
    g_string_replace(expression, "\\'", "'", 0);
    return g_string_free(expression, FALSE);
}

static bool table_read_columns(Table *table, Db *db, GError **error)
{
    g_autoptr(Rows) rows = table_ask(
        table, db,
        "COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, "
        "COALESCE(CHARACTER_MAXIMUM_LENGTH, 0), IS_NULLABLE = 'YES', EXTRA, COLUMN_DEFAULT, "
        "COALESCE(NUMERIC_SCALE, 0), COLUMN_COMMENT FROM information_schema.COLUMNS",
        "ORDER BY ORDINAL_POSITION", error);
    for (size_t i = 0; rows && i < rows->count; i++) {
        const char *extra = rows_text(rows, i, 7) ? rows_text(rows, i, 7) : "";
        int64_t length, nullable, scale;
        if (!rows_read_integer(rows, i, 5, &length, error) ||
            !rows_read_integer(rows, i, 6, &nullable, error) ||
            !rows_read_integer(rows, i, 9, &scale, error))
            return false;
        Column *column = g_new(Column, 1);
        *column = (Column){
            .name = g_strdup(rows_text(rows, i, 0)),
            .quoted = sql_name(rows_text(rows, i, 0)),
            .data_type = g_strdup(rows_text(rows, i, 1)),
            .full_type = g_strdup(rows_text(rows, i, 2)),
            .charset = g_strdup(rows_text(rows, i, 3)),
            .collation = g_strdup(rows_text(rows, i, 4)),
            .length = (uint64_t)length,
            .nullable = nullable,
            .auto_increment = strstr(extra, "auto_increment") != NULL,
            .generated = strstr(extra, "VIRTUAL GENERATED") || strstr(extra, "STORED GENERATED"),
            .self_updating = strcasestr(extra, "on update") != NULL,
            .comment = g_strdup(rows_text(rows, i, 10)),
        };
        column_classify(column, scale);
        column->default_sql = default_sql(column, rows_text(rows, i, 8), extra, db_is_mariadb(db));
        g_ptr_array_add(table->columns, column);
    }
    return rows &&
           (rows->count > 0 || fail(error, ERROR_CONFLICT,
                                    "the server lists no column of `%s`; if it is not being "
                                    "altered, mutuald doctor lists the rights needed",
                                    table->name));
}

static bool index_identifies_rows(const Index *index)
{
    for (size_t i = 0; i < index->columns->len; i++) {
        const Column *column = index->columns->pdata[i];
        if (column->nullable || column->generated)
            return false;
    }
    return index->unique && index->whole;
}

static bool table_read_indexes(Table *table, Db *db, GError **error)
{
    g_autofree char *sql = g_strdup_printf("SHOW INDEX FROM %s", table->quoted);
    static const char *const names[] = {"Key_name",   "Non_unique", "Column_name", "Sub_part",
                                        "Index_type", "Visible",    "Ignored",     NULL};
    g_autoptr(Rows) rows = db_query_columns(db, sql, names, error);
    Index *index = NULL;
    for (size_t i = 0; rows && i < rows->count; i++) {
        const char *name = rows_text(rows, i, 0), *column_name = rows_text(rows, i, 2);
        if (!g_strv_contains((const char *[]){"BTREE", "LSMTREE", NULL}, rows_text(rows, i, 4)) ||
            g_strcmp0(rows_text(rows, i, 5), "NO") == 0 ||
            g_strcmp0(rows_text(rows, i, 6), "YES") == 0)
            continue;
        int64_t repeats;
        if (!rows_read_integer(rows, i, 1, &repeats, error))
            return false;
        if (!index || !g_str_equal(index->name, name)) {
            index = g_new(Index, 1);
            *index = (Index){.name = g_strdup(name),
                             .quoted = sql_name(name),
                             .unique = !repeats,
                             .primary = g_str_equal(name, "PRIMARY"),
                             .columns = g_ptr_array_new(),
                             .whole = true};
            g_ptr_array_add(table->indexes, index);
        }
        const Column *column = column_name ? table_column(table, column_name, NULL) : NULL;
        if (index->whole && column) {
            g_ptr_array_add(index->columns, (Column *)column);
            index->by_prefix = rows_text(rows, i, 3) != NULL;
        }
        index->whole &= column && !index->by_prefix;
    }
    for (size_t i = 0; i < table->indexes->len; i++) {
        index = table->indexes->pdata[i];
        if (index_identifies_rows(index) && (!table->identity || index->primary))
            table->identity = index;
    }
    return rows != NULL;
}

/* That is Spider's auto_increment_mode 0, and its default. */
static bool table_read_numbering(Table *table, Db *db, GError **error)
{
    bool numbered = false;
    for (size_t i = 0; table->sharded && i < table->columns->len; i++)
        numbered |= ((const Column *)table->columns->pdata[i])->auto_increment;
    if (!numbered)
        return true;
    g_autoptr(Rows) rows = table_ask(
        table, db,
        "COALESCE(NULLIF(RIGHT(REGEXP_SUBSTR(CONCAT_WS(' ', TABLE_COMMENT, CREATE_OPTIONS), "
        "'(?i)(auto_increment_mode|aim)[^[:alnum:],]+[0-9]'), 1), ''), "
        "@@spider_auto_increment_mode) > 0 FROM information_schema.TABLES",
        "", error);
    table->locks_to_number =
        !rows || rows->count != 1 || g_strcmp0(rows_text(rows, 0, 0), "1") != 0;
    return rows != NULL;
}

Table *table_read(Db *db, const char *name, GError **error)
{
    g_autoptr(Table) table = g_new0(Table, 1);
    table->columns = g_ptr_array_new_with_free_func(column_free);
    table->indexes = g_ptr_array_new_with_free_func(index_free);
    const char *start = name;
    bool quoted = false;
    for (const char *at = name; *at && !table->database; at++) {
        quoted ^= *at == '`';
        if (*at == '.' && !quoted) {
            table->database = unquoted(name, (size_t)(at - name));
            start = at + 1;
        }
    }
    table->name = unquoted(start, strlen(start));
    return table_read_header(table, db, error) && table_read_columns(table, db, error) &&
                   table_read_indexes(table, db, error) && table_read_numbering(table, db, error)
               ? g_steal_pointer(&table)
               : NULL;
}

static GPtrArray *references_of(const Rows *rows)
{
    GPtrArray *references = g_ptr_array_new_with_free_func(reference_free);
    for (size_t i = 0; i < rows->count; i++) {
        Reference *reference = g_new(Reference, 1);
        *reference = (Reference){
            .column = g_strdup(rows_text(rows, i, 0)),
            .table = g_strdup(rows_text(rows, i, 2)),
            .quoted = qualified(rows_text(rows, i, 1), rows_text(rows, i, 2)),
            .other_column = g_strdup(rows_text(rows, i, 3)),
            .continues = g_strcmp0(rows_text(rows, i, 4), "1") != 0,
            .cascades = g_strcmp0(rows_text(rows, i, 5), "RESTRICT") != 0 &&
                        g_strcmp0(rows_text(rows, i, 5), "NO ACTION") != 0,
        };
        g_ptr_array_add(references, reference);
    }
    return references;
}

static GPtrArray *triggers_of(const Rows *rows)
{
    GPtrArray *triggers = g_ptr_array_new_with_free_func(trigger_free);
    for (size_t i = 0; i < rows->count; i++) {
        Trigger *trigger = g_new(Trigger, 1);
        *trigger = (Trigger){g_strdup(rows_text(rows, i, 0)), g_strdup(rows_text(rows, i, 1)),
                             g_strdup(rows_text(rows, i, 2))};
        g_ptr_array_add(triggers, trigger);
    }
    return triggers;
}

/* MariaDB opens every table for this, and again for the columns, which only MySQL needs. The
 * system's schemas have no such keys. */
static Rows *ask_children(Db *db, const char *database, const char *name, GError **error)
{
    if (db_is_mariadb(db))
        return db_query_catalog(
            db, error,
            "SELECT NULL, CONSTRAINT_SCHEMA, TABLE_NAME, NULL, 1, DELETE_RULE "
            "FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA NOT IN "
            "('mysql', 'sys', 'information_schema', 'performance_schema') "
            "AND UNIQUE_CONSTRAINT_SCHEMA = %s AND REFERENCED_TABLE_NAME = %s",
            database, name);
    return db_query_catalog(
        db, error,
        "SELECT k.REFERENCED_COLUMN_NAME, r.CONSTRAINT_SCHEMA, r.TABLE_NAME, k.COLUMN_NAME, "
        "COALESCE(k.ORDINAL_POSITION, 1), DELETE_RULE "
        "FROM information_schema.REFERENTIAL_CONSTRAINTS r "
        "LEFT JOIN information_schema.KEY_COLUMN_USAGE k "
        "USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME, TABLE_NAME, REFERENCED_TABLE_NAME) "
        "WHERE UNIQUE_CONSTRAINT_SCHEMA = %s AND r.REFERENCED_TABLE_NAME = %s "
        "ORDER BY 2, 3, r.CONSTRAINT_NAME, 5",
        database, name);
}

bool table_read_triggers(Table *table, Db *db, GError **error)
{
    if (table->triggers)
        return true;
    g_autofree char *database = sql_text(table->database);
    g_autofree char *name = sql_text(table->name);
    g_autoptr(Rows) rows = db_query_catalog(
        db, error,
        "SELECT TRIGGER_NAME, EVENT_MANIPULATION, COALESCE(ACTION_STATEMENT, '') FROM "
        "information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = %s AND EVENT_OBJECT_TABLE = %s",
        database, name);
    table->triggers = rows ? triggers_of(rows) : NULL;
    return rows != NULL;
}

bool table_read_references(Table *table, Db *db, GError **error)
{
    if (table->parents)
        return true;
    g_autofree char *database = sql_text(table->database);
    g_autofree char *name = sql_text(table->name);
    g_autoptr(Rows) parents = table_ask(
        table, db,
        "COLUMN_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, REFERENCED_COLUMN_NAME, "
        "ORDINAL_POSITION, 'RESTRICT' FROM information_schema.KEY_COLUMN_USAGE",
        "AND REFERENCED_TABLE_NAME IS NOT NULL ORDER BY CONSTRAINT_NAME, ORDINAL_POSITION", error);
    g_autoptr(Rows) children = parents ? ask_children(db, database, name, error) : NULL;
    if (!children || !table_read_triggers(table, db, error))
        return false;
    table->parents = references_of(parents);
    table->children = references_of(children);
    return true;
}

bool table_require_all_columns(const Table *table, Db *db, const char *harm, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(Rows) none = db_queryf(db, &cause, "SELECT * FROM %s LIMIT 0", table->quoted);
    if (none || !db_was_denied(db))
        return none || fail_with(error, &cause);
    return fail(error, ERROR_CONFIG,
                "the account may not read every column of `%s`, so %s; grant it SELECT on the "
                "whole table",
                table->name, harm);
}

const Column *table_column(const Table *table, const char *name, GError **error)
{
    g_autofree char *bare = unquoted(name, strlen(name));
    g_autofree const char **names = g_new0(const char *, table->columns->len + 1);
    for (size_t i = 0; i < table->columns->len; i++) {
        const Column *column = table->columns->pdata[i];
        if (sql_same_name(column->name, bare))
            return column;
        names[i] = column->name;
    }
    fail(error, ERROR_CONFIG, "table `%s` has no column `%s`; %s", table->name, bare,
         text_suggest(bare, names, "``", "check the name against SHOW COLUMNS").text);
    return NULL;
}

bool table_key_has(const Table *table, const Column *column)
{
    return table->identity && g_ptr_array_find(table->identity->columns, column, NULL);
}

const Index *table_index(const Table *table, const Column *first, const Column *second)
{
    const Index *best = NULL;
    for (size_t i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        const GPtrArray *columns = index->columns;
        if (columns->len < (second ? 2U : 1U) || columns->pdata[0] != first ||
            (second && columns->pdata[1] != second))
            continue;
        if (!best || (index->unique && !best->unique))
            best = index;
    }
    return best;
}

bool column_is_unique(const Table *table, const Column *column)
{
    const Index *index = table_index(table, column, NULL);
    for (size_t i = 0; index && i < table->indexes->len; i++) {
        const Index *each = table->indexes->pdata[i];
        if (each->unique && each->whole && each->columns->len == 1 &&
            each->columns->pdata[0] == column)
            return true;
    }
    return false;
}

Bytes column_value(const Column *column, const Rows *rows, size_t row, size_t place)
{
    Bytes text = rows_bytes(rows, row, place);
    return column && column->type == COLUMN_INTEGER ? sql_without_zerofill(text) : text;
}

bool column_may_hide_null(const Column *column)
{
    return !column->nullable && g_str_has_prefix(column->data_type, "date");
}

bool column_looks_like_time(const Column *column)
{
    if (column->type == COLUMN_INTEGER)
        return g_regex_match_simple("time|date|created|unix|(_|(?-i)[a-z](?=A))at$", column->name,
                                    G_REGEX_CASELESS | G_REGEX_RAW, 0);
    return column->type == COLUMN_TIMESTAMP || g_str_has_prefix(column->data_type, "date");
}

bool column_looks_like_status(const Column *column)
{
    static const char *const words[] = {
        "status",    "state",     "deleted",  "delete",    "del",      "isdel",      "isdeleted",
        "isdelete",  "cancel",    "canceled", "cancelled", "removed",  "active",     "inactive",
        "valid",     "invalid",   "enabled",  "enable",    "disabled", "accepted",   "approved",
        "pending",   "confirmed", "blocked",  "archived",  "unfollow", "unfollowed", "yn",
        "discarded", "revoked",   "live",     "alive",     NULL};
    if (strstr(column->name, "状态") || strstr(column->name, "删除") ||
        strstr(column->name, "取消"))
        return true;
    g_autoptr(GString) spaced = g_string_new(NULL);
    for (const char *at = column->name; *at; at++) {
        if (at > column->name && g_ascii_isupper(*at) && g_ascii_islower(at[-1]))
            g_string_append_c(spaced, '_');
        g_string_append_c(spaced, g_ascii_tolower(*at));
    }
    g_auto(GStrv) parts = g_strsplit_set(spaced->str, "_- ", -1);
    if (g_strv_contains((const char **)parts, "by"))
        return false;
    for (char **part = parts; *part; part++)
        if (g_strv_contains(words, *part))
            return true;
    return false;
}
