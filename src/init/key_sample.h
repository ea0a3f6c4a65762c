/* The keys that were seen of one family, read by themselves: their ids may be of anything, so the
 * panel of users does not cover them. */
#pragma once

#include "init/study.h"

typedef struct {
    /* Its panel is the keys' owners, and its tallies are their numbers, or the sizes of their sets.
     */
    Study *study;
    const Family *family;
} KeySample;

/* For a family of strings, hashes, sets or sorted sets. */
KeySample *key_sample_take(const Study *study, const Family *family, const Server *server,
                           GError **error);
void key_sample_free(KeySample *sample);

static inline bool family_has_sets(const Family *family)
{
    return family->type <= FAMILY_ZSET;
}
