/* Whether sorted sets that are cut at one length hold the newest members. */
#pragma once

#include "init/drift.h"

/* For a target with `newest`: a sentence if it would remove more true members than lost writes
 * explain, and otherwise NULL. */
bool cap_explain_removals(const Drift *drift, const Target *target, Connections *connections,
                          char **sentence, GError **error);
