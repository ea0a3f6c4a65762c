/* Sorted sets that hold only the members with the highest scores. */
#include "target/redis/cache.h"
#include "truth/counts.h"
#include "truth/values.h"

/* What a pair is, as bits. */
enum { HELD = 1, WANTED = 2 };

typedef struct {
    GArray *pairs;
    PairMap *marks;
} Choice;

static void choice_clear(Choice *choice)
{
    g_array_unref(choice->pairs);
    pair_map_free(choice->marks);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Choice, choice_clear)

static void choice_mark(Choice *choice, Pair pair, unsigned mark)
{
    uint32_t *marks = pair_map_at(choice->marks, pair);
    if (!*marks)
        pairs_add(choice->pairs, pair);
    *marks |= mark;
}

/* Among those that tie for the last places, the ones that the set holds come first. */
static bool choice_make(Choice *choice, const Cache *cache, Connections *connections, User owner,
                        GError **error)
{
    const Target *target = &cache->target;
    *choice = (Choice){pairs_new(), pair_map_new(0)};
    g_autoptr(GArray) held = pairs_new();
    g_autofree char *score = cache_score(cache);
    if (!connections_db(connections, error) ||
        !cache_read_owner(cache, connections, owner, pairs_collect, held, error))
        return false;
    g_autoptr(GArray) ranking =
        truth_rank(connections, target->meaning, score, owner, target->limit, error);
    if (!ranking)
        return false;
    for (size_t i = 0; i < held->len; i++)
        choice_mark(choice, pair_canonical(target->schema->ids, g_array_index(held, Pair, i)),
                    HELD);

    const Ranked *ranked = (const Ranked *)(void *)ranking->data;
    size_t places = MIN(target->limit, ranking->len);
    double last = places ? ranked[places - 1].score : 0;
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; places > 0 && i < ranking->len && ranked[i].score >= last; i++) {
            Pair pair = {owner, ranked[i].member};
            bool first = ranked[i].score > last || pair_map_get(choice->marks, pair) & HELD;
            if (first == (round == 0)) {
                choice_mark(choice, pair, WANTED);
                places--;
            }
        }
    }
    return true;
}

bool sets_review(Target *target, Connections *connections, User owner, GArray *missing,
                 GArray *extra, GError **error)
{
    g_auto(Choice) choice;
    if (!choice_make(&choice, (Cache *)target, connections, owner, error))
        return false;
    for (size_t i = 0; i < choice.pairs->len; i++) {
        Pair pair = g_array_index(choice.pairs, Pair, i);
        uint32_t marks = pair_map_get(choice.marks, pair);
        if (marks == HELD || (marks == WANTED && target->mode != MODE_PARTIAL))
            pairs_add(marks == HELD ? extra : missing, pair);
    }
    return true;
}

bool sets_gather(Target *target, Connections *connections, User user, PairVisit visit, void *data,
                 GError **error)
{
    if (!cache_gather(target, connections, user, visit, data, error))
        return false;
    if (!target->limit || !target_takes_owner(target, user))
        return true;
    g_autoptr(GArray) wrong = pairs_new();
    if (!sets_review(target, connections, user, wrong, wrong, error))
        return false;
    for (size_t i = 0; i < wrong->len; i++)
        visit(g_array_index(wrong, Pair, i), data);
    return true;
}

/* Also one that is held and is to go, since it may leave a place for another. */
static bool is_in_doubt(const Entry *entry)
{
    return entry->have > 0 ||
           (entry->most > 0 && (!entry->absent || entry->target->mode == MODE_MIRROR));
}

/* Counting is cheaper than ranking, and most owners are far below the limit. */
bool sets_apply_limit(const Cache *cache, Connections *connections, const Batch *batch,
                      GError **error)
{
    const Target *target = &cache->target;
    g_autoptr(PairMap) asked = pair_map_new(0);
    g_autofree TruthQuery *counts = g_new(TruthQuery, batch->count + 1);
    size_t owners = 0;
    for (size_t i = 0; i < batch->count; i++) {
        Pair owner = {batch->entries[i]->pair.owner, NO_USER};
        if (is_in_doubt(batch->entries[i]) && (*pair_map_at(asked, owner))++ == 0)
            counts[owners++] = (TruthQuery){.meaning = target->meaning, .pair = owner};
    }
    if (owners > 0 && !truth_of_counts(connections, counts, owners, error))
        return false;
    for (const TruthQuery *count = counts; count < counts + owners; count++) {
        if (count->most < target->limit)
            continue;
        g_auto(Choice) choice;
        if (!choice_make(&choice, cache, connections, count->pair.owner, error))
            return false;
        for (Entry **entry = batch->entries; entry < batch->entries + batch->count; entry++) {
            if ((*entry)->pair.owner != count->pair.owner)
                continue;
            (*entry)->at_limit = true;
            if (pair_map_get(choice.marks, (*entry)->pair) & WANTED)
                continue;
            (*entry)->too_old = (*entry)->most > 0;
            (*entry)->least = (*entry)->most = 0;
        }
    }
    return true;
}
