/* Follows as they were read, from a file or from the database. */
#pragma once

#include "graph/edges.h"

typedef struct {
    Ids *ids;
    unsigned required; /* a user without one of these marks counts for nothing; 0 if all count */
    Spool *edges, *excluded;
    User asked[2]; /* the spellings of a question's ids */
} Follows;

/* Empty, and without ids. */
Follows *follows_new(void);
void follows_free(Follows *follows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Follows, follows_free)
