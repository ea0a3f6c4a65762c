/* The commands that perform one run in the foreground. */
#pragma once

#include "cli/command.h"

ExitStatus command_check(Invocation *invocation, GError **error);
ExitStatus command_repair(Invocation *invocation, GError **error);
ExitStatus command_undo(Invocation *invocation, GError **error);

bool run_number_parse(const char *text, int64_t *run, GError **error);
