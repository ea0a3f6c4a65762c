/* A table of pairs, or of single users, bound to its schema. */
#pragma once

#include "graph/ids.h"
#include "store/mysql/spider.h"
#include "truth/entity.h"

/* What a row means, as bits. */
typedef enum { ROW_LIVE = 1, ROW_VETO = 2, ROW_RETIRED = 4 } RowState;

struct PairTable {
    const Section *section;
    Table *table;
    const Column *owner;
    const Column *member;     /* NULL if rows are about one user */
    Entity *owners, *members; /* whose ids those hold; the same if it has no member */
    bool compares_alike;      /* both take just the same ids for one as their entities do */
    const Column *row_id;     /* an integer key that every index holds; may be NULL */
    unsigned owner_seen, member_seen;
    char *live;  /* a condition */
    char *state; /* an expression that gives RowState; NULL if every row is live */
    bool vetoes;
    bool keeps_halves;       /* an end that is no id stands for nobody, and its row is kept */
    const Index *pair_index; /* the best for finding a pair; NULL if that takes a scan */
    const Index *owner_index, *member_index;
};

/* Binds `section`'s table, owner, member and where. Its ids must suit those of the entities, and
 * become the model of one that has none. */
PairTable *pair_table_open(Entity *owners, Entity *members, const Section *section, Db *db,
                           GError **error);

/* A second view of the same table, for `section`. */
PairTable *pair_table_reopen(const PairTable *source, const Section *section, Db *db,
                             GError **error);
void pair_table_free(PairTable *source);

/* Replaces what rows mean, by conditions (`veto` and `retired` optional) that the server vets. */
bool pair_table_define_state(PairTable *source, Db *db, const char *live, const char *veto,
                             const char *retired, GError **error);

/* Keeps live only the rows that also meet the `filter` of a counter's section. */
bool pair_table_narrow(PairTable *source, Db *db, const Section *counter, GError **error);

/* Fails if a column looks like a status while no `where` says which rows are live. */
bool pair_table_require_where(const PairTable *source, Db *db, GError **error);

/* A column that `setting` names; errors say which setting. */
const Column *pair_table_column(const PairTable *source, const char *setting, const char *name,
                                GError **error);

/* Asks the server whether `expression`, from `setting`, makes sense on the table's rows. */
bool pair_table_try(const PairTable *source, Db *db, const char *setting, const char *expression,
                    GError **error);

/* Whether a row's state may change while the row does not: by the time, or by another table. It
 * errs towards yes. */
bool pair_table_looks_beyond_rows(const PairTable *source);

/* Whether an index keeps a pair from standing twice. */
bool pair_table_is_unique(const PairTable *source);

/* Whether `index` (optional) holds the pair and all that decides a row's state. */
bool pair_table_is_covered(const PairTable *source, const Index *index);

/* Comes before a read. One that takes locks, as any read of a table without row locks does, must
 * not keep them if we stop reading its result. */
static inline bool pair_table_begin_read(const PairTable *source, Db *db, bool locking,
                                         GError **error)
{
    return (!source->table->sharded || spider_prepare(db, error)) &&
           ((source->table->row_locks && !locking) || db_limit_stalls(db, error));
}

static inline const Entity *pair_table_entity(const PairTable *source, const Column *end)
{
    return end == source->owner ? source->owners : source->members;
}

static inline bool pair_table_is_collated(const PairTable *source)
{
    return source->owners->collation || source->members->collation;
}

IdKind column_id_kind(const Column *column);

/* Appends `id` as a value for `column`. False, with nothing appended, if it does not fit. */
bool column_append_id(GString *sql, const Column *column, Id id);

/* The same for a comparison, which must not fail on characters that the column cannot hold. */
bool column_append_comparand(GString *sql, const Column *column, Id id);

/* Whether looking for an id at `end` (optional) can miss a spelling that is the same to its entity.
 */
bool pair_table_hides_spellings(const PairTable *source, const Column *column);

/* Whether the server would take this for a whole number where it meets an integer. */
bool id_resembles_integer(Bytes text);

/* For a row in `state` one of whose `ends` is no id. NULL, or a word among integer ids, is nobody.
 * Any other may be some user's id to the server, so it is ERROR_MISFIT. */
bool pair_table_check_strangers(const PairTable *source, const Field *ends, unsigned state,
                                GError **error);

/* False for NULL, and for a value that is no id of this kind. `id` may point into `scratch`. */
static inline bool field_to_id(IdKind kind, const Field *field, GString *scratch, Id *id)
{
    if (field->null)
        return false;
    if (field->text.data)
        return id_from_bytes(kind, field->text, id);
    *id = (Id){.value = field->value, .negative = field->negative};
    if (kind != ID_INTEGER) {
        id_append(g_string_truncate(scratch, 0), *id);
        *id = (Id){.text = bytes_in(scratch)};
    }
    return true;
}

/* Reads the ends of a row in `state`; `scratch` has a string for each. Unless it sets `*whole`, the
 * row is about no pair. */
static inline bool pair_table_read_ends(const PairTable *source, const Field *row, unsigned state,
                                        GString *scratch[2], Id ends[2], bool *whole,
                                        GError **error)
{
    bool owner = field_to_id(source->owners->kind, &row[0], scratch[0], &ends[0]);
    bool member =
        !source->member || field_to_id(source->members->kind, &row[1], scratch[1], &ends[1]);
    *whole = owner && member;
    if (*whole)
        return true;
    *whole = source->keeps_halves && (owner || member);
    ends[owner] = id_of_nobody((owner ? source->members : source->owners)->kind);
    return pair_table_check_strangers(source, row, state, error);
}
