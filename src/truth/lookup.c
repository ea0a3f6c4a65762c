#include "truth/lookup.h"

#include "store/mysql/sql.h"
#include "truth/spellings.h"

/* The server tests each row against the whole condition, so long ones cost more than they save. */
enum {
    PAIRS_AN_OR = 100,
    LEAST_PAIRS_TO_JOIN = 8,
    ITEMS_A_LIST = 500,
    MOST_PAIRS_BEFORE_STREAM = 2000,
    MOST_PAIRS_IN_SCAN = 20000
};

Found *found_new(void)
{
    Found *found = g_new(Found, 1);
    *found = (Found){.rows = g_array_new(FALSE, FALSE, sizeof(Row)),
                     .storage = g_string_chunk_new(16384)};
    return found;
}

void found_free(Found *found)
{
    g_array_unref(found->rows);
    g_string_chunk_free(found->storage);
    g_free(found);
}

void lookup_append_table(GString *sql, const PairTable *source, const Index *index)
{
    g_string_append(sql, source->table->quoted);
    if (index)
        g_string_append_printf(sql, " FORCE INDEX (%s)", index->quoted);
}

/* Every spelling, since this column may compare more strictly than the follow table's. */
static void append_spellings(GString *sql, size_t start, const Column *column, Ids *ids, User user)
{
    for (; user != NO_USER; user = ids_next_spelling(ids, user)) {
        size_t before = sql->len;
        sql_separate(sql, start, ",");
        if (!column_append_comparand(sql, column, ids_get(ids, user)))
            g_string_truncate(sql, before);
    }
}

/* Appends "column IN (...)" for one end of the pairs; false, with debris, if no id fits. */
static bool append_list(GString *sql, const Column *column, Ids *ids, const Pair *pairs,
                        size_t count, bool members)
{
    g_string_append(sql, column->quoted);
    g_string_append(sql, " IN (");
    size_t start = sql->len;
    for (size_t i = 0; i < count; i++)
        if (members || i == 0 || pairs[i].owner != pairs[i - 1].owner)
            append_spellings(sql, start, column, ids, members ? pairs[i].member : pairs[i].owner);
    bool any = sql->len > start;
    g_string_append_c(sql, ')');
    return any;
}

void lookup_append_users(GString *sql, const Column *column, Ids *ids, const Pair *pairs,
                         size_t count)
{
    size_t start = sql->len;
    if (!append_list(sql, column, ids, pairs, count, false))
        g_string_append(g_string_truncate(sql, start), "FALSE");
}

static void append_groups(GString *sql, const PairTable *source, Ids *ids, const Pair *pairs,
                          size_t count)
{
    size_t start = sql->len;
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && pairs[end].owner == pairs[first].owner;)
            end++;
        size_t before = sql->len;
        sql_separate(sql, start, " OR ");
        bool any = append_list(sql, source->owner, ids, pairs + first, 1, false);
        g_string_append(sql, " AND ");
        if (!append_list(sql, source->member, ids, pairs + first, end - first, true) || !any)
            g_string_truncate(sql, before);
    }
}

/* Appends "(owner,member),..." with `word` before each. False if no pair fits the columns. */
static bool append_tuples(GString *sql, const PairTable *source, Ids *ids, const char *word,
                          const Pair *pairs, size_t count)
{
    size_t start = sql->len;
    for (size_t i = 0; i < count; i++) {
        for (User a = pairs[i].owner; a != NO_USER; a = ids_next_spelling(ids, a)) {
            for (User b = pairs[i].member; b != NO_USER; b = ids_next_spelling(ids, b)) {
                size_t before = sql->len;
                sql_separate(sql, start, ",");
                g_string_append_c(g_string_append(sql, word), '(');
                bool fits = column_append_comparand(sql, source->owner, ids_get(ids, a));
                g_string_append_c(sql, ',');
                fits &= column_append_comparand(sql, source->member, ids_get(ids, b));
                g_string_append_c(sql, ')');
                if (!fits)
                    g_string_truncate(sql, before);
            }
        }
    }
    return sql->len > start;
}

