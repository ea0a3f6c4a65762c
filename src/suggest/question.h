/* What `common` or `suggest` was asked. */
#pragma once

#include <stdint.h>

typedef struct {
    char *const *typed;   /* ids, as a person gave them */
    unsigned typed_count; /* 0 for everyone, 1 for `suggest ID`, 2 for `common A B` */
    bool mutual;          /* users share friends, rather than those whom they follow */
    uint64_t least;       /* shared users; at least 1 */
    uint64_t top;
    uint64_t max_followers; /* 0 for any number */
    uint64_t limit;         /* of pairs, in a question about everyone */
    bool json;
    unsigned workers;
} Question;
