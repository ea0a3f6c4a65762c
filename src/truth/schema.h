/* The configuration bound to the servers: the truth's tables, the targets, and the run's ids. */
#pragma once

#include <pthread.h>

#include "graph/pairs.h"
#include "store/mysql/db.h"
#include "store/redis/redis.h"

typedef struct PairTable PairTable;
typedef struct Target Target;
typedef struct Collation Collation;

typedef struct {
    Config *config;
    SocketCanceller *canceller;
    Ids *ids;
    Collation *collation; /* NULL if equal ids are equal bytes */
    PairTable *follow;
    PairTable *users;    /* NULL without [users] */
    GPtrArray *excludes; /* of Source */
    GPtrArray *targets;  /* of Target, as in the configuration */

    pthread_mutex_t notes_mutex;
    GPtrArray *notes;
    GHashTable *note_counts;
} Schema;

/* Reads the schema, and checks the configuration against it. Does not touch Redis. */
Schema *schema_open(Config *config, Db *db, SocketCanceller *canceller, GError **error);
void schema_close(Schema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schema, schema_close)

/* The same with no target yet, for callers that bind them one by one with target_open. */
Schema *schema_open_truth(Config *config, Db *db, SocketCanceller *canceller, GError **error);

/* Starts the numbering afresh and returns the old one, for the caller to free. */
Ids *schema_renew_ids(Schema *schema);

/* Adds a remark to the report, unless `format` has made a few already. Thread-safe. */
void schema_note(Schema *schema, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* One thread's connections. */
typedef struct {
    Schema *schema;
    Db *db;
    Redis *redis[CONFIG_MAX_TARGETS];
} Connections;

/* Connects on first use, and again after a connection broke. */
Db *connections_db(Connections *connections, GError **error);
Redis *connections_redis(Connections *connections, const Target *target);
void connections_clear(Connections *connections);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Connections, connections_clear)
