#include "suggest/follows.h"

Follows *follows_new(void)
{
    Follows *follows = g_new0(Follows, 1);
    follows->edges = spool_new(NULL);
    follows->excluded = spool_new(NULL);
    return follows;
}

void follows_free(Follows *follows)
{
    g_clear_pointer(&follows->ids, ids_free);
    spool_free(follows->edges);
    spool_free(follows->excluded);
    g_free(follows);
}
