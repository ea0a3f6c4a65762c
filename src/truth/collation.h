/* Which spellings of a text id are one user. The server is asked, once for each spelling. */
#pragma once

#include "graph/ids.h"
#include "store/mysql/table.h"

typedef struct Collation Collation;

/* `*collation` stays NULL if the column compares bytes. */
bool collation_open(const Column *column, Db *db, Collation **result, GError **error);
void collation_free(Collation *collation);

/* Whether spaces at the end of an id do not count. `collation` may be NULL. */
bool collation_pads(const Collation *collation);

/* Appends the SQL `text` in such a way that it compares by the collation. */
void collation_append(GString *sql, const Collation *collation, const char *text);

/* Afterwards, every spelling seen so far has its canonical number. Thread-safe. */
bool collation_join(Collation *collation, Ids *ids, Db *db, GError **error);

/* Drops unfinished work, whose numbers belong to ids that are being replaced. */
void collation_forget(Collation *collation);
