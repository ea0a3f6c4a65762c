/* What the parts of the daemon share. The loop thread owns all of it, and never blocks: the disk is
 * for the state writer's thread, and servers are for the survey's, the watch's and the lanes'. */
#pragma once

#include "daemon/admin.h"
#include "daemon/agenda.h"
#include "daemon/mailbox.h"
#include "run/lease.h"
#include "run/report.h"

typedef struct StateWriter StateWriter;
typedef struct Dispatch Dispatch;
typedef struct Survey Survey;
typedef struct Status Status;
typedef struct Watch Watch;

/* What the state database held when the state writer last looked. Other processes change it too. */
typedef struct {
    char *paused;                                    /* the reason, or NULL */
    Report *last_run, *last_full_run, *last_success; /* or NULL */
    int64_t retries, first_retry; /* the latter also counts later looks, and is 0 for none */
} StateSnapshot;

typedef struct {
    struct ev_loop *loop;
    void (*publish)(Status *status); /* for the parts that the status itself asks */
    Mailbox *mailbox;
    Config *config; /* replaced by a reload: other threads take their own reference */
    Lease *lease;
    Agenda agenda;
    StateSnapshot snapshot;
    bool pause_unsaved, reload_failed, stopping;
    char *standby;     /* why the server may not be repaired, or NULL */
    char *unreachable; /* why the last survey could not tell, or NULL */

    Admin *admin;
    StateWriter *writer;
    Dispatch *dispatch;
    Survey *survey;
    Status *status;
    Watch *watch;
} Daemon;

#define PAUSED_BY_ADMIN "by mutualctl pause"

/* Why unattended work is paused, or NULL. */
static inline const char *daemon_paused(const Daemon *daemon)
{
    return daemon->pause_unsaved ? PAUSED_BY_ADMIN : daemon->snapshot.paused;
}
