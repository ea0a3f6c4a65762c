/* Remarks for a report: a few of each kind, and a count of the rest. Thread-safe. */
#pragma once

#include <glib.h>

typedef struct Notes Notes;

Notes *notes_new(void);
void notes_free(Notes *notes);

/* Adds "subject: text: reason". `subject` and `reason` are optional. Notes are of one kind if they
 * have the same subject, format and reason, but for the numbers and quoted values in that. */
void notes_add(Notes *notes, const char *subject, const char *reason, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* The notes so far, then one that says how many were left out. */
GStrv notes_list(Notes *notes);
