/* The checks that a repair makes of a target before it writes, without the repair. */
#pragma once

#include "target/kinds.h"

/* Binds `section` to `site`, and fails as a repair would. `*target` is set once it is bound, also
 * if a later check fails. Without `survey`, no Redis is asked. */
bool vet_target(Schema *schema, const Section *section, Db *db, bool survey, Target **target,
                GError **error);

/* Whether an undo could go ahead on a target that passed vet_target. */
bool vet_undo(Target *target, Db *db, GError **error);