/* In a scan, the server searches a list of tuples by halves, but an OR from end to end. */
static void append_tuple_list(GString *sql, const PairTable *source, Ids *ids, const Pair *pairs,
                              size_t count)
{
    size_t empty = sql->len;
    g_string_append_printf(sql, "(%s,%s) IN (", source->owner->quoted, source->member->quoted);
    if (append_tuples(sql, source, ids, "", pairs, count))
        g_string_append_c(sql, ')');
    else
        g_string_truncate(sql, empty);
}

/* Through an index, a join spares the server planning a range for each pair. An outer join keeps it
 * from starting with the table, and locking all of that. */
static void append_join(GString *sql, const PairTable *source, const Connections *connections,
                        const Pair *pairs, size_t count)
{
    g_string_append(sql,
                    "RIGHT JOIN (SELECT 0 mutuald_owner, 0 mutuald_member FROM DUAL WHERE FALSE "
                    "UNION ALL VALUES ");
    if (append_tuples(sql, source, connections->schema->ids,
                      db_is_mariadb(connections->db) ? "" : "ROW", pairs, count))
        g_string_append_printf(
            sql, ") mutuald_pairs ON %s IN (mutuald_owner) AND %s IN (mutuald_member)",
            source->owner->quoted, source->member->quoted);
    else
        g_string_assign(sql, "WHERE FALSE");
}

static void append_condition(GString *sql, const PairTable *source, Ids *ids, LookupKind kind,
                             bool tuples, const Pair *pairs, size_t count)
{
    size_t start = sql->len;
    if (kind != LOOKUP_PAIRS || !source->member) {
        const Column *column = kind == LOOKUP_MEMBERS ? source->member : source->owner;
        lookup_append_users(sql, column, ids, pairs, count);
    } else if (!tuples) {
        append_groups(sql, source, ids, pairs, count);
    } else {
        append_tuple_list(sql, source, ids, pairs, count);
    }
    if (sql->len == start)
        g_string_append(sql, "FALSE");
}

void lookup_append_pairs(GString *sql, const PairTable *source, Ids *ids, const Pair *pairs,
                         size_t count)
{
    append_condition(sql, source, ids, LOOKUP_PAIRS, !source->pair_index, pairs, count);
}

/* Rows on their way into a Found, until their ids have been numbered together. */
typedef struct {
    const PairTable *source;
    Found *found;
    const PairMap *wanted; /* optional */
    bool wanted_by_member, row_ids;
    GString *scratch[2];
    GStringChunk *texts;
    size_t count;
    Id owners[256], members[256];
    Row rows[256];
} Intake;

static void intake_flush(Intake *intake)
{
    const PairTable *source = intake->source;
    User owners[G_N_ELEMENTS(intake->rows)], members[G_N_ELEMENTS(intake->rows)];
    /* Only live rows may mark a user as one of the users. */
    unsigned seen = source->member ? source->owner_seen : SEEN_IN_TABLE;
    ids_number(source->owners->ids, intake->owners, intake->count, seen, owners);
    if (source->member)
        ids_number(source->members->ids, intake->members, intake->count, source->member_seen,
                   members);
    for (size_t i = 0; i < intake->count; i++) {
        Row *row = &intake->rows[i];
        row->pair = (Pair){owners[i], source->member ? members[i] : NO_USER};
        if (!source->member && source->owners->kind == ID_TEXT && (row->state & ROW_LIVE))
            ids_number_one(source->owners->ids, intake->owners[i], source->owner_seen);
        User end = intake->wanted_by_member ? row->pair.member : row->pair.owner;
        if (intake->wanted && !pair_map_get(intake->wanted, (Pair){end, NO_USER}))
            continue;
        if (row->values.data)
            row->values.data = g_string_chunk_insert_len(intake->found->storage, row->values.data,
                                                         (gssize)row->values.length);
        if (!intake->found->visit)
            g_array_append_vals(intake->found->rows, row, 1);
        else if (row->state & ROW_LIVE)
            intake->found->visit(row->pair, intake->found->data);
    }
    intake->count = 0;
    g_string_chunk_clear(intake->texts);
}

