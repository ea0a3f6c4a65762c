/* What the follow table implies for one pair in one target. */
#pragma once

#include "config/config.h"

/* What a target derives from the follows. */
typedef struct {
    Holds holds;
    bool annotates; /* it lives on the follow rows: each has its own, and no block decides it */
} Meaning;

/* Facts about an owner and a member. Both are live users wherever a follow is set. */
typedef enum {
    FOLLOWS = 1,
    FOLLOWED = 2,
    EXCLUDED = 4,
    VETOED = 8,
    ONESELF = 16,
    FACTS = 32,
    MUTUAL = FOLLOWS | FOLLOWED,
} Fact;

/* Any amount from `least` to `most` is right. */
typedef struct {
    uint8_t least, most;
} Expectation;

static inline Expectation relation_expects(Meaning meaning, unsigned facts)
{
    Holds holds = meaning.holds;
    if (holds != HOLDS_FRIENDS) {
        bool related = facts & (holds == HOLDS_FOLLOWING ? FOLLOWS : FOLLOWED);
        return (Expectation){related, related};
    }
    bool mutual = (facts & (MUTUAL | ONESELF)) == MUTUAL;
    /* Whether a blocked pair is still "followed back" is the application's choice. */
    if (meaning.annotates)
        return (Expectation){mutual && !(facts & EXCLUDED), mutual};
    bool friends = mutual && !(facts & EXCLUDED);
    return (Expectation){friends && !(facts & VETOED), friends};
}
