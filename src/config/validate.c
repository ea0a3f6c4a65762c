#include "config/validate.h"

#include "base/text.h"
#include "config/cron.h"
#include "config/sections.h"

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
    else if (server->read_from && *server->read_from != '/' &&
             !g_regex_match_simple("^([^\\s,/:\\[]+|\\[[^\\s,]+\\])(:\\d{1,5})?$|^[\\da-f:]+$",
                                   server->read_from, G_REGEX_CASELESS, 0))
        problem = "has a read_from that is not one replica; give a host, host:port or the full "
                  "path of a socket";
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
    if (table->mode == MODE_LAZY)
        return "has mode = lazy, which is for Redis; a table is a mirror, or partial";
    if (table->mode == MODE_PARTIAL && (table->insert || table->revive || table->snowflake))
        return "is partial, so no row is ever added; remove `insert`, `revive` and `snowflake`";
    return NULL;
}

static bool has_once(const char *pattern, const char *place)
{
    const char *first = strstr(pattern, place);
    return first && !strstr(first + 1, place);
}

static const char *pair_key_problem(const Section *cache)
{
    if (!has_once(cache->key, "{owner}") || !has_once(cache->key, "{member}") ||
        strstr(cache->key, "{id}") || strstr(cache->key, "{owner}{member}") ||
        strstr(cache->key, "{member}{owner}"))
        return "needs {owner} and {member} once each in its key, with text between them, as in "
               "likes:{owner}:{member}";
    if (cache->score || cache->newest || cache->keep)
        return "has a key for each pair; remove `score`, `newest` and `keep`";
    return NULL;
}

static const char *cache_problem(const Section *cache)
{
    if (cache->type == CACHE_KEY)
        return pair_key_problem(cache);
    if (!has_once(cache->key, "{id}"))
        return strstr(cache->key, "{member}")
                   ? "has {member} in its key; add type = key"
                   : "needs {id} exactly once in its key, as in friend:{id}";
    if (cache->value)
        return "has `value`, which only fits type = key";
    if (cache->newest && (cache->type != CACHE_ZSET || !cache->score))
        return "has `newest`, so it needs type = zset, and a `score` that says which are newest";
    if (cache->type == CACHE_ZSET && !cache->score && cache->mode != MODE_PARTIAL)
        return "is a zset, so it needs `score`: SQL on the follow row, such as "
               "UNIX_TIMESTAMP(created_at)";
    if (cache->type == CACHE_SET && cache->score)
        return "has a score but is a set; add type = zset, or remove score";
    return NULL;
}

static const char *counter_problem(const Config *config, Section *counter)
{
    if (counter->count == COUNT_ROWS && counter->holds == HOLDS_FRIENDS)
        return "counts friends, which are pairs; remove `count`";
    if (counter->key && !has_once(counter->key, "{id}"))
        return "needs {id} exactly once in its key, as in fans:{id}";
    if (counter->field && strstr(counter->field, "{id}"))
        return "has {id} in `field`, but each owner needs a key of its own";
    if (counter->key)
        return counter->mode == MODE_PARTIAL
                   ? "has mode = partial, but a count is whole or absent; use mirror or lazy"
                   : NULL;

    if (counter->insert && g_ascii_strcasecmp(counter->insert, "no") == 0)
        g_clear_pointer(&counter->insert, g_free);
    const Section *relation = config_relation(config, counter);
    const Section *owners = config_entity(config, relation, counter->holds == HOLDS_FOLLOWERS);
    const Section *others = config_entity(config, relation, counter->holds != HOLDS_FOLLOWERS);
    default_to(&counter->table, owners                       ? owners->table
                                : relation == config->follow ? "user"
                                                             : NULL);
    if (!counter->table)
        return "needs `table`, or `key` if it is in Redis";
    bool among_owners = owners && g_str_equal(owners->table, counter->table);
    default_to(&counter->owner, among_owners ? owners->owner : "id");
    if (!among_owners && others && g_str_equal(others->table, counter->table) &&
        g_ascii_strcasecmp(others->owner, counter->owner) == 0)
        return "is in the table of its relation's other end; swap `incoming` and `outgoing` in "
               "`holds`";
    return counter->snowflake && !counter->insert ? "has `snowflake`, so it needs `insert`" : NULL;
}

/* Only in [follow] are both ends alike, so that there can be friends. */
static const char *holds_problem(const Config *config, Section *target)
{
    bool by_direction = target->holds_word > HOLDS_FOLLOWERS;
    target->holds = target->holds_word - (by_direction ? HOLDS_FOLLOWERS : 0);
    if (by_direction || config_relation(config, target) == config->follow)
        return NULL;
    return target->kind == SECTION_FLAG
               ? "marks mutual follows, which only [follow] has; remove `of`"
               : "is of a [relation], which has no friends or followers; set `holds = incoming` if "
                 "the owner is its `to`, or `holds = outgoing` if the owner is its `from`";
}