static Bytes intake_keep(Intake *intake, Bytes bytes)
{
    if (bytes.data)
        bytes.data = g_string_chunk_insert_len(intake->texts, bytes.data, (gssize)bytes.length);
    return bytes;
}

static bool intake_add(Intake *intake, const Field *fields, Row row, GError **error)
{
    size_t at = intake->count;
    Id ends[2] = {};
    bool whole, ok = pair_table_read_ends(intake->source, fields, row.state, intake->scratch, ends,
                                          &whole, error);
    if (!ok || !whole)
        return ok;
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++)
        ends[i].text = intake_keep(intake, ends[i].text);
    intake->owners[at] = ends[0];
    intake->members[at] = ends[1];
    intake->rows[at] = row;
    intake->rows[at].values = intake_keep(intake, row.values);
    if (++intake->count == G_N_ELEMENTS(intake->rows))
        intake_flush(intake);
    return true;
}

static bool intake_streamed(const Field *row, void *data, GError **error)
{
    Intake *intake = data;
    bool has_state = intake->source->state != NULL;
    return intake_add(intake, row,
                      (Row){.state = has_state ? (unsigned)row[2].value : ROW_LIVE,
                            .id = intake->row_ids ? (uint32_t)row[2 + has_state].value : 0},
                      error);
}

static Field field_of(const Rows *rows, size_t row, size_t place, const Column *column)
{
    Bytes text = column_value(column, rows, row, place);
    return (Field){.text = text, .null = !text.data};
}

static bool intake_rows(Intake *intake, const Rows *rows, GError **error)
{
    const PairTable *source = intake->source;
    g_autoptr(GString) values = g_string_new(NULL);
    size_t id_place = source->state ? 3 : 2;
    for (size_t i = 0; i < rows->count; i++) {
        Field ends[2] = {field_of(rows, i, 0, source->owner), field_of(rows, i, 1, source->member)};
        if (ends[0].null && ends[1].null) /* a pair that append_join found no row for */
            continue;
        int64_t state = ROW_LIVE;
        Id id = {};
        if (source->state && !rows_read_integer(rows, i, 2, &state, error))
            return false;
        if (intake->row_ids &&
            !id_from_bytes(ID_INTEGER, field_of(rows, i, id_place, source->row_id).text, &id))
            return fail(error, ERROR_FAILED,
                        "`%s` of `%s` no longer holds whole numbers; check its type",
                        source->row_id->name, source->table->name);
        g_string_truncate(values, 0);
        for (size_t column = id_place + intake->row_ids; column < rows->columns; column++)
            pack_bytes(values, rows_bytes(rows, i, column));
        Row row = {.state = (unsigned)state,
                   .id = (uint32_t)id.value,
                   .values = values->len ? bytes_in(values) : (Bytes){}};
        if (!intake_add(intake, ends, row, error))
            return false;
    }
    return true;
}

