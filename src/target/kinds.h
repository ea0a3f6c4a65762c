/* The kinds of target, and binding those that a configuration names. */
#pragma once

#include "target/target.h"

extern const TargetKind TABLE_TARGET, SETS_TARGET, PAIR_KEYS_TARGET, REDIS_COUNTER_TARGET,
    FLAG_TARGET, COUNTER_TARGET;

/* Binds a target and adds it to `schema`. */
Target *target_open(Schema *schema, const Section *section, Db *db, GError **error);

/* schema_open, and target_open for each target. Does not touch Redis. */
Schema *schema_open_with_targets(Config *config, Db *db, SocketCanceller *canceller,
                                 GError **error);

/* The Table of each relation, entity, exclusion and target. */
GPtrArray *schema_tables(const Schema *schema);
