#pragma once

#include "cli/command.h"

ExitStatus command_serve(Invocation *invocation, GError **error);