/* `choice` follows the table: a WHERE clause or a join. */
static bool lookup_run(const PairTable *source, Connections *connections, const Lookup *lookup,
                       const Index *index, const char *choice, const PairMap *wanted, Found *found,
                       GError **error)
{
    /* Reconnecting here would put the read outside its caller's transaction. */
    Db *db = connections->db;
    g_autoptr(GString) sql = g_string_new("SELECT ");
    g_string_append_printf(sql, "%s,%s", source->owner->quoted,
                           source->member ? source->member->quoted : "0");
    /* Selected, not filtered on: the lock must also meet a row that is just becoming live. */
    if (source->state)
        g_string_append_printf(sql, ",%s", source->state);
    bool row_ids = lookup->row_ids && source->row_id;
    if (row_ids)
        g_string_append_printf(sql, ",%s", source->row_id->quoted);
    if (lookup->columns)
        g_string_append_printf(sql, ",%s", lookup->columns);
    g_string_append(sql, " FROM ");
    lookup_append_table(sql, source, index);
    g_string_append(g_string_append_c(sql, ' '), choice);
    if (source->table->row_locks && lookup->lock == LOCK_UPDATE)
        g_string_append(sql, " FOR UPDATE NOWAIT");
    else if (source->table->row_locks && lookup->lock == LOCK_SHARE && index)
        g_string_append(sql, db_share_lock(db));
    if (!pair_table_begin_read(source, db, lookup->lock != LOCK_NONE, error))
        return false;

    g_autoptr(GString) owner = g_string_new(NULL);
    g_autoptr(GString) member = g_string_new(NULL);
    g_autoptr(GStringChunk) texts = g_string_chunk_new(16384);
    Ids *ids = connections->schema->ids;
    Intake intake = {.source = source,
                     .found = found,
                     .wanted = wanted,
                     .wanted_by_member = lookup->kind == LOOKUP_MEMBERS,
                     .row_ids = row_ids,
                     .scratch = {owner, member},
                     .texts = texts};
    size_t first = found->rows->len;
    if (!lookup->columns && (lookup->kind != LOOKUP_PAIRS || !index)) {
        if (!db_stream(db, sql->str, intake_streamed, &intake, error))
            return false;
    } else {
        g_autoptr(Rows) rows = db_query(db, sql->str, error);
        if (!rows || !intake_rows(&intake, rows, error))
            return false;
    }
    intake_flush(&intake);
    if (!connections_join_spellings(connections, error))
        return false;
    for (size_t i = first; pair_table_is_collated(source) && i < found->rows->len; i++) {
        Row *row = &g_array_index(found->rows, Row, i);
        row->pair = pair_canonical(ids, row->pair);
    }
    return true;
}

bool lookup_where(const PairTable *source, Connections *connections, const Lookup *lookup,
                  const Index *index, const char *condition, Found *found, GError **error)
{
    g_autofree char *choice = g_strconcat("WHERE ", condition, NULL);
    return lookup_run(source, connections, lookup, index, choice, NULL, found, error);
}

/* One scan: the server filters if the list fits a statement, and we do otherwise. */
static bool lookup_by_scan(const PairTable *source, Connections *connections, const Lookup *lookup,
                           const Pair *pairs, size_t count, Found *found, GError **error)
{
    g_autoptr(GString) condition = g_string_new(NULL);
    /* Streaming bare ids costs the server less than searching a long list for each row. */
    bool streams = !lookup->columns && !pair_table_is_collated(source);
    if (count <= (streams ? MOST_PAIRS_BEFORE_STREAM : MOST_PAIRS_IN_SCAN) ||
        lookup->lock == LOCK_UPDATE)
        append_condition(condition, source, connections->schema->ids, lookup->kind, true, pairs,
                         count);
    if (lookup->lock == LOCK_UPDATE ||
        (condition->len > 0 && condition->len < db_max_statement(connections->db) / 2))
        return lookup_where(source, connections, lookup, NULL, condition->str, found, error);
    /* A new spelling cannot be told from an unwanted user before the scan ends. */
    g_autoptr(PairMap) wanted = pair_table_is_collated(source) ? NULL : pair_map_new(count);
    for (size_t i = 0; wanted && i < count; i++)
        *pair_map_at(wanted, (Pair){pairs[i].owner, NO_USER}) = 1;
    return lookup_run(source, connections, lookup, NULL, "WHERE TRUE", wanted, found, error);
}

static bool learn_spellings(const PairTable *source, Connections *connections, LookupKind kind,
                            const GArray *list, GError **error)
{
    const Column *first = kind == LOOKUP_MEMBERS ? source->member : source->owner;
    return spellings_learn(connections, source, first, list, false, error) &&
           (kind != LOOKUP_PAIRS || !source->member ||
            spellings_learn(connections, source, source->member, list, true, error));
}

