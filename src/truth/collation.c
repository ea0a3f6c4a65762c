#include "truth/collation.h"

#include "base/thread.h"
#include "store/mysql/sql.h"

enum { WEIGHTS_A_QUERY = 400 };

struct Collation {
    char *before, *after; /* the SQL around a string that puts it in the collation */
    bool pads;            /* trailing spaces do not count */
    bool by_bytes;        /* and nothing else is ignored */
    pthread_mutex_t mutex;
    GArray *waiting; /* of User */
    size_t done;
};

bool collation_open(const Column *column, Db *db, Collation **result, GError **error)
{
    if (column->type != COLUMN_TEXT)
        return true;
    /* MariaDB's UUID type has no collation, and ignores letter case. */
    const char *charset = column->charset ? column->charset : "utf8mb4";
    const char *name = column->collation ? column->collation : "utf8mb4_general_ci";
    Collation *collation = *result = g_new0(Collation, 1);
    pthread_mutex_init(&collation->mutex, NULL);
    bool native = g_str_equal(charset, "utf8mb4");
    collation->before = g_strdup(native ? "" : "CONVERT(");
    collation->after = native ? g_strdup_printf(" COLLATE %s", name)
                              : g_strdup_printf(" USING %s) COLLATE %s", charset, name);
    collation->by_bytes = g_str_has_suffix(name, "_bin");
    g_autoptr(Rows) rows =
        db_queryf(db, error, "SELECT %s'a'%s = 'a '", collation->before, collation->after);
    if (!rows)
        return false;
    collation->pads = rows_integer(rows, 0, 0);
    if (collation->by_bytes && !collation->pads)
        g_clear_pointer(result, collation_free);
    return true;
}

void collation_forget(Collation *collation)
{
    g_clear_pointer(&collation->waiting, g_array_unref);
    collation->done = 0;
}

void collation_free(Collation *collation)
{
    collation_forget(collation);
    g_free(collation->before);
    g_free(collation->after);
    g_free(collation);
}

static Bytes significant_text(const Collation *collation, Ids *ids, User spelling)
{
    Bytes text = ids_get(ids, spelling).text;
    while (collation->pads && text.length > 0 && text.data[text.length - 1] == ' ')
        text.length--;
    return text;
}

static bool join_some(Collation *collation, Ids *ids, Db *db, GError **error)
{
    const User *spellings = &g_array_index(collation->waiting, User, collation->done);
    if (collation->by_bytes) {
        ids_join(ids, *spellings, significant_text(collation, ids, *spellings));
        collation->done++;
        return true;
    }
    size_t count = 0, most = MIN(collation->waiting->len - collation->done, WEIGHTS_A_QUERY);
    g_autoptr(GString) sql = g_string_new("SELECT ");
    for (; count < most && sql->len < db_max_statement(db) / 2; count++) {
        g_string_append(sql, count ? ",WEIGHT_STRING(" : "WEIGHT_STRING(");
        g_string_append(sql, collation->before);
        sql_append_text(sql, significant_text(collation, ids, spellings[count]));
        g_string_append(sql, collation->after);
        g_string_append(sql, ")w");
    }
    g_autoptr(Rows) weights = db_query(db, sql->str, error);
    if (!weights)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!rows_text(weights, 0, i))
            return fail(error, ERROR_FAILED, "the server gives no collation weight for an id");
    for (size_t i = 0; i < count; i++)
        ids_join(ids, spellings[i], rows_bytes(weights, 0, i));
    collation->done += count;
    return true;
}

bool collation_join(Collation *collation, Ids *ids, Db *db, GError **error)
{
    WITH_LOCK(&collation->mutex);
    for (bool took = false; collation->waiting || !took; collation_forget(collation)) {
        took = !collation->waiting;
        if (took)
            collation->waiting = ids_take_unjoined(ids);
        while (collation->done < collation->waiting->len)
            if (!join_some(collation, ids, db, error))
                return false;
    }
    return true;
}
