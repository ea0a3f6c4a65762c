#include "truth/schema.h"

#include "base/thread.h"
#include "target/target.h"
#include "truth/collation.h"
#include "truth/pair_table.h"

enum { NOTES_OF_A_KIND = 5 };

static bool schema_bind_truth(Schema *schema, Db *db, GError **error)
{
    const Config *config = schema->config;
    schema->follow = pair_table_open(schema, config->follow, db, error);
    if (!schema->follow || !pair_table_require_where(schema->follow, error) ||
        !collation_open(schema->follow->owner, db, &schema->collation, error))
        return false;
    schema->ids = ids_new(schema->follow->kind, schema->collation != NULL);
    schema->follow->owner_seen = SEEN_FOLLOWING;
    schema->follow->member_seen = SEEN_FOLLOWED;
    if (config->users) {
        schema->users = pair_table_open(schema, config->users, db, error);
        if (!schema->users)
            return false;
        schema->users->owner_seen = SEEN_IN_USERS;
    }
    for (size_t i = 0; i < config->excludes->len; i++) {
        PairTable *exclude = pair_table_open(schema, config->excludes->pdata[i], db, error);
        if (!exclude)
            return false;
        g_ptr_array_add(schema->excludes, exclude);
    }
    return true;
}

Schema *schema_open_truth(Config *config, Db *db, SocketCanceller *canceller, GError **error)
{
    g_autoptr(Schema) schema = g_new0(Schema, 1);
    schema->config = config_ref(config);
    schema->canceller = canceller;
    schema->excludes = g_ptr_array_new_with_free_func((GDestroyNotify)pair_table_free);
    schema->targets = g_ptr_array_new_with_free_func((GDestroyNotify)target_free);
    pthread_mutex_init(&schema->notes_mutex, NULL);
    schema->notes = g_ptr_array_new_with_free_func(g_free);
    schema->note_counts = g_hash_table_new(NULL, NULL);
    return schema_bind_truth(schema, db, error) ? g_steal_pointer(&schema) : NULL;
}

Schema *schema_open(Config *config, Db *db, SocketCanceller *canceller, GError **error)
{
    g_autoptr(Schema) schema = schema_open_truth(config, db, canceller, error);
    for (size_t i = 0; schema && i < config->targets->len; i++)
        if (!target_open(schema, config->targets->pdata[i], db, error))
            return NULL;
    return g_steal_pointer(&schema);
}

void schema_close(Schema *schema)
{
    if (!schema)
        return;
    g_ptr_array_unref(schema->targets);
    g_ptr_array_unref(schema->excludes);
    pair_table_free(schema->users);
    pair_table_free(schema->follow);
    g_clear_pointer(&schema->collation, collation_free);
    g_clear_pointer(&schema->ids, ids_free);
    g_ptr_array_unref(schema->notes);
    g_hash_table_unref(schema->note_counts);
    config_unref(schema->config);
    g_free(schema);
}

Ids *schema_renew_ids(Schema *schema)
{
    Ids *old = schema->ids;
    schema->ids = ids_new(ids_kind(old), schema->collation != NULL);
    if (schema->collation)
        collation_forget(schema->collation);
    return old;
}

void schema_note(Schema *schema, const char *format, ...)
{
    WITH_LOCK(&schema->notes_mutex);
    unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(schema->note_counts, format));
    if (count >= NOTES_OF_A_KIND)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *note = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (g_ptr_array_find_with_equal_func(schema->notes, note, g_str_equal, NULL))
        return;
    g_hash_table_insert(schema->note_counts, (char *)format, GUINT_TO_POINTER(count + 1));
    g_ptr_array_add(schema->notes, g_steal_pointer(&note));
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

Redis *connections_redis(Connections *connections, const Target *target)
{
    Redis **redis = &connections->redis[target->index];
    if (!*redis)
        *redis = redis_new(&connections->schema->config->redis, target->section->db,
                           connections->schema->canceller);
    return *redis;
}

void connections_clear(Connections *connections)
{
    g_clear_pointer(&connections->db, db_close);
    for (size_t i = 0; i < CONFIG_MAX_TARGETS; i++)
        g_clear_pointer(&connections->redis[i], redis_free);
}
