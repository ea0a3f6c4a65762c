/* Suspects for given users and pairs, found without loading the graph. */
#pragma once

#include "run/job.h"

typedef bool (*SuspectSink)(void *data, const Suspect *suspect, GError **error);

/* Where suspects go, and what each is like but for its target and pair. */
typedef struct {
    Job *job;
    Suspect model;
    SuspectSink sink; /* NULL for the job's engine */
    void *data;
} Gathering;

/* Finds the id that a person typed in `entity`, in the spelling that the tables have. Any id may
 * begin with NAME=, to name its entity; with none, it is of the entities that act, or of any if
 * `any` is set. `*user` is NO_USER if it is not meant for this one. */
bool gather_find_in(Job *job, const Entity *entity, const char *typed, bool any, User *user,
                    GError **error);

/* Adds to `users` (of User) all that it stands for, which is at least one. */
bool gather_find_users(Job *job, const char *typed, GArray *users, GError **error);

/* One entry of one target, unless that is out of the run. */
bool gather_entry(const Gathering *gathering, const Target *target, Pair pair, GError **error);

/* A pair, either way round, in each of a relation's targets of pairs. */
bool gather_pair(const Gathering *gathering, const Relation *relation, Pair pair, GError **error);

/* A user's counters of `relation`; of any, if that is NULL. */
bool gather_counters(const Gathering *gathering, const Relation *relation, User user,
                     GError **error);

/* The counters that a follow bears on. */
bool gather_counters_of_follow(const Gathering *gathering, const Relation *relation, Pair follow,
                               GError **error);

/* Both ends of every pair that a relation or a target has for `users`, and their counters. It
 * needs a few bytes for each of those. */
bool gather_users(const Gathering *gathering, const User *users, size_t count, GError **error);

/* The same for one relation. */
bool gather_users_in(const Gathering *gathering, const Relation *relation, const User *users,
                     size_t count, GError **error);

/* What is due in the durable queue. */
bool gather_retries(const Gathering *gathering, GError **error);
