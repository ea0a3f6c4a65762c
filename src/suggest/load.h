/* Follows from the configured tables. */
#pragma once

#include "config/config.h"
#include "suggest/follows.h"
#include "suggest/question.h"

/* Reads them whole for a question about everyone, and otherwise only the rows that bear on it. */
Follows *load_follows(Config *config, const Question *question, GError **error);
