/* Weighing whether the entries that differ have something far more often than the others do. Each
 * try replaces the search's explanation if it finds a better one. */
#pragma once

#include "init/study.h"
#include "store/state/profile.h"
#include "target/target.h"

typedef struct {
    char *sentence; /* NULL if nothing explains them */
    char *filter;   /* optional: SQL for the target's own rows that leaves those out */
} Explanation;

void explanation_clear(Explanation *explanation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Explanation, explanation_clear)

typedef struct {
    const Study *study;
    Connections *connections;
    const Target *target;
    GArray *entries; /* of Pair: those that differ, then the others */
    size_t differing;
    double all_differing, size; /* in the whole target */
    double best;
    Explanation *explanation;
    Way way; /* of those that differ; WAYS for both */
} Search;

/* The rows that bear on an entry in one way. */
typedef struct {
    const char *whose; /* "the owner's row" */
    const PairTable *table;
    const char *condition;
    bool reversed;    /* it is found by the entry's member, or by its pair the other way round */
    const Column *by; /* optional: all rows with the owner here count together */
    const PairTable *joined; /* optional: the rows here that `via` refers to count in their place */
    const Column *via;
    bool own;             /* a `where` of the target could leave them out */
    bool needed;          /* an entry that has none stands out */
    const Table *foreign; /* optional: one that has any stands here; nothing else is asked */
} View;

const Sample *sample_of(const Study *study, const PairTable *source);

/* NO_USER for NULL, and for what is no id. */
User user_at(Ids *ids, const Rows *rows, size_t row, size_t place, const Column *column);

bool try_view(Search *search, View view, GError **error);

/* An official account in everyone's set, or the owner in their own. */
void try_members(Search *search);

/* Rows that the `where` of [follow] leaves out. */
bool try_left_out(Search *search, bool reversed, GError **error);
