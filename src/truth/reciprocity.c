#include "truth/reciprocity.h"

enum { SAMPLE_ROWS = 100, LEAST_ROWS = 20 };

static char *comparable_with(const Column *column, const Column *other)
{
    return other->collation ? g_strdup_printf("CONVERT(%s USING %s) COLLATE %s", column->quoted,
                                              other->charset, other->collation)
                            : g_strdup(column->quoted);
}

/* The server does it all: numbering these ids before the load would decide their spelling. */
bool reciprocity_sample(const PairTable *source, Connections *connections, const char *condition,
                        Reciprocity *result, GError **error)
{
    Db *db = connections_db(connections, error);
    if (!db)
        return false;
    const char *table = source->table->quoted;
    const char *owner = source->owner->quoted, *member = source->member->quoted;
    /* Each end is looked for in the other's column. */
    g_autofree char *a = comparable_with(source->owner, source->member);
    g_autofree char *b = comparable_with(source->member, source->owner);
    g_autofree char *sample = g_strdup_printf(
        "(SELECT %s mutuald_a, %s mutuald_b FROM %s WHERE %s LIMIT %d) mutuald_sample", a, b, table,
        condition, SAMPLE_ROWS);
    g_autoptr(Rows) counts =
        db_queryf(db, error,
                  "SELECT (SELECT COUNT(*) FROM %s), COUNT(DISTINCT mutuald_a, mutuald_b) FROM %s "
                  "JOIN %s ON %s = mutuald_b AND %s = mutuald_a WHERE %s",
                  sample, sample, table, owner, member, source->live);
    int64_t sampled, returned;
    if (!counts || !rows_read_integer(counts, 0, 0, &sampled, error) ||
        !rows_read_integer(counts, 0, 1, &returned, error))
        return false;
    *result = (Reciprocity){(unsigned)sampled, (unsigned)returned};
    return true;
}

bool reciprocity_is_usual(Reciprocity reciprocity)
{
    return reciprocity.sampled >= LEAST_ROWS &&
           reciprocity.returned * 10 >= reciprocity.sampled * 9;
}

bool reciprocity_is_rare(Reciprocity reciprocity)
{
    return reciprocity_is_usual(
        (Reciprocity){reciprocity.sampled, reciprocity.sampled - reciprocity.returned});
}
