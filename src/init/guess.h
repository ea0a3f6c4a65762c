/* A guess at the truth, and how well everything else in a study agrees with it. The best guess is
 * the one that explains the most. Here `following` means the follow relation's first end to its
 * second: which of them follows which is for the names to say, and changes no repair. */
#pragma once

#include "init/study.h"
#include "truth/relation.h"

enum { MOST_EXCLUSIONS = 4, HOLDS_KINDS = HOLDS_FOLLOWERS + 1 };

typedef struct {
    const LinkTable *relation;
    Filter filter;
} Exclusion;

typedef struct {
    const LinkTable *follow;
    Filter filter, users_filter;
    Exclusion exclusions[MOST_EXCLUSIONS];
    unsigned exclusion_count;
    uint32_t related; /* a bit for each of the study's relations that may derive from it */
    bool needs_users;
    const LinkTable *disputed; /* a rival that some key or count agrees with better */
} Guess;

/* What a guess implies for the panel. */
typedef struct {
    const Study *study;
    Guess guess;
    uint8_t *slots;                /* of Fact bits */
    unsigned *counts[HOLDS_KINDS]; /* for each of the panel */
} Model;

Model *model_new(const Study *study, const Guess *guess);
void model_free(Model *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Model, model_free)

static inline bool model_has(const Model *model, const Link *link, Holds holds)
{
    return relation_expects((Meaning){.holds = holds}, model->slots[link->slot]).most;
}

/* Whether the truth about this one of the panel is known, and `links` has all of theirs. */
bool model_covers(const Model *model, const Links *links, unsigned place);

/* Whether a row of the follow relation counts. */
bool model_counts(const Model *model, const Link *link);

typedef struct {
    Holds holds;
    bool unordered; /* one row a pair */
    Filter filter;
    size_t held, wanted, right;
    size_t benefit; /* what it explains, less what it does not; 0 if that is nothing */
} Fit;

Fit fit_links(const Model *model, const Links *links, Holds holds, Filter filter);

/* Each tries every way in which its subject could derive from the truth, and gives the best. */
Fit fit_table(const Model *model, const LinkTable *relation);
Fit fit_family(const Model *model, const Family *family);

/* `held` is the users whose count or true count is not 0. */
Fit fit_tally(const Model *model, const SampleCounts *tally);

/* Whether the follow rows that meet condition `number` are the returned ones. */
Fit fit_flag(const Model *model, unsigned number);

/* Adds conditions to a guess for as long as each explains more, and returns what it then explains.
 * With `thorough`, tries the users table and block lists too. */
size_t guess_refine(const Study *study, Guess *guess, bool thorough);

/* The follow relation and its filter. False if no relation will do. `*rival` is set to a copy of it
 * that could as well be the original. */
bool guess_follow(const Study *study, Guess *guess, const LinkTable **rival);
