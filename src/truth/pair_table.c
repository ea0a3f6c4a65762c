#include "truth/pair_table.h"

#include <math.h>

#include "base/text.h"
#include "store/mysql/sql.h"

static void blame(GError **error, const Section *section, const char *setting)
{
    if (error && error_is(*error, ERROR_CONFIG))
        g_prefix_error(error, "%s %s: ", section->title, setting);
}

const Column *pair_table_column(const PairTable *source, const char *setting, const char *name,
                                GError **error)
{
    const Column *column = table_column(source->table, name, error);
    blame(error, source->section, setting);
    return column;
}

bool pair_table_try(const PairTable *source, Db *db, const char *setting, const char *expression,
                    GError **error)
{
    g_autoptr(Rows) rows = db_queryf(db, error, "SELECT 1 FROM %s WHERE %s\nLIMIT 0",
                                     source->table->quoted, expression);
    blame(error, source->section, setting);
    return rows != NULL;
}

IdKind column_id_kind(const Column *column)
{
    if (column->type == COLUMN_INTEGER)
        return ID_INTEGER;
    return column->type == COLUMN_TEXT ? ID_TEXT : ID_BINARY;
}

static const Column *id_column(PairTable *source, Entity *entity, const char *setting,
                               const char *name, GError **error)
{
    const Column *column = pair_table_column(source, setting, name, error);
    if (!column)
        return NULL;
    if (!entity->model) {
        entity->model_table = source;
        entity->model = column;
        entity->kind = column_id_kind(column);
    }
    if (column->type > COLUMN_BINARY)
        fail(error, ERROR_CONFIG, "%s %s: `%s` is %s, but ids must be integers, text or binary",
             source->section->title, setting, column->name, column->full_type);
    else if ((column->type == COLUMN_BINARY) != (entity->kind == ID_BINARY))
        fail(error, ERROR_CONFIG, "%s %s: `%s` is %s, which cannot hold the %s ids of `%s`",
             source->section->title, setting, column->name, column->full_type,
             entity->model->full_type, entity->model_table->table->name);
    else
        return column;
    return NULL;
}

static void pair_table_choose_indexes(PairTable *source)
{
    const Table *table = source->table;
    const Column *owner = source->owner, *member = source->member;
    const Index *forward = table_index(table, owner, member);
    const Index *backward = member ? table_index(table, member, owner) : NULL;
    source->owner_index = forward ? forward : table_index(table, owner, NULL);
    if (member)
        source->member_index = backward ? backward : table_index(table, member, NULL);
    source->pair_index =
        (!forward && backward) || !source->owner_index ? source->member_index : source->owner_index;
    const Index *key = table->identity;
    const Column *id =
        key && key->primary && key->columns->len == 1 ? key->columns->pdata[0] : NULL;
    if (id && g_str_has_suffix(id->data_type, "int") && id != owner && id != member)
        source->row_id = id;
}

/* SQL that is 1 for the rows that a WHERE clause with `condition` selects, and otherwise 0. A
 * comment in it ends with the line. */
static void append_selected(GString *sql, const Table *table, const char *condition)
{
    bool needs_where = false;
    for (size_t i = 0; i < table->columns->len; i++) {
        const Column *column = table->columns->pdata[i];
        needs_where |= column_may_hide_null(column) && sql_mentions(condition, column->name) &&
                       (sql_mentions(condition, "NULL") || sql_mentions(condition, "ISNULL") ||
                        sql_mentions(condition, "UNKNOWN"));
    }
    g_string_append_printf(
        sql, needs_where ? "(EXISTS (SELECT 1 FROM DUAL WHERE %s\n))" : "((%s\n) IS TRUE)",
        condition);
}

bool pair_table_define_state(PairTable *source, Db *db, const char *live, const char *veto,
                             const char *retired, GError **error)
{
    GString *state = g_string_new(NULL);
    append_selected(state, source->table, live);
    char *condition = g_strdup(state->str);
    const char *others[] = {[ROW_VETO] = veto, [ROW_RETIRED] = retired};
    for (size_t bit = 0; bit < G_N_ELEMENTS(others); bit++) {
        if (!others[bit])
            continue;
        g_string_append_printf(state, " + %zu * ", bit);
        append_selected(state, source->table, others[bit]);
    }
    g_free(source->live);
    g_free(source->state);
    source->live = condition;
    source->state = g_string_free(state, FALSE);
    source->vetoes = veto != NULL;
    return pair_table_try(source, db, veto ? "veto" : "where", source->state, error);
}

bool pair_table_narrow(PairTable *source, Db *db, const Section *counter, GError **error)
{
    g_autofree char *live = g_strdup_printf("%s AND (%s\n)", source->live, counter->filter);
    g_autoptr(Rows) none =
        db_queryf(db, error, "SELECT 1 FROM %s WHERE %s LIMIT 0", source->table->quoted, live);
    blame(error, counter, "filter");
    return none && pair_table_define_state(source, db, live, NULL, NULL, error);
}

