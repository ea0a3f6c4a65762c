#include "engine/queue.h"

#include <math.h>

enum { BLOCK_SUSPECTS = 1024, AT_HAND = 3000, TAKEN = G_MAXINT };

typedef struct {
    Spool *spool;
    size_t next_block;
    GArray *head, *tail; /* the block being read, and the one being filled */
    guint next;          /* in `head` */
    uint64_t count, unconfirmed;
} Backlog;

struct Queue {
    Host *host;
    Allowance allowance;
    Backlog backlogs[CONFIG_MAX_TARGETS];
    Plan backlog_plan;
    size_t room[CONFIG_MAX_TARGETS], in_memory[CONFIG_MAX_TARGETS];
    GHashTable *slots;
    GPtrArray *lines[QUEUE_URGENT + 1];       /* binary heaps */
    uint64_t unconfirmed[CONFIG_MAX_TARGETS]; /* in memory */
    bool plan_grew;
};

static guint slot_hash(const void *slot)
{
    const Suspect *suspect = slot;
    return (suspect->pair.owner * 0x9e3779b1U ^ suspect->pair.member) * 31 + suspect->target;
}

static gboolean slot_equal(const void *first, const void *second)
{
    const Suspect *a = first, *b = second;
    return a->pair.owner == b->pair.owner && a->pair.member == b->pair.member &&
           a->target == b->target;
}

static void slot_free(void *data)
{
    Slot *slot = data;
    g_clear_pointer(&slot->members, g_array_unref);
    g_clear_pointer(&slot->arrivals, g_array_unref);
    g_clear_pointer(&slot->image, bytes_free_string);
    g_free(slot);
}

Queue *queue_new(Host *host, const size_t *room, int64_t backlog_bytes)
{
    Queue *queue = g_new0(Queue, 1);
    queue->host = host;
    queue->allowance.bytes = backlog_bytes;
    queue->slots = g_hash_table_new_full(slot_hash, slot_equal, slot_free, NULL);
    queue->lines[QUEUE_URGENT] = g_ptr_array_new();
    for (size_t i = 0; i < host_targets(host); i++) {
        queue->room[i] = room[i];
        queue->lines[i] = g_ptr_array_new();
        queue->backlogs[i] = (Backlog){.spool = spool_new(&queue->allowance),
                                       .head = g_array_new(FALSE, FALSE, sizeof(Suspect)),
                                       .tail = g_array_new(FALSE, FALSE, sizeof(Suspect))};
    }
    return queue;
}

void queue_free(Queue *queue)
{
    for (size_t i = 0; i < host_targets(queue->host); i++) {
        g_ptr_array_unref(queue->lines[i]);
        spool_free(queue->backlogs[i].spool);
        g_array_unref(queue->backlogs[i].head);
        g_array_unref(queue->backlogs[i].tail);
    }
    g_ptr_array_unref(queue->lines[QUEUE_URGENT]);
    g_hash_table_unref(queue->slots);
    g_free(queue);
}

static int64_t planned_change(const Suspect *suspect)
{
    return suspect->state != SUSPECT_DIFFERS || suspect->charged
               ? 0
               : (int64_t)suspect->want - suspect->have;
}

static void backlog_count(Queue *queue, const Suspect *suspect, uint64_t sign)
{
    Backlog *backlog = &queue->backlogs[suspect->target];
    backlog->count += sign;
    backlog->unconfirmed += sign * suspect->unconfirmed;
    plan_count(&queue->backlog_plan, host_target(queue->host, suspect->target), 0,
               planned_change(suspect), sign);
}

bool queue_has_slot(const Queue *queue, const Suspect *suspect)
{
    return g_hash_table_contains(queue->slots, suspect);
}

bool queue_add(Queue *queue, const Suspect *suspect, GError **error)
{
    Backlog *backlog = &queue->backlogs[suspect->target];
    if (backlog->tail->len == BLOCK_SUSPECTS) {
        if (!spool_append(backlog->spool, backlog->tail->data, BLOCK_SUSPECTS * sizeof *suspect,
                          error))
            return false;
        g_array_set_size(backlog->tail, 0);
    }
    g_array_append_vals(backlog->tail, suspect, 1);
    backlog_count(queue, suspect, 1);
    queue->plan_grew |= suspect->state == SUSPECT_DIFFERS;
    return true;
}

