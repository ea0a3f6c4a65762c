/* A table of pairs that targets derive from, and what it implies for one pair in one target. */
#pragma once

#include "graph/pairs.h"
#include "truth/entity.h"

/* Each target may have one of its own, and [follow] may have none. */
enum { MOST_RELATIONS = CONFIG_MAX_TARGETS + 1 };

/* Its own table, and those of the entities at its ends. */
typedef enum { PART_ROWS, PART_FROM, PART_TO, PARTS } RelationPart;

/* The code speaks of any relation's rows as follows. A counter with a `filter`, or one that counts
 * rows, sees its relation as another. */
typedef struct {
    unsigned index;
    const Section *section;
    const char *filter; /* optional */
    bool by_rows;       /* a row counts however often its pair does, and without its other end */
    PairTable *rows;    /* its owner is `from`, and its member `to` */
    char *unfiltered;   /* the condition for its live rows, but for `filter` */
    Entity *from, *to;
} Relation;

/* NULL if there is none, or an earlier part has it. */
static inline const PairTable *relation_table(const Relation *relation, RelationPart part)
{
    if (part == PART_ROWS)
        return relation->rows;
    return part == PART_FROM                ? relation->from->rows
           : relation->to != relation->from ? relation->to->rows
                                            : NULL;
}

/* What a target derives from a relation. */
typedef struct {
    const Relation *relation;
    Holds holds;
    bool annotates; /* it lives on the follow rows: each has its own, and no block decides it */
    bool unsure;    /* a count of which nobody has said whether it is of pairs or of rows */
} Meaning;

static inline Entity *meaning_owners(Meaning meaning)
{
    return meaning.holds == HOLDS_FOLLOWERS ? meaning.relation->to : meaning.relation->from;
}

/* Turns a target's pair into that of the row behind it, and back. */
static inline Pair meaning_follow(Meaning meaning, Pair pair)
{
    return meaning.holds == HOLDS_FOLLOWERS ? pair_reversed(pair) : pair;
}

static inline Entity *meaning_members(Meaning meaning)
{
    return meaning.holds == HOLDS_FOLLOWERS ? meaning.relation->from : meaning.relation->to;
}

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
