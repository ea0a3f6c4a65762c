/* Reading the rows of given pairs or users from a Source. */
#pragma once

#include "truth/schema.h"

typedef enum {
    LOOKUP_PAIRS,
    LOOKUP_OWNERS,  /* every row whose owner is the owner of one of the pairs */
    LOOKUP_MEMBERS, /* every row whose member is the owner of one of the pairs */
} LookupKind;

typedef enum { LOCK_NONE, LOCK_SHARE, LOCK_UPDATE } Lock;

typedef struct {
    LookupKind kind;
    Lock lock;           /* a shared lock is left out where it would cover a scan */
    bool row_ids;        /* in place of `columns`: sets each Row's `id` */
    const char *columns; /* optional: more to select */
} Lookup;

typedef struct {
    Pair pair; /* canonical */
    unsigned state;
    uint32_t id;  /* the low bits of its row_id */
    Bytes values; /* the further columns, packed */
} Row;

typedef struct {
    GArray *rows; /* of Row; rows that were not asked for may be among them */
    GStringChunk *storage;
    PairVisit visit; /* optional: gets the live rows in place of `rows` */
    void *data;
} Found;

Found *found_new(void);
void found_free(Found *found);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Found, found_free)

/* Adds to `found`. `pairs` may be reordered. Locks are NOWAIT: ERROR_CONFLICT. Without an index,
 * this is one scan however many pairs there are. */
bool lookup_rows(const PairTable *source, Connections *connections, const Lookup *lookup,
                 GArray *list, Found *found, GError **error);

/* Visits the live rows that have one of `users` (as owners) at that end, without holding them. Ids
 * are as spelt, and without an index other rows may be among them. */
bool lookup_visit(const PairTable *source, Connections *connections, LookupKind kind, GArray *users,
                  PairVisit visit, void *data, GError **error);

/* A lookup by any other condition. */
bool lookup_where(const PairTable *source, Connections *connections, const Lookup *lookup,
                  const Index *index, const char *condition, Found *found, GError **error);

/* Appends a condition that holds for the rows of `pairs`. */
void lookup_append_pairs(GString *sql, const PairTable *source, Ids *ids, const Pair *pairs,
                         size_t count);

/* Appends a condition that holds where `column` is the owner of one of the pairs. */
void lookup_append_users(GString *sql, const Column *column, Ids *ids, const Pair *pairs,
                         size_t count);

/* Appends the table, held to `index` (optional): the optimiser's choice could lock far more. */
void lookup_append_table(GString *sql, const PairTable *source, const Index *index);
