/* Users with so many followers that the pairs among those swamp everything else. */
#pragma once

#include "suggest/network.h"

/* ERROR_REFUSED if a question about everyone would go through more pairs than its limit. */
bool skew_check(const Network *network, const Question *question, GError **error);

/* Says who was left out by --max-followers; NULL if nobody was. */
char *skew_describe_left_out(const Network *network, const Question *question);
