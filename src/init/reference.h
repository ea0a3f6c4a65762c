/* Which table a column refers to, by their names. */
#pragma once

#include "init/study.h"

enum { SHORTEST_STEM = 3 };

/* "post" for post_id or postId, in lower case; NULL for a name of another form. */
char *stem_of(const Column *column);

/* Sets the `bare_name` of each sample. */
void strip_shared_prefix(const Study *study);

/* post_id names post, posts and t_post. */
bool names_table(const Column *column, const Sample *sample);

/* Whether the key numbers the table's own rows, where post_stats.post_id refers to another's. */
bool is_own_key(const Sample *sample, const Column *key);

/* By its name alone. */
bool names_a_thing(const Column *column);

/* NULL if no sampled table fits. */
const Column *referenced_key(const Study *study, const Column *column, const Sample **sample);
