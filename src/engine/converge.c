#include <math.h>

#include "base/clock.h"
#include "base/thread.h"
#include "engine/converge_private.h"
#include "run/gather.h"
#include "run/retry.h"
#include "truth/truth.h"

enum {
    SLICE_SUSPECTS = 1000,
    BYTES_A_SUSPECT = 1024, /* while its slice is at work */
    COPIES_OF_A_ROW = 10,   /* likewise: as read, as an image, as journalled, and read again */
    MOST_SUSPECTS_A_SCAN = 200000,
    BLOCK_SUSPECTS = 4096,
    MOST_TO_GLANCE_AT = 20000,
    MOST_TO_SIFT = 100000,
    GLANCES_A_SETTLE = 16,
};

/* A busy counter passes through the same values again and again, so it is always watched a while.
 */
#define LEAST_COUNTER_SETTLE 0.1

uint32_t suspect_clock(void)
{
    return (uint32_t)(uint64_t)(clock_monotonic() * 1000);
}

Converge *converge_new(Job *job)
{
    Converge *converge = g_new0(Converge, 1);
    converge->job = job;
    pthread_mutex_init(&converge->mutex, NULL);
    converge->allowance.bytes = (int64_t)MIN(job->memory / 32, 8 << 20);
    converge->pending.spool = spool_new(&converge->allowance);
    converge->to_gather = pairs_new();
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        const Target *target = job_target(job, i);
        converge->scans[i] =
            truth_needs_scans(target) || (target->source && !target->source->pair_index);
        converge->any_scans |= converge->scans[i];
        converge->keys[i] = g_byte_array_new();
    }
    return converge;
}

void converge_free(Converge *converge)
{
    for (size_t i = 0; i < converge->job->schema->targets->len; i++)
        g_byte_array_unref(converge->keys[i]);
    g_array_unref(converge->to_gather);
    spool_free(converge->pending.spool);
    g_free(converge);
}

void converge_on_healed(Converge *converge, void (*healed)(const Suspect *suspect, void *data),
                        void *data)
{
    converge->healed = healed;
    converge->healed_data = data;
}

double converge_settle(const Converge *converge, const Target *target)
{
    return MAX(converge->job->config->settle,
               target->shape == SHAPE_COUNT ? LEAST_COUNTER_SETTLE : 0);
}

uint8_t *converge_key(Converge *converge, size_t target, User owner)
{
    GByteArray *keys = converge->keys[target];
    guint length = keys->len;
    if (owner >= length)
        memset(g_byte_array_set_size(keys, owner + 1)->data + length, 0, owner + 1 - length);
    return &keys->data[owner];
}

static void pending_count(Converge *converge, const Suspect *suspect)
{
    Pending *pending = &converge->pending;
    pending->count++;
    if (!(suspect->flags & SUSPECT_DIFFERS)) {
        pending->unsighted++;
        return;
    }
    const Target *target = job_target(converge->job, suspect->target);
    pending->plan.amounts[suspect->target][suspect->want < suspect->have ? REMOVAL : ADDITION] +=
        change_amount(target, suspect->have, suspect->want);
    uint32_t due = suspect->since + (uint32_t)ceil(converge_settle(converge, target) * 1000);
    if (!pending->any_sighted || suspect_age(pending->first_due, due) > 0)
        pending->first_due = due;
    pending->any_sighted = true;
}

bool converge_add(Converge *converge, GArray *suspects, GError **error)
{
    WITH_LOCK(&converge->mutex);
    for (size_t i = 0; i < suspects->len; i++)
        pending_count(converge, &g_array_index(suspects, Suspect, i));
    for (size_t first = 0; first < suspects->len; first += BLOCK_SUSPECTS)
        if (!spool_append(converge->pending.spool, &g_array_index(suspects, Suspect, first),
                          MIN(suspects->len - first, BLOCK_SUSPECTS) * sizeof(Suspect), error))
            return false;
    g_array_set_size(suspects, 0);
    return true;
}

uint64_t converge_pending(const Converge *converge)
{
    return converge->pending.count;
}

const Plan *converge_plan(const Converge *converge)
{
    return &converge->pending.plan;
}

typedef bool (*SuspectVisit)(Converge *converge, const Suspect *suspect, void *data);

/* Visits the pending suspects, which are pending no more, until `visit` returns false. */
static bool pending_drain(Converge *converge, SuspectVisit visit, void *data, GError **error)
{
    g_autoptr(Spool) spool = converge->pending.spool;
    converge->pending = (Pending){.spool = spool_new(&converge->allowance)};
    g_autoptr(GByteArray) scratch = g_byte_array_new();
    for (size_t block = 0; block < spool_blocks(spool); block++) {
        size_t size;
        const Suspect *suspects = spool_read(spool, block, scratch, &size, error);
        if (!suspects)
            return false;
        for (size_t i = 0; i < size / sizeof *suspects; i++)
            if (!visit(converge, &suspects[i], data))
                return true;
    }
    return true;
}

static bool visit_take(Converge *converge, const Suspect *suspect, void *suspects)
{
    (void)converge;
    g_array_append_vals(suspects, suspect, 1);
    return true;
}

