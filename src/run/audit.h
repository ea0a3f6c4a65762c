/* The net under the watch: which of a full run's drift should the watch have seen?
 *
 * A difference counts only if nothing else explains it:
 *
 *   - It is in a table or a flag. Redis has no log, and the watch may leave a busy counter.
 *   - An earlier full run left those right, and the watch has read the log from before that run,
 *     for the same configuration and without a gap.
 *   - No table that it depends on can change without a row in the log, as by a cascade.
 *   - Its users are not in the retry queue, nor in the log between the place up to which the watch
 *     had finished and the end of the scan. So a watch that is behind, paused, held or still
 *     waiting is not blamed.
 *
 * An audit never fails its run. Each function does nothing with a NULL one. */
#pragma once

#include "engine/host.h"

typedef struct Audit Audit;

/* Before the load. NULL without a watch, a state or a binary log. */
Audit *audit_begin(Host *host, Connections *connections);
void audit_free(Audit *audit);

/* After the scan, and before the first write. */
void audit_end_scan(Audit *audit, Connections *connections);

/* For each confirmed difference, on any thread. */
void audit_note_drift(Audit *audit, const Entry *entry);

/* Once the run has finished: counts what the watch missed, and adds notes. */
void audit_judge(Audit *audit, Host *host, Connections *connections);
uint64_t audit_missed(const Audit *audit, size_t target);

/* If the finished run has left the tables right, makes it the one that later runs judge from. */
bool audit_remember(const Audit *audit, Host *host, GError **error);
