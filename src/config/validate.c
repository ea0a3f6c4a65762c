#include "config/validate.h"

#include "config/cron.h"

static void default_to(char **field, const char *value)
{
    if (!*field)
        *field = g_strdup(value);
}

static bool server_validate(const Server *server, const char *title, GError **error)
{
    const char *problem = NULL;
    if (!!server->socket + !!server->host + !!server->sentinels > 1)
        problem = "names more than one of socket, host and sentinels; keep one";
    else if (server->password && server->password_file)
        problem = "has both password and password_file; keep one";
    else if (!server->sentinels != !server->master)
        problem = "needs sentinels and master together";
    else if (!server->tls_cert != !server->tls_key)
        problem = "needs tls_cert and tls_key together";
    else if (server->socket && server->tls == TLS_YES)
        problem = "asks for TLS on a socket; give host instead, or remove tls";
    return !problem || fail(error, ERROR_CONFIG, "%s %s", title, problem);
}

static const char *table_problem(const Section *table)
{
    if (table->rows == ROWS_PAIR && table->holds != HOLDS_FRIENDS)
        return "has rows = pair, which only fits holds = friends";
    if ((table->remove || table->revive) && !table->where)
        return "has remove or revive, so it needs `where` to say which rows are live";
    if (table->revive && !table->remove)
        return "has revive, so it needs `remove` to say which rows are retired";
    if (table->snowflake && table->snowflake_worker == SNOWFLAKE_NO_WORKER)
        return "needs snowflake_worker: a number from 0 to 1023 that no application server uses";
    return NULL;
}

static const char *cache_problem(const Section *cache)
{
    const char *id = strstr(cache->key, "{id}");
    if (!id || strstr(id + 1, "{id}"))
        return "needs {id} exactly once in its key, as in friend:{id}";
    if (cache->type == CACHE_ZSET && !cache->score && cache->mode != MODE_PARTIAL)
        return "is a zset, so it needs `score`: SQL on the follow row, such as "
               "UNIX_TIMESTAMP(created_at)";
    if (cache->type == CACHE_SET && cache->score)
        return "has a score but is a set; add type = zset, or remove score";
    return NULL;
}

static bool same_name(const char *a, const char *b)
{
    return a && b ? g_ascii_strcasecmp(a, b) == 0 : a == b;
}

/* Two targets in one place would undo each other's repairs. */
static bool same_place(const Section *a, const Section *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind == SECTION_CACHE)
        return g_str_equal(a->key, b->key) && a->db == b->db && a->key_format == b->key_format;
    return g_strcmp0(a->table, b->table) == 0 && same_name(a->column, b->column) &&
           g_strcmp0(a->where, b->where) == 0;
}

static bool target_validate(const Config *config, size_t index, GError **error)
{
    Section *target = config->targets->pdata[index];
    const Section *users = config->users;
    const char *problem = NULL;
    if (target->kind == SECTION_TABLE) {
        default_to(&target->table, target->name);
        problem = table_problem(target);
    } else if (target->kind == SECTION_CACHE) {
        problem = cache_problem(target);
    } else if (target->kind == SECTION_COUNTER) {
        default_to(&target->table, users ? users->table : "user");
        default_to(&target->owner,
                   users && g_str_equal(users->table, target->table) ? users->owner : "id");
    } else if (same_name(target->yes, target->no)) {
        problem = "has the same value for yes and no";
    }
    if (problem)
        return fail(error, ERROR_CONFIG, "%s %s", target->title, problem);
    for (size_t i = 0; i < index; i++) {
        const Section *other = config->targets->pdata[i];
        if (same_place(target, other))
            return fail(error, ERROR_CONFIG, "%s and %s describe the same data; remove one",
                        other->title, target->title);
    }
    return true;
}

bool config_validate(Config *config, GError **error)
{
    if (!server_validate(&config->mysql, "[mysql]", error) ||
        !server_validate(&config->redis, "[redis]", error))
        return false;
    for (size_t i = 0; i < config->excludes->len; i++) {
        Section *exclude = config->excludes->pdata[i];
        default_to(&exclude->table, exclude->name);
    }
    for (size_t i = 0; i < config->targets->len; i++)
        if (!target_validate(config, i, error))
            return false;
    if (cron_check(config->schedule, config->timezone, error))
        return true;
    g_prefix_error(error, "[daemon] ");
    return false;
}
