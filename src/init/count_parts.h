/* What the files behind count_match.h share. */
#pragma once

#include "init/count_match.h"
#include "init/reference.h"

enum { LEAST_COUNTS = 5 };

#define COUNT_UNKNOWN INT64_MIN

/* count_names.c */

/* post_id suits post_stats too. */
bool name_suits_owners(const Column *end, const OwnerTable *owners);
const Column *owners_key(const OwnerTable *owners);

/* count_owners.c */

OwnerTable *owners_in_table(const Sample *sample, unsigned key);
OwnerTable *owners_in_redis(KeySample *keys);
void owner_table_free(void *data);

/* 0 for what is no whole number. */
int64_t sample_count(const Sample *sample, size_t row, unsigned place);
Bytes owners_id(const OwnerTable *owners, size_t row);

/* COUNT_UNKNOWN where Redis has none. */
int64_t owners_count(const OwnerTable *owners, size_t row, unsigned counter);
bool owners_list_an_entity(const OwnerTable *owners);

/* count_fit.c */

/* The right counts less the wrong ones. */
ssize_t count_fit_balance(CountFit fit);

/* Gives a copy of `match`, with its counter and fit, for each counter that mostly agrees. */
GArray *count_fit_each(CountMatch match, Db *db, GError **error);
