#include "truth/overview.h"

#include <inttypes.h>
#include <math.h>

#include "store/mysql/sql.h"
#include "truth/lookup.h"

/* The LIMIT ends the scan as soon as the answer is known. */
static bool count_rows(Db *db, const PairTable *source, const char *condition, uint64_t enough,
                       uint64_t *count, GError **error)
{
    g_autoptr(Rows) rows =
        db_queryf(db, error, "SELECT COUNT(*) FROM (SELECT 1 FROM %s WHERE %s LIMIT %" PRIu64 ") f",
                  source->table->quoted, condition, enough);
    if (rows)
        *count += (uint64_t)rows_integer(rows, 0, 0);
    return rows != NULL;
}

bool truth_check_not_empty(Connections *connections, GError **error)
{
    const PairTable *sources[] = {connections->schema->follow, connections->schema->users};
    for (size_t i = 0; i < G_N_ELEMENTS(sources) && sources[i]; i++) {
        uint64_t count = 0;
        if (!count_rows(connections->db, sources[i], sources[i]->live, 1, &count, error))
            return false;
        if (count == 0)
            return fail(error, ERROR_GUARD,
                        "the %s table `%s` is empty%s, and everything derived from it would be "
                        "removed. Restore it; if it should be empty, repair with --force",
                        i ? "users" : "follow", sources[i]->table->name,
                        sources[i]->state ? " of live rows" : "");
    }
    return true;
}

bool truth_count_follows(Connections *connections, uint64_t enough, uint64_t *count, GError **error)
{
    const PairTable *follow = connections->schema->follow;
    *count = 0;
    return count_rows(connections->db, follow, follow->live, enough, count, error);
}

bool truth_count_follows_of(Connections *connections, const Pair *users, size_t users_count,
                            uint64_t enough, uint64_t *count, GError **error)
{
    const PairTable *follow = connections->schema->follow;
    const Column *ends[] = {follow->owner, follow->member_index ? follow->member : NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(ends) && ends[i]; i++) {
        g_autoptr(GString) condition = g_string_new(NULL);
        lookup_append_users(condition, ends[i], connections->schema->ids, users, users_count);
        if (!count_rows(connections->db, follow, condition->str, enough, count, error))
            return false;
    }
    return true;
}

static bool table_quiet_seconds(Db *db, const PairTable *source, double *least, GError **error)
{
    if (!source)
        return true;
    g_autofree char *database = sql_text(source->table->database);
    g_autofree char *name = sql_text(source->table->name);
    g_autoptr(Rows) rows = db_queryf(db, error,
                                     "SELECT TIMESTAMPDIFF(SECOND, UPDATE_TIME, NOW()) FROM "
                                     "information_schema.TABLES WHERE TABLE_SCHEMA = %s AND "
                                     "TABLE_NAME = %s",
                                     database, name);
    /* Both times are cut to whole seconds. */
    if (rows)
        *least = rows->count ? fmin(*least, fmax((double)rows_integer(rows, 0, 0) - 1, 0)) : 0;
    return rows != NULL;
}

bool truth_quiet_seconds(Connections *connections, double *seconds, GError **error)
{
    const Schema *schema = connections->schema;
    Db *db = connections->db;
    *seconds = INFINITY;
    /* Local time repeats an hour, and MySQL would give yesterday's answer from a cache. */
    bool ok = db_execute(db,
                         db_is_mariadb(db)
                             ? "SET time_zone = '+00:00'"
                             : "SET time_zone = '+00:00', information_schema_stats_expiry = 0",
                         NULL, error) &&
              table_quiet_seconds(db, schema->follow, seconds, error) &&
              table_quiet_seconds(db, schema->users, seconds, error);
    for (size_t i = 0; ok && i < schema->excludes->len; i++)
        ok = table_quiet_seconds(db, schema->excludes->pdata[i], seconds, error);
    return db_execute(db, "SET time_zone = DEFAULT", NULL, ok ? error : NULL) && ok;
}

bool truth_newest_follows(Connections *connections, char **newest, unsigned most, GArray *pairs,
                          GError **error)
{
    const PairTable *follow = connections->schema->follow;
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

static bool find_spelling(Connections *connections, const PairTable *source, const Column *column,
                          Id typed, User *user, GError **error)
{
    g_autoptr(GString) value = g_string_new(NULL);
    if (*user != NO_USER || !column_append_comparand(value, column, typed))
        return true;
    g_autoptr(Rows) rows =
        db_queryf(connections->db, error, "SELECT %s FROM %s WHERE %s = %s LIMIT 1", column->quoted,
                  source->table->quoted, column->quoted, value->str);
    Id stored;
    if (rows && rows->count > 0 && id_from_bytes(source->kind, rows_bytes(rows, 0, 0), &stored))
        *user = ids_number_one(connections->schema->ids, stored, SEEN_IN_TABLE);
    return rows != NULL;
}

bool truth_find_user(Connections *connections, Id id, User *user, GError **error)
{
    const Schema *schema = connections->schema;
    const PairTable *follow = schema->follow, *users = schema->users;
    *user = NO_USER;
    if (follow->kind != ID_INTEGER &&
        !(connections_db(connections, error) &&
          (!users || find_spelling(connections, users, users->owner, id, user, error)) &&
          find_spelling(connections, follow, follow->owner, id, user, error) &&
          find_spelling(connections, follow, follow->member, id, user, error)))
        return false;
    if (*user == NO_USER)
        *user = ids_number_one(schema->ids, id, SEEN_TYPED);
    if (!connections_join_spellings(connections, error))
        return false;
    *user = ids_canonical(schema->ids, *user);
    return true;
}