GArray *converge_take(Converge *converge, GError **error)
{
    g_autoptr(GArray) suspects = suspects_new();
    return pending_drain(converge, visit_take, suspects, error) ? g_steal_pointer(&suspects) : NULL;
}

typedef struct {
    Converge *converge;
    GArray *suspects;
    bool begun;
} Slice;

static bool slice_task(void *data, unsigned worker, GError **error)
{
    Slice *slice = data;
    slice->begun = true;
    return slice_converge(slice->converge, &slice->converge->job->context.workers[worker],
                          slice->suspects, error);
}

static void slice_free(void *data)
{
    Slice *slice = data;
    if (!slice->begun)
        converge_add(slice->converge, slice->suspects, NULL);
    g_array_unref(slice->suspects);
    g_free(slice);
}

/* Cuts a stream of suspects into slices for the pool. Those that take scans have their own, so that
 * the others are still written right after they were observed. */
typedef struct {
    GArray *suspects;
    bool scans;
    size_t owners, most;
    size_t weight;
} Cutter;

/* Unlike a bulk read, lookups and writes keep a server thread on its processor throughout. So while
 * anyone else uses the server, they get half of the processors: a quarter of the default workers.
 */
static unsigned slices_at_a_time(const Job *job)
{
    unsigned workers = pool_size(job->context.pool);
    return job->config->workers || throttle_server_is_quiet(job->throttle) ? workers + 1
                                                                           : MAX(workers / 4, 1);
}

static void cutter_submit(Converge *converge, Cutter *cutter)
{
    Pool *pool = converge->job->context.pool;
    Slice *slice = g_new(Slice, 1);
    *slice = (Slice){converge, cutter->suspects, false};
    pool_wait_for_room(pool, slices_at_a_time(converge->job));
    pool_submit(pool, slice_task, slice, slice_free);
    *cutter = (Cutter){.suspects = suspects_new(), .scans = cutter->scans, .most = cutter->most};
}

static bool visit_cut(Converge *converge, const Suspect *suspect, void *data)
{
    Cutter *cutter = (Cutter *)data + converge->scans[suspect->target];
    size_t count = cutter->suspects->len;
    const Suspect *last = count ? &g_array_index(cutter->suspects, Suspect, count - 1) : NULL;
    bool new_owner = !last || last->pair.owner != suspect->pair.owner;
    bool full = cutter->weight >= cutter->most * 2;
    /* A huge owner is cut too, but never between the last addition and the first removal: a key
     * that is emptied first would lose its TTL. */
    bool huge = cutter->weight >= cutter->most * 3 && last &&
                (last->want < last->have) == (suspect->want < suspect->have);
    bool enough_owners = !cutter->scans && cutter->owners >= converge->job->config->slice;
    if (last && (new_owner ? full || enough_owners : huge))
        cutter_submit(converge, cutter);
    cutter->owners += new_owner;
    cutter->weight += suspect->flags & SUSPECT_CROWDED && !cutter->scans ? 1 : 2;
    g_array_append_vals(cutter->suspects, suspect, 1);
    return true;
}

static size_t slice_size(const Converge *converge, bool scans)
{
    const Job *job = converge->job;
    size_t workers = pool_size(job->context.pool);
    size_t size = CLAMP(converge->pending.count / workers + 1, SLICE_SUSPECTS / 4, SLICE_SUSPECTS);
    uint64_t row_bytes = 0;
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        const Target *target = job_target(job, i);
        if (target->section->kind == SECTION_TABLE)
            row_bytes = MAX(row_bytes, target->source->table->estimated_row_bytes);
    }
    uint64_t ids = ids_memory(job->schema->ids);
    uint64_t room = job->memory - MIN(ids, job->memory * 7 / 8);
    size_t fitting = room / 2 / workers / (BYTES_A_SUSPECT + COPIES_OF_A_ROW * row_bytes) + 1;
    size = MIN(scans ? MOST_SUSPECTS_A_SCAN : size, fitting);
    unsigned rate = job->config->write_rate;
    return rate && job_writes(job) && converge->sweep.acts ? MIN(size, rate / 10 + 1) : size;
}

/* A key that is absent is made whole or not at all, so all of its owner's pairs become suspects. */
static bool gather_keys(Job *job, void *data, GError **error)
{
    Converge *converge = data;
    GArray *requests = converge->to_gather;
    pairs_sort_unique(requests);
    g_autoptr(GArray) suspects = suspects_new();
    for (; requests->len > 0; g_array_set_size(requests, requests->len - 1)) {
        Pair request = g_array_index(requests, Pair, requests->len - 1);
        if (!gather_owner(&job->lead, job_target(job, request.member), request.owner, suspects,
                          error) ||
            !converge_add(converge, suspects, error))
            return false;
        uint8_t *key = converge_key(converge, request.member, request.owner);
        *key = (uint8_t)((*key & ~KEY_SEEN) + KEY_GATHERED);
    }
    return true;
}