static const char *pattern_problem(const Config *config, const Section *target, const char *pattern)
{
    if (target->kind == SECTION_COUNTER && strstr(pattern, "{member}"))
        return "has {member} in `invalidate`, but a counter has only an {id}";
    if (strchr(pattern, '{') && !strstr(pattern, "{id}") && !strstr(pattern, "{owner}") &&
        !strstr(pattern, "{member}"))
        return "has braces in `invalidate`, but none of {id}, {owner} and {member}";
    if (strchr(pattern, '*'))
        return "has * in `invalidate`, which takes whole keys; list each, with commas between";
    for (size_t i = 0; i < config->targets->len; i++) {
        const Section *other = config->targets->pdata[i];
        g_autoptr(GString) own = g_string_new(pattern);
        g_string_replace(own, "{owner}", other->type == CACHE_KEY ? "{owner}" : "{id}", 0);
        g_string_replace(own, "{member}", other->type == CACHE_KEY ? "{member}" : "{id}", 0);
        if (g_strcmp0(other->key, own->str) == 0 && other->db == target->db &&
            other->mode == MODE_MIRROR)
            return "would invalidate the keys of a mirror, which must not be absent; leave those "
                   "out";
    }
    return NULL;
}

static bool fail_unknown(const Section *section, const char *setting, const char *name,
                         const char *kind, const GPtrArray *known, GError **error)
{
    g_autofree const char **names = g_new0(const char *, known->len + 1);
    for (size_t i = 0; i < known->len; i++)
        names[i] = ((const Section *)known->pdata[i])->name;
    bool users = g_ascii_strcasecmp(name, "users") == 0 && g_str_equal(kind, "entity");
    g_autofree char *title = users ? g_strdup("[users]") : g_strdup_printf("[%s %s]", kind, name);
    return fail(error, ERROR_CONFIG, "%s has `%s = %s`, but there is no %s; %s", section->title,
                setting, name, title, text_suggest(name, names, "", "add that section").text);
}

static bool relation_validate(const Config *config, const Section *relation, GError **error)
{
    for (int to = 0; to < 2; to++) {
        const char *name = to ? relation->to_in : relation->from_in;
        if (name && !config_entity(config, relation, to))
            return fail_unknown(relation, to ? "to_in" : "from_in", name, "entity",
                                config->entities, error);
    }
    return true;
}

static bool same_name(const char *a, const char *b)
{
    return a && b ? g_ascii_strcasecmp(a, b) == 0 : a == b;
}

/* Two targets in one place would undo each other's repairs. */
static bool same_place(const Section *a, const Section *b)
{
    if (a->key || b->key)
        return g_strcmp0(a->key, b->key) == 0 && a->db == b->db && a->key_format == b->key_format &&
               (!a->field || !b->field || g_str_equal(a->field, b->field));
    if (a->kind != b->kind)
        return false;
    return g_strcmp0(a->table, b->table) == 0 && same_name(a->column, b->column) &&
           g_strcmp0(a->where, b->where) == 0;
}

static const char *kind_problem(const Config *config, Section *target)
{
    if (target->snowflake && target->snowflake_worker == SNOWFLAKE_NO_WORKER)
        return "needs snowflake_worker: a number from 0 to 1023 that no application server uses";
    switch (target->kind) {
    case SECTION_TABLE:
        default_to(&target->table, target->name);
        return table_problem(target);
    case SECTION_CACHE:
        return cache_problem(target);
    case SECTION_COUNTER:
        return counter_problem(config, target);
    default:
        return same_name(target->yes, target->no) ? "has the same value for yes and no" : NULL;
    }
}

static bool target_validate(const Config *config, size_t index, GError **error)
{
    Section *target = config->targets->pdata[index];
    if (!config_relation(config, target))
        return fail_unknown(target, "of", target->of, "relation", config->relations, error);
    const char *problem = holds_problem(config, target);
    problem = problem ? problem : kind_problem(config, target);
    g_auto(GStrv) patterns = section_invalidates(target);
    for (char **pattern = patterns; !problem && *pattern; pattern++)
        problem = pattern_problem(config, target, *pattern);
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
    const GPtrArray *lists[] = {config->relations, config->entities, config->excludes};
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        for (size_t i = 0; i < lists[list]->len; i++) {
            Section *section = lists[list]->pdata[i];
            default_to(&section->table, section->name);
        }
    }
    for (size_t i = 0; i < config->relations->len; i++)
        if (!relation_validate(config, config->relations->pdata[i], error))
            return false;
    for (size_t i = 0; i < config->targets->len; i++)
        if (!target_validate(config, i, error))
            return false;
    if (cron_check(config->schedule, config->timezone, error))
        return true;
    g_prefix_error(error, "[daemon] ");
    return false;
}