/* The first of a backlog that is not empty. */
static const Suspect *backlog_first(Queue *queue, Backlog *backlog, GError **error)
{
    if (backlog->next < backlog->head->len)
        return &g_array_index(backlog->head, Suspect, backlog->next);
    g_autoptr(GByteArray) scratch = g_byte_array_new();
    size_t size = backlog->tail->len * sizeof(Suspect);
    bool spooled = backlog->next_block < spool_blocks(backlog->spool);
    const void *block = spooled
                            ? spool_read(backlog->spool, backlog->next_block, scratch, &size, error)
                            : backlog->tail->data;
    if (!block)
        return NULL;
    g_array_append_vals(g_array_set_size(backlog->head, 0), block, (guint)(size / sizeof(Suspect)));
    backlog->next = 0;
    if (!spooled) {
        g_array_set_size(backlog->tail, 0);
    } else if (++backlog->next_block == spool_blocks(backlog->spool)) {
        spool_free(backlog->spool);
        backlog->spool = spool_new(&queue->allowance);
        backlog->next_block = 0;
    }
    return &g_array_index(backlog->head, Suspect, 0);
}

static bool backlog_take(Queue *queue, Backlog *backlog, Suspect *suspect, GError **error)
{
    const Suspect *first = backlog_first(queue, backlog, error);
    if (!first)
        return false;
    *suspect = *first;
    backlog->next++;
    backlog_count(queue, suspect, UINT64_MAX);
    return true;
}

bool slot_is_before(const Slot *a, const Slot *b)
{
    if (a->due != b->due)
        return a->due < b->due;
    if (a->suspect.pair.owner != b->suspect.pair.owner)
        return a->suspect.pair.owner < b->suspect.pair.owner;
    return a->planned_way < b->planned_way;
}

static GPtrArray *line_of(const Queue *queue, const Slot *slot)
{
    const Suspect *suspect = &slot->suspect;
    return queue->lines[suspect->state == SUSPECT_WRITTEN ? QUEUE_URGENT : suspect->target];
}

static void line_set(GPtrArray *line, guint place, Slot *slot)
{
    line->pdata[slot->place = place] = slot;
}

static void line_raise(GPtrArray *line, Slot *slot, guint place)
{
    for (; place > 0 && slot_is_before(slot, line->pdata[(place - 1) / 2]); place = (place - 1) / 2)
        line_set(line, place, line->pdata[(place - 1) / 2]);
    line_set(line, place, slot);
}

const Slot *queue_first(const Queue *queue, size_t line)
{
    return queue->lines[line]->len ? queue->lines[line]->pdata[0] : NULL;
}

Slot *queue_take(Queue *queue, size_t index)
{
    GPtrArray *line = queue->lines[index];
    Slot *first = line->pdata[0], *last = g_ptr_array_remove_index(line, line->len - 1);
    guint place = 0;
    for (guint child; (child = place * 2 + 1) < line->len; place = child) {
        child +=
            child + 1 < line->len && slot_is_before(line->pdata[child + 1], line->pdata[child]);
        line_set(line, place, line->pdata[child]);
    }
    if (last != first)
        line_raise(line, last, place);
    first->place = TAKEN;
    return first;
}

/* The plan and the counts go by these copies, which stand still while a worker has the suspect. */
static void slot_account(Queue *queue, Slot *slot)
{
    const Suspect *suspect = &slot->suspect;
    const Target *target = host_target(queue->host, suspect->target);
    int64_t change = planned_change(suspect);
    Way way = way_of(suspect->have, suspect->want);
    queue->plan_grew |= change_amount(target, 0, change) >
                        (way == slot->planned_way ? change_amount(target, 0, slot->planned) : 0);
    slot->planned = change;
    slot->planned_way = way;
    slot->planned_since = slot->ready ? -INFINITY : suspect->since;
    queue->unconfirmed[suspect->target] += (uint64_t)suspect->unconfirmed - slot->unconfirmed;
    slot->unconfirmed = suspect->unconfirmed;
}

static void slot_enter_line(Queue *queue, Slot *slot, double due)
{
    GPtrArray *line = line_of(queue, slot);
    slot_account(queue, slot);
    slot->due = due;
    g_ptr_array_add(line, slot);
    line_raise(line, slot, line->len - 1);
}

