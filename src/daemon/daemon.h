#pragma once

#include "config/config.h"

/* Runs the daemon until TERM or INT. Fails only if it cannot start. */
bool daemon_serve(Config *config, GError **error);
