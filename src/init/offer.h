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
    GHashTable *described; /* the samples and families that a section or a remark is about */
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

/* A column of the link's row; 0 for NULL. */
static inline double link_number(const Link *link, unsigned place)
{
    const char *text = rows_text(link->rows, link->row, place);
    return text ? g_ascii_strtod(text, NULL) : 0;
}

/* For each slot, the follow row behind it, or NULL. Of several, the greatest at `place`. */
const Link **follows_by_slot(const Model *model, Holds holds, unsigned place);

/* offer_table.c, offer_counter.c and offer_pages.c */

void offer_tables(const Offer *offer);
void offer_counters(const Offer *offer);
void doubt_badge(DraftSection *part);

/* Adds `invalidate` to the counters that have been offered. */
void offer_pages(const Offer *offer);

/* offer_cache.c */

void offer_caches(const Offer *offer);

/* About the keys that seem to come from the follows, but have no section. */
void remark_on_other_keys(const Offer *offer);

/* Its pattern without the ids. */
char *family_stem(const Family *family);

/* Puts `db` and `key_format`, by part_set or part_suggest. */
void offer_key_place(DraftSection *part, const Family *family,
                     void (*put)(DraftSection *, const char *, const char *));

/* Sets those and `key`. */
void offer_key(const Offer *offer, DraftSection *part, const Family *family);
void offer_ttl(DraftSection *part, const Family *family);

/* Sets `member_format`; for sets, `keep` too. */
void offer_format(DraftSection *part, Format format);
void offer_members(DraftSection *part, const Family *family);

/* Says how many of the panel have a key, and returns whether that makes it a mirror. */
bool offer_presence(const Offer *offer, DraftSection *part, const Family *family,
                    const bool *has_key, Holds holds);

/* offer_rows.c */

/* "Now" in the column's own way; NULL if it holds no times. */
const char *now_for(const ValueProfile *profile);
bool is_default(const Column *column, const char *literal);
void assignments_add(GString *assignments, const Column *column, const char *value);

/* Says how rows are made and retired. `ends` are the places of the owner and the member. */
void offer_row_life(const Offer *offer, DraftSection *part, const LinkTable *relation,
                    const unsigned *ends, const Fit *fit);
