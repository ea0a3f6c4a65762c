#include "init/cap.h"

#include "base/text.h"
#include "truth/truth.h"

enum { MOST_DISPLACED = 20 /* one member in so many */ };

/* A lost addition to a full set leaves one old member in the place of one new member. */
bool cap_explain_removals(const Drift *drift, const Target *target, Connections *connections,
                          char **sentence, GError **error)
{
    const GArray *removals = drift->some[REMOVAL];
    g_autofree TruthQuery *queries = g_new0(TruthQuery, removals->len + 1);
    for (size_t i = 0; i < removals->len; i++)
        queries[i] = (TruthQuery){.meaning = target->meaning,
                                  .pair = g_array_index(removals, Suspect, i).pair};
    if (removals->len > 0 && !truth_of_pairs(connections, LOCK_NONE, queries, removals->len, error))
        return false;
    g_autoptr(PairMap) displaced = pair_map_new(0);
    for (size_t i = 0; i < removals->len; i++) {
        Pair owner = {queries[i].pair.owner, NO_USER};
        uint32_t lacks = pair_map_get(drift->lacks, owner);
        if (queries[i].most == 0)
            continue;
        bool overflows = ++*pair_map_at(displaced, owner) > lacks;
        if (!overflows && lacks <= MAX(1, target->limit / MOST_DISPLACED))
            continue;
        g_autofree char *name = ids_display(target->schema->ids, owner.owner);
        *sentence = g_strdup_printf("But the set of %s holds %s the newest %s.", name,
                                    overflows ? "more than" : "other members than",
                                    text_count(target->limit).text);
        break;
    }
    return true;
}
