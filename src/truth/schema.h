/* The configuration bound to the servers: the truth's tables, the targets, and the run's ids. */
#pragma once

#include "base/notes.h"
#include "graph/pairs.h"
#include "store/mysql/activity.h"
#include "store/mysql/replica.h"
#include "store/mysql/wait_killer.h"
#include "store/redis/redis.h"
#include "truth/collation.h"
#include "truth/pair_table.h"
#include "truth/relation.h"

typedef struct {
    Config *config;
    SocketCanceller *canceller;
    WaitKiller *wait_killer;
    Activity *activity;
    Ids *ids;    /* for looking numbers up; new ones come from an entity's */
    bool loaded; /* every table has been read whole, so all spellings are known */
    GPtrArray *entities, *relations; /* those in use */
    Relation *follow;                /* NULL if no target needs it */
    GPtrArray *excludes;             /* of PairTable; like `vetoes`, they bear only on friends */
    GPtrArray *vetoes;  /* of PairTable, borrowed: the targets whose rows can forbid a pair */
    GPtrArray *targets; /* of Target, as in the configuration */
    Notes *notes;       /* for the report */
} Schema;

/* If it is to begin `with_follow`, checks that and the exclusions against their tables. It has no
 * target yet. */
Schema *schema_open(Config *config, bool with_follow, Db *db, SocketCanceller *canceller,
                    GError **error);
void schema_close(Schema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schema, schema_close)

/* Binds a relation and its entities, unless that is done. `filtered` (optional) is a counter's
 * section, which may narrow it. */
Relation *schema_relation(Schema *schema, const Section *section, const Section *filtered, Db *db,
                          GError **error);

/* Binds the table of an entity. */
bool schema_list_entity(Entity *entity, const Section *section, Db *db, GError **error);

static inline const Relation *schema_relation_at(const Schema *schema, size_t index)
{
    return schema->relations->pdata[index];
}

const Entity *schema_entity_of(const Schema *schema, User user);

/* Whether the server takes the same ids for one as we do, when it compares the columns of a
 * relation and its entities. */
bool relation_compares_alike(const Relation *relation);

/* Whether Spider keeps a table of the relation or of its entities. */
bool relation_is_sharded(const Relation *relation);

/* The PairTable of each relation, entity and exclusion. */
GPtrArray *schema_truth_tables(const Schema *schema);

/* Starts the numbering afresh and returns the old one, for the caller to free. */
Ids *schema_renew_ids(Schema *schema);

/* One thread's connections. */
typedef struct {
    Schema *schema;
    const Replica *replica; /* optional: `db` is there, and only for reading */
    Db *db;
    Redis *redis[CONFIG_MAX_TARGETS + 1]; /* for each target, and one for any other use */
    unsigned redis_db[CONFIG_MAX_TARGETS + 1];
} Connections;

/* Connects on first use, and again after a connection broke. */
Db *connections_db(Connections *connections, GError **error);

/* From now on `db` is on `replica` or, without one, on the primary. */
void connections_use_replica(Connections *connections, const Replica *replica);

Redis *connections_redis(Connections *connections, unsigned target, unsigned db);
void connections_clear(Connections *connections);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Connections, connections_clear)

/* See collation_join. */
bool connections_join_spellings(Connections *connections, GError **error);
