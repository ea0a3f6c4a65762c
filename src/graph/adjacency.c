#include "graph/adjacency.h"

/* The edges of one block that fall in a range, keyed by their place in it. */
typedef struct {
    uint32_t keys[2 * EDGE_BLOCK_WORDS + 1];
    User others[2 * EDGE_BLOCK_WORDS + 1];
    size_t count;
    uint32_t mapped[EDGE_BLOCK_WORDS];
} Selection;

static size_t block_map(const EdgeView *view, const uint32_t *words, size_t count, uint32_t *out)
{
    size_t kept = 0;
    bool owner_kept = false;
    for (size_t i = 0; i < count; i++) {
        uint32_t tag = words[i] & EDGES_OWNER;
        User user = words[i] & ~EDGES_OWNER;
        const User *map = tag ? view->owner_map : view->member_map;
        bool mapped = map && user != NO_USER;
        user = mapped ? map[user] : user;
        bool keep = !mapped || user != NO_USER;
        owner_kept = tag ? keep : owner_kept;
        out[kept] = user | tag;
        kept += keep && owner_kept;
    }
    return kept;
}

/* Without branches, which would be mispredicted for most edges. An owner word never passes the
 * range test as a member, because of its tag. */
static void block_select(const uint32_t *words, size_t count, Direction direction, User first,
                         uint32_t span, Selection *selection)
{
    size_t kept = 0;
    User owner = 0;
    for (size_t i = 0; (direction & BY_OWNER) && i < count; i++) {
        bool is_owner = words[i] & EDGES_OWNER;
        owner = is_owner ? (words[i] & ~EDGES_OWNER) - first : owner;
        selection->keys[kept] = owner;
        selection->others[kept] = words[i];
        kept += !is_owner & (owner < span);
    }
    for (size_t i = 0; (direction & BY_MEMBER) && i < count; i++) {
        owner = words[i] & EDGES_OWNER ? words[i] & ~EDGES_OWNER : owner;
        selection->keys[kept] = words[i] - first;
        selection->others[kept] = owner;
        kept += words[i] - first < span;
    }
    selection->count = kept;
}

typedef void (*Visit)(const Selection *selection, void *data);

static bool view_walk(const EdgeView *view, User first, User end, Visit visit, void *data,
                      GError **error)
{
    g_autofree Selection *selection = g_new(Selection, 1);
    g_autoptr(GByteArray) scratch = g_byte_array_new();
    for (size_t i = 0; i < spool_blocks(view->edges); i++) {
        size_t size;
        const uint32_t *words = spool_read(view->edges, i, scratch, &size, error);
        if (!words)
            return false;
        size_t count = size / sizeof *words;
        if (view->owner_map || view->member_map) {
            count = block_map(view, words, count, selection->mapped);
            words = selection->mapped;
        }
        block_select(words, count, view->direction, first, end - first, selection);
        visit(selection, data);
    }
    return true;
}

static void visit_count(const Selection *selection, void *data)
{
    uint32_t *counts = data;
    for (size_t i = 0; i < selection->count; i++)
        counts[selection->keys[i]]++;
}

static void visit_fill(const Selection *selection, void *data)
{
    Adjacency *adjacency = data;
    for (size_t i = 0; i < selection->count; i++)
        adjacency->users[adjacency->offsets[selection->keys[i] + 1]++] = selection->others[i];
}

bool adjacency_build(Adjacency *adjacency, const EdgeView *view, User first, User end,
                     GError **error)
{
    size_t span = end - first;
    *adjacency = (Adjacency){first, end, g_new0(uint32_t, span + 2), NULL};
    /* Counted two places up, so that filling leaves each offset at the start of its list. */
    if (!view_walk(view, first, end, visit_count, adjacency->offsets + 2, error))
        return false;
    uint64_t total = 0;
    for (size_t i = 2; i < span + 2; i++) {
        total += adjacency->offsets[i];
        adjacency->offsets[i] = (uint32_t)total;
    }
    if (total > UINT32_MAX)
        return fail(error, ERROR_FAILED, "more than 2^32 edges in one pass; lower memory_limit");
    adjacency->users = g_new(User, total + 1);
    return view_walk(view, first, end, visit_fill, adjacency, error);
}

void adjacency_clear(Adjacency *adjacency)
{
    g_clear_pointer(&adjacency->offsets, g_free);
    g_clear_pointer(&adjacency->users, g_free);
}

typedef struct {
    unsigned shift;
    uint64_t *sizes;
} Measure;

static void visit_measure(const Selection *selection, void *data)
{
    const Measure *measure = data;
    for (size_t i = 0; i < selection->count; i++)
        measure->sizes[selection->keys[i] >> measure->shift]++;
}

bool adjacency_measure(const EdgeView *view, User users, unsigned shift, uint64_t *sizes,
                       GError **error)
{
    return view_walk(view, 0, users, visit_measure, &(Measure){shift, sizes}, error);
}
