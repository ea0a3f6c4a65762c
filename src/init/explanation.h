/* Does some column explain a target's differences? The entries that differ are compared with
 * others, picked at random, by their own rows, their follows and their users. */
#pragma once

#include "init/drift.h"

typedef struct {
    char *sentence; /* NULL if nothing explains them */
    char *filter;   /* optional: SQL for the target's own rows that leaves those out */
} Explanation;

void explanation_clear(Explanation *explanation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Explanation, explanation_clear)

/* For the differences that go `way`; with WAYS, for all. */
bool explanation_find(Explanation *explanation, const Study *study, Job *job, const Target *target,
                      const Drift *drift, Way way, GError **error);
