/* What the targets that live in tables share: exact images of their rows, and changes that keep out
 * of the application's way.
 *
 * An entry's image is a packed list of its rows, oldest first. A row is its RowState as a number,
 * then its packed values. The layout is the packed names of the columns. */
#pragma once

#include "target/sql/locks.h"
#include "target/target.h"
#include "truth/lookup.h"

typedef struct {
    Target target;
    GPtrArray *columns; /* of Column: those in the image */
    char *select;       /* the SQL that reads them exactly */
    GArray *key; /* of unsigned: the places of the columns that identify a row; may be empty */
    int age;     /* the place of a column that orders rows by age, or -1 */
    bool whole;  /* the image is the whole row, so rows may be removed and brought back */
    bool
        adds_rows; /* and if not, whether a row may be added all the same, and removed by an undo */
    bool only_live;     /* the image leaves out the rows that `where` does */
    char *keep_times;   /* assignments, each after a comma, that hold self-updating columns still */
    GPtrArray *updated; /* of Column: those that a repair or an undo may change in a row */
    Locks *_Atomic locks; /* from rows_prepare */
} RowTarget;

/* Images hold whole rows or, given `only`, that column and what finds the row. */
void rows_open(RowTarget *rows, const Column *only);

/* These fit TargetKind. `have` is the number of live rows. */
void rows_close(Target *target);
bool rows_prepare(Target *target, Connections *connections, Intent intent, GError **error);
bool rows_adopt(Target *target, Bytes layout, GError **error);
void rows_scan(Target *target, Reading *reading);
bool rows_gather(Target *target, Connections *connections, User user, PairVisit visit, void *data,
                 GError **error);
bool rows_observe(Target *target, Connections *connections, const Batch *batch, GError **error);
bool rows_restore(Target *target, Connections *connections, const Batch *batch, GError **error);

/* Appends SQL that reads a column in the form that edit_append_value takes. */
void rows_append_exact(GString *sql, const Column *column);

/* Takes the first row off an image; false if there is none. */
bool image_next(Bytes *image, Row *row);

Bytes row_value(const RowTarget *rows, Bytes values, const Column *column);

/* The image that each of the batch's entries has among `found`. */
void rows_collect_images(const RowTarget *rows, const Batch *batch, const Found *found,
                         Bytes *images);

/* The pairs whose rows belong to the batch's entries. */
GArray *rows_pairs(const RowTarget *rows, const Batch *batch);
