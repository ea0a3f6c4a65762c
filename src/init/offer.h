/* Turning the best guess into sections, each with its evidence. */
#pragma once

#include "init/guess.h"

typedef struct {
    Study *study;
    Draft *draft;
    const Model *model;
    const LinkTable *rival; /* optional: see guess_follow */
    bool users_are_evident;
    bool reversed;         /* the follow relation's second end follows its first */
    GHashTable *described; /* the samples that a section or a remark is about */
} Offer;

typedef enum { VERDICT_NO, VERDICT_MAYBE, VERDICT_YES } Verdict;

/* offer.c */

/* Writes all the sections that describe data. */
void offer_all(Offer *offer);

Verdict fit_verdict(const Fit *fit);

/* As the follow table's ends have been named. */
Holds holds_as_named(const Offer *offer, Holds holds);

/* Sets `holds`, and gives the evidence for it. `things` are "rows" or "members". */
void offer_holds(const Offer *offer, DraftSection *part, const Fit *fit, const char *things);

/* Sets `where`, if the table needs one, and returns the filter that it stands for. That is `filter`
 * and, for a status that has one value throughout, that value. */
Filter offer_where(DraftSection *part, const LinkTable *relation, Filter filter);

/* offer_table.c and offer_cache.c */

void offer_tables(const Offer *offer);
void offer_caches(const Offer *offer);

/* offer_rows.c */

/* Says how rows are made and retired. `ends` are the places of the owner and the member. */
void offer_row_life(const Offer *offer, DraftSection *part, const LinkTable *relation,
                    const unsigned *ends, const Fit *fit);
