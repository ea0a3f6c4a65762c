/* The configuration bound to the servers: the truth's tables, the targets, and the run's ids. */
#pragma once

#include "base/notes.h"
#include "graph/pairs.h"
#include "store/mysql/wait_killer.h"
#include "store/redis/redis.h"
#include "truth/collation.h"
#include "truth/pair_table.h"

typedef struct {
    Config *config;
    SocketCanceller *canceller;
    WaitKiller *wait_killer;
    Ids *ids;
    Collation *collation; /* NULL if equal ids are equal bytes */
    bool loaded;          /* every table has been read whole, so all spellings are known */
    PairTable *follow;
    PairTable *users;    /* NULL without [users] */
    GPtrArray *excludes; /* of PairTable */
    GPtrArray *vetoes;   /* of PairTable, borrowed: the targets whose rows can forbid a pair */
    GPtrArray *targets;  /* of Target, as in the configuration */
    Notes *notes;        /* for the report */
} Schema;

/* Reads the truth's tables, and checks the configuration against them. It has no target yet. */
Schema *schema_open(Config *config, Db *db, SocketCanceller *canceller, GError **error);
void schema_close(Schema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schema, schema_close)

/* Whether the server takes the same ids for one user as we do, when it compares the columns of the
 * follow and users tables. */
static inline bool schema_compares_alike(const Schema *schema)
{
    return schema->follow->compares_alike && (!schema->users || schema->users->compares_alike);
}

/* The PairTable of the follows, the users and each exclusion. */
GPtrArray *schema_truth_tables(const Schema *schema);

/* Starts the numbering afresh and returns the old one, for the caller to free. */
Ids *schema_renew_ids(Schema *schema);

/* One thread's connections. */
typedef struct {
    Schema *schema;
    Db *db;
    Redis *redis[CONFIG_MAX_TARGETS];
} Connections;

/* Connects on first use, and again after a connection broke. */
Db *connections_db(Connections *connections, GError **error);
Redis *connections_redis(Connections *connections, unsigned target, unsigned db);
void connections_clear(Connections *connections);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Connections, connections_clear)

/* See collation_join. */
bool connections_join_spellings(Connections *connections, GError **error);
