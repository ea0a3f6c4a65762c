/* Short forms for Jansson. */
#pragma once

#include <jansson.h>

#include "base/text.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* A JSON string from bytes that may not be UTF-8; NULL for NULL. */
static inline json_t *json_printable(const char *text)
{
    g_autofree char *printable = text ? text_printable(text, strlen(text)) : NULL;
    return json_string(printable);
}

/* A member of an object; 0 or NULL if there is none. */
static inline json_int_t json_integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline double json_number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}
