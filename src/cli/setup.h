/* The commands that get an installation started. */
#pragma once

#include "cli/command.h"

ExitStatus command_init(Invocation *invocation, GError **error);
ExitStatus command_doctor(Invocation *invocation, GError **error);
