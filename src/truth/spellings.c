#include "truth/spellings.h"

#include "store/mysql/sql.h"

static bool learn_visit(const Field *row, void *data, GError **error G_GNUC_UNUSED)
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
    if (schema->loaded || !schema->collation || !column_hides_spellings(column, source->model))
        return true;
    for (size_t i = 0; i < pairs->len;) {
        /* As bytes, since DISTINCT would go by the column's own collation. */
        g_autoptr(GString) sql = g_string_new(NULL);
        g_string_printf(sql,
                        "SELECT DISTINCT CAST(CONVERT(%s USING utf8mb4) AS BINARY) FROM %s WHERE ",
                        column->quoted, source->table->quoted);
        collation_append(sql, schema->collation, column->quoted);
        g_string_append(sql, " IN (NULL");
        do {
            Pair pair = g_array_index(pairs, Pair, i++);
            if (!column_append_comparand(g_string_append_c(sql, ','), source->model,
                                         ids_get(schema->ids, members ? pair.member : pair.owner)))
                g_string_append(sql, "NULL");
        } while (i < pairs->len && sql->len < db_max_statement(connections->db) / 2);
        if (!db_stream(connections->db, g_string_append_c(sql, ')')->str, learn_visit, schema->ids,
                       error))
            return false;
    }
    return connections_join_spellings(connections, error);
}

static bool hides_spellings(const PairTable *source)
{
    return source && (column_hides_spellings(source->owner, source->model) ||
                      (source->member && column_hides_spellings(source->member, source->model)));
}

bool spellings_take_scans(const Schema *schema, const PairTable *source)
{
    bool scans = hides_spellings(source) || hides_spellings(schema->follow) ||
                 hides_spellings(schema->users);
    for (size_t i = 0; i < schema->excludes->len; i++)
        scans |= hides_spellings(schema->excludes->pdata[i]);
    return scans;
}

bool spellings_check_numbers(const Schema *schema, const PairTable *source, GError **error)
{
    if (!source || source->kind != ID_TEXT ||
        (source->owner->type != COLUMN_INTEGER &&
         (!source->member || source->member->type != COLUMN_INTEGER)))
        return true;
    for (User user = 0, count = ids_count(schema->ids); user < count; user++) {
        Id id = ids_get(schema->ids, user);
        if (!(ids_seen(schema->ids, user) & SEEN_STORED) ||
            id_from_bytes(ID_INTEGER, id.text, &(Id){0}) || !id_resembles_integer(id.text))
            continue;
        g_autofree char *shown = ids_display(schema->ids, user);
        return fail(
            error, ERROR_MISFIT,
            "%s: `%s` holds ids as integers, but another table has the id \"%.60s\", which is "
            "not a plain whole number of at most 64 bits. Correct it there, or give the id "
            "columns one type",
            source->section->title, source->table->name, shown);
    }
    return true;
}
