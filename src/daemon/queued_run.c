#include "daemon/queued_run.h"

static void part_clear(void *part)
{
    g_strfreev(((Part *)part)->users);
}

static void add_part(Order *order, char **users, ClientId waiter)
{
    if (!users && !waiter)
        return;
    g_array_append_vals(order->parts, &(Part){g_strdupv(users), waiter}, 1);
    order->users += users ? g_strv_length(users) : 0;
}

Order *order_new(RunKind kind, const char *trigger, bool force, char **users, ClientId waiter)
{
    Order *order = g_new(Order, 1);
    *order = (Order){.kind = kind, .trigger = trigger, .force = force};
    order->parts = g_array_new(FALSE, FALSE, sizeof(Part));
    g_array_set_clear_func(order->parts, part_clear);
    add_part(order, users, waiter);
    return order;
}

void order_free(Order *order)
{
    g_array_unref(order->parts);
    g_free(order);
}

char **order_users(const Order *order)
{
    if (order->users == 0)
        return NULL;
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GStrvBuilder) users = g_strv_builder_new();
    for (unsigned i = 0; i < order->parts->len; i++)
        for (char **user = g_array_index(order->parts, Part, i).users; *user; user++)
            if (g_hash_table_add(seen, *user))
                g_strv_builder_add(users, *user);
    return g_strv_builder_end(users);
}

/* A full repair reports all that a check would, but whoever waits for a check wants its verdict. */
static bool is_served_by_repair(const Order *order)
{
    return order->kind == RUN_REPAIR || order->parts->len == 0;
}

static bool can_merge(const Order *a, const Order *b)
{
    return !a->alone && a->force == b->force && !a->users == !b->users &&
           a->users + b->users <= REQUEST_MAX_USERS &&
           (a->kind == b->kind || (is_served_by_repair(a) && is_served_by_repair(b)));
}

bool orders_add(GQueue *queue, Order *order, GError **error)
{
    g_autoptr(Order) added = order;
    for (GList *link = queue->head; link; link = link->next) {
        Order *queued = link->data;
        if (!can_merge(queued, added))
            continue;
        if (added->kind == RUN_REPAIR)
            queued->kind = RUN_REPAIR;
        for (unsigned i = 0; i < added->parts->len; i++) {
            const Part *part = &g_array_index(added->parts, Part, i);
            add_part(queued, part->users, part->waiter);
        }
        return true;
    }
    if (queue->length >= ORDERS_MAX)
        return fail(error, ERROR_REFUSED, "%u runs are queued already; try again later",
                    queue->length);
    g_queue_push_tail(queue, g_steal_pointer(&added));
    return true;
}

void orders_split(GQueue *queue, const Order *order)
{
    for (unsigned i = order->parts->len; i-- > 0;) {
        const Part *part = &g_array_index(order->parts, Part, i);
        Order *single =
            order_new(order->kind, order->trigger, order->force, part->users, part->waiter);
        single->alone = true;
        g_queue_push_head(queue, single);
    }
}
