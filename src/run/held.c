#include "run/held.h"

#include "graph/edges.h"

enum { BITS_AN_ENTRY = 4 };

typedef struct {
    Job *job;
    const Target *target;
    const Spool *edges;
    const User *canonical; /* optional */
} Handover;

static void block_add(const Handover *handover, EdgeBlock block, PairFilter *held)
{
    const User *map = handover->canonical;
    Shape shape = handover->target->shape;
    for (size_t run = 0; run < block.runs; run++) {
        User owner = map ? map[block.owners[run]] : block.owners[run];
        for (size_t i = block.starts[run]; i < block.starts[run + 1]; i++) {
            User member = block.members[i];
            Pair pair = {owner,
                         map && shape != SHAPE_COUNT && member != NO_USER ? map[member] : member};
            pair_filter_add(held, target_orient(handover->target, pair));
        }
    }
}

static bool target_task(void *data, unsigned, GError **error)
{
    const Handover *handover = data;
    Job *job = handover->job;
    uint64_t wanted = job->host.tallies[handover->target->index].checked * BITS_AN_ENTRY;
    /* Together, at most an eighth of the memory. */
    uint64_t bits = MIN(wanted, job->memory / host_targets(&job->host));
    g_autofree PairFilter *held = pair_filter_new(bits);
    g_autoptr(GByteArray) scratch = g_byte_array_new();
    for (size_t i = 0; i < spool_blocks(handover->edges); i++) {
        size_t size;
        const void *block = spool_read(handover->edges, i, scratch, &size, error);
        if (!block)
            return false;
        block_add(handover, edge_block_at(block, size), held);
    }
    engine_set_held(job->engine, handover->target, g_steal_pointer(&held));
    return true;
}

bool held_hand_over(Job *job, const Load *load, const User *canonical, GError **error)
{
    Handover handovers[CONFIG_MAX_TARGETS];
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        const Target *target = job_target(job, i);
        if (!load->targets[i] || !target_relation(target)->rows->row_id ||
            !engine_awaits_witnesses(job->engine, target))
            continue;
        handovers[i] = (Handover){job, target, load->targets[i]->edges, canonical};
        pool_submit(job->context.pool, target_task, &handovers[i], NULL);
    }
    return pool_wait(job->context.pool, error);
}
