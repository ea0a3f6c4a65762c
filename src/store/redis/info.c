#include "store/redis/info.h"

RedisInfo *redis_info_ask(RedisLink *link, const char *section, GError **error)
{
    g_auto(GStrv) reply = redis_link_ask(link, error, "INFO", section, NULL);
    if (!reply)
        return NULL;
    g_autoptr(RedisInfo) info = g_new(RedisInfo, 1);
    *info = (RedisInfo){link, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    bool understood = reply[0] && !reply[1];
    g_auto(GStrv) lines = g_strsplit(understood ? reply[0] : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        const char *colon = strchr(g_strchomp(*line), ':');
        if (colon)
            g_hash_table_insert(info->fields, g_strndup(*line, (size_t)(colon - *line)),
                                g_strdup(colon + 1));
        else
            understood &= !**line || **line == '#';
    }
    if (understood)
        return g_steal_pointer(&info);
    redis_link_reject(link, error, "INFO");
    return NULL;
}

void redis_info_free(RedisInfo *info)
{
    if (!info)
        return;
    g_hash_table_unref(info->fields);
    g_free(info);
}

bool redis_info_has(const RedisInfo *info, const char *name)
{
    return g_hash_table_contains(info->fields, name);
}

bool redis_info_reject(const RedisInfo *info, const char *name, GError **error)
{
    g_autofree char *command = g_strdup_printf("INFO (%s)", name);
    return redis_link_reject(info->link, error, command);
}

const char *redis_info_text(const RedisInfo *info, const char *name, GError **error)
{
    const char *text = g_hash_table_lookup(info->fields, name);
    if (!text)
        redis_info_reject(info, name, error);
    return text;
}

bool redis_info_number(const RedisInfo *info, const char *name, int64_t *number, GError **error)
{
    const char *text = redis_info_text(info, name, error);
    return text && (g_ascii_string_to_signed(text, 10, 0, INT64_MAX, number, NULL) ||
                    redis_info_reject(info, name, error));
}
