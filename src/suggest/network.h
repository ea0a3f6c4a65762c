/* The graph that a question is answered from. Users are numbered in the order of their ids. */
#pragma once

#include "graph/adjacency.h"
#include "suggest/names.h"
#include "suggest/question.h"

typedef struct {
    Names names;
    Adjacency following; /* ascending, without repeats or the user, like `links` and `holders` */
    Adjacency excluded;
    Adjacency links;     /* whom each user can share with another */
    Adjacency holders;   /* the reverse: who can share each user */
    uint32_t *followers; /* how many each has */
    GArray *left_out;    /* of User: who would bear on the answer but for --max-followers */
    User asked[2];       /* NO_USER for an id that is in no follow */
    GString *asked_names[2];
} Network;

/* Frees `follows`, as soon as it can. */
Network *network_build(Follows *follows, const Question *question, GError **error);
void network_free(Network *network);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Network, network_free)

/* The part of an ascending list that begins at `low`. */
static inline Neighbours neighbours_from(Neighbours list, User low)
{
    size_t first = 0;
    for (size_t count = list.count; count > 0;) {
        size_t half = count / 2;
        bool below = list.users[first + half] < low;
        first += below ? count - half : 0;
        count = half;
    }
    return (Neighbours){list.users + first, list.count - first};
}

static inline bool neighbours_hold(Neighbours list, User user)
{
    Neighbours rest = neighbours_from(list, user);
    return rest.count > 0 && rest.users[0] == user;
}
