#include "truth/schema.h"

#include "config/sections.h"

static void entity_free(void *data)
{
    Entity *entity = data;
    pair_table_free(entity->rows);
    g_clear_pointer(&entity->collation, collation_free);
    g_free(entity);
}

static void relation_free(void *data)
{
    Relation *relation = data;
    pair_table_free(relation->rows);
    g_free(relation->unfiltered);
    g_free(relation);
}

static Entity *find_entity(Schema *schema, const Section *relation, bool to)
{
    const Section *section = config_entity(schema->config, relation, to);
    bool users = relation->kind == SECTION_FOLLOW || (section && section->kind == SECTION_USERS);
    const char *column = to ? relation->member : relation->owner;
    const void *key = users ? schema->config : section ? (const void *)section : column;
    for (size_t i = 0; i < schema->entities->len; i++)
        if (((Entity *)schema->entities->pdata[i])->key == key)
            return schema->entities->pdata[i];
    Entity *entity = g_new(Entity, 1);
    *entity = (Entity){.name = users     ? "users"
                               : section ? section->name
                                         : column,
                       .key = key,
                       .acts = users || (!section && !to)};
    g_ptr_array_add(schema->entities, entity);
    return entity;
}

bool schema_list_entity(Entity *entity, const Section *section, Db *db, GError **error)
{
    entity->rows = pair_table_open(entity, entity, section, db, error);
    if (entity->rows)
        entity->rows->owner_seen = SEEN_IN_USERS;
    ids_set_unlisted(entity->ids, !entity->rows);
    return entity->rows != NULL;
}

/* Once it has a model. `section` is optional. */
static bool bind_entity(Schema *schema, Entity *entity, const Section *section, Db *db,
                        GError **error)
{
    if (!entity->ids) {
        if (!entity->collation && !collation_open(entity->model, db, &entity->collation, error))
            return false;
        bool collated = entity->collation != NULL;
        entity->ids = schema->ids ? ids_add_space(schema->ids, entity->kind, collated)
                                  : ids_new(entity->kind, collated);
        ids_set_unlisted(entity->ids, true);
        schema->ids = ids_in_space(entity->ids, 0);
    }
    return !section || entity->rows || schema_list_entity(entity, section, db, error);
}

static bool bind_relation(Schema *schema, Relation *relation, const Section *filtered, Db *db,
                          GError **error)
{
    const Section *section = relation->section;
    PairTable *rows = relation->rows =
        pair_table_open(relation->from, relation->to, section, db, error);
    if (!rows || !pair_table_require_where(rows, db, error))
        return false;
    rows->owner_seen = SEEN_FOLLOWING;
    rows->member_seen = SEEN_FOLLOWED;
    rows->keeps_halves = relation->by_rows;
    relation->unfiltered = g_strdup(rows->live);
    return (!relation->filter || pair_table_narrow(rows, db, filtered, error)) &&
           bind_entity(schema, relation->from, config_entity(schema->config, section, false), db,
                       error) &&
           bind_entity(schema, relation->to, config_entity(schema->config, section, true), db,
                       error);
}

Relation *schema_relation(Schema *schema, const Section *section, const Section *filtered, Db *db,
                          GError **error)
{
    Relation wanted = {.index = schema->relations->len,
                       .section = section,
                       .filter = filtered ? filtered->filter : NULL,
                       .by_rows = filtered && filtered->count == COUNT_ROWS,
                       .from = find_entity(schema, section, false),
                       .to = find_entity(schema, section, true)};
    for (size_t i = 0; i < schema->relations->len; i++) {
        Relation *known = schema->relations->pdata[i];
        if (known->section == section && known->by_rows == wanted.by_rows &&
            g_strcmp0(known->filter, wanted.filter) == 0)
            return known;
    }
    Relation *relation = g_memdup2(&wanted, sizeof wanted);
    if (!bind_relation(schema, relation, filtered, db, error)) {
        relation_free(relation);
        return NULL;
    }
    g_ptr_array_add(schema->relations, relation);
    return relation;
}

static bool schema_bind_follow(Schema *schema, Db *db, GError **error)
{
    const Config *config = schema->config;
    Relation *follow = schema->follow = schema_relation(schema, config->follow, NULL, db, error);
    for (size_t i = 0; follow && i < config->excludes->len; i++) {
        PairTable *exclude =
            pair_table_open(follow->from, follow->to, config->excludes->pdata[i], db, error);
        if (!exclude)
            return false;
        g_ptr_array_add(schema->excludes, exclude);
    }
    return follow != NULL;
}

