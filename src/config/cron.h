/* A schedule in a time zone. The moments that it names are its slots, in seconds since 1970.
 *
 * A local time that a change of offset skips has its slot at the change; one that is repeated has
 * it the first time. A schedule that names every hour simply follows the clock. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define CRON_NEVER INT64_MAX

typedef struct Cron Cron;

/* Five fields, Spring's six, @daily and its kin, or "off". A NULL `zone` is the host's. Errors
 * are ERROR_CONFIG. */
Cron *cron_new(const char *schedule, const char *zone, GError **error);
void cron_free(Cron *cron);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cron, cron_free)

/* Whether cron_new would succeed. */
bool cron_check(const char *schedule, const char *zone, GError **error);

/* The first slot later than `after`; CRON_NEVER if the schedule is off. */
int64_t cron_next(const Cron *cron, int64_t after);

/* The last slot later than `after` and no later than `until`; CRON_NEVER if there is none. */
int64_t cron_latest(const Cron *cron, int64_t after, int64_t until);

/* RFC 3339, in the schedule's time zone. */
char *cron_format(const Cron *cron, int64_t moment);
