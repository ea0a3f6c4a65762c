/* The syntax of my.cnf, as the stock clients read it. Where they would skip a file or a line that
 * was meant to count, this stops. defaults.h says what the options mean. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *group, *name;
    const char *value; /* NULL if the line has no = sign */
    const char *path;
    unsigned line;
} FileOption;

typedef bool (*FileOptionVisit)(const FileOption *option, void *data, GError **error);

/* Visits the options of `groups` (NULL-ended, lower case) in order, through included files too.
 * Errors begin with "path:line: " and never repeat an option, which might hold a password. */
bool option_file_read(const char *path, const char *const *groups, FileOptionVisit visit,
                      void *data, GError **error);
