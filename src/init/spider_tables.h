/* The SQL that joins an application's own shards in one Spider table. */
#pragma once

#include "init/draft.h"
#include "init/sample.h"

/* Adds it to the draft's remarks. `shards` (of Sample) are in order, and each is named `stem` and a
 * number. */
void spider_tables_remark(Draft *draft, const char *stem, const GPtrArray *shards);

/* Adds what those tables need first. */
void spider_tables_remark_servers(Draft *draft);
