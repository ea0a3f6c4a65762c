#include "truth/overview.h"

#include <inttypes.h>
#include <math.h>

#include "config/sections.h"
#include "store/mysql/sql.h"
#include "truth/lookup.h"

/* The LIMIT ends the scan as soon as the answer is known. */
static bool count_rows(Db *db, const PairTable *source, const char *condition, uint64_t enough,
                       uint64_t *count, GError **error)
{
    int64_t rows;
    if (!db_query_integer(db, &rows, error,
                          "SELECT COUNT(*) FROM (SELECT 1 FROM %s WHERE %s LIMIT %" PRIu64 ") f",
                          source->table->quoted, condition, enough))
        return false;
    *count += (uint64_t)rows;
    return true;
}

bool truth_check_not_empty(Connections *connections, const Relation *relation, GError **error)
{
    for (RelationPart part = 0; part < PARTS; part++) {
        const PairTable *source = relation_table(relation, part);
        if (!source)
            continue;
        const char *live = part == PART_ROWS ? relation->unfiltered : source->live;
        uint64_t count = 0;
        if (!count_rows(connections->db, source, live, 1, &count, error))
            return false;
        if (count == 0)
            return fail(error, ERROR_GUARD,
                        "the %s table `%s` is empty%s, and everything derived from it would be "
                        "removed. Restore it. If it should be empty, see what would go with "
                        "`mutuald check --list`, and then repair with --force",
                        section_name(source->section), source->table->name,
                        g_str_equal(live, "TRUE") ? "" : " of live rows");
    }
    return true;
}

bool truth_count_live(Connections *connections, const Relation *relation, RelationPart part,
                      uint64_t enough, uint64_t *count, GError **error)
{
    const PairTable *source = relation_table(relation, part);
    *count = 0;
    return count_rows(connections->db, source, source->live, enough, count, error);
}

bool truth_count_follows_of(Connections *connections, const Pair *users, size_t users_count,
                            uint64_t enough, uint64_t *count, GError **error)
{
    const Schema *schema = connections->schema;
    for (size_t i = 0; i < schema->relations->len * 2; i++) {
        const PairTable *rows = schema_relation_at(schema, i / 2)->rows;
        const Column *end = i % 2 ? rows->member : rows->owner;
        g_autoptr(GArray) own = pairs_new();
        for (size_t j = 0; (end == rows->owner || rows->member_index) && j < users_count; j++)
            if (entity_has(pair_table_entity(rows, end), users[j].owner))
                pairs_add(own, users[j]);
        g_autoptr(GString) condition = g_string_new(NULL);
        lookup_append_users(condition, end, schema->ids, (Pair *)(void *)own->data, own->len);
        if (own->len > 0 &&
            !count_rows(connections->db, rows, condition->str, enough, count, error))
            return false;
    }
    return true;
}

static bool table_quiet_seconds(Db *db, const PairTable *source, double *least, GError **error)
{
    if (!source)
        return true;
    if (pair_table_looks_beyond_rows(source))
        *least = 0;
    g_autofree char *database = sql_text(source->table->database);
    g_autofree char *name = sql_text(source->table->name);
    int64_t seconds;
    /* Other engines, such as Aria, can show an old time after a change. */
    if (!db_query_integer(db, &seconds, error,
                          "SELECT COALESCE(MIN(TIMESTAMPDIFF(SECOND, UPDATE_TIME, NOW())), 0) FROM "
                          "information_schema.TABLES WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s "
                          "AND ENGINE IN ('InnoDB', 'MyISAM')",
                          database, name))
        return false;
    /* Both times are cut to whole seconds. */
    *least = fmin(*least, fmax((double)seconds - 1, 0));
    return true;
}

bool truth_quiet_seconds(Connections *connections, const Relation *relation, double *seconds,
                         GError **error)
{
    const Schema *schema = connections->schema;
    Db *db = connections->db;
    *seconds = INFINITY;
    /* Local time repeats an hour, and MySQL would give yesterday's answer from a cache. */
    bool ok = db_execute(db,
                         db_is_mariadb(db)
                             ? "SET time_zone = '+00:00'"
                             : "SET time_zone = '+00:00', information_schema_stats_expiry = 0",
                         NULL, error);
    for (RelationPart part = 0; ok && part < PARTS; part++)
        ok = table_quiet_seconds(db, relation_table(relation, part), seconds, error);
    for (size_t i = 0; ok && relation->section->kind == SECTION_FOLLOW && i < schema->excludes->len;
         i++)
        ok = table_quiet_seconds(db, schema->excludes->pdata[i], seconds, error);
    return db_execute(db, "SET time_zone = DEFAULT", NULL, ok ? error : NULL) && ok;
}

