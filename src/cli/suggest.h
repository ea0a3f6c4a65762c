/* The commands that answer questions about the graph. */
#pragma once

#include "cli/command.h"

ExitStatus command_common(Invocation *invocation, GError **error);
ExitStatus command_suggest(Invocation *invocation, GError **error);
