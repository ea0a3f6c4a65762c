/* Questions about the truth as a whole, and about whom it knows. */
#pragma once

#include "truth/schema.h"

/* ERROR_GUARD if the relation's table, or that of an entity at its ends, has no live row. */
bool truth_check_not_empty(Connections *connections, const Relation *relation, GError **error);

/* The live rows of one of its tables, counted up to `enough`. */
bool truth_count_live(Connections *connections, const Relation *relation, RelationPart part,
                      uint64_t enough, uint64_t *count, GError **error);

/* How many rows `users` (as owners) have at either end of any relation, as far as an index tells,
 * counted up to `enough` at each. Adds to `*count`. */
bool truth_count_follows_of(Connections *connections, const Pair *users, size_t users_count,
                            uint64_t enough, uint64_t *count, GError **error);

/* For at least how long none of a relation's tables has changed; 0 if the server does not say. */
bool truth_quiet_seconds(Connections *connections, const Relation *relation, double *seconds,
                         GError **error);

/* Adds up to `most` of the newest live follows whose row id is above `*newest` (any, if that is
 * NULL), and moves that on. Adds none if rows have no ids. */
bool truth_newest_follows(Connections *connections, const Relation *relation, char **newest,
                          unsigned most, GArray *pairs, GError **error);

/* Takes out the pairs that have several rows, or that may have, where it would take a scan to tell.
 * A repeat changes no target, so it says nothing of how far the application has got. */
bool truth_drop_repeats(Connections *connections, const Relation *relation, GArray *pairs,
                        GError **error);

/* The user with this id, in the spelling that the tables have. */
bool truth_find_user(Connections *connections, const Entity *entity, Id id, User *user,
                     GError **error);

/* Whether any row of the entity or of a relation has this id. */
bool truth_has_user(Connections *connections, const Entity *entity, Id id, bool *found,
                    GError **error);

/* For text or binary ids: whether each stands, in just that spelling, in the entity's table or else
 * in its model column. */
bool truth_has_spellings(Connections *connections, const Entity *entity, const Id *ids,
                         size_t count, bool *found, GError **error);
