/* How the sections about data refer to each other. */
#pragma once

#include "config/types.h"

/* The [follow] or [relation] that a target derives from; NULL if there is no such section. */
const Section *config_relation(const Config *config, const Section *target);

/* The [users] or [entity] that holds the `from` or the `to` of a relation; NULL if none does. */
const Section *config_entity(const Config *config, const Section *relation, bool to);

/* False if only other relations are of use, and there need be no follow table. */
bool config_uses_follow(const Config *config);

/* Each Section that names a table of the truth, as far as the targets need it. */
GPtrArray *config_truth_sections(const Config *config);

/* "follow", "users", or the name in its header. */
static inline const char *section_name(const Section *section)
{
    return section->name ? section->name : SECTION_NAMES[section->kind];
}

/* Its word for holding one of the two directions. */
static inline const char *section_holds_word(const Section *target, Holds holds)
{
    return HOLDS_WORDS[holds + (target->holds_word > HOLDS_FOLLOWERS ? HOLDS_FOLLOWERS : 0)];
}

/* The patterns in a target's `invalidate`. */
GStrv section_invalidates(const Section *target);
