#include "truth/schema.h"

#include "base/thread.h"
#include "target/target.h"
#include "truth/collation.h"
#include "truth/pair_table.h"

enum { NOTES_OF_A_KIND = 5 };

static bool site_bind_truth(Site *site, Db *db, GError **error)
{
    const Config *config = site->config;
    site->follow = source_open(site, config->follow, db, error);
    if (!site->follow || !source_require_where(site->follow, error) ||
        !collation_open(site->follow->owner, db, &site->collation, error))
        return false;
    site->ids = ids_new(site->follow->kind, site->collation != NULL);
    site->follow->owner_seen = SEEN_FOLLOWING;
    site->follow->member_seen = SEEN_FOLLOWED;
    if (config->users) {
        site->users = source_open(site, config->users, db, error);
        if (!site->users)
            return false;
        site->users->owner_seen = SEEN_IN_USERS;
    }
    for (size_t i = 0; i < config->excludes->len; i++) {
        Source *exclude = source_open(site, config->excludes->pdata[i], db, error);
        if (!exclude)
            return false;
        g_ptr_array_add(site->excludes, exclude);
    }
    return true;
}

Site *site_open_truth(Config *config, Db *db, Breaker *breaker, GError **error)
{
    g_autoptr(Site) site = g_new0(Site, 1);
    site->config = config_ref(config);
    site->breaker = breaker;
    site->excludes = g_ptr_array_new_with_free_func((GDestroyNotify)source_free);
    site->targets = g_ptr_array_new_with_free_func((GDestroyNotify)target_free);
    pthread_mutex_init(&site->notes_mutex, NULL);
    site->notes = g_ptr_array_new_with_free_func(g_free);
    site->note_counts = g_hash_table_new(NULL, NULL);
    return site_bind_truth(site, db, error) ? g_steal_pointer(&site) : NULL;
}

Site *site_open(Config *config, Db *db, Breaker *breaker, GError **error)
{
    g_autoptr(Site) site = site_open_truth(config, db, breaker, error);
    for (size_t i = 0; site && i < config->targets->len; i++)
        if (!target_open(site, config->targets->pdata[i], db, error))
            return NULL;
    return g_steal_pointer(&site);
}

void site_close(Site *site)
{
    if (!site)
        return;
    g_ptr_array_unref(site->targets);
    g_ptr_array_unref(site->excludes);
    source_free(site->users);
    source_free(site->follow);
    g_clear_pointer(&site->collation, collation_free);
    g_clear_pointer(&site->ids, ids_free);
    g_ptr_array_unref(site->notes);
    g_hash_table_unref(site->note_counts);
    config_unref(site->config);
    g_free(site);
}

Ids *site_renew_ids(Site *site)
{
    Ids *old = site->ids;
    site->ids = ids_new(ids_kind(old), site->collation != NULL);
    if (site->collation)
        collation_forget(site->collation);
    return old;
}

void site_note(Site *site, const char *format, ...)
{
    WITH_LOCK(&site->notes_mutex);
    unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(site->note_counts, format));
    if (count >= NOTES_OF_A_KIND)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *note = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (g_ptr_array_find_with_equal_func(site->notes, note, g_str_equal, NULL))
        return;
    g_hash_table_insert(site->note_counts, (char *)format, GUINT_TO_POINTER(count + 1));
    g_ptr_array_add(site->notes, g_steal_pointer(&note));
}

Db *worker_db(Worker *worker, GError **error)
{
    if (worker->db && db_is_broken(worker->db))
        g_clear_pointer(&worker->db, db_close);
    if (!worker->db)
        worker->db = db_connect(&worker->site->config->mysql, worker->site->breaker, error);
    return worker->db;
}

Redis *worker_redis(Worker *worker, const Target *target)
{
    Redis **redis = &worker->redis[target->index];
    if (!*redis)
        *redis =
            redis_new(&worker->site->config->redis, target->section->db, worker->site->breaker);
    return *redis;
}

void worker_clear(Worker *worker)
{
    g_clear_pointer(&worker->db, db_close);
    for (size_t i = 0; i < CONFIG_MAX_TARGETS; i++)
        g_clear_pointer(&worker->redis[i], redis_free);
}
