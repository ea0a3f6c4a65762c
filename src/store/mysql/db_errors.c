/* What the servers' errors mean to us. */
#include <mysqld_error.h>
#include <sys/socket.h>

#include "base/text.h"
#include "store/mysql/db_private.h"

/* Connector/C turns a server's error into this if its number lies among the client's own. */
enum { MALFORMED_PACKET = 2027 };

typedef struct {
    ErrorCode code;
    const char *advice;
    unsigned numbers[20];
} ErrorKind;

static const char NEEDS_RIGHTS[] = "; mutuald doctor lists the rights needed";

/* By number, since each library's header lacks the other server's. */
static const ErrorKind ERROR_KINDS[] = {
    /* lock waits, deadlocks, snapshot conflicts, a table altered under us */
    {ERROR_CONFLICT, "", {1020, 1205, 1213, 1412, 1615, 1684, 3572}},
    /* shutdown, KILL, network trouble, a cluster node that is not ready, a shard that is gone */
    {ERROR_CONNECTION,
     "",
     {1047, 1053, 1152, 1153, 1158, 1159, 1160, 1161, 1317, 1429, 1927, 4031, 12701}},
    {ERROR_REFUSED, "; the server has become read-only", {1290, 1792, 1836}},
    /* syntax, unknown names, an aggregate where one row is meant */
    {ERROR_CONFIG, "", {1052, 1054, 1064, 1111, 1146, 1305, 1630, 3593, 4015}},
    {ERROR_FAILED, NEEDS_RIGHTS, {1044, 1142, 1143, 1227}},
    /* no room, no memory, a damaged table, a commit or a log that fails, an account's quota */
    {ERROR_FAILED,
     "",
     {1021, 1026, 1030, 1034, 1036, 1037, 1041, 1114, 1180, 1194, 1226, 1598, 1665, 3100}},
};

static const ErrorKind *kind_of_number(unsigned number)
{
    static const ErrorKind lost = {ERROR_CONNECTION, "", {}};
    for (size_t kind = 0; kind < G_N_ELEMENTS(ERROR_KINDS); kind++)
        for (const unsigned *each = ERROR_KINDS[kind].numbers; *each; each++)
            if (*each == number)
                return &ERROR_KINDS[kind];
    return !number || (number >= 2000 && number < 3000) ? &lost : NULL;
}

/* A trigger may raise any number, or call something that does not exist to get an error. So in a
 * write, all is about the rows unless it is known to be about the server. */
static bool rejects_rows(const Db *db, unsigned number, const ErrorKind *kind)
{
    return db->writing && (!kind || kind->code == ERROR_CONFIG || number == MALFORMED_PACKET ||
                           g_str_has_prefix(mysql_sqlstate(db->mysql), "45"));
}

bool db_fail(Db *db, unsigned number, const char *message, GError **error)
{
    const ErrorKind *kind = kind_of_number(number);
    bool rejected = rejects_rows(db, number, kind);
    ErrorCode code = rejected ? ERROR_REJECTED : kind ? kind->code : ERROR_FAILED;
    g_autofree char *text =
        g_strdup_printf("MySQL: %s (%u)%s", message, number, kind && !rejected ? kind->advice : "");
    if ((db_end_write(db) && number == ER_QUERY_INTERRUPTED) ||
        (db->spider_waits_limited && number == ER_NET_READ_INTERRUPTED))
        code = ERROR_CONFLICT;
    db->error_number = number;
    db->broken |= code == ERROR_CONNECTION;
    if (!db->broken)
        db_roll_back(db);
    /* Nothing more is read, and the server drops our locks at once. */
    if (db->broken && db->canceller_handle >= 0)
        shutdown(db->canceller_handle, SHUT_RDWR);
    return fail(error, db->broken && number == MALFORMED_PACKET ? ERROR_CONNECTION : code, "%s",
                text);
}

bool db_was_denied(const Db *db)
{
    const ErrorKind *kind = kind_of_number(db->error_number);
    return !db->broken && kind && kind->advice == NEEDS_RIGHTS;
}

bool db_fail_unexpected(const char *name, const char *text, const char *expected, GError **error)
{
    g_autofree char *shown = text ? text_printable(text, strlen(text)) : NULL;
    if (!shown)
        return fail(error, ERROR_FAILED, "MySQL gave no value for %s", name);
    return fail(error, ERROR_FAILED, "MySQL gave \"%s\" for %s, where %s was expected", shown, name,
                expected);
}

/* A table whose engine is missing, or a view that no longer works, has no keys to hide. */
static bool is_harmless(int64_t warning)
{
    return warning == ER_UNKNOWN_STORAGE_ENGINE || warning == ER_VIEW_INVALID ||
           warning == ER_NO_SUCH_USER;
}

bool db_check_warnings(Db *db, GError **error)
{
    unsigned count = mysql_warning_count(db->mysql);
    if (count == 0)
        return true;
    g_autoptr(Rows) warnings = db_query(db, "SHOW WARNINGS", error);
    for (size_t i = 0; warnings && i < warnings->count; i++) {
        int64_t number;
        if (!rows_read_integer(warnings, i, 1, &number, error))
            return false;
        if (is_harmless(number))
            continue;
        db_fail(db, (unsigned)number, rows_text(warnings, i, 2), error);
        g_prefix_error(error, "information_schema left something out: ");
        return false;
    }
    return warnings && (warnings->count >= count ||
                        fail(error, ERROR_FAILED,
                             "information_schema left something out, and the server kept only "
                             "%zu of its %u warnings; raise max_error_count",
                             warnings->count, count));
}
