#include "daemon/queued_run.h"

static void requester_clear(void *requester)
{
    g_strfreev(((Requester *)requester)->users);
}

static void add_requester(QueuedRun *wanted, char **users, ClientId waiter)
{
    if (!users && !waiter)
        return;
    g_array_append_vals(wanted->requesters, &(Requester){g_strdupv(users), waiter}, 1);
    wanted->users += users ? g_strv_length(users) : 0;
}

QueuedRun *queued_run_new(RunKind kind, const char *trigger, bool force, char **users,
                          ClientId waiter)
{
    QueuedRun *wanted = g_new(QueuedRun, 1);
    *wanted = (QueuedRun){.kind = kind, .trigger = trigger, .force = force};
    wanted->requesters = g_array_new(FALSE, FALSE, sizeof(Requester));
    g_array_set_clear_func(wanted->requesters, requester_clear);
    add_requester(wanted, users, waiter);
    return wanted;
}

void queued_run_free(QueuedRun *wanted)
{
    g_array_unref(wanted->requesters);
    g_free(wanted);
}

char **queued_run_users(const QueuedRun *wanted)
{
    if (wanted->users == 0)
        return NULL;
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GStrvBuilder) users = g_strv_builder_new();
    for (unsigned i = 0; i < wanted->requesters->len; i++)
        for (char **user = g_array_index(wanted->requesters, Requester, i).users; *user; user++)
            if (g_hash_table_add(seen, *user))
                g_strv_builder_add(users, *user);
    return g_strv_builder_end(users);
}

/* A full repair reports all that a check would, but whoever waits for a check wants its verdict. */
static bool is_served_by_repair(const QueuedRun *wanted)
{
    return wanted->kind == RUN_REPAIR || wanted->requesters->len == 0;
}

static bool can_merge(const QueuedRun *a, const QueuedRun *b)
{
    return !a->alone && a->force == b->force && !a->users == !b->users &&
           a->users + b->users <= REQUEST_MAX_USERS &&
           (a->kind == b->kind || (is_served_by_repair(a) && is_served_by_repair(b)));
}

bool run_queue_add(GQueue *queue, QueuedRun *wanted, GError **error)
{
    g_autoptr(QueuedRun) added = wanted;
    for (GList *link = queue->head; link; link = link->next) {
        QueuedRun *queued = link->data;
        if (!can_merge(queued, added))
            continue;
        if (added->kind == RUN_REPAIR)
            queued->kind = RUN_REPAIR;
        for (unsigned i = 0; i < added->requesters->len; i++) {
            const Requester *requester = &g_array_index(added->requesters, Requester, i);
            add_requester(queued, requester->users, requester->waiter);
        }
        return true;
    }
    if (queue->length >= MOST_QUEUED_RUNS)
        return fail(error, ERROR_REFUSED, "%u runs are queued already; try again later",
                    queue->length);
    g_queue_push_tail(queue, g_steal_pointer(&added));
    return true;
}

void run_queue_split(GQueue *queue, const QueuedRun *wanted)
{
    for (unsigned i = wanted->requesters->len; i-- > 0;) {
        const Requester *requester = &g_array_index(wanted->requesters, Requester, i);
        QueuedRun *single = queued_run_new(wanted->kind, wanted->trigger, wanted->force,
                                           requester->users, requester->waiter);
        single->alone = true;
        g_queue_push_head(queue, single);
    }
}
