#include "target/sql/edit.h"

#include "store/mysql/sql.h"

/* Sized to hold locks for a few milliseconds. */
enum { EDITS_A_TRANSACTION = 100 };

/* A scan tries each of the rows' conditions on each row of their pairs. */
enum { MOST_ROWS_A_STATEMENT = 1000 };

/* The rows that one statement changes. */
typedef struct {
    const char *assignments, *condition;
    GString *keys; /* the rows, unless `condition` picks them */
    GArray *pairs; /* theirs, where the table has no key */
    GPtrArray
        *cases; /* of GString: assignments that differ by row; `assignments` then names them */
    size_t rows;
} Group;

struct Edit {
    const RowTarget *rows;
    const Db *db;
    const Entry *entry; /* the one being planned */
    Bytes image;
    GString *locking, *sql; /* all is locked before anything is changed */
    GArray *groups;
    bool planned;
};

Bytes edit_locked_image(const Edit *edit)
{
    return edit->image;
}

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
        /* Without CONCAT, MariaDB would give a UUID's or an address's bytes, not its text. */
        g_string_append_printf(sql, "CAST(CONCAT(%s) AS BINARY) <=> ", column->quoted);
        sql_append_binary(sql, value);
    } else {
        g_string_append_printf(sql, "%s <=> ", column->quoted);
        edit_append_value(sql, column, value);
    }
}

/* Appends what the server finds the row by: its key or, where there is none, its pair. */
static void append_row_address(GString *sql, const RowTarget *rows, const Row *row)
{
    const PairTable *source = rows->target.source;
    size_t start = sql->len;
    Bytes values = row->values;
    for (unsigned place = 0; place < rows->columns->len; place++) {
        const Column *column = rows->columns->pdata[place];
        Bytes value = unpack_bytes(&values);
        if (rows->key->len ? table_key_has(source->table, column)
                           : column == source->owner || column == source->member) {
            sql_separate(sql, start, " AND ");
            append_equality(sql, column, value, column->type == COLUMN_TIMESTAMP);
        }
    }
}

/* The row's address, and all else that its image holds. */
static void append_whole_row(GString *sql, const RowTarget *rows, const Row *row)
{
    const PairTable *source = rows->target.source;
    append_row_address(sql, rows, row);
    Bytes values = row->values;
    for (unsigned place = 0; place < rows->columns->len; place++)
        append_equality(g_string_append(sql, " AND "), rows->columns->pdata[place],
                        unpack_bytes(&values), true);
    if (source->state)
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
        (rows->key->len ? append_row_address : append_whole_row)(keys, rows, row);
}

static char *keys_condition(const GString *keys, const RowTarget *rows)
{
    const Column *key = single_key(rows);
    return key ? g_strdup_printf("%s IN (%s)", key->quoted, keys->str) : g_strdup(keys->str);
}

/* Only the many-table form takes FORCE INDEX, and only the other takes a LIMIT. MySQL may scan a
 * small table in spite of FORCE INDEX, and wait for rows that are not ours; it keeps to a hint. */
static void append_delete(Edit *edit, const Index *index)
{
    const PairTable *source = edit->rows->target.source;
    g_autofree char *name = sql_name(source->table->name);
    if (index && db_is_mariadb(edit->db))
        g_string_append_printf(edit->sql, "DELETE %s FROM %s FORCE INDEX (%s)",
                               source->table->quoted, source->table->quoted, index->quoted);
    else if (index)
        g_string_append_printf(edit->sql, "DELETE /*+ INDEX(%s %s) */ FROM %s", name, index->quoted,
                               source->table->quoted);
    else
        g_string_append_printf(edit->sql, "DELETE FROM %s", source->table->quoted);
}

static void append_statement(Edit *edit, const char *assignments, const Index *index,
                             const char *condition, const char *ending)
{
    const PairTable *source = edit->rows->target.source;
    const Locks *locks = edit->rows->locks;
    if (locks && locks->for_edit) {
        g_string_append_printf(edit->locking, "SELECT SUM(%s) FROM ", locks->for_edit);
        lookup_append_table(edit->locking, source, index);
        g_string_append_printf(edit->locking, " WHERE %s;", condition);
    }
    if (assignments) {
        lookup_append_table(g_string_append(edit->sql, "UPDATE "), source, index);
        g_string_append_printf(edit->sql, " SET %s", assignments);
    } else {
        append_delete(edit, index);
    }
    g_string_append_printf(edit->sql, " WHERE %s%s;", condition, ending);
}

static void string_free(void *string)
{
    g_string_free(string, TRUE);
}

