/* How other threads hand work to the loop thread, and how the loop thread keeps from blocking. */
#pragma once

#include <ev.h>

#include "base/pool.h"

typedef struct Mailbox Mailbox;
typedef void (*Callback)(void *data);

Mailbox *mailbox_new(struct ev_loop *loop);
void mailbox_free(Mailbox *mailbox);

/* Has the loop thread call `step`, in the order posted. Thread-safe. */
void mailbox_post(Mailbox *mailbox, Callback step, void *data);

/* An errand: `work` (optional) on a thread of `pool`, then `done` on the loop thread. */
void mailbox_errand(Mailbox *mailbox, Pool *pool, Callback work, Callback done, void *data);

/* Whether every errand is done. */
bool mailbox_is_idle(const Mailbox *mailbox);
