/* What the watch asks of remote targets besides the engine's slices: their surveys, and what they
 * hold of users who changed. It has a thread of its own, so a Redis that hangs delays no table. */
#pragma once

#include "run/job.h"

typedef struct RemoteReader RemoteReader;

/* Begins the surveys, and gives them a moment. A target's suspects wait in the job's engine until
 * its survey is done. */
RemoteReader *remote_reader_new(Job *job);

/* Waits for its work, which control_abort cuts short. */
void remote_reader_free(RemoteReader *reader);

/* Suspects what the remote targets hold of `users` (lone Pairs), who changed at `origin`. */
void remote_reader_gather(RemoteReader *reader, GArray *users, double origin);

/* Has the targets that failed surveyed again, unless that was just done. */
void remote_reader_revive(RemoteReader *reader);

/* False once something has failed that is more than one target's trouble. */
bool remote_reader_check(RemoteReader *reader, GError **error);

bool remote_reader_is_idle(RemoteReader *reader);

/* The earliest `origin` that is not finished. */
double remote_reader_oldest(RemoteReader *reader);

/* Which target has kept it waiting for a while, or NULL. */
char *remote_reader_describe_wait(RemoteReader *reader);
