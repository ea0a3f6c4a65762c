#include "truth/collation.h"

#include "base/thread.h"
#include "store/mysql/sql.h"

enum { WEIGHTS_A_QUERY = 400 };

enum {
    WEIGHT_STANDS,
    WEIGHT_WITH_PADDING,  /* the id is the same without its last character */
    WEIGHT_OF_OTHER_TEXT, /* the character set lacks some of the id, so it is nobody else's */
};

struct Collation {
    char *after;    /* the SQL after "CONVERT(" and a string that puts it in the collation */
    bool converts;  /* its character set cannot hold every id */
    bool pads;      /* trailing spaces do not count */
    bool by_bytes;  /* and nothing else is ignored */
    bool misweighs; /* beyond ASCII, its weights do not say what it takes for equal */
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
    collation->converts = !g_str_equal(charset, "utf8mb4");
    collation->after = g_strdup_printf(" USING %s) COLLATE %s", charset, name);
    collation->by_bytes = g_str_has_suffix(name, "_bin");
    int64_t pads, misweighs;
    const char *after = collation->after;
    if (!db_query_integer(db, &pads, error, "SELECT CONVERT('a'%s = 'a '", after) ||
        !db_query_integer(db, &misweighs, error,
                          "SELECT MAX((a = b) <> (WEIGHT_STRING(a) = WEIGHT_STRING(b))) FROM "
                          "(SELECT CONVERT(x%s a, CONVERT(y%s b FROM (SELECT 'jose' x, 'josé' y "
                          "UNION ALL SELECT 'i', 'ı') pairs) converted",
                          after, after))
        return false;
    collation->pads = pads;
    collation->misweighs = misweighs;
    if (collation->by_bytes && !collation->pads)
        g_clear_pointer(result, collation_free);
    return true;
}

bool collation_pads(const Collation *collation)
{
    return collation && collation->pads;
}

void collation_append(GString *sql, const Collation *collation, const char *text)
{
    g_string_append_printf(sql, "CONVERT(%s%s", text, collation->after);
}

void collation_forget(Collation *collation)
{
    g_clear_pointer(&collation->waiting, g_array_unref);
    collation->done = 0;
}

void collation_free(Collation *collation)
{
    collation_forget(collation);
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

static char *quoted(Bytes text)
{
    GString *sql = g_string_new(NULL);
    sql_append_text(sql, text);
    return g_string_free(sql, FALSE);
}

static Bytes without_last_character(Bytes text)
{
    return (Bytes){text.data, (size_t)(g_utf8_prev_char(text.data + text.length) - text.data)};
}

/* Selects the weight, and a verdict on it. Padding has weight but does not count, and some
 * collations take more than the space for padding. */
static void append_question(GString *sql, const Collation *collation, Bytes text)
{
    g_autofree char *whole = quoted(text);
    g_string_append(sql, "WEIGHT_STRING(");
    collation_append(sql, collation, whole);
    if (text.length == 0 || (g_ascii_isalnum(text.data[text.length - 1]) &&
                             (!collation->converts || g_str_is_ascii(whole)))) {
        g_string_append_printf(sql, ")w,%d", WEIGHT_STANDS);
        return;
    }
    g_autofree char *shorter = quoted(without_last_character(text));
    g_string_append(sql, ")w,CASE WHEN CONVERT(");
    collation_append(sql, collation, whole);
    g_string_append_printf(sql, " USING utf8mb4) <> %s COLLATE utf8mb4_bin THEN %d WHEN ", whole,
                           WEIGHT_OF_OTHER_TEXT);
    collation_append(sql, collation, whole);
    collation_append(g_string_append(sql, " = "), collation, shorter);
    g_string_append_printf(sql, " THEN %d ELSE %d END v",
                           collation->pads ? WEIGHT_WITH_PADDING : WEIGHT_STANDS, WEIGHT_STANDS);
}

static bool join_text(const Collation *collation, Ids *ids, User spelling, Bytes text, Db *db,
                      GError **error);

static bool join_by_answer(const Collation *collation, Ids *ids, User spelling, Bytes text,
                           const Rows *answers, size_t place, Db *db, GError **error)
{
    int64_t verdict;
    g_autofree char *id = collation->misweighs ? g_strndup(text.data, text.length) : NULL;
    if (id && !g_str_is_ascii(id))
        return fail(error, ERROR_MISFIT,
                    "the id \"%s\" is not ASCII, and under the collation %s the server cannot tell "
                    "us which such ids are equal; give the id columns another collation",
                    id, strrchr(collation->after, ' ') + 1);
    if (!rows_read_integer(answers, 0, place * 2 + 1, &verdict, error))
        return false;
    if (verdict == WEIGHT_WITH_PADDING)
        return join_text(collation, ids, spelling, without_last_character(text), db, error);
    Bytes weight = rows_bytes(answers, 0, place * 2);
    if (verdict == WEIGHT_STANDS && !weight.data)
        return fail(error, ERROR_FAILED, "the server gives no collation weight for an id");
    g_autoptr(GString) key = g_string_new(verdict == WEIGHT_STANDS ? "w" : "t");
    bytes_append(key, verdict == WEIGHT_STANDS ? weight : text);
    ids_join(ids, spelling, bytes_in(key));
    return true;
}

static bool join_text(const Collation *collation, Ids *ids, User spelling, Bytes text, Db *db,
                      GError **error)
{
    g_autoptr(GString) sql = g_string_new("SELECT ");
    append_question(sql, collation, text);
    g_autoptr(Rows) answers = db_query(db, sql->str, error);
    return answers && join_by_answer(collation, ids, spelling, text, answers, 0, db, error);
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
    for (; count < most && sql->len < db_max_statement(db) / 2; count++)
        append_question(g_string_append(sql, count ? "," : ""), collation,
                        significant_text(collation, ids, spellings[count]));
    g_autoptr(Rows) answers = db_query(db, sql->str, error);
    for (size_t i = 0; i < count; i++, collation->done++)
        if (!answers ||
            !join_by_answer(collation, ids, spellings[i],
                            significant_text(collation, ids, spellings[i]), answers, i, db, error))
            return false;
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
