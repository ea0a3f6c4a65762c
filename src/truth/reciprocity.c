#include "truth/reciprocity.h"

enum { SAMPLE_ROWS = 100, LEAST_ROWS = 20 };

/* The server does it all: numbering these ids before the load would decide their spelling. */
bool reciprocity_sample(const PairTable *source, Connections *connections, const char *condition,
                        Reciprocity *result, GError **error)
{
    Db *db = connections_db(connections, error);
    if (!db)
        return false;
    const char *table = source->table->quoted;
    const char *owner = source->owner->quoted, *member = source->member->quoted;
    g_autofree char *sample = g_strdup_printf(
        "(SELECT %s mutuald_a, %s mutuald_b FROM %s WHERE %s LIMIT %d) mutuald_sample", owner,
        member, table, condition, SAMPLE_ROWS);
    g_autoptr(Rows) counts =
        db_queryf(db, error,
                  "SELECT (SELECT COUNT(*) FROM %s), COUNT(DISTINCT mutuald_a, mutuald_b) FROM %s "
                  "JOIN %s ON %s = mutuald_b AND %s = mutuald_a WHERE %s",
                  sample, sample, table, owner, member, source->live);
    if (counts)
        *result = (Reciprocity){(unsigned)rows_integer(counts, 0, 0),
                                (unsigned)rows_integer(counts, 0, 1)};
    return counts != NULL;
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