/* The group that the entry's next row joins. */
static Group *edit_group(Edit *edit, const char *assignments, const char *condition)
{
    Group *group = NULL;
    for (size_t i = 0; !group && i < edit->groups->len; i++) {
        Group *each = &g_array_index(edit->groups, Group, i);
        if (g_strcmp0(each->assignments, assignments) == 0 && each->condition == condition &&
            (condition || each->rows < MOST_ROWS_A_STATEMENT))
            group = each;
    }
    if (!group) {
        Group fresh = {g_strdup(assignments),
                       condition,
                       g_string_new(NULL),
                       pairs_new(),
                       g_ptr_array_new_with_free_func(string_free),
                       0};
        g_array_append_val(edit->groups, fresh);
        group = &g_array_index(edit->groups, Group, edit->groups->len - 1);
    }
    pairs_add(group->pairs, edit->entry->pair);
    if (edit->rows->target.shape == SHAPE_UNORDERED)
        pairs_add(group->pairs, pair_reversed(edit->entry->pair));
    group->rows++;
    edit->planned = true;
    return group;
}

static void group_clear(void *data)
{
    Group *group = data;
    g_free((char *)group->assignments);
    g_string_free(group->keys, TRUE);
    g_array_unref(group->pairs);
    g_ptr_array_unref(group->cases);
}

static bool takes_scans(const RowTarget *rows)
{
    return !rows->key->len && !rows->target.source->pair_index;
}

/* Only a LIMIT tells identical rows apart. */
static bool row_has_twin(const Edit *edit, const Row *row)
{
    unsigned alike = 0;
    Bytes image = edit->image;
    for (Row other; image_next(&image, &other);)
        alike += other.state == row->state && bytes_equal(other.values, row->values);
    return alike > 1;
}

void edit_row(Edit *edit, const Row *row, const char *assignments)
{
    if (edit->rows->key->len || (takes_scans(edit->rows) && !row_has_twin(edit, row))) {
        keys_add(edit_group(edit, assignments, NULL)->keys, edit->rows, row);
        return;
    }
    g_autoptr(GString) condition = g_string_new(NULL);
    append_whole_row(condition, edit->rows, row);
    append_statement(edit, assignments, NULL, condition->str, " LIMIT 1");
    edit->planned = true;
}

void edit_delete_if(Edit *edit, const Row *row, const char *condition)
{
    const PairTable *source = edit->rows->target.source;
    g_autoptr(GString) sql = g_string_new(NULL);
    append_whole_row(sql, edit->rows, row);
    g_string_append_printf(sql, " AND %s", condition);
    append_statement(edit, NULL,
                     edit->rows->key->len ? source->table->identity : source->pair_index, sql->str,
                     "");
    edit->planned = true;
}

void edit_rows_in_state(Edit *edit, unsigned state, const char *condition, const char *assignments)
{
    /* A text column may take another user's id for this one's. */
    const PairTable *source = edit->rows->target.source;
    bool by_row = edit->rows->key->len || !source->compares_alike;
    Bytes image = edit->image;
    for (Row row; image_next(&image, &row);) {
        if ((row.state & state) && by_row)
            edit_row(edit, &row, assignments);
        else if (row.state & state)
            edit_group(edit, assignments, condition);
    }
}

/* The columns in which the row must change, and those that would change by themselves. */
static GPtrArray *columns_to_write(const RowTarget *rows, Bytes now, Bytes wanted)
{
    GPtrArray *columns = g_ptr_array_new();
    for (size_t i = 0; i < rows->columns->len; i++) {
        Column *column = rows->columns->pdata[i];
        if (!bytes_equal(unpack_bytes(&now), unpack_bytes(&wanted)) || column->self_updating)
            g_ptr_array_add(columns, column);
    }
    return columns;
}

/* Rows that change in the same columns share a statement. Its CASEs have no ELSE, which would take
 * the old value through the type of the new ones. */
static void edit_by_cases(Edit *edit, const Row *row, const GPtrArray *columns, Bytes wanted)
{
    const RowTarget *rows = edit->rows;
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < columns->len; i++)
        g_string_append(names, ((const Column *)columns->pdata[i])->quoted);
    Group *group = edit_group(edit, names->str, NULL);
    sql_separate(group->keys, 0, " OR ");
    append_whole_row(group->keys, rows, row);
    for (size_t i = 0; i < columns->len; i++) {
        const Column *column = columns->pdata[i];
        if (i == group->cases->len)
            g_ptr_array_add(group->cases, g_string_append(g_string_new(column->quoted), " = CASE"));
        GString *cases = g_string_append(group->cases->pdata[i], " WHEN ");
        append_row_address(cases, rows, row);
        edit_append_value(g_string_append(cases, " THEN "), column,
                          row_value(rows, wanted, column));
    }
}

void edit_rewrite(Edit *edit, const Row *row, Bytes wanted, bool only_row)
{
    const RowTarget *rows = edit->rows;
    g_autoptr(GPtrArray) columns = columns_to_write(rows, row->values, wanted);
    if (columns->len == 0)
        return;
    if (only_row && !row_has_twin(edit, row) && (!rows->whole || takes_scans(rows))) {
        edit_by_cases(edit, row, columns, wanted);
        return;
    }
    g_autoptr(GString) assignments = g_string_new(NULL);
    for (size_t i = 0; i < columns->len; i++) {
        const Column *column = columns->pdata[i];
        g_string_append_printf(assignments, "%s%s = ", i ? ", " : "", column->quoted);
        edit_append_value(assignments, column, row_value(rows, wanted, column));
    }
    edit_row(edit, row, g_string_append(assignments, rows->whole ? "" : rows->keep_times)->str);
}

