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
};

/* Turns the library's error into ours, rolls back, and returns false. */
bool db_fail(Db *db, unsigned number, const char *message, GError **error);
