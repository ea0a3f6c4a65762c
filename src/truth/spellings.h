/* Id columns that do not compare as their entity's model does. */
#pragma once

#include "truth/schema.h"

/* A lookup names each known spelling of a user, and a column with another collation finds no other.
 * This scans such a `column` for the spellings of the owners, or the `members`, of `pairs`. It does
 * nothing where none can be hidden. */
bool spellings_learn(Connections *connections, const PairTable *source, const Column *column,
                     const GArray *pairs, bool members, GError **error);

/* Whether `source` (optional) needs that. */
bool spellings_take_scans(const PairTable *source);

/* If ids are text but `source` (optional) holds them as integers, the server takes "07" for the 7
 * there, and we do not. ERROR_MISFIT if a table has such an id. */
bool spellings_check_numbers(const Schema *schema, const PairTable *source, GError **error);
