/* A run's report. It is JSON from the start, as the history, the admin socket and --json carry it:
 *
 *   run (or null), kind, trigger, started (seconds since 1970), seconds, outcome, reason (if any),
 *   exit, full (false for --user, retries and the watch), follow_rows, self_follows,
 *   duplicate_follows, null_follows, phases {name: seconds}, notes [text],
 *   targets {name: {checked, missing, extra, fixed, left, strangers, error (if any)}} */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/error.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* A JSON string from bytes that may not be UTF-8. */
json_t *report_text(const char *text);

/* A member of an object; 0 or NULL if there is none. */
json_int_t json_integer_at(const json_t *object, const char *key);
const char *json_text_at(const json_t *object, const char *key);

ExitStatus report_exit_status(const json_t *report);

/* The sum of one count ("missing") over all targets. */
json_int_t report_total(const json_t *report, const char *count);

/* The whole run in one line, for logs. */
char *report_line(const json_t *report);

/* A short summary for a person. */
void report_print(const json_t *report, FILE *out);
