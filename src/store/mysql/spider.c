#include "store/mysql/spider.h"

#include <mysqld_error.h>

#include "store/mysql/db_private.h"

bool spider_prepare(Db *db, GError **error)
{
    /* By default, each statement opens new connections to the shards, and a list of ids goes
     * through a temporary table with a collation of its own. An error mode would hide failures. */
    db->spider_prepared =
        db->spider_prepared ||
        db_execute(db,
                   "SET spider_conn_recycle_mode = 2, spider_bka_mode = 0, "
                   "spider_error_read_mode = 0, spider_error_write_mode = 0, "
                   "spider_sync_trx_isolation = 1, spider_semi_trx_isolation = -1",
                   NULL, error);
    return db->spider_prepared;
}

bool spider_read_uncommitted(Db *db, bool on, GError **error)
{
    g_autofree char *sql = g_strconcat("SET SESSION TRANSACTION ISOLATION LEVEL ",
                                       on ? "READ UNCOMMITTED" : db->isolation, NULL);
    /* A session that may have been left on it must not be used again. */
    bool ok = db_execute(db, sql, NULL, error);
    db->broken |= !ok;
    return ok;
}

bool spider_limit_waits(Db *db, bool on, GError **error)
{
    db->spider_waits_limited = on;
    /* The shard goes on waiting, so a shorter time would pile up connections there. */
    return spider_prepare(db, error) && db_execute(db,
                                                   on ? "SET spider_net_read_timeout = 3"
                                                      : "SET spider_net_read_timeout = DEFAULT",
                                                   NULL, error);
}

bool spider_gave_up(const Db *db)
{
    return db->spider_waits_limited && db->error_number == ER_NET_READ_INTERRUPTED;
}

bool spider_commit(Db *db, GError **error)
{
    bool limited = db->spider_waits_limited;
    db->spider_waits_limited = false;
    bool ok = db_execute(db, "COMMIT", NULL, error);
    db->spider_waits_limited = limited && ok;
    return ok;
}
