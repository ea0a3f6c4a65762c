#include "target/edit.h"

#include "store/sql.h"

/* Sized to hold locks for a few milliseconds. */
enum { EDITS_A_TRANSACTION = 100, ROWS_AN_INSERT = 1000, INSERTS_A_ROUND_TRIP = 100 };

/* The rows that get the same treatment. */
typedef struct {
    const char *assignments, *condition;
    GString *keys; /* where the table has a key */
    GArray *pairs; /* where it has none */
} Group;

struct Edit {
    const RowTarget *rows;
    GString *sql;
    GArray *groups;
    const Column *value_column;
    GString *value_cases, *value_rows;
    bool planned;
};

void edit_append_value(GString *sql, const Column *column, Bytes value)
{
    bool is_bytes = column->charset || column->type == COLUMN_BINARY ||
                    g_str_equal(column->data_type, "bit") ||
                    !g_utf8_validate_len(value.data ? value.data : "", value.length, NULL);
    g_autofree char *text = g_strndup(value.data, value.length);
    bool is_number = text && *text && strspn(text, "-0123456789.") == value.length;
    if (is_number && column->type == COLUMN_INTEGER)
        g_string_append(sql, text);
    else if (is_number && column->type == COLUMN_TIMESTAMP && g_ascii_strtod(text, NULL) == 0)
        g_string_append(sql, "'0000-00-00 00:00:00'");
    else if (is_number && column->type == COLUMN_TIMESTAMP)
        g_string_append_printf(sql, "FROM_UNIXTIME(%s)", text);
    else if (value.data && column->charset) {
        g_string_append(sql, "CONVERT(");
        sql_append_binary(sql, value);
        g_string_append_printf(sql, " USING %s) COLLATE %s", column->charset, column->collation);
    } else if (is_bytes)
        sql_append_binary(sql, value);
    else
        sql_append_text(sql, value);
}

static void append_equality(GString *sql, const Column *column, Bytes value, bool exact)
{
    if (column->type == COLUMN_TIMESTAMP && exact) {
        g_string_append_printf(sql, "UNIX_TIMESTAMP(%s) <=> ", column->quoted);
        sql_append_text(sql, value);
    } else if (column->type != COLUMN_INTEGER && column->type != COLUMN_FLOAT && exact) {
        g_string_append_printf(sql, "CAST(%s AS BINARY) <=> ", column->quoted);
        sql_append_binary(sql, value);
    } else {
        g_string_append_printf(sql, "%s <=> ", column->quoted);
        edit_append_value(sql, column, value);
    }
}

/* By its key or, where there is none, by everything that it holds. */
static void append_row_condition(GString *sql, const RowTarget *rows, const Row *row)
{
    const Source *source = rows->target.source;
    size_t start = sql->len;
    Bytes values = row->values;
    for (unsigned place = 0; place < rows->columns->len; place++) {
        const Column *column = rows->columns->pdata[place];
        Bytes value = unpack_bytes(&values);
        bool indexed = rows->key->len
                           ? g_ptr_array_find(source->table->identity->columns, column, NULL)
                           : column == source->owner || column == source->member;
        if (indexed) {
            sql_separate(sql, start, " AND ");
            append_equality(sql, column, value, column->type == COLUMN_TIMESTAMP);
        }
        if (!rows->key->len && (!indexed || column->charset)) {
            sql_separate(sql, start, " AND ");
            append_equality(sql, column, value, true);
        }
    }
    if (!rows->key->len && source->state)
        g_string_append_printf(sql, " AND %s = %u", source->state, row->state);
}

static const Column *single_key(const RowTarget *rows)
{
    const Column *key =
        rows->key->len == 1 ? rows->columns->pdata[g_array_index(rows->key, unsigned, 0)] : NULL;
    return key && key->type <= COLUMN_BINARY ? key : NULL;
}

/* Adds a row to a list that keys_condition turns into a condition. */
static void keys_add(GString *keys, const RowTarget *rows, const Row *row)
{
    const Column *key = single_key(rows);
    sql_separate(keys, 0, key ? "," : " OR ");
    if (key)
        edit_append_value(keys, key, row_value(rows, row->values, key));
    else
        append_row_condition(keys, rows, row);
}

