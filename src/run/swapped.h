/* Finds a target that was configured the wrong way round. Within one entity, the comparison has
 * seen both directions. Between two, such a target takes the ids of users for those of posts: its
 * entries are mostly wrong, and right if their ids change sides. */
#pragma once

#include "run/compare.h"

/* Fails with ERROR_MISFIT if the evidence shows that. It asks the server only about a target that
 * is more wrong than right. */
bool swapped_check(Connections *connections, const Target *target, const Evidence *evidence,
                   GError **error);