/* utf8mb3 and utf8mb4 have collations of the same names, which agree on what both can hold. */
static const char *collation_rules(const Column *column)
{
    return g_str_has_prefix(column->collation, "utf8") ? strchr(column->collation, '_')
                                                       : column->collation;
}

static bool column_compares_alike(const Column *column, const Column *model)
{
    return !column ||
           (column->type == model->type && g_strcmp0(column->collation, model->collation) == 0);
}

static bool pads(const Column *column)
{
    return !strstr(column->collation, "_0900_") && !strstr(column->collation, "_nopad_");
}

bool pair_table_hides_spellings(const PairTable *source, const Column *column)
{
    const Column *model = pair_table_entity(source, column)->model;
    if (!column || !model->collation || !column->collation)
        return false;
    return g_str_has_suffix(model->collation, "_bin")
               ? pads(model) && !pads(column)
               : !g_str_equal(collation_rules(column), collation_rules(model));
}

static bool pair_table_bind(PairTable *source, const Section *layout, Db *db, GError **error)
{
    source->table = table_read(db, layout->table, error);
    blame(error, layout, "table");
    if (!source->table)
        return false;
    bool from_to = layout->kind == SECTION_FOLLOW || layout->kind == SECTION_RELATION ||
                   layout->kind == SECTION_EXCLUDE;
    const char *owner_setting = from_to ? "from"
                                : layout->kind == SECTION_USERS || layout->kind == SECTION_ENTITY
                                    ? "id"
                                    : "owner";
    source->owner = id_column(source, source->owners, owner_setting, layout->owner, error);
    if (!source->owner)
        return false;
    if (layout->member) {
        source->member =
            id_column(source, source->members, from_to ? "to" : "member", layout->member, error);
        if (!source->member)
            return false;
    }
    if (source->member == source->owner)
        return fail(error, ERROR_CONFIG, "%s names `%s` for both ends of a pair; change one",
                    layout->title, source->owner->name);
    source->compares_alike = column_compares_alike(source->owner, source->owners->model) &&
                             column_compares_alike(source->member, source->members->model);
    pair_table_choose_indexes(source);
    return !layout->where || g_ascii_strcasecmp(layout->where, "TRUE") == 0 ||
           pair_table_define_state(source, db, layout->where, NULL, NULL, error);
}

static PairTable *pair_table_new(Entity *owners, Entity *members, const Section *layout,
                                 const Section *section, Db *db, GError **error)
{
    PairTable *source = g_new0(PairTable, 1);
    source->section = section;
    source->owners = owners;
    source->members = layout->member ? members : owners;
    source->owner_seen = source->member_seen = SEEN_IN_TABLE;
    source->live = g_strdup("TRUE");
    if (!pair_table_bind(source, layout, db, error))
        g_clear_pointer(&source, pair_table_free);
    return source;
}

PairTable *pair_table_open(Entity *owners, Entity *members, const Section *section, Db *db,
                           GError **error)
{
    return pair_table_new(owners, members, section, section, db, error);
}

PairTable *pair_table_reopen(const PairTable *source, const Section *section, Db *db,
                             GError **error)
{
    return pair_table_new(source->owners, source->members, source->section, section, db, error);
}

void pair_table_free(PairTable *source)
{
    if (!source)
        return;
    /* One that could not be bound leaves the place to the next. */
    Entity *ends[] = {source->owners, source->members};
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++)
        if (ends[i]->model_table == source)
            ends[i]->model = NULL;
    table_free(source->table);
    g_free(source->live);
    g_free(source->state);
    g_free(source);
}

bool pair_table_require_where(const PairTable *source, Db *db, GError **error)
{
    const GPtrArray *columns = source->table->columns;
    for (size_t i = 0; !source->section->where && i < columns->len; i++) {
        const Column *column = columns->pdata[i];
        if (column != source->owner && column != source->member && column_looks_like_status(column))
            return fail(error, ERROR_CONFIG,
                        "%s: column `%s` of `%s` looks like a status or a soft delete. Set `where` "
                        "to the rows that are live, or `where = TRUE` if all are",
                        source->section->title, column->name, source->table->name);
    }
    return source->section->where ||
           table_require_all_columns(source->table, db, "a status or a soft delete could go unseen",
                                     error);
}

bool pair_table_looks_beyond_rows(const PairTable *source)
{
    return source->state &&
           g_regex_match_simple(
               "(?:EXISTS \\(SELECT 1 FROM DUAL "
               "WHERE|'(?:[^'\\\\]|\\\\.)*'|\"(?:[^\"\\\\]|\\\\.)*\")(*SKIP)(*FAIL)|@"
               "|\\b(?:SELECT|(?:CURRENT|UTC)_(?:DATE|TIME|TIMESTAMP)|LOCALTIME|LOCALTIMESTAMP)\\b"
               "|\\b(?!(?:AND|OR|XOR|NOT|IN|BETWEEN|LIKE|CASE|WHEN|THEN|ELSE|IF|IFNULL|ISNULL|"
               "NULLIF|"
               "COALESCE|CAST|LOWER|UPPER|TRIM|LENGTH|FIND_IN_SET|JSON_\\w+)\\b)\\w+`?\\s*\\(",
               source->state, G_REGEX_CASELESS | G_REGEX_DOTALL | G_REGEX_RAW, 0);
}

