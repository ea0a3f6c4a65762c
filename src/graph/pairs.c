#include "graph/pairs.h"

typedef struct {
    Pair pair;
    uint32_t value;
    bool used;
} Slot;

struct PairMap {
    Slot *slots;
    size_t count;
    unsigned bits;
};

static uint64_t pair_key(Pair pair)
{
    return (uint64_t)pair.owner << 32 | pair.member;
}

int pair_compare(const void *a, const void *b)
{
    uint64_t first = pair_key(*(const Pair *)a), second = pair_key(*(const Pair *)b);
    return (first > second) - (first < second);
}

void pairs_collect(Pair pair, void *pairs)
{
    pairs_add(pairs, pair);
}

void pairs_sort_unique(GArray *pairs)
{
    Pair *all = (Pair *)(void *)pairs->data;
    /* Repeats often stand together already, and then most need no sorting. */
    for (int sorted = 0; sorted < 2; sorted++) {
        if (sorted)
            g_array_sort(pairs, pair_compare);
        guint kept = 0;
        for (guint i = 0; i < pairs->len; i++)
            if (kept == 0 || pair_key(all[i]) != pair_key(all[kept - 1]))
                all[kept++] = all[i];
        g_array_set_size(pairs, kept);
    }
}

uint8_t *user_mark(GByteArray **marks, User user)
{
    if (!*marks)
        *marks = g_byte_array_new();
    guint length = (*marks)->len;
    if (user >= length)
        memset(g_byte_array_set_size(*marks, user + 1)->data + length, 0, user + 1 - length);
    return &(*marks)->data[user];
}

PairMap *pair_map_new(size_t expected)
{
    PairMap *map = g_new0(PairMap, 1);
    map->bits = g_bit_storage(expected + expected / 2 + 8);
    map->slots = g_new0(Slot, (size_t)1 << map->bits);
    return map;
}

void pair_map_free(PairMap *map)
{
    g_free(map->slots);
    g_free(map);
}

/* Its high bits are the good ones. */
static uint64_t pair_hash(Pair pair)
{
    uint64_t hash = pair_key(pair) * 0x9e3779b97f4a7c15;
    return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
}

static Slot *slot_find(const PairMap *map, Pair pair)
{
    size_t mask = ((size_t)1 << map->bits) - 1;
    size_t at = pair_hash(pair) >> (64 - map->bits);
    while (map->slots[at].used && pair_key(map->slots[at].pair) != pair_key(pair))
        at = (at + 1) & mask;
    return &map->slots[at];
}

uint32_t pair_map_get(const PairMap *map, Pair pair)
{
    return slot_find(map, pair)->value;
}

uint32_t *pair_map_at(PairMap *map, Pair pair)
{
    size_t size = (size_t)1 << map->bits;
    if (map->count >= size - size / 4) {
        g_autofree Slot *old = map->slots;
        map->slots = g_new0(Slot, (size_t)1 << ++map->bits);
        for (size_t i = 0; i < size; i++)
            if (old[i].used)
                *slot_find(map, old[i].pair) = old[i];
    }
    Slot *slot = slot_find(map, pair);
    map->count += !slot->used;
    slot->used = true;
    slot->pair = pair;
    return &slot->value;
}

enum { LEAST_FILTER_WORDS = 4096 };

struct PairFilter {
    uint32_t size;
    uint64_t words[];
};

PairFilter *pair_filter_new(uint64_t bits)
{
    uint32_t size = (uint32_t)CLAMP(bits / 64, LEAST_FILTER_WORDS, UINT32_MAX);
    PairFilter *filter = g_malloc0(sizeof *filter + size * sizeof(uint64_t));
    filter->size = size;
    return filter;
}

static size_t filter_bit(const PairFilter *filter, Pair pair)
{
    uint64_t hash = pair_hash(pair);
    return ((hash >> 32) * filter->size >> 32) * 64 + (hash >> 26 & 63);
}

void pair_filter_add(PairFilter *filter, Pair pair)
{
    size_t bit = filter_bit(filter, pair);
    filter->words[bit / 64] |= UINT64_C(1) << bit % 64;
}

bool pair_filter_may_have(const PairFilter *filter, Pair pair)
{
    size_t bit = filter_bit(filter, pair);
    return filter->words[bit / 64] >> bit % 64 & 1;
}
