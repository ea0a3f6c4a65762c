#pragma once

#include "cli/command.h"

ExitStatus command_explain(Invocation *invocation, GError **error);
