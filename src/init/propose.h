/* The sections for relations other than the follows: [relation], [entity] and their targets. */
#pragma once

#include "init/count_match.h"

/* Call it after the sections of the follows, which keep the counters that they have. */
void propose_relations(Study *study, const CountMatches *matches);

/* After the proof: switches off the relations and entities that no target needs. Says whether any
 * is left. */
bool propose_keep_needed(Draft *draft);
