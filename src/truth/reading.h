/* A bulk read of one table or family of keys, done on a pool. */
#pragma once

#include "base/backoff.h"
#include "base/pool.h"
#include "graph/edges.h"
#include "truth/schema.h"

/* What the run lends to those who read. */
typedef struct {
    Pool *pool;
    Connections *workers;
    void *run;
    /* Counts `rows` as done, waits `seconds`, then waits out any pause or throttle. */
    bool (*wait)(void *run, uint64_t rows, double seconds, GError **error);
    /* The same without waiting, for use while a result is open. */
    bool (*check)(void *run, uint64_t rows, GError **error);
    GPtrArray *plans; /* empty at first; the reads of tables that have not been started */
} ReadContext;

typedef struct {
    const ReadContext *context;
    Spool *edges;  /* the live rows; in a family of keys, NO_USER stands for the key itself */
    Spool *vetoes; /* the rows that forbid adding their pair */
    _Atomic uint64_t rows, nulls, strangers;
    GError *error; /* set by a reader whose failure need not stop the others */
    pthread_mutex_t mutex;
    GPtrArray *owned; /* memory that its tasks share */
} Reading;

Reading *reading_new(const ReadContext *context, Allowance *allowance);
void reading_free(Reading *reading);

/* Asks for all of `source`. With `value`, that column's number stands in for the member, and a
 * negative one as NO_USER. */
void reading_plan_table(Reading *reading, const PairTable *source, const Column *value);

/* Submits the tasks that read what was asked for, in short statements. */
void reading_start_tables(const ReadContext *context);

/* Long enough for the end of an ALTER TABLE. */
constexpr double MYSQL_PATIENCE = 3.0;

/* Long enough for a cluster or sentinels to replace a master. */
static inline double redis_patience(const Config *config)
{
    return MIN(config->redis.timeout, 20);
}

/* Decides whether to try again after `*cause`, and waits if so. */
bool read_may_retry(const ReadContext *context, GError **cause, Backoff *backoff, double patience,
                    GError **error);
