#pragma once

#include "cli/command.h"

ExitStatus command_history(Invocation *invocation, GError **error);

/* A change from the journal as a line, and a time in the local zone. */
void history_print_change(json_t *change);
char *history_time(int64_t seconds);
