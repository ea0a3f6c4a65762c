/* What may set some of a table's rows apart: a value, a rare value, or great age. */
#pragma once

#include "init/sample.h"

/* Conditions, each true wherever the other is not. `opposite` is NULL if it would make no filter.
 */
typedef struct {
    char *sql, *opposite;
} Trait;

/* Of all columns but those named in `skipped` (NULL-ended). */
GArray *traits_of(const Sample *sample, const char *const *skipped);
