#include "graph/adjacency.h"

#include "base/huge.h"

/* A walk over a view either counts the edges of a range of users, or files them. */
typedef struct {
    const EdgeView *view;
    User first;
    uint32_t span;
    unsigned shift;
    uint32_t *counts; /* when filing, where each user's next neighbour goes */
    User *users;      /* NULL when counting */
    uint32_t keys[EDGE_BLOCK_WORDS + 1];
    User others[EDGE_BLOCK_WORDS + 1];
    User mapped[EDGE_BLOCK_WORDS];
} Walk;

static Neighbours members_map(Walk *walk, Neighbours members)
{
    const User *map = walk->view->member_map;
    if (!map)
        return members;
    size_t kept = 0;
    for (size_t i = 0; i < members.count; i++) {
        bool is_user = members.users[i] != NO_USER;
        walk->mapped[kept] = is_user ? map[members.users[i]] : NO_USER;
        kept += !is_user || walk->mapped[kept] != NO_USER;
    }
    return (Neighbours){walk->mapped, kept};
}

/* Without a branch, which would be mispredicted for many edges. Returns the new count. */
static size_t members_select(Walk *walk, User owner, Neighbours members, size_t count)
{
    User first = walk->first;
    uint32_t span = walk->span;
    for (size_t i = 0; i < members.count; i++) {
        uint32_t key = members.users[i] - first;
        walk->keys[count] = key;
        walk->others[count] = owner;
        count += key < span;
    }
    return count;
}

static void block_walk(Walk *walk, EdgeBlock block)
{
    const EdgeView *view = walk->view;
    uint32_t *counts = walk->counts;
    User *users = walk->users;
    size_t selected = 0;
    for (size_t run = 0; run < block.runs; run++) {
        User owner = view->owner_map ? view->owner_map[block.owners[run]] : block.owners[run];
        uint32_t key = owner - walk->first;
        bool by_owner = (view->direction & BY_OWNER) && key < walk->span;
        bool by_member = (view->direction & BY_MEMBER) && owner != NO_USER;
        if (!by_owner && !by_member)
            continue;
        Neighbours members =
            members_map(walk, (Neighbours){block.members + block.starts[run],
                                           (size_t)(block.starts[run + 1] - block.starts[run])});
        if (by_owner && users)
            memcpy(users + counts[key], members.users, members.count * sizeof(User));
        if (by_owner)
            counts[key >> walk->shift] += (uint32_t)members.count;
        if (by_member)
            selected = members_select(walk, owner, members, selected);
    }
    unsigned shift = walk->shift;
    for (size_t i = 0; !users && i < selected; i++)
        counts[walk->keys[i] >> shift]++;
    uint64_t loops = 0;
    for (size_t i = 0; !users && view->loops && i < selected; i++)
        loops += walk->keys[i] + walk->first == walk->others[i];
    if (loops)
        *view->loops += loops;
    for (size_t i = 0; users && i < selected; i++)
        users[counts[walk->keys[i]]++] = walk->others[i];
}

static bool view_walk(const EdgeView *view, const Adjacency *range, unsigned shift,
                      uint32_t *counts, GError **error)
{
    g_autofree Walk *walk = g_new(Walk, 1);
    walk->view = view;
    walk->first = range->first;
    walk->span = range->end - range->first;
    walk->shift = shift;
    walk->counts = counts;
    walk->users = range->users;
    g_autoptr(GByteArray) scratch = g_byte_array_new();
    for (size_t i = 0; i < spool_blocks(view->edges); i++) {
        size_t size;
        const void *block = spool_read(view->edges, i, scratch, &size, error);
        if (!block)
            return false;
        block_walk(walk, edge_block_at(block, size));
    }
    return true;
}

bool adjacency_build(Adjacency *adjacency, const EdgeView *view, User first, User end,
                     GError **error)
{
    size_t span = end - first;
    *adjacency = (Adjacency){first, end, g_new0(uint32_t, span + 2), NULL};
    /* Counted two places up, so that filing leaves each offset at the start of its list. */
    if (view->lengths)
        memcpy(adjacency->offsets + 2, view->lengths + first, span * sizeof *view->lengths);
    else if (!view_walk(view, adjacency, 0, adjacency->offsets + 2, error))
        return false;
    uint64_t total = 0;
    for (size_t i = 2; i < span + 2; i++) {
        total += adjacency->offsets[i];
        adjacency->offsets[i] = (uint32_t)total;
    }
    if (total > UINT32_MAX)
        return fail(error, ERROR_FAILED, "more than 2^32 edges in one pass; lower memory_limit");
    adjacency->users = g_new(User, total + 1);
    pages_prefer_huge(adjacency->users, total * sizeof(User));
    return view_walk(view, adjacency, 0, adjacency->offsets + 1, error);
}

void adjacency_clear(Adjacency *adjacency)
{
    g_clear_pointer(&adjacency->offsets, g_free);
    g_clear_pointer(&adjacency->users, g_free);
}

bool adjacency_measure(const EdgeView *view, User users, unsigned shift, uint32_t *sizes,
                       GError **error)
{
    return view_walk(view, &(Adjacency){.end = users}, shift, sizes, error);
}