bool truth_newest_follows(Connections *connections, const Relation *relation, char **newest,
                          unsigned most, GArray *pairs, GError **error)
{
    const PairTable *follow = relation->rows;
    if (!follow->row_id)
        return true;
    const char *id = follow->row_id->quoted;
    g_autofree char *condition =
        g_strdup_printf("%s %s%s ORDER BY %s DESC LIMIT %u", id, *newest ? "> " : "IS NOT NULL",
                        *newest ? *newest : "", id, most);
    g_autoptr(Found) found = found_new();
    if (!lookup_where(follow, connections, &(Lookup){.columns = id}, follow->table->identity,
                      condition, found, error))
        return false;
    for (size_t i = found->rows->len; i-- > 0;) {
        Row row = g_array_index(found->rows, Row, i);
        Bytes digits = unpack_bytes(&row.values);
        g_free(*newest);
        *newest = g_strndup(digits.data, digits.length);
        if (row.state & ROW_LIVE)
            pairs_add(pairs, row.pair);
    }
    return true;
}

typedef struct {
    Ids *ids;
    PairMap *rows;
} Repeats;

static void count_repeat(Pair pair, void *data)
{
    const Repeats *repeats = data;
    ++*pair_map_at(repeats->rows, pair_canonical(repeats->ids, pair));
}

bool truth_drop_repeats(Connections *connections, const Relation *relation, GArray *pairs,
                        GError **error)
{
    if (relation->by_rows || pair_table_is_unique(relation->rows) || pairs->len == 0)
        return true;
    g_autoptr(GArray) sought = g_array_copy(pairs);
    g_autoptr(PairMap) rows = pair_map_new(pairs->len);
    Repeats repeats = {connections->schema->ids, rows};
    g_array_set_size(pairs, relation->rows->pair_index ? pairs->len : 0);
    if (pairs->len > 0 && !lookup_visit(relation->rows, connections, LOOKUP_PAIRS, sought,
                                        count_repeat, &repeats, error))
        return false;
    for (guint i = pairs->len; i-- > 0;)
        if (pair_map_get(rows, pair_canonical(repeats.ids, g_array_index(pairs, Pair, i))) > 1)
            g_array_remove_index(pairs, i);
    return true;
}

/* The first row that has the id: in the entity's table, or else at an end of a relation. NULL after
 * an error. */
static Rows *find_row(Connections *connections, const Entity *entity, Id id, GError **error)
{
    const Schema *schema = connections->schema;
    Rows *rows = NULL;
    for (size_t i = 1; i < (schema->relations->len + 1) * 2 && (!rows || rows->count == 0); i++) {
        const PairTable *source =
            i < 2 ? entity->rows : schema_relation_at(schema, i / 2 - 1)->rows;
        const Column *column = !source ? NULL : i > 1 && i % 2 ? source->member : source->owner;
        if (!column || pair_table_entity(source, column) != entity)
            continue;
        g_autoptr(GString) value = g_string_new(NULL);
        rows_free(rows);
        rows = db_queryf(connections->db, error, "SELECT %s FROM %s WHERE %s = %s LIMIT 1",
                         column->quoted, source->table->quoted, column->quoted,
                         column_append_comparand(value, column, id) ? value->str : "NULL");
        if (!rows)
            break;
    }
    return rows;
}

bool truth_has_user(Connections *connections, const Entity *entity, Id id, bool *found,
                    GError **error)
{
    g_autoptr(Rows) rows = find_row(connections, entity, id, error);
    *found = rows && rows->count > 0;
    return rows != NULL;
}

bool truth_find_user(Connections *connections, const Entity *entity, Id id, User *user,
                     GError **error)
{
    const Schema *schema = connections->schema;
    /* Otherwise the row might be another user's. The lookups that follow find the spellings. */
    bool asks = entity->kind != ID_INTEGER;
    for (size_t i = 0; i < schema->relations->len; i++) {
        const Relation *relation = schema_relation_at(schema, i);
        asks &= (relation->from != entity && relation->to != entity) ||
                relation_compares_alike(relation);
    }
    g_autoptr(Rows) rows = asks && connections_db(connections, error)
                               ? find_row(connections, entity, id, error)
                               : NULL;
    if (asks && !rows)
        return false;
    Id stored;
    bool found =
        rows && rows->count > 0 && id_from_bytes(entity->kind, rows_bytes(rows, 0, 0), &stored);
    *user = ids_number_one(entity->ids, found ? stored : id, found ? SEEN_IN_TABLE : SEEN_TYPED);
    if (!connections_join_spellings(connections, error))
        return false;
    *user = ids_canonical(entity->ids, *user);
    return true;
}

bool truth_has_spellings(Connections *connections, const Entity *entity, const Id *ids,
                         size_t count, bool *found, GError **error)
{
    const PairTable *source = entity->rows ? entity->rows : entity->model_table;
    const Column *column = entity->rows ? source->owner : entity->model;
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT DISTINCT %s FROM %s WHERE %s IN (NULL", column->quoted,
                    source->table->quoted, column->quoted);
    for (size_t i = 0; i < count; i++)
        if (!column_append_comparand(g_string_append_c(sql, ','), column, ids[i]))
            g_string_append(sql, "NULL");
    g_autoptr(Rows) rows = db_query(connections->db, g_string_append_c(sql, ')')->str, error);
    for (size_t row = 0; rows && row < rows->count; row++)
        for (size_t i = 0; i < count; i++)
            found[i] |= bytes_equal(rows_bytes(rows, row, 0), ids[i].text);
    return rows != NULL;
}
