/* Keeping a run under memory_limit. */
#pragma once

#include "config/config.h"
#include "graph/ids.h"

/* Returns the number of workers, and in `*data` the bytes that remain for the run's data. */
unsigned memory_plan(const Config *config, uint64_t *data);

/* Fails unless the ids and `more` bytes fit in `memory`. Everything else can go to disk; they
 * cannot. */
bool memory_check_ids(Ids *ids, uint64_t more, uint64_t memory, GError **error);
