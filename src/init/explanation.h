/* Does some column explain a target's differences? The entries that differ are compared with
 * others, picked at random, by their own rows, their follows and their users. */
#pragma once

#include "init/drift.h"
#include "init/surprise.h"
#include "run/job.h"

/* For the differences that go `way`; with WAYS, for all. */
bool explanation_find(Explanation *explanation, const Study *study, Job *job, const Target *target,
                      const Drift *drift, Way way, GError **error);
