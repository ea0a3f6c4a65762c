/* A fixed set of worker threads that take tasks in the order given. */
#pragma once

#include "base/error.h"

typedef struct Pool Pool;

/* `worker` is below the pool's size, and no two running tasks share it. It is the lowest that is
 * free, so that a run with little to do opens few connections. */
typedef bool (*Task)(void *data, unsigned worker, GError **error);

Pool *pool_new(unsigned workers);
void pool_free(Pool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pool, pool_free)

unsigned pool_size(const Pool *pool);

/* Tasks may submit tasks. `release` (optional) gets `data` whether or not the task ran. */
void pool_submit(Pool *pool, Task task, void *data, GDestroyNotify release);

/* Whether a task submitted now would start at once. */
bool pool_has_idle_worker(Pool *pool);

/* Blocks until fewer than `limit` tasks run or wait. */
void pool_wait_for_room(Pool *pool, unsigned limit);

/* Waits for every task. The first failure drops the tasks not yet begun and is returned. */
bool pool_wait(Pool *pool, GError **error);
