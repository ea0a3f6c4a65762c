#pragma once

#include <glib.h>

#define MUTUALD_ERROR mutuald_error_quark()

typedef enum {
    ERROR_CONFIG,     /* bad arguments or configuration */
    ERROR_MISFIT,     /* the data shows that the configuration misdescribes it */
    ERROR_GUARD,      /* the work would do harm, or too much; only a person can say otherwise */
    ERROR_REFUSED,    /* not now or not here: another repair runs, or this is not the primary */
    ERROR_TIME_LIMIT, /* max_duration has passed */
    ERROR_FAILED,     /* anything that another try will not cure */
    ERROR_CANCELLED,  /* a person or a signal stopped the work */
    ERROR_CONNECTION, /* a server is unreachable; what was last sent may or may not have happened */
    ERROR_CONFLICT,   /* the application holds a lock; nothing was changed */
    ERROR_REJECTED,   /* the server will not take these values; nothing was changed */
    ERROR_TOO_BIG,    /* the statement exceeds the server's packet size; nothing was sent */
} ErrorCode;

typedef enum { EXIT_OK, EXIT_DRIFT, EXIT_USAGE, EXIT_REFUSED, EXIT_FAILED } ExitStatus;

GQuark mutuald_error_quark(void);

/* Sets `error` and returns false, for `return fail(...)`. */
bool fail(GError **error, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Moves `*cause` into `error` and returns false. */
bool fail_with(GError **error, GError **cause);

bool error_is(const GError *error, ErrorCode code);

ExitStatus error_exit_status(const GError *error);
