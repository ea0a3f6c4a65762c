/* The columns that a table's settings copy from the row behind a pair, as {row.NAME}. */
#pragma once

#include "target/target.h"

typedef struct {
    GPtrArray *places;  /* as they were typed; NULL-ended */
    GPtrArray *columns; /* of Column, in the relation's table */
    char *select;       /* for batch_read_row_values; NULL if nothing is copied */
} Copied;

bool copied_open(Copied *copied, const Target *target, GError **error);
void copied_clear(Copied *copied);

/* `sql` with the values of an entry's `row_values`; with NULLs if there are none. */
char *copied_fill(const Copied *copied, const char *sql, Bytes row_values);
