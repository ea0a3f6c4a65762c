/* Tables with a row for each user and name, where some names may be counts. */
#pragma once

#include "init/study.h"

/* Adds the panel's numbers under each name to the study's tallies. */
bool named_values_load(Study *study, GError **error);