static void edit_append_group(Edit *edit, Group *group)
{
    const RowTarget *rows = edit->rows;
    const PairTable *source = rows->target.source;
    g_autoptr(GString) cases = g_string_new(NULL);
    for (size_t i = 0; i < group->cases->len; i++)
        g_string_append_printf(cases, "%s%s END", i ? ", " : "",
                               ((GString *)group->cases->pdata[i])->str);
    const char *assignments = cases->len
                                  ? g_string_append(cases, rows->whole ? "" : rows->keep_times)->str
                                  : group->assignments;
    g_autofree char *picks = group->condition ? g_strdup(group->condition)
                             : cases->len     ? g_strdup(group->keys->str)
                                              : keys_condition(group->keys, rows);
    if (rows->key->len) {
        append_statement(edit, assignments, source->table->identity, picks, "");
        return;
    }
    pairs_sort_unique(group->pairs);
    g_autoptr(GString) condition = g_string_new("(");
    lookup_append_pairs(condition, source, rows->target.schema->ids,
                        (Pair *)(void *)group->pairs->data, group->pairs->len);
    g_string_append_printf(condition, ") AND (%s)", picks);
    append_statement(edit, assignments, source->pair_index, condition->str, "");
}

/* Through the pair's index where there is one: that is the order in which the application locks. */
static bool rows_lock(const RowTarget *rows, Connections *connections, const Batch *batch,
                      Found *found, GError **error)
{
    const PairTable *source = rows->target.source;
    Lookup lookup = {.kind = LOOKUP_PAIRS, .lock = LOCK_UPDATE, .columns = rows->select};
    if (source->pair_index || !rows->key->len) {
        g_autoptr(GArray) pairs = rows_pairs(rows, batch);
        return lookup_rows(source, connections, &lookup, pairs, found, error);
    }
    g_autoptr(GString) keys = g_string_new(NULL);
    for (size_t i = 0; i < batch->count; i++) {
        Bytes image = batch->entries[i]->image;
        for (Row row; image_next(&image, &row);)
            keys_add(keys, rows, &row);
    }
    g_autofree char *condition = keys_condition(keys, rows);
    return !keys->len || lookup_where(source, connections, &lookup, source->table->identity,
                                      condition, found, error);
}

static bool edit_transaction(const RowTarget *rows, Connections *connections, const Batch *batch,
                             EditPlan plan, GError **error)
{
    g_autoptr(Found) found = found_new();
    if (!db_execute(connections->db, "BEGIN", NULL, error))
        return false;
    if (!rows_lock(rows, connections, batch, found, error)) {
        db_execute(connections->db, "ROLLBACK", NULL, NULL);
        return false;
    }
    Bytes *images = g_new0(Bytes, batch->count);
    rows_collect_images(rows, batch, found, images);

    g_autoptr(GString) locking = g_string_new(NULL);
    g_autoptr(GString) sql = g_string_new(NULL);
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(Group));
    g_array_set_clear_func(groups, group_clear);
    Edit edit = {
        .rows = rows, .db = connections->db, .locking = locking, .sql = sql, .groups = groups};
    bool *planned = g_new0(bool, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        /* A row that differs from the journal's copy could not be brought back as it is. */
        edit.planned = false;
        edit.entry = batch->entries[i];
        edit.image = images[i];
        if (edit.entry->slack > 0 || bytes_equal(images[i], edit.entry->image))
            plan(&edit, rows, batch->entries[i]);
        planned[i] = edit.planned;
    }
    for (size_t i = 0; i < groups->len; i++)
        edit_append_group(&edit, &g_array_index(groups, Group, i));
    g_string_append(g_string_prepend(sql, locking->str), writes_ending(rows));
    bool ok = writes_send(rows, connections->db, sql->str, takes_scans(rows), NULL, error);
    for (size_t i = 0; ok && i < batch->count; i++)
        batch->entries[i]->made = planned[i];
    g_free(images);
    g_free(planned);
    return ok;
}

typedef struct {
    const RowTarget *rows;
    EditPlan plan;
} Editing;

/* One transaction, with at least one entry. */
static bool edit_step(const void *data, Connections *connections, Batch *rest, GError **error)
{
    const Editing *editing = data;
    const RowTarget *rows = editing->rows;
    bool scans = takes_scans(rows);
    bool may_wait = !scans && !(rows->locks && rows->locks->complete);
    size_t most =
        writes_most_pairs(rows, connections, may_wait, scans ? SIZE_MAX : EDITS_A_TRANSACTION);
    size_t count = 0;
    for (size_t size = 0; size < most && count < rest->count; count++)
        size += MAX(entry_size(rest->entries[count]), 1);
    rest->count = count;
    return edit_transaction(rows, connections, rest, editing->plan, error);
}

bool edit_entries(const RowTarget *rows, Connections *connections, const Batch *all, Choice choice,
                  EditPlan plan, GError **error)
{
    return writes_perform(rows, connections, all, choice, edit_step, &(Editing){rows, plan}, error);
}
