/* What the commands of mutuald share. */
#pragma once

#include <jansson.h>

#include "base/error.h"

typedef struct {
    const char *name, *arguments, *summary;
    const char *config_path; /* filled in by main, like the rest */
    int argc;                /* argv[0] is the command's name */
    char **argv;
    gboolean json;
} Invocation;

/* Returns the exit status. If it sets `error`, main prints that and exits as the error says. */
typedef ExitStatus (*Command)(Invocation *invocation, GError **error);

/* Takes `options` (optional), --json, --help and -c out of the arguments, and checks that between
 * `least` and `most` remain, from argv[1]. Use G_OPTION_ARG_FILENAME for text: it keeps the bytes.
 */
bool command_parse(Invocation *invocation, const GOptionEntry *options, int least, int most,
                   GError **error);

#define COMMAND_FORCE_HELP                                                                         \
    "Go ahead although the guard refuses the removals; first see them with mutuald check --list"

/* Whether standard output is a pipe that was closed early, as head does. That is no error. */
bool command_reader_has_left(void);

/* Prints a JSON document on standard output. */
void command_print_json(const json_t *document);

/* What main returns. Prints `*error`, or a failure to write the output, and exits as that says. */
int command_finish(ExitStatus status, GError **error);