static void slot_remove(Queue *queue, Slot *slot)
{
    queue->unconfirmed[slot->suspect.target] -= slot->unconfirmed;
    queue->in_memory[slot->suspect.target]--;
    g_hash_table_remove(queue->slots, slot);
}

static void admit(Queue *queue, const Suspect *suspect)
{
    Slot *slot = g_hash_table_lookup(queue->slots, suspect);
    if (!slot) {
        slot = g_new0(Slot, 1);
        slot->suspect = *suspect;
        bool wants_look = suspect->unconfirmed || suspect->state != SUSPECT_DIFFERS ||
                          host_target(queue->host, suspect->target)->accumulates;
        slot->look_at = wants_look ? -INFINITY : INFINITY;
        slot->planned = planned_change(suspect); /* the backlog has counted it */
        slot->planned_way = way_of(suspect->have, suspect->want);
        queue->in_memory[suspect->target]++;
        g_hash_table_add(queue->slots, slot);
        slot_enter_line(queue, slot, suspect->since);
    } else if (slot->place == TAKEN) {
        if (!slot->arrivals)
            slot->arrivals = g_array_new(FALSE, FALSE, sizeof(Suspect));
        g_array_append_vals(slot->arrivals, suspect, 1);
    } else if (suspect_merge(&slot->suspect, &slot->log, suspect,
                             host_target(queue->host, suspect->target)->accumulates)) {
        slot->look_at = -INFINITY;
        slot->due = fmin(slot->due, suspect->since);
        /* Its way orders it too, so only its change is brought up to date. */
        slot->planned = planned_change(&slot->suspect);
        line_raise(line_of(queue, slot), slot, slot->place);
    }
}

/* While there is work at hand, a short line is quicker than a long one. */
static size_t room_now(const Queue *queue, size_t target, double now)
{
    const Slot *first = queue_first(queue, target);
    size_t wanted = AT_HAND + (first && first->due <= now ? 0 : queue->in_memory[target]);
    bool takes_all = queue->host->endless || host_target(queue->host, target)->scans;
    return takes_all ? queue->room[target] : MIN(wanted, queue->room[target]);
}

bool queue_can_admit(const Queue *queue, double now)
{
    for (size_t i = 0; i < host_targets(queue->host); i++)
        if (queue->backlogs[i].count > 0 && queue->in_memory[i] < room_now(queue, i, now))
            return true;
    return false;
}

bool queue_admit(Queue *queue, double now, GError **error)
{
    for (size_t i = 0; i < host_targets(queue->host); i++) {
        Backlog *backlog = &queue->backlogs[i];
        size_t room = room_now(queue, i, now);
        for (Suspect last = {.pair.owner = NO_USER}; backlog->count > 0; admit(queue, &last)) {
            const Suspect *next = backlog_first(queue, backlog, error);
            if (!next)
                return false;
            /* An owner is taken whole if it can be, so that its key is changed in one go. */
            if (queue->in_memory[i] >= room * (next->pair.owner == last.pair.owner ? 2 : 1))
                break;
            backlog_take(queue, backlog, &last, NULL);
        }
    }
    return true;
}

static void admit_arrivals(Queue *queue, GArray *arrivals)
{
    for (size_t i = 0; arrivals && i < arrivals->len; i++)
        admit(queue, &g_array_index(arrivals, Suspect, i));
}

bool queue_put(Queue *queue, Slot *slot, double due, GError **error)
{
    g_autoptr(GArray) arrivals = g_steal_pointer(&slot->arrivals);
    /* The guard waits for a look at each, so one that has had it makes room for the others. */
    bool yields = queue->backlogs[slot->suspect.target].unconfirmed > 0 &&
                  !slot->suspect.unconfirmed && slot->suspect.writes == 0 && !slot->reserved;
    bool yielded = yields && queue_add(queue, &slot->suspect, error);
    if (yielded)
        slot_remove(queue, slot);
    else
        slot_enter_line(queue, slot, due);
    admit_arrivals(queue, arrivals);
    return yielded == yields;
}

void queue_finish(Queue *queue, Slot *slot)
{
    g_autoptr(GArray) arrivals = g_steal_pointer(&slot->arrivals);
    slot_remove(queue, slot);
    admit_arrivals(queue, arrivals);
}

