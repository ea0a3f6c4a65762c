#include "truth/schema.h"

static bool schema_bind_truth(Schema *schema, Db *db, GError **error)
{
    const Config *config = schema->config;
    schema->follow = pair_table_open(schema->follow, config->follow, db, error);
    if (!schema->follow || !pair_table_require_where(schema->follow, error) ||
        !collation_open(schema->follow->owner, db, &schema->collation, error))
        return false;
    schema->ids = ids_new(schema->follow->kind, schema->collation != NULL);
    schema->follow->owner_seen = SEEN_FOLLOWING;
    schema->follow->member_seen = SEEN_FOLLOWED;
    if (config->users) {
        schema->users = pair_table_open(schema->follow, config->users, db, error);
        if (!schema->users)
            return false;
        schema->users->owner_seen = SEEN_IN_USERS;
    }
    for (size_t i = 0; i < config->excludes->len; i++) {
        PairTable *exclude = pair_table_open(schema->follow, config->excludes->pdata[i], db, error);
        if (!exclude)
            return false;
        g_ptr_array_add(schema->excludes, exclude);
    }
    return true;
}

Schema *schema_open(Config *config, Db *db, SocketCanceller *canceller, GError **error)
{
    g_autoptr(Schema) schema = g_new0(Schema, 1);
    schema->config = config_ref(config);
    schema->canceller = canceller;
    schema->wait_killer = wait_killer_new(&config->mysql, canceller);
    schema->excludes = g_ptr_array_new_with_free_func((GDestroyNotify)pair_table_free);
    schema->vetoes = g_ptr_array_new();
    schema->targets = g_ptr_array_new();
    schema->notes = notes_new();
    return schema_bind_truth(schema, db, error) ? g_steal_pointer(&schema) : NULL;
}

void schema_close(Schema *schema)
{
    if (!schema)
        return;
    wait_killer_free(schema->wait_killer);
    g_ptr_array_unref(schema->targets);
    g_ptr_array_unref(schema->excludes);
    pair_table_free(schema->users);
    pair_table_free(schema->follow);
    g_clear_pointer(&schema->collation, collation_free);
    g_clear_pointer(&schema->ids, ids_free);
    g_ptr_array_unref(schema->vetoes);
    notes_free(schema->notes);
    config_unref(schema->config);
    g_free(schema);
}

GPtrArray *schema_truth_tables(const Schema *schema)
{
    GPtrArray *sources = g_ptr_array_new();
    g_ptr_array_add(sources, schema->follow);
    if (schema->users)
        g_ptr_array_add(sources, schema->users);
    g_ptr_array_extend(sources, schema->excludes, NULL, NULL);
    return sources;
}

Ids *schema_renew_ids(Schema *schema)
{
    Ids *old = schema->ids;
    schema->ids = ids_new(ids_kind(old), schema->collation != NULL);
    if (schema->collation)
        collation_forget(schema->collation);
    return old;
}

Db *connections_db(Connections *connections, GError **error)
{
    if (connections->db && db_is_broken(connections->db))
        g_clear_pointer(&connections->db, db_close);
    if (!connections->db)
        connections->db =
            db_connect(&connections->schema->config->mysql, connections->schema->canceller, error);
    return connections->db;
}

Redis *connections_redis(Connections *connections, unsigned target, unsigned db)
{
    const Schema *schema = connections->schema;
    if (!connections->redis[target])
        connections->redis[target] = redis_new(&schema->config->redis, db, schema->canceller);
    return connections->redis[target];
}

bool connections_join_spellings(Connections *connections, GError **error)
{
    const Schema *schema = connections->schema;
    if (!schema->collation)
        return true;
    Db *db = connections_db(connections, error);
    return db && collation_join(schema->collation, schema->ids, db, error);
}

void connections_clear(Connections *connections)
{
    g_clear_pointer(&connections->db, db_close);
    for (size_t i = 0; i < CONFIG_MAX_TARGETS; i++)
        g_clear_pointer(&connections->redis[i], redis_free);
}
