/* What may set some of a table's rows apart: a value, a rare value, or great age. */
#pragma once

#include "init/sample.h"

/* Conditions, each true wherever the other is not. `opposite` is NULL if it would make no filter.
 */
typedef struct {
    char *sql, *opposite;
    char *words; /* optional: said in place of `sql` */
    bool of_all; /* `sql` is about all of an owner's rows together */
} Trait;

static inline const char *trait_words(const Trait *trait)
{
    return trait->words ? trait->words : trait->sql;
}

/* Of all columns but those named in `skipped` (NULL-ended). */
GArray *traits_of(const Sample *sample, const char *const *skipped);

GArray *traits_new(void);