bool queue_hurry(Queue *queue, bool confirm, GError **error)
{
    for (size_t i = 0; i < host_targets(queue->host); i++) {
        g_autoptr(GPtrArray) line = queue->lines[i];
        queue->lines[i] = g_ptr_array_sized_new(line->len);
        for (size_t place = 0; place < line->len; place++) {
            Slot *slot = line->pdata[place];
            slot->suspect.unconfirmed |= confirm;
            slot->look_at = confirm ? -INFINITY : slot->look_at;
            slot_enter_line(queue, slot, -INFINITY);
        }
        Suspect suspect;
        for (uint64_t count = confirm ? queue->backlogs[i].count : 0; count > 0; count--) {
            if (!backlog_take(queue, &queue->backlogs[i], &suspect, error))
                return false;
            suspect.unconfirmed = true;
            if (!queue_add(queue, &suspect, error))
                return false;
        }
    }
    return true;
}

uint64_t queue_length(const Queue *queue, size_t target)
{
    return queue->in_memory[target] + queue->backlogs[target].count;
}

uint64_t queue_total(const Queue *queue)
{
    uint64_t total = 0;
    for (size_t i = 0; i < host_targets(queue->host); i++)
        total += queue_length(queue, i);
    return total;
}

uint64_t queue_backlog(const Queue *queue, size_t target)
{
    return queue->backlogs[target].count;
}

uint64_t queue_unconfirmed(const Queue *queue, size_t target)
{
    return queue->unconfirmed[target] + queue->backlogs[target].unconfirmed;
}

void queue_plan(const Queue *queue, const double *until, Plan *plan)
{
    *plan = queue->backlog_plan;
    GHashTableIter slots;
    g_hash_table_iter_init(&slots, queue->slots);
    for (void *key; g_hash_table_iter_next(&slots, &key, NULL);) {
        const Slot *slot = key;
        if (slot->planned_since <= until[slot->suspect.target])
            plan_count(plan, host_target(queue->host, slot->suspect.target), 0, slot->planned, 1);
    }
}

bool queue_plan_grew(Queue *queue)
{
    bool grew = queue->plan_grew;
    queue->plan_grew = false;
    return grew;
}

double queue_oldest(const Queue *queue)
{
    double oldest = INFINITY;
    GHashTableIter slots;
    g_hash_table_iter_init(&slots, queue->slots);
    for (void *slot; g_hash_table_iter_next(&slots, &slot, NULL);)
        oldest = fmin(oldest, ((const Slot *)slot)->suspect.origin);
    return oldest;
}

bool queue_drain(Queue *queue, SuspectVisit visit, void *data, GError **error)
{
    for (size_t i = 0; i <= host_targets(queue->host); i++) {
        size_t line = i < host_targets(queue->host) ? i : QUEUE_URGENT;
        while (queue_first(queue, line)) {
            Slot *slot = queue_take(queue, line);
            visit(&slot->suspect, data);
            slot_remove(queue, slot);
        }
        for (Suspect suspect; line != QUEUE_URGENT && queue->backlogs[i].count > 0;
             visit(&suspect, data))
            if (!backlog_take(queue, &queue->backlogs[i], &suspect, error))
                return false;
    }
    return true;
}

void queue_move(Queue *queue, Host *host, Renumber renumber, void *data)
{
    bool new_run = host != queue->host;
    queue->host = host;
    GList *slots = g_hash_table_get_keys(queue->slots);
    g_hash_table_steal_all(queue->slots);
    for (size_t i = 0; i <= QUEUE_URGENT; i++)
        if (queue->lines[i])
            g_ptr_array_set_size(queue->lines[i], 0);
    for (const GList *link = slots; link; link = link->next) {
        Slot *slot = link->data;
        Suspect *suspect = &slot->suspect;
        suspect->pair = renumber(host_target(host, suspect->target), suspect->pair, data);
        /* Which keys were seen goes with the numbering, and an image's layout with the run. */
        suspect->may_create = false;
        suspect->counted = new_run ? 0 : suspect->counted;
        g_clear_pointer(&slot->image, bytes_free_string);
        g_hash_table_add(queue->slots, slot);
        slot_enter_line(queue, slot, slot->due);
    }
    g_list_free(slots);
}
