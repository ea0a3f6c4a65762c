/* For the files of this folder that speak to the MySQL client library. */
#pragma once

#include <mysql.h>

#include "store/mysql/db.h"

#ifdef LIBMARIADB
typedef my_bool MysqlBool;
#else
typedef bool MysqlBool;
#endif

struct Db {
    MYSQL *mysql;
    SocketCanceller *canceller;
    int canceller_handle;
    bool mariadb, broken;
    unsigned error_number;
    size_t max_statement;
    const char *isolation; /* the session's */
    bool stalls_limited;
    bool on_replica; /* its statements do not count among db_statements_run */
    bool spider_prepared, spider_waits_limited;

    /* For db_write. */
    bool writing, killed;
    struct WaitKiller *killer;
    int64_t id, server; /* its number there, and a hash of the server's; 0 until they are needed */
    double began_at;
    _Atomic double answered_at;
};

/* Adds to db_statements_run. */
void db_count_statements(const Db *db, int64_t count);

/* Ends any transaction. If that fails, the connection is broken. */
void db_roll_back(Db *db);

/* Turns the library's error into ours, rolls back, and returns false. */
bool db_fail(Db *db, unsigned number, const char *message, GError **error);

/* For an answer, perhaps NULL, that is not of the `expected` form. */
bool db_fail_unexpected(const char *name, const char *text, const char *expected, GError **error);

/* Fails if the last statement gave a warning that may mean that its result lacks something. */
bool db_check_warnings(Db *db, GError **error);

/* Returns whether the killer may have ended the write. It leaves later statements alone. */
bool db_end_write(Db *db);
