/* A run that is wanted, and the queue in which like ones merge. */
#pragma once

#include "daemon/admin.h"
#include "run/run.h"

enum { ORDERS_MAX = 64 };

/* The trigger of a repair that covers a gap in the watch. */
#define ORDER_GAP "gap"

/* One request's share of an order. */
typedef struct {
    char **users;    /* NULL for everyone */
    ClientId waiter; /* or 0 */
} Part;

typedef struct {
    RunKind kind;
    const char *trigger;
    bool force, unattended;
    unsigned users; /* how many its parts name; 0 for everyone */
    bool alone;     /* it takes in no other */
    GArray *parts;
} Order;

Order *order_new(RunKind kind, const char *trigger, bool force, char **users, ClientId waiter);
void order_free(Order *order);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Order, order_free)

/* Every user that it names, once each; NULL for everyone. */
char **order_users(const Order *order);

/* Takes `order`, and merges it into a queued one if a single run can serve both. A forced order
 * never merges with one that is not. ERROR_REFUSED if the queue is full. */
bool orders_add(GQueue *queue, Order *order, GError **error);

/* Puts each part at the head of the queue, as an order that stays alone. */
void orders_split(GQueue *queue, const Order *order);
