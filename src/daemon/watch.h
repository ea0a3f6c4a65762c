/* The watch as the loop thread sees it: when it may follow the binary log, and the full runs that
 * cover what it missed. */
#pragma once

#include "daemon/core.h"

/* Reads what the state remembers, so call it before the loop runs. */
Watch *watch_new(Daemon *daemon, GError **error);
void watch_free(Watch *watch);

/* ERROR_CONFIG if `config` wants a watch that this build cannot give. */
bool watch_is_possible(const Config *config, GError **error);

/* The first watch_tend. It gives the watch a moment to find its place, so that a first start sees
 * the changes that are made once the daemon says that it is ready. */
void watch_start(Watch *watch);

/* Starts or stops it to suit the daemon's state. Call it each second, and when that changes. */
void watch_tend(Watch *watch);

/* Tries again at once whatever had failed; a release also ends a hold. */
void watch_retry(Watch *watch);
void watch_release(Watch *watch);

/* For the status: null if it is not enabled. */
json_t *watch_describe(const Watch *watch);
