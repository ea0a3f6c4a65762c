#include "init/drift.h"

#include "base/text.h"
#include "truth/counts.h"

enum {
    MOST_KEPT = 400,
    /* A counter is off by a few, and by a little more the more it counts. */
    SMALL_ERROR = 3,
    LARGE_ERROR = 10,
    HUGE_ERROR = 100,
    ERROR_PER_COUNT = 50,
    MUCH_TO_LACK = 50,
    ROUND_LENGTH = 100,
    LEAST_ALIKE = 3,
};

void drift_init(Drift *drift)
{
    *drift = (Drift){.lacks = pair_map_new(0)};
    for (Way way = 0; way < WAYS; way++)
        drift->some[way] = g_array_new(FALSE, FALSE, sizeof(Suspect));
}

void drift_clear(Drift *drift)
{
    pair_map_free(drift->lacks);
    for (Way way = 0; way < WAYS; way++)
        g_array_unref(drift->some[way]);
}

bool creates_counters(const Target *target)
{
    const char *insert = target->section->insert;
    return target->source ? insert && !g_str_equal(insert, "no") : target->mode == MODE_MIRROR;
}

char *describe_owner(const Target *target, Pair pair)
{
    const char *entity = target_owners(target)->name;
    g_autofree char *id = ids_display(target->schema->ids, pair.owner);
    return g_str_equal(entity, "users") ? g_strconcat("user ", id, NULL)
                                        : g_strconcat(entity, "=", id, NULL);
}

void drift_add(Drift *drift, const Target *target, const Suspect *suspect, GRand *chance)
{
    drift->in_absent_keys += suspect->absent;
    if (suspect->have == suspect->want ||
        (suspect->absent && target->shape == SHAPE_COUNT && !creates_counters(target)))
        return;
    Way way = way_of(suspect->have, suspect->want);
    GArray *some = drift->some[way];
    drift->amounts[way] += change_amount(target, suspect->have, suspect->want);
    uint64_t place = (uint64_t)(g_rand_double(chance) * (double)++drift->entries[way]);
    if (some->len < MOST_KEPT)
        g_array_append_vals(some, suspect, 1);
    else if (place < MOST_KEPT)
        g_array_index(some, Suspect, place) = *suspect;
    if (way == ADDITION)
        ++*pair_map_at(drift->lacks, (Pair){suspect->pair.owner, NO_USER});
}

/* Beyond what its size would excuse. */
static int64_t error_of(const Suspect *suspect)
{
    return ABS((int64_t)suspect->have - suspect->want) - suspect->want / ERROR_PER_COUNT;
}

char *drift_explain_values(const Drift *drift, const Target *target)
{
    g_autoptr(PairMap) by_value = pair_map_new(0);
    const Suspect *worst = NULL, *commonest = NULL;
    size_t count = 0, zeros = 0, large = 0, alike = 0;
    for (Way way = 0; way < WAYS; way++) {
        for (size_t i = 0; i < drift->some[way]->len; i++) {
            const Suspect *each = &g_array_index(drift->some[way], Suspect, i);
            /* A badge is reset by deleting its key, but hardly by deleting its row. */
            if (each->absent && target->source)
                continue;
            count++;
            uint32_t *same = pair_map_at(by_value, (Pair){(User)MAX(each->have, 0), 0});
            zeros += each->have == 0;
            large += error_of(each) > LARGE_ERROR;
            worst = worst && error_of(worst) >= error_of(each) ? worst : each;
            if (error_of(each) > SMALL_ERROR && ++*same > alike) {
                alike = *same;
                commonest = each;
            }
        }
    }
    if (zeros == count && count >= LEAST_ALIKE)
        return g_strdup("All the counters that differ are zero. Does the application reset them, "
                        "as it would a badge of unread news?");
    if (commonest && alike >= LEAST_ALIKE - (commonest->have == 0) && alike * 5 >= count)
        return g_strdup_printf("Many of the counters that differ are %s, whatever the count. Does "
                               "the application reset them, or stop counting there?",
                               commonest->have ? text_count((uint64_t)MAX(commonest->have, 0)).text
                                               : "zero");
    if (!worst || (error_of(worst) <= HUGE_ERROR && large * 3 < count))
        return NULL;
    g_autofree char *owner = describe_owner(target, worst->pair);
    return g_strdup_printf("Lost writes leave small errors, but the counter of %s is %d for a "
                           "count of %d. Is it rounded, capped, or copied from elsewhere?",
                           owner, worst->have, worst->want);
}

bool drift_explain_sizes(const Drift *drift, const Target *target, Connections *connections,
                         char **sentence, unsigned *cap, GError **error)
{
    g_autoptr(GArray) owners = pairs_new();
    for (size_t i = 0; i < drift->some[ADDITION]->len; i++)
        pairs_add(owners,
                  (Pair){g_array_index(drift->some[ADDITION], Suspect, i).pair.owner, NO_USER});
    pairs_sort_unique(owners);
    g_autofree TruthQuery *queries = g_new0(TruthQuery, owners->len + 1);
    for (size_t i = 0; i < owners->len; i++)
        queries[i] =
            (TruthQuery){.meaning = target->meaning, .pair = g_array_index(owners, Pair, i)};
    if (owners->len > 0 && !truth_of_counts(connections, queries, owners->len, error))
        return false;
    const TruthQuery *longest = NULL, *neediest = NULL;
    uint32_t length = 0, far_longer = 0, most_lacked = 0;
    for (TruthQuery *each = queries; each < queries + owners->len; each++) {
        each->least = target->limit ? MIN(each->least, target->limit) : each->least;
        uint32_t lacks = MIN(pair_map_get(drift->lacks, each->pair), each->least);
        far_longer = (each->least - lacks > length ? 0 : far_longer) +
                     (each->least - lacks >= length && lacks > 1);
        longest = each->least - lacks > length ? each : longest;
        length = MAX(length, each->least - lacks);
        if (lacks >= MAX(MUCH_TO_LACK, most_lacked) && lacks * 10 >= each->least) {
            neediest = each;
            most_lacked = lacks;
        }
    }
    bool capped = longest && (length % ROUND_LENGTH == 0 || far_longer >= LEAST_ALIKE);
    *cap = capped ? length : 0;
    const TruthQuery *shown = capped ? longest : neediest;
    g_autofree char *owner = shown ? describe_owner(target, shown->pair) : NULL;
    if (capped)
        *sentence = g_strdup_printf("The longest lists are cut at %s: %s would have %s.",
                                    text_count(length).text, owner, text_count(shown->least).text);
    else if (neediest)
        *sentence =
            g_strdup_printf("Lost writes are scattered, but %s alone lacks %s of %s.", owner,
                            text_count(most_lacked).text, text_count(shown->least).text);
    return true;
}
