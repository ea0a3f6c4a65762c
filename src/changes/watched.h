/* One section's view of a table in the binary log, and the keys in its rows. A table may have
 * several: as the users, and as a counter's. */
#pragma once

#include "changes/columns.h"
#include "truth/pair_table.h"

typedef enum {
    KEY_FOLLOW,
    KEY_EXCLUSION,
    KEY_TARGET_PAIR,
    KEY_USER, /* all of a user's pairs */
    KEY_COUNTER,
} KeyKind;

/* `packed` has the KeyKind; the index of the relation or, for KEY_COUNTER, of the target; then each
 * end. `step` is 1 for a new row and -1 for a deleted one; for KEY_COUNTER, how far it was moved.
 * It is 0 if the change was not as simple as that. */
typedef void (*KeyVisit)(Bytes packed, int32_t step, void *data);

typedef struct {
    Ids *space;
    unsigned seen;
    Id id;
} KeyEnd;

/* Takes an end off a packed key. False if there is none, or it has no id. */
bool key_take_end(Bytes *packed, const Ids *ids, KeyEnd *end);

typedef struct {
    const PairTable *source;
    LoggedTable *logged;
    KeyKind kind;
    unsigned index;
    guint ends[2];      /* the places of the ids' columns */
    GArray *places;     /* of guint: the columns whose change matters */
    const Column *kept; /* a counter's or a flag's */
    guint kept_place;
    bool all_matter;

    /* From the log's last announcement of the table. */
    bool announced, readable;
    uint64_t table_id;
    GArray *layout;

    GArray *values; /* of BinlogValue: two images */
    GString *packed, *id;
} Watched;

/* ERROR_CONFLICT if the table is being altered, or has been since `source` was bound. */
Watched *watched_new(Db *db, const PairTable *source, KeyKind kind, unsigned index, GError **error);
void watched_free(Watched *watched);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Watched, watched_free)

/* Takes in any table's BINLOG_TABLE event. */
void watched_announce(Watched *watched, const BinlogEvent *event);

/* Visits the keys in a BINLOG_ROWS event of its table. Returns what it could not read, or NULL. */
const char *watched_visit_rows(Watched *watched, const BinlogEvent *event, KeyVisit visit,
                               void *data);
