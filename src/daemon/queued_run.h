/* A run that is wanted, and the queue in which like ones merge. */
#pragma once

#include "daemon/admin.h"
#include "run/run.h"

enum { MOST_QUEUED_RUNS = 64 };

/* The trigger of a repair that covers a gap in the watch. */
#define TRIGGER_GAP "gap"

/* One request's share of a run. */
typedef struct {
    char **users;    /* NULL for everyone */
    ClientId waiter; /* or 0 */
} Requester;

typedef struct {
    RunKind kind;
    const char *trigger;
    bool force, unattended;
    unsigned users; /* how many its requesters name; 0 for everyone */
    bool alone;     /* it takes in no other */
    GArray *requesters;
} QueuedRun;

QueuedRun *queued_run_new(RunKind kind, const char *trigger, bool force, char **users,
                          ClientId waiter);
void queued_run_free(QueuedRun *wanted);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QueuedRun, queued_run_free)

/* Every user that it names, once each; NULL for everyone. */
char **queued_run_users(const QueuedRun *wanted);

/* Takes `wanted`, and merges it into a queued one if a single run can serve both. A forced run
 * never merges with one that is not. ERROR_REFUSED if the queue is full. */
bool run_queue_add(GQueue *queue, QueuedRun *wanted, GError **error);

/* Puts each requester at the head of the queue, as a run that stays alone. */
void run_queue_split(GQueue *queue, const QueuedRun *wanted);