/* Not by their order, which shards need not keep. */
static uint64_t rows_digest(const GArray *rows, size_t first)
{
    uint64_t sum = 0;
    for (size_t i = first; i < rows->len; i++) {
        const Row *row = &g_array_index(rows, Row, i);
        const uint32_t words[] = {row->pair.owner, row->pair.member, row->state, row->id};
        sum += bytes_hash((Bytes){(const char *)words, sizeof words});
    }
    return sum;
}

/* Through Spider a lock would be waited for. A change that has begun shows without one: the rows
 * differ between a read that includes it and a later one that does not. */
static bool lookup_without_lock(const PairTable *source, Connections *connections, Lookup lookup,
                                GArray *list, Found *found, GError **error)
{
    Db *db = connections->db;
    g_autoptr(Found) begun = found_new();
    size_t first = found->rows->len;
    lookup.lock = LOCK_NONE;
    bool ok = spider_read_uncommitted(db, true, error) &&
              lookup_rows(source, connections, &lookup, list, begun, error);
    return spider_read_uncommitted(db, false, ok ? error : NULL) && ok &&
           lookup_rows(source, connections, &lookup, list, found, error) &&
           (rows_digest(begun->rows, 0) == rows_digest(found->rows, first) ||
            fail(error, ERROR_CONFLICT, "rows of `%s` are being changed", source->table->name));
}

bool lookup_rows(const PairTable *source, Connections *connections, const Lookup *lookup,
                 GArray *list, Found *found, GError **error)
{
    bool by_user = lookup->kind != LOOKUP_PAIRS || !source->member;
    for (size_t i = 0; by_user && i < list->len; i++)
        g_array_index(list, Pair, i).member = NO_USER;
    pairs_sort_unique(list);
    /* Rows that are being changed have just been looked at, and no scan is made under their locks.
     */
    if (lookup->lock != LOCK_UPDATE &&
        !learn_spellings(source, connections, lookup->kind, list, error))
        return false;
    const Pair *pairs = (const Pair *)(void *)list->data;
    const Index *index = lookup->kind == LOOKUP_MEMBERS  ? source->member_index
                         : lookup->kind == LOOKUP_OWNERS ? source->owner_index
                                                         : source->pair_index;
    if (!index)
        return list->len == 0 ||
               lookup_by_scan(source, connections, lookup, pairs, list->len, found, error);
    if (lookup->lock == LOCK_SHARE && source->table->sharded && list->len > 0)
        return lookup_without_lock(source, connections, *lookup, list, found, error);
    g_autoptr(GString) choice = g_string_new(NULL);
    /* Text would have to be given the column's collation. */
    bool joins = !by_user && !source->table->sharded && source->owner->type == COLUMN_INTEGER &&
                 source->member->type == COLUMN_INTEGER;
    size_t most = by_user || joins ? ITEMS_A_LIST : PAIRS_AN_OR;
    for (size_t first = 0, count; first < list->len; first += count) {
        count = MIN(list->len - first, most);
        if (joins && count >= LEAST_PAIRS_TO_JOIN)
            append_join(g_string_truncate(choice, 0), source, connections, pairs + first, count);
        else
            append_condition(g_string_assign(choice, "WHERE "), source, connections->schema->ids,
                             lookup->kind, false, pairs + first, count);
        if (count > 1 && choice->len > db_max_statement(connections->db) / 2) {
            most = count / 2;
            count = 0;
        } else if (!lookup_run(source, connections, lookup, index, choice->str, NULL, found,
                               error)) {
            return false;
        }
    }
    return true;
}

bool lookup_visit(const PairTable *source, Connections *connections, LookupKind kind, GArray *users,
                  PairVisit visit, void *data, GError **error)
{
    g_autoptr(Found) found = found_new();
    found->visit = visit;
    found->data = data;
    return lookup_rows(source, connections, &(Lookup){.kind = kind}, users, found, error);
}
