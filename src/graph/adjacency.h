/* For a range of users, each one's neighbours as a stretch of one array, in no order. */
#pragma once

#include "graph/edges.h"

typedef enum { BY_OWNER = 1, BY_MEMBER = 2, BY_EITHER = BY_OWNER | BY_MEMBER } Direction;

/* A way to see a spool of edges. */
typedef struct {
    const Spool *edges;
    Direction direction;     /* BY_MEMBER lists, for each member, its owners */
    const User *owner_map;   /* optional: renumbers users, and drops those it takes to NO_USER */
    const User *member_map;  /* the same for members */
    const uint32_t *lengths; /* optional: from adjacency_measure with no shift; saves a pass */
    uint64_t *loops; /* optional: measuring BY_MEMBER counts the edges from a user to itself */
} EdgeView;

typedef struct {
    User first, end;
    uint32_t *offsets;
    User *users;
} Adjacency;

typedef struct {
    const User *users;
    size_t count;
} Neighbours;

/* Builds the lists of users `first` to `end - 1`. Repeated edges are kept. */
bool adjacency_build(Adjacency *adjacency, const EdgeView *view, User first, User end,
                     GError **error);
void adjacency_clear(Adjacency *adjacency);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Adjacency, adjacency_clear)

static inline Neighbours adjacency_of(const Adjacency *adjacency, User user)
{
    const uint32_t *offset = &adjacency->offsets[user - adjacency->first];
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only built ones are asked */
    return (Neighbours){adjacency->users + offset[0], offset[1] - offset[0]};
}

/* Adds to `sizes[user >> shift]` the length of each user's list, without building any. */
bool adjacency_measure(const EdgeView *view, User users, unsigned shift, uint32_t *sizes,
                       GError **error);
