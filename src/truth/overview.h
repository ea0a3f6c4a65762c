/* Questions about the truth as a whole, and about whom it knows. */
#pragma once

#include "truth/schema.h"

/* ERROR_GUARD if the follow table or the users table has no live row. */
bool truth_check_not_empty(Connections *connections, GError **error);

/* The live follows, or the live rows of [users], counted up to `enough`. */
bool truth_count_follows(Connections *connections, uint64_t enough, uint64_t *count,
                         GError **error);
bool truth_count_users(Connections *connections, uint64_t enough, uint64_t *count, GError **error);

/* How many follows `users` (as owners) have at either end, as far as an index tells, counted up to
 * `enough` at each. Adds to `*count`. */
bool truth_count_follows_of(Connections *connections, const Pair *users, size_t users_count,
                            uint64_t enough, uint64_t *count, GError **error);

/* For at least how long none of the truth's tables has changed; 0 if the server does not say. */
bool truth_quiet_seconds(Connections *connections, double *seconds, GError **error);

/* Adds up to `most` of the newest live follows whose row id is above `*newest` (any, if that is
 * NULL), and moves that on. Adds none if rows have no ids. */
bool truth_newest_follows(Connections *connections, char **newest, unsigned most, GArray *pairs,
                          GError **error);

/* The user with this id, in the spelling that the tables have. */
bool truth_find_user(Connections *connections, Id id, User *user, GError **error);

/* Whether any row of the users or follow table has this id. */
bool truth_has_user(Connections *connections, Id id, bool *found, GError **error);

/* For text or binary ids: whether each stands, in just that spelling, among the users or else among
 * those who follow. */
bool truth_has_spellings(Connections *connections, const Id *ids, size_t count, bool *found,
                         GError **error);
