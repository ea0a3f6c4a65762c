/* Cached pages that embed a count, and so go stale when a counter is repaired. */
#include "base/text.h"
#include "init/hint.h"
#include "init/offer.h"

/* To delete anything else would lose it. */
static bool is_plainly_a_cache(const Family *family)
{
    return family->expiring == family->keys && !family->has_secret &&
           hint_in(family->pattern, HINT_CACHE) && !hint_in(family->pattern, HINT_SESSION) &&
           !hint_in(family->pattern, HINT_BADGE) && !hint_in(family->pattern, HINT_BACKUP);
}

/* The first number in the pages that is that count; NULL if none is. Pages may be a little old. */
static const SampleCounts *embedded_count(const Offer *offer, const Family *family,
                                          const char *holds)
{
    const GPtrArray *tallies = offer->study->tallies;
    for (size_t i = 0; i < tallies->len; i++) {
        const SampleCounts *tally = tallies->pdata[i];
        Fit fit =
            tally->family == family && tally->embedded ? fit_tally(offer->model, tally) : (Fit){};
        if (fit.benefit > 0 && fit.right * 5 >= fit.held * 4 && !hint_in(tally->name, HINT_BADGE) &&
            g_str_equal(HOLDS_NAMES[holds_as_named(offer, fit.holds)], holds))
            return tally;
    }
    return NULL;
}

/* A section has one `db` and one `key_format`, for its own keys and for those it invalidates. */
static bool can_reach(const DraftSection *part, const Family *family)
{
    const char *db = part_value(part, "db");
    return (!part_value(part, "key") && !part_value(part, "invalidate")) ||
           (family->db == (db ? g_ascii_strtoull(db, NULL, 10) : 0) &&
            (family->key_format == FORMAT_PLAIN) == !part_value(part, "key_format"));
}

static void offer_page(const Offer *offer, DraftSection *part, const Family *family,
                       const SampleCounts *count)
{
    const char *others = part_value(part, "invalidate");
    g_hash_table_add(offer->described, (void *)family);
    if (strpbrk(family->pattern, ",*") || !can_reach(part, family)) {
        part_ask(part,
                 "The keys %s in database %u embed this count, but this section cannot name them. "
                 "Can they stay as they are after a repair?",
                 family->pattern, family->db);
    } else if (is_plainly_a_cache(family)) {
        g_autofree char *all =
            g_strconcat(others ? others : "", others ? "," : "", family->pattern, NULL);
        part_say(part,
                 "The keys %s embed this count (%s) and all expire, so a repair deletes them.",
                 family->pattern, count->name);
        part_set(part, "invalidate", all);
        offer_key_place(part, family, part_set);
    } else {
        part_ask(part,
                 "The keys %s in database %u embed this count (%s). Does the application make them "
                 "again when they are deleted? If so, name them in `invalidate`.",
                 family->pattern, family->db, count->name);
        if (!others)
            part_suggest(part, "invalidate", family->pattern);
        if (!others && !part_value(part, "key"))
            offer_key_place(part, family, part_suggest);
    }
}

void offer_pages(const Offer *offer)
{
    const GPtrArray *families = offer->study->other_families, *parts = offer->draft->parts;
    for (int plain = 1; plain >= 0; plain--) {
        for (size_t i = 0; i < families->len; i++) {
            const Family *family = families->pdata[i];
            for (size_t j = 0; is_plainly_a_cache(family) == plain && j < parts->len; j++) {
                DraftSection *part = parts->pdata[j];
                const SampleCounts *count =
                    part->kind == SECTION_COUNTER &&
                            g_strcmp0(part_value(part, "key"), family->pattern) != 0
                        ? embedded_count(offer, family, part_value(part, "holds"))
                        : NULL;
                if (count)
                    offer_page(offer, part, family, count);
            }
        }
    }
}
