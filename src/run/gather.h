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

/* The user that a person typed, in the spelling that the tables have. */
bool gather_find_user(Job *job, const char *typed, User *user, GError **error);

/* One entry of one target, unless that is out of the run. */
bool gather_entry(const Gathering *gathering, const Target *target, Pair pair, GError **error);

/* A pair, either way round, in every target of pairs. */
bool gather_pair(const Gathering *gathering, Pair pair, GError **error);

/* A user's counters. */
bool gather_counters(const Gathering *gathering, User user, GError **error);

/* The counters that a follow bears on. */
bool gather_counters_of_follow(const Gathering *gathering, Pair follow, GError **error);

/* Both ends of every pair that the follow table or a target has for `users`, and their counters. It
 * needs a few bytes for each of those. */
bool gather_users(const Gathering *gathering, const User *users, size_t count, GError **error);

/* What is due in the durable queue. */
bool gather_retries(const Gathering *gathering, GError **error);