static char *keys_condition(const GString *keys, const RowTarget *rows)
{
    const Column *key = single_key(rows);
    return key ? g_strdup_printf("%s IN (%s)", key->quoted, keys->str) : g_strdup(keys->str);
}

static void append_statement(Edit *edit, const char *assignments, const Index *index,
                             const char *condition, const char *ending)
{
    const Source *source = edit->rows->target.source;
    /* Only the many-table form of DELETE takes an index, and only the other takes a LIMIT. */
    if (assignments)
        g_string_append(edit->sql, "UPDATE ");
    else
        g_string_append_printf(edit->sql, "DELETE %s FROM ", index ? source->table->quoted : "");
    lookup_append_table(edit->sql, source, index);
    if (assignments)
        g_string_append_printf(edit->sql, " SET %s", assignments);
    g_string_append_printf(edit->sql, " WHERE %s%s;", condition, ending);
}

static Group *edit_group(Edit *edit, const char *assignments, const char *condition)
{
    edit->planned = true;
    for (size_t i = 0; i < edit->groups->len; i++) {
        Group *group = &g_array_index(edit->groups, Group, i);
        if (g_strcmp0(group->assignments, assignments) == 0 && group->condition == condition)
            return group;
    }
    Group group = {g_strdup(assignments), condition, g_string_new(NULL), pairs_new()};
    g_array_append_val(edit->groups, group);
    return &g_array_index(edit->groups, Group, edit->groups->len - 1);
}

static void group_clear(void *data)
{
    Group *group = data;
    g_free((char *)group->assignments);
    g_string_free(group->keys, TRUE);
    g_array_unref(group->pairs);
}

void edit_row(Edit *edit, const Row *row, const char *assignments)
{
    if (edit->rows->key->len) {
        keys_add(edit_group(edit, assignments, NULL)->keys, edit->rows, row);
        return;
    }
    g_autoptr(GString) condition = g_string_new(NULL);
    append_row_condition(condition, edit->rows, row);
    append_statement(edit, assignments, NULL, condition->str, " LIMIT 1");
    edit->planned = true;
}

void edit_rows_in_state(Edit *edit, const Entry *entry, unsigned state, const char *condition,
                        const char *assignments)
{
    Bytes image = entry->image;
    for (Row row; image_next(&image, &row);) {
        if (!(row.state & state))
            continue;
        if (edit->rows->key->len) {
            edit_row(edit, &row, assignments);
            continue;
        }
        GArray *pairs = edit_group(edit, assignments, condition)->pairs;
        pairs_add(pairs, entry->pair);
        if (edit->rows->target.shape == SHAPE_UNORDERED)
            pairs_add(pairs, pair_reversed(entry->pair));
    }
}

void edit_value(Edit *edit, const Row *row, const Column *column, const char *value)
{
    g_autoptr(GString) condition = g_string_new(NULL);
    append_row_condition(condition, edit->rows, row);
    g_string_append(condition, " AND ");
    append_equality(condition, column, row_value(edit->rows, row->values, column), false);
    g_string_append_printf(edit->value_cases, " WHEN %s THEN %s", condition->str, value);
    sql_separate(edit->value_rows, 0, " OR ");
    g_string_append(edit->value_rows, condition->str);
    edit->value_column = column;
    edit->planned = true;
}

static void edit_finish(Edit *edit)
{
    const RowTarget *rows = edit->rows;
    const Source *source = rows->target.source;
    for (size_t i = 0; i < edit->groups->len; i++) {
        Group *group = &g_array_index(edit->groups, Group, i);
        if (group->keys->len) {
            g_autofree char *condition = keys_condition(group->keys, rows);
            append_statement(edit, group->assignments, source->table->identity, condition, "");
            continue;
        }
        pairs_sort_unique(group->pairs);
        g_autoptr(GString) condition = g_string_new("(");
        lookup_append_pairs(condition, source, rows->target.site->ids,
                            (Pair *)(void *)group->pairs->data, group->pairs->len);
        g_string_append_printf(condition, ") AND %s", group->condition);
        append_statement(edit, group->assignments, source->pair_index, condition->str, "");
    }
    if (edit->value_column) {
        const char *name = edit->value_column->quoted;
        g_autofree char *assignments = g_strdup_printf(
            "%s = CASE%s ELSE %s END%s", name, edit->value_cases->str, name, rows->keep_times);
        append_statement(edit, assignments,
                         rows->key->len ? source->table->identity : source->pair_index,
                         edit->value_rows->str, "");
    }
    g_string_append(edit->sql, "COMMIT");
}

