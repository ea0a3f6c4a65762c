/* The configuration bound to the servers: the truth's tables, the targets, and the run's ids. */
#pragma once

#include <pthread.h>

#include "graph/pairs.h"
#include "store/mysql/db.h"
#include "store/redis/redis.h"

typedef struct Source Source;
typedef struct Target Target;
typedef struct Collation Collation;

typedef struct {
    Config *config;
    Breaker *breaker;
    Ids *ids;
    Collation *collation; /* NULL if equal ids are equal bytes */
    Source *follow;
    Source *users;       /* NULL without [users] */
    GPtrArray *excludes; /* of Source */
    GPtrArray *targets;  /* of Target, as in the configuration */

    pthread_mutex_t notes_mutex;
    GPtrArray *notes;
    GHashTable *note_counts;
} Site;

/* Reads the schema, and checks the configuration against it. Does not touch Redis. */
Site *site_open(Config *config, Db *db, Breaker *breaker, GError **error);
void site_close(Site *site);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Site, site_close)

/* The same with no target yet, for callers that bind them one by one with target_open. */
Site *site_open_truth(Config *config, Db *db, Breaker *breaker, GError **error);

/* Starts the numbering afresh and returns the old one, for the caller to free. */
Ids *site_renew_ids(Site *site);

/* Adds a remark to the report, unless `format` has made a few already. Thread-safe. */
void site_note(Site *site, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* One thread's connections. */
typedef struct {
    Site *site;
    Db *db;
    Redis *redis[CONFIG_MAX_TARGETS];
} Worker;

/* Connects on first use, and again after a connection broke. */
Db *worker_db(Worker *worker, GError **error);
Redis *worker_redis(Worker *worker, const Target *target);
void worker_clear(Worker *worker);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Worker, worker_clear)
