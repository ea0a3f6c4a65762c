/* One section of INFO. A field that is asked for must be there, and readable. */
#pragma once

#include "store/redis/link.h"

typedef struct {
    const RedisLink *link; /* borrowed, to name in errors */
    GHashTable *fields;    /* from name to text */
} RedisInfo;

RedisInfo *redis_info_ask(RedisLink *link, const char *section, GError **error);
void redis_info_free(RedisInfo *info);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RedisInfo, redis_info_free)

bool redis_info_has(const RedisInfo *info, const char *name);
const char *redis_info_text(const RedisInfo *info, const char *name, GError **error);
bool redis_info_number(const RedisInfo *info, const char *name, int64_t *number, GError **error);

/* Fails, saying that this field was not understood. */
bool redis_info_reject(const RedisInfo *info, const char *name, GError **error);
