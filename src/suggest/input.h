/* Follows from text with lines such as "user001: user003,user007". */
#pragma once

#include <stdio.h>

#include "suggest/follows.h"
#include "suggest/question.h"

/* What to make of ids that differ only in letter case. */
typedef enum { CASE_REFUSE, CASE_IGNORE, CASE_MATCH } CaseRule;

/* Reads `file` to its end. Errors are ERROR_CONFIG, and begin with `name` and the line. */
Follows *input_read(FILE *file, const char *name, CaseRule rule, const Question *question,
                    GError **error);

/* The same for a path, where "-" is standard input. */
Follows *input_load(const char *path, CaseRule rule, const Question *question, GError **error);
