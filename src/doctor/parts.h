/* The examinations that make up doctor, a file each. */
#pragma once

#include "doctor/findings.h"
#include "store/mysql/db.h"

/* Lists the least GRANTs, and finds those that the account lacks. `db` may have no database. */
void doctor_grants(Findings *findings, const Config *config, Db *db);

/* The truth and each target against the schema and, with `redis_works`, against the keys. */
void doctor_tables(Findings *findings, Config *config, Db *db, bool redis_works);

/* The server's role, its replicas, and the binary log for the watch. */
void doctor_replication(Findings *findings, const Config *config, Db *db);

/* The connection and the least ACL. Returns whether the caches can be read. */
bool doctor_redis(Findings *findings, const Config *config);

/* Files, folders and the schedule. */
void doctor_host(Findings *findings, const Config *config);
