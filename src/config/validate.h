#pragma once

#include "config/types.h"

/* Fills in the defaults that depend on other settings, and checks settings against each other. */
bool config_validate(Config *config, GError **error);
