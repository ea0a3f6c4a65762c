/* Append-only lists of blocks that live in memory up to a shared allowance, then on disk. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    _Atomic int64_t bytes; /* what spools may still keep in memory */
} Allowance;

typedef struct Spool Spool;

/* With no allowance, everything stays in memory. The overflow file is unnamed, in $TMPDIR or
 * /var/tmp. */
Spool *spool_new(Allowance *allowance);
void spool_free(Spool *spool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Spool, spool_free)

/* Thread-safe. */
bool spool_append(Spool *spool, const void *data, size_t size, GError **error);

/* Moves every block to disk. */
bool spool_evict(Spool *spool, GError **error);

/* Once nothing more is appended, any number of threads may read. A block from disk lands in
 * `scratch`. */
size_t spool_blocks(const Spool *spool);
const void *spool_read(const Spool *spool, size_t index, GByteArray *scratch, size_t *size,
                       GError **error);