static bool converge_sweep(Converge *converge, Sweep sweep, GError **error)
{
    double began = clock_monotonic();
    converge->sweep = sweep;
    converge->stuck = converge->troubled = false;
    Cutter cutters[2];
    for (int scans = 0; scans < 2; scans++)
        cutters[scans] = (Cutter){
            .suspects = suspects_new(), .scans = scans, .most = slice_size(converge, scans)};
    bool drained = pending_drain(converge, visit_cut, cutters, error);
    for (int scans = 0; scans < 2; scans++) {
        if (cutters[scans].suspects->len)
            cutter_submit(converge, &cutters[scans]);
        g_array_unref(cutters[scans].suspects);
    }
    bool ok =
        pool_wait(converge->job->context.pool, drained ? error : NULL) && drained &&
        (converge->to_gather->len == 0 || job_insist(converge->job, gather_keys, converge, error));
    converge->stuck_sweeps = converge->stuck || converge->troubled ? converge->stuck_sweeps + 1 : 0;
    converge->sweep_seconds = clock_monotonic() - began;
    return ok;
}

bool converge_confirm_plan(Converge *converge, GError **error)
{
    const Pending *pending = &converge->pending;
    bool all = converge->job->config->settle > 0 && pending->count <= MOST_TO_SIFT;
    for (int sweeps = 0; sweeps < 2 && (all || pending->unsighted > 0); sweeps++, all = false)
        if (!converge_sweep(converge, (Sweep){.observes_all = all, .patience = INFINITY}, error))
            return false;
    return true;
}

static bool converge_glances(const Converge *converge)
{
    return converge->pending.count <= MOST_TO_GLANCE_AT &&
           converge->job->request->kind != RUN_WATCH;
}

double converge_delay(const Converge *converge)
{
    const Pending *pending = &converge->pending;
    double delay =
        pending->any_sighted ? suspect_age(pending->first_due, suspect_clock()) : INFINITY;
    if (converge_glances(converge)) {
        double settle = MAX(converge->job->config->settle, LEAST_COUNTER_SETTLE);
        delay = MIN(delay, MAX(settle / GLANCES_A_SETTLE, converge->sweep_seconds * 3));
    }
    double back_off = converge->stuck_sweeps == 0
                          ? 0
                          : g_random_double_range(0.002, 0.004) *
                                (1U << MIN(converge->stuck_sweeps, converge->any_scans ? 8 : 6));
    return MAX(pending->unsighted > 0 ? 0 : delay, back_off);
}

bool converge_step(Converge *converge, double patience, GError **error)
{
    Sweep sweep = {.acts = true, .glances = converge_glances(converge), .patience = patience};
    return converge_sweep(converge, sweep, error);
}

static bool visit_leave(Converge *converge, const Suspect *suspect, void *data)
{
    (void)data;
    suspect_leave(converge, suspect, "it was locked, or kept changing");
    return true;
}

/* A run that is cut short leaves the rest to the next, but for what it has touched or failed at. */
static bool visit_abandon(Converge *converge, const Suspect *suspect, void *failed)
{
    if (suspect->counted || (suspect->flags & SUSPECT_WRITTEN))
        suspect_leave(converge, suspect, NULL);
    else if (*(bool *)failed)
        retry_later(converge->job, job_target(converge->job, suspect->target), suspect->pair);
    return true;
}

static bool converge_pending_ones(Converge *converge, GError **error)
{
    Job *job = converge->job;
    /* Enough for a pair to be unlocked, settle, lose a race and settle again. */
    double patience = 3 * job->config->settle + 4;
    g_autoptr(GError) cause = NULL;
    for (unsigned sweeps = 0; converge->pending.count > 0 && (patience > 0 || sweeps < 4);
         sweeps++) {
        double delay = converge_delay(converge);
        if (!control_wait(job->control, delay, &cause) ||
            !converge_step(converge, INFINITY, &cause))
            break;
        patience -= converge->troubled ? 0 : delay + 0.005;
    }
    if (!cause)
        return pending_drain(converge, visit_leave, NULL, error);
    bool failed = error_is(cause, ERROR_CONNECTION);
    pending_drain(converge, visit_abandon, &failed, NULL);
    return fail_with(error, &cause);
}

/* Only now, so that no counter is pending twice. Those that were left are in the retry queue. */
static bool suspect_touched_counters(Converge *converge, GError **error)
{
    g_autoptr(GArray) suspects = suspects_new();
    uint32_t now = suspect_clock();
    for (size_t i = 0; i < converge->job->schema->targets->len; i++) {
        const Target *target = job_target(converge->job, i);
        const GByteArray *marks = converge->keys[i];
        for (User user = 0; target->shape == SHAPE_COUNT && user < marks->len; user++)
            if (marks->data[user] == COUNTER_TOUCHED)
                g_array_append_vals(
                    suspects, (Suspect[]){suspect_new(target, (Pair){user, NO_USER}, 0, now)}, 1);
    }
    return converge_add(converge, suspects, error);
}

bool converge_finish(Converge *converge, GError **error)
{
    return converge_pending_ones(converge, error) && suspect_touched_counters(converge, error) &&
           converge_pending_ones(converge, error);
}
