/* What the server says about a table. */
#pragma once

#include "store/mysql/db.h"

typedef enum {
    COLUMN_INTEGER, /* also DECIMAL without a fraction */
    COLUMN_TEXT,
    COLUMN_BINARY,
    COLUMN_FLOAT,
    COLUMN_TIMESTAMP,
    COLUMN_OTHER,
} ColumnType;

typedef struct {
    char *name, *quoted;
    ColumnType type;
    char *data_type, *full_type; /* "bigint", "bigint(20) unsigned" */
    char *charset, *collation;   /* NULL unless it has them */
    char *default_sql;           /* NULL if it has no default */
    char *comment;
    uint64_t length;   /* in characters, or bytes if binary */
    uint64_t greatest; /* of an integer column */
    bool is_unsigned, nullable, auto_increment, generated;
    bool self_updating; /* ON UPDATE CURRENT_TIMESTAMP */
} Column;

typedef struct {
    char *name, *quoted;
    bool unique, primary;
    GPtrArray *columns; /* of Column: the leading ones that it holds whole and in order */
    bool whole;         /* it has no other part */
    bool by_prefix;     /* its last listed column is indexed by a prefix only */
} Index;

/* One column of a foreign key. */
typedef struct {
    char *column;
    bool continues;                      /* the key of the one before */
    char *table, *quoted, *other_column; /* the table at the other end */
    bool cascades;                       /* deleting the parent changes the child */
} Reference;

typedef struct {
    char *name, *event; /* INSERT, UPDATE or DELETE */
    char *body;         /* empty if the account may not read it */
} Trigger;

typedef struct {
    char *database, *name;
    char *quoted; /* with its database */
    char *engine; /* NULL for a view */
    bool row_locks;
    bool sharded;         /* Spider keeps its rows on other servers */
    bool locks_to_number; /* and for each new row, it locks them all to find the highest id */
    uint64_t estimated_rows, estimated_row_bytes;
    GPtrArray *columns, *indexes;
    const Index *identity; /* the primary key, or a unique index without NULLs; may be NULL */

    /* NULL until they are read. */
    GPtrArray *parents, *children; /* of Reference; a child's columns may be NULL */
    GPtrArray *triggers;
} Table;

/* `name` is "table" or "database.table", either part optionally in backquotes. A missing table is
 * ERROR_CONFIG, naming the nearest. */
Table *table_read(Db *db, const char *name, GError **error);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* As far as the account can see them. */
bool table_read_triggers(Table *table, Db *db, GError **error);

/* Triggers, and foreign keys from and to the table, as far as the account can see them. Slower than
 * the rest. */
bool table_read_references(Table *table, Db *db, GError **error);

/* The server lists only the columns that the account has rights to. This is ERROR_CONFIG, with
 * `harm` in its message, unless those are all. */
bool table_require_all_columns(const Table *table, Db *db, const char *harm, GError **error);

/* By name, in any letter case. A missing column is ERROR_CONFIG, naming the nearest. */
const Column *table_column(const Table *table, const char *name, GError **error);

/* Whether `column` is part of the table's `identity`. */
bool table_key_has(const Table *table, const Column *column);

/* An index that begins with `first`, then `second` if that is given; NULL if there is none. */
const Index *table_index(const Table *table, const Column *first, const Column *second);

bool column_is_unique(const Table *table, const Column *column);

/* A value that was selected from `column` (optional), a number without ZEROFILL's zeros. */
Bytes column_value(const Column *column, const Rows *rows, size_t row, size_t place);

/* In a WHERE clause, and only there, the zero date of such a column IS NULL. */
bool column_may_hide_null(const Column *column);

/* Whether it is a date or a time, or an integer whose name says so. */
bool column_looks_like_time(const Column *column);

/* Whether a column's name and type suggest a status or a soft delete. */
bool column_looks_like_status(const Column *column);
