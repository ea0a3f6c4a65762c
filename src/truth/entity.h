/* A kind of thing that has ids: the users, an [entity], or an end of a relation that names none. */
#pragma once

#include "config/types.h"
#include "graph/ids.h"
#include "store/mysql/table.h"
#include "truth/collation.h"

typedef struct PairTable PairTable;

typedef struct {
    const char *name; /* that of its column if it has no section */
    const void *key;  /* what the configuration knows it by */
    bool acts;        /* an id that is typed without an entity's name is of this one */
    PairTable *rows;  /* those that are live; NULL if no table lists them */
    /* From the first column that was bound to it, which says when two ids are one. */
    const PairTable *model_table;
    const Column *model;
    IdKind kind;
    Collation *collation; /* NULL if equal ids are equal bytes */
    Ids *ids;
} Entity;

static inline bool entity_has(const Entity *entity, User user)
{
    return ids_of(entity->ids, user) == entity->ids;
}