/* Through the pair's index where there is one: that is the order in which the application locks. */
static bool rows_lock(const RowTarget *rows, Worker *worker, const Batch *batch, Found *found,
                      GError **error)
{
    const Source *source = rows->target.source;
    Lookup lookup = {.kind = LOOKUP_PAIRS, .lock = LOCK_UPDATE, .columns = rows->select};
    if (source->pair_index || !rows->key->len) {
        g_autoptr(GArray) pairs = rows_pairs(rows, batch);
        return lookup_rows(source, worker, &lookup, pairs, found, error);
    }
    g_autoptr(GString) keys = g_string_new(NULL);
    for (size_t i = 0; i < batch->count; i++) {
        Bytes image = batch->entries[i]->image;
        for (Row row; image_next(&image, &row);)
            keys_add(keys, rows, &row);
    }
    g_autofree char *condition = keys_condition(keys, rows);
    return !keys->len ||
           lookup_where(source, worker, &lookup, source->table->identity, condition, found, error);
}

static bool edit_transaction(const RowTarget *rows, Worker *worker, const Batch *batch,
                             EditPlan plan, GError **error)
{
    g_autoptr(Found) found = found_new();
    if (!db_execute(worker->db, "BEGIN", NULL, error))
        return false;
    if (!rows_lock(rows, worker, batch, found, error)) {
        db_execute(worker->db, "ROLLBACK", NULL, NULL);
        return false;
    }
    g_autofree Bytes *images = g_new0(Bytes, batch->count);
    rows_collect_images(rows, batch, found, images);

    g_autoptr(GString) sql = g_string_new(NULL);
    g_autoptr(GString) cases = g_string_new(NULL);
    g_autoptr(GString) value_rows = g_string_new(NULL);
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(Group));
    g_array_set_clear_func(groups, group_clear);
    Edit edit = {
        .rows = rows, .sql = sql, .groups = groups, .value_cases = cases, .value_rows = value_rows};
    g_autofree bool *planned = g_new0(bool, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        /* A row that differs from the journal's copy could not be brought back as it is. */
        edit.planned = false;
        if (bytes_equal(images[i], batch->entries[i]->image))
            plan(&edit, rows, batch->entries[i]);
        planned[i] = edit.planned;
    }
    edit_finish(&edit);
    if (!db_execute(worker->db, sql->str, NULL, error))
        return false;
    for (size_t i = 0; i < batch->count; i++)
        batch->entries[i]->made = planned[i];
    return true;
}

/* The caller frees `entries`. */
static Batch batch_choose(const Batch *batch, Choice choice, const RowTarget *rows)
{
    Batch chosen = {g_new(Entry *, batch->count + 1), 0, batch->storage};
    for (size_t i = 0; i < batch->count; i++)
        if (entry_is_due(batch->entries[i]) && (!choice || choice(rows, batch->entries[i])))
            chosen.entries[chosen.count++] = batch->entries[i];
    return chosen;
}

bool edit_entries(const RowTarget *rows, Worker *worker, const Batch *all, Choice choice,
                  EditPlan plan, GError **error)
{
    Batch batch = batch_choose(all, choice, rows);
    bool scans = !rows->key->len && !rows->target.source->pair_index;
    size_t step = scans ? batch.count : EDITS_A_TRANSACTION;
    bool ok = true;
    for (size_t first = 0; ok && first < batch.count; first += step) {
        Batch part = batch_part(&batch, first, step);
        ok = edit_transaction(rows, worker, &part, plan, error);
    }
    g_free(batch.entries);
    return ok;
}

