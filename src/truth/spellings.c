#include "truth/spellings.h"

#include "base/text.h"
#include "store/mysql/sql.h"

static bool learn_visit(const Field *row, void *data, GError **)
{
    Id id;
    if (id_from_bytes(ID_TEXT, row->text, &id))
        ids_number_one(data, id, SEEN_IN_TABLE);
    return true;
}

bool spellings_learn(Connections *connections, const PairTable *source, const Column *column,
                     const GArray *pairs, bool members, GError **error)
{
    const Schema *schema = connections->schema;
    const Entity *entity = pair_table_entity(source, column);
    if (schema->loaded || !entity->collation || !pair_table_hides_spellings(source, column))
        return true;
    for (size_t i = 0; i < pairs->len;) {
        /* As bytes, since DISTINCT would go by the column's own collation. */
        g_autoptr(GString) sql = g_string_new(NULL);
        g_string_printf(sql,
                        "SELECT DISTINCT CAST(CONVERT(%s USING utf8mb4) AS BINARY) FROM %s WHERE ",
                        column->quoted, source->table->quoted);
        collation_append(sql, entity->collation, column->quoted);
        g_string_append(sql, " IN (NULL");
        do {
            Pair pair = g_array_index(pairs, Pair, i++);
            if (!column_append_comparand(g_string_append_c(sql, ','), entity->model,
                                         ids_get(schema->ids, members ? pair.member : pair.owner)))
                g_string_append(sql, "NULL");
        } while (i < pairs->len && sql->len < db_max_statement(connections->db) / 2);
        if (!db_stream(connections->db, g_string_append_c(sql, ')')->str, learn_visit, entity->ids,
                       error))
            return false;
    }
    return connections_join_spellings(connections, error);
}

bool spellings_take_scans(const PairTable *source)
{
    return source && (pair_table_hides_spellings(source, source->owner) ||
                      pair_table_hides_spellings(source, source->member));
}

static bool check_numbers(const Schema *schema, const PairTable *source, const Column *end,
                          GError **error)
{
    const Entity *entity = pair_table_entity(source, end);
    if (!end || entity->kind != ID_TEXT || end->type != COLUMN_INTEGER)
        return true;
    for (User user = 0, count = ids_count(schema->ids); user < count; user++) {
        Id id = ids_get(schema->ids, user);
        if (!entity_has(entity, user) || !(ids_seen(schema->ids, user) & SEEN_STORED) ||
            id_from_bytes(ID_INTEGER, id.text, &(Id){}) || !id_resembles_integer(id.text))
            continue;
        g_autofree char *shown = ids_display(schema->ids, user);
        return fail(error, ERROR_MISFIT,
                    "%s: `%s` holds ids as integers, but another table has the id \"%s\", which is "
                    "not a plain whole number of at most 64 bits. Correct it there, or give the id "
                    "columns one type",
                    source->section->title, source->table->name, text_excerpt_of(shown).text);
    }
    return true;
}

bool spellings_check_numbers(const Schema *schema, const PairTable *source, GError **error)
{
    return !source || (check_numbers(schema, source, source->owner, error) &&
                       check_numbers(schema, source, source->member, error));
}
