#pragma once

#include "cli/command.h"

ExitStatus command_history(Invocation *invocation, GError **error);

/* In the local zone. */
char *history_time(int64_t seconds);
