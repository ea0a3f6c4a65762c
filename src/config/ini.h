/* INI text as people save it. */
#pragma once

#include "base/error.h"

enum { INI_MAX_BYTES = 1 << 20 };

/* Called for each setting, and with no key for each section header. `value` may be changed. */
typedef bool (*IniVisit)(const char *section, const char *key, char *value, void *data,
                         GError **error);

/* Errors begin with "path:line: " and never repeat a line, which might hold a password. */
bool ini_read(const char *text, size_t length, const char *path, IniVisit visit, void *data,
              GError **error);

/* Reads a file of at most INI_MAX_BYTES. */
GString *ini_load(const char *path, GError **error);

/* The same without a byte order mark. UTF-16 is an error. */
GString *ini_load_text(const char *path, GError **error);

/* These change `value` in place and return it. */
char *ini_plain_value(char *value);  /* drops a comment after a space, and enclosing quotes */
char *ini_secret_value(char *value); /* the whole rest of the line, or what quotes enclose */
char *ini_sql_value(char *value, GError **error); /* drops a comment outside SQL's quotes */
