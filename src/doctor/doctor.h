/* Tries a configuration against the servers and the host. Changes nothing. */
#pragma once

#include "config/config.h"
#include "doctor/findings.h"

/* Goes on after a finding, as far as it can. */
Findings *doctor_examine(Config *config);