/* A foreign key's check would wait for the parent row while we hold the new one. */
static size_t append_parent_locks(GString *sql, const RowTarget *rows, Db *db, const Entry *entry)
{
    const Source *source = rows->target.source;
    const GPtrArray *parents = source->table->parents;
    size_t statements = 0;
    for (size_t i = 0; parents && i < parents->len; i++) {
        const Reference *parent = parents->pdata[i];
        const Column *column = table_column(source->table, parent->column, NULL);
        if (column != source->owner && column != source->member)
            continue;
        g_autofree char *name = sql_name(parent->other_column);
        g_string_append_printf(sql, "%sSELECT 1 FROM %s WHERE %s IN (NULL",
                               statements ? "" : "BEGIN;", parent->quoted, name);
        const User ends[] = {entry->pair.owner, entry->pair.member};
        for (size_t end = 0; end < G_N_ELEMENTS(ends); end++) {
            g_string_append_c(sql, ',');
            if (!column_append_comparand(sql, column, ids_get(rows->target.site->ids, ends[end])))
                g_string_append(sql, "NULL");
        }
        g_string_append_printf(sql, ")%s;", db_share_lock(db));
        statements += statements ? 1 : 2;
    }
    return statements;
}

/* MySQL cannot be told not to wait, so a second row could wait on the application's gap lock while
 * the application waits on our first. And without transactions, a failed statement leaves a part.
 */
static bool insert_singly(RowTarget *rows, Db *db, const Batch *batch, const char *head,
                          InsertPlan plan, GError **error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    g_autoptr(GString) values = g_string_new(NULL);
    g_autofree size_t *last_statement = g_new0(size_t, batch->count);
    size_t statements = 0;
    for (size_t i = 0; i < batch->count; i++) {
        plan(g_string_truncate(values, 0), rows, batch->entries[i]);
        if (batch->entries[i]->problem)
            continue;
        size_t locks = append_parent_locks(sql, rows, db, batch->entries[i]);
        g_string_append_printf(sql, "%s%s;%s", head, values->str, locks ? "COMMIT;" : "");
        last_statement[i] = statements += locks + 1 + (locks > 0);
    }
    g_autoptr(GArray) done = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    bool ok = statements == 0 || db_execute(db, sql->str, done, error);
    for (size_t i = 0; i < batch->count; i++)
        batch->entries[i]->made = last_statement[i] > 0 && last_statement[i] <= done->len;
    return ok;
}

static bool insert_together(RowTarget *rows, Db *db, const Batch *batch, const char *head,
                            InsertPlan plan, GError **error)
{
    g_autoptr(GString) sql = g_string_new(head);
    size_t start = sql->len;
    for (size_t i = 0; i < batch->count; i++) {
        size_t before = sql->len;
        sql_separate(sql, start, ",");
        plan(sql, rows, batch->entries[i]);
        if (batch->entries[i]->problem)
            g_string_truncate(sql, before);
    }
    if (sql->len > start && !db_execute(db, sql->str, NULL, error))
        return false;
    for (size_t i = 0; i < batch->count; i++)
        batch->entries[i]->made = !batch->entries[i]->problem;
    return true;
}

bool edit_insert(RowTarget *rows, Worker *worker, const Batch *all, Choice choice,
                 const char *columns, InsertPlan plan, GError **error)
{
    Batch batch = batch_choose(all, choice, rows);
    const Table *table = rows->target.source->table;
    g_autofree char *head = g_strdup_printf("INSERT INTO %s (%s) VALUES ", table->quoted, columns);
    bool together = db_is_mariadb(worker->db) && table->row_locks;
    size_t step = together ? ROWS_AN_INSERT : INSERTS_A_ROUND_TRIP;
    bool ok = true;
    for (size_t first = 0; ok && first < batch.count; first += step) {
        Batch part = batch_part(&batch, first, step);
        ok = (together ? insert_together : insert_singly)(rows, worker->db, &part, head, plan,
                                                          error);
    }
    g_free(batch.entries);
    return ok;
}
