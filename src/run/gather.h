/* Suspects for given users and pairs, found without loading the graph. */
#pragma once

#include "engine/converge.h"

/* The user that a person typed, in the spelling that the tables have. */
bool gather_find_user(Job *job, const char *typed, User *user, GError **error);

/* Adds suspects for `pairs`, either way round, in every target, and for the counters of both ends.
 * `whole` (optional) has the value 1 for (user, NO_USER) where all of a user's pairs are among
 * them. `pairs` is reordered. */
void gather_pairs(const Job *job, GArray *pairs, const PairMap *whole, GArray *suspects);

/* Adds suspects for both ends of every pair that the follow table or a target has for `users`. */
bool gather_users(Job *job, const User *users, size_t count, GArray *suspects, GError **error);

/* Adds suspects for all that `owner` should have in one target. */
bool gather_owner(Connections *connections, const Target *target, User owner, GArray *suspects,
                  GError **error);

/* Adds the suspects that are due in the retry queue. */
bool gather_retries(Job *job, GArray *suspects, GError **error);