bool pair_table_is_unique(const PairTable *source)
{
    for (size_t i = 0; i < source->table->indexes->len; i++) {
        const Index *index = source->table->indexes->pdata[i];
        size_t ends = (size_t)g_ptr_array_find(index->columns, source->owner, NULL) +
                      (size_t)g_ptr_array_find(index->columns, source->member, NULL);
        if (index->unique && index->whole && index->columns->len == ends)
            return true;
    }
    return false;
}

bool pair_table_is_covered(const PairTable *source, const Index *index)
{
    for (size_t i = 0; index && !index->primary && i < source->table->columns->len; i++) {
        Column *column = source->table->columns->pdata[i];
        bool needed = column == source->owner || column == source->member ||
                      sql_mentions(source->state, column->name);
        /* InnoDB's other indexes end with the primary key. */
        const Index *key = source->table->row_locks ? source->table->identity : NULL;
        if (needed && !g_ptr_array_find(index->columns, column, NULL) &&
            !(key && key->primary && g_ptr_array_find(key->columns, column, NULL)))
            return false;
    }
    return index != NULL;
}

bool id_resembles_integer(Bytes text)
{
    g_autofree char *number = g_strstrip(g_strndup(text.data, text.length));
    char *end;
    double value = g_ascii_strtod(number, &end);
    return end > number && !*end && !number[strspn(number, "0123456789+-.eE")] &&
           value == floor(value);
}

static bool check_stranger(const PairTable *source, IdKind kind, const Field *field, GError **error)
{
    Id id;
    if (!field->text.data || id_from_bytes(kind, field->text, &id) ||
        (kind == ID_INTEGER && !id_resembles_integer(field->text)))
        return true;
    g_autofree char *shown =
        id_display(kind == ID_BINARY ? ID_BINARY : ID_TEXT, (Id){.text = field->text});
    return fail(
        error, ERROR_MISFIT,
        "%s: mutuald cannot use the id \"%s\" in `%s`: ids must be %s. Correct such rows, or "
        "leave them out with `where`",
        source->section->title, text_excerpt_of(shown).text, source->table->name,
        kind == ID_INTEGER ? "plain whole numbers of at most 64 bits"
        : kind == ID_TEXT  ? "valid text of at most " G_STRINGIFY(ID_MAX_LENGTH) " bytes"
                           : "at most " G_STRINGIFY(ID_MAX_LENGTH) " bytes");
}

bool pair_table_check_strangers(const PairTable *source, const Field *ends, unsigned state,
                                GError **error)
{
    return !(state & (ROW_LIVE | ROW_VETO)) ||
           (check_stranger(source, source->owners->kind, &ends[0], error) &&
            (!source->member || check_stranger(source, source->members->kind, &ends[1], error)));
}

static bool integer_fits(const Column *column, Id id)
{
    if (id.negative)
        return !column->is_unsigned && ~id.value <= column->greatest;
    return id.value <= column->greatest;
}

bool column_append_id(GString *sql, const Column *column, Id id)
{
    if (column->type == COLUMN_INTEGER) {
        if ((id.text.data && !id_from_bytes(ID_INTEGER, id.text, &id)) || !integer_fits(column, id))
            return false;
        id_append(sql, id);
    } else if (!id.text.data) {
        g_string_append_c(sql, '\'');
        id_append(sql, id);
        g_string_append_c(sql, '\'');
    } else if (column->type == COLUMN_BINARY) {
        bool padded = id.text.length < column->length && g_str_equal(column->data_type, "binary");
        if (id.text.length > column->length || padded)
            return false;
        sql_append_binary(sql, id.text);
    } else {
        /* Even strict mode would clip trailing spaces in silence. */
        if (column->length && id.text.length > column->length &&
            (uint64_t)g_utf8_strlen(id.text.data, (gssize)id.text.length) > column->length)
            return false;
        sql_append_text(sql, id.text);
    }
    return true;
}

bool column_append_comparand(GString *sql, const Column *column, Id id)
{
    size_t start = sql->len;
    if (!column_append_id(sql, column, id))
        return false;
    if (column->charset && !g_str_equal(column->charset, "utf8mb4") &&
        !g_str_is_ascii(sql->str + start)) {
        g_string_insert(sql, (gssize)start, "CONVERT(");
        g_string_append_printf(sql, " USING %s) COLLATE %s", column->charset, column->collation);
    }
    return true;
}