static Schema *schema_new(Config *config, SocketCanceller *canceller)
{
    Schema *schema = g_new0(Schema, 1);
    schema->config = config_ref(config);
    schema->canceller = canceller;
    schema->wait_killer = wait_killer_new(&config->mysql, canceller);
    schema->activity = activity_new();
    schema->entities = g_ptr_array_new_with_free_func(entity_free);
    schema->relations = g_ptr_array_new_with_free_func(relation_free);
    schema->excludes = g_ptr_array_new_with_free_func((GDestroyNotify)pair_table_free);
    schema->vetoes = g_ptr_array_new();
    schema->targets = g_ptr_array_new();
    schema->notes = notes_new();
    return schema;
}

Schema *schema_open(Config *config, bool with_follow, Db *db, SocketCanceller *canceller,
                    GError **error)
{
    g_autoptr(Schema) schema = schema_new(config, canceller);
    return !with_follow || schema_bind_follow(schema, db, error) ? g_steal_pointer(&schema) : NULL;
}

void schema_close(Schema *schema)
{
    if (!schema)
        return;
    wait_killer_free(schema->wait_killer);
    activity_free(schema->activity);
    g_ptr_array_unref(schema->targets);
    g_ptr_array_unref(schema->excludes);
    g_ptr_array_unref(schema->relations);
    g_ptr_array_unref(schema->entities);
    g_clear_pointer(&schema->ids, ids_free);
    g_ptr_array_unref(schema->vetoes);
    notes_free(schema->notes);
    config_unref(schema->config);
    g_free(schema);
}

const Entity *schema_entity_of(const Schema *schema, User user)
{
    const Ids *space = ids_of(schema->ids, user);
    size_t i = 0;
    while (((const Entity *)schema->entities->pdata[i])->ids != space)
        i++;
    return schema->entities->pdata[i];
}

bool relation_compares_alike(const Relation *relation)
{
    for (RelationPart part = 0; part < PARTS; part++)
        if (relation_table(relation, part) && !relation_table(relation, part)->compares_alike)
            return false;
    return true;
}

bool relation_is_sharded(const Relation *relation)
{
    for (RelationPart part = 0; part < PARTS; part++)
        if (relation_table(relation, part) && relation_table(relation, part)->table->sharded)
            return true;
    return false;
}

GPtrArray *schema_truth_tables(const Schema *schema)
{
    GPtrArray *sources = g_ptr_array_new();
    for (size_t i = 0; i < schema->relations->len; i++)
        g_ptr_array_add(sources, schema_relation_at(schema, i)->rows);
    for (size_t i = 0; i < schema->entities->len; i++)
        if (((const Entity *)schema->entities->pdata[i])->rows)
            g_ptr_array_add(sources, ((const Entity *)schema->entities->pdata[i])->rows);
    g_ptr_array_extend(sources, schema->excludes, NULL, NULL);
    return sources;
}

Ids *schema_renew_ids(Schema *schema)
{
    Ids *old = schema->ids;
    schema->ids = ids_new_like(old);
    for (size_t i = 0; i < schema->entities->len; i++) {
        Entity *entity = schema->entities->pdata[i];
        entity->ids = ids_in_space(schema->ids, ids_space(entity->ids));
        if (entity->collation)
            collation_forget(entity->collation);
    }
    return old;
}

Db *connections_db(Connections *connections, GError **error)
{
    if (connections->db && db_is_broken(connections->db))
        g_clear_pointer(&connections->db, db_close);
    const Schema *schema = connections->schema;
    if (!connections->db)
        connections->db = connections->replica
                              ? replica_connect(connections->replica, error)
                              : db_connect(&schema->config->mysql, schema->canceller, error);
    return connections->db;
}

void connections_use_replica(Connections *connections, const Replica *replica)
{
    if (connections->replica != replica)
        g_clear_pointer(&connections->db, db_close);
    connections->replica = replica;
}

Redis *connections_redis(Connections *connections, unsigned target, unsigned db)
{
    const Schema *schema = connections->schema;
    if (connections->redis_db[target] != db)
        g_clear_pointer(&connections->redis[target], redis_free);
    connections->redis_db[target] = db;
    if (!connections->redis[target])
        connections->redis[target] = redis_new(&schema->config->redis, db, schema->canceller);
    return connections->redis[target];
}

bool connections_join_spellings(Connections *connections, GError **error)
{
    const Schema *schema = connections->schema;
    for (size_t i = 0; i < schema->entities->len; i++) {
        const Entity *entity = schema->entities->pdata[i];
        if (entity->collation && entity->ids &&
            !(connections_db(connections, error) &&
              collation_join(entity->collation, entity->ids, connections->db, error)))
            return false;
    }
    return true;
}

void connections_clear(Connections *connections)
{
    g_clear_pointer(&connections->db, db_close);
    for (size_t i = 0; i < G_N_ELEMENTS(connections->redis); i++)
        g_clear_pointer(&connections->redis[i], redis_free);
}
