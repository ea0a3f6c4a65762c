/* What doctor has to say. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/error.h"

typedef enum {
    LEVEL_OK,
    LEVEL_WARNING,     /* advice */
    LEVEL_PROBLEM,     /* would stop or harm a repair */
    LEVEL_UNREACHABLE, /* a server could not be asked */
} Level;

typedef struct {
    json_t *list;      /* of {level, subject, message, fix} */
    json_t *grants;    /* of {statement, reason, missing} */
    json_t *next_runs; /* of RFC 3339 times */
    char *acl;         /* NULL without a cache */
    Level worst;
} Findings;

Findings *findings_new(void);
void findings_free(Findings *findings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Findings, findings_free)

/* `fix` (optional) is a statement or command that can be run as it stands. */
void findings_add(Findings *findings, Level level, const char *subject, const char *fix,
                  const char *format, ...) G_GNUC_PRINTF(5, 6);

/* Adds `*error` as a problem, or as a lost server, and clears it. */
void findings_take(Findings *findings, const char *subject, GError **error);

void findings_add_grant(Findings *findings, const char *statement, const char *reason,
                        bool missing);

ExitStatus findings_exit_status(const Findings *findings);
json_t *findings_to_json(const Findings *findings);
void findings_print(const Findings *findings, FILE *out);
