#include "servers.h"

#include <inttypes.h>
#include <math.h>

#include "engine/slice.h"

SimHost sim;
Figures figures;

static bool operate(bool remote, GError **error)
{
    world_advance(below(50) ? chance() / 1000 : chance() / 20);
    world.crashed |= world.crash_in-- == 0;
    if (world.crashed)
        return fail(error, ERROR_FAILED, "crashed");
    bool down = remote && world.now >= world.cache_down_from && world.now < world.cache_down_until;
    return (!down && chance() >= world.lost_replies / 4) ||
           fail(error, ERROR_CONNECTION, "no answer");
}

static bool is_locked(const SimTarget *target, Pair pair)
{
    const SimRelation *relation = relation_of(target);
    return pair.member != NO_USER && (relation->locked_until[pair.owner][pair.member] > world.now ||
                                      relation->locked_until[pair.member][pair.owner] > world.now);
}

static void read_truth_of(Entry *entry)
{
    if (entry->members)
        g_array_set_size(entry->members, 0);
    entry->least = entry->most = (uint32_t)world_truth((SimTarget *)entry->target, entry->pair,
                                                       &entry->version, entry->members);
}

static bool read_truth(Connections *, const Batch *batch, GError **error)
{
    if (!operate(false, error))
        return false;
    for (size_t i = 0; i < batch->count; i++)
        if (is_locked((SimTarget *)batch->entries[i]->target, batch->entries[i]->pair))
            return fail(error, ERROR_CONFLICT, "locked");
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        if (is_counter((SimTarget *)entry->target))
            continue;
        read_truth_of(entry);
        cell_at((SimTarget *)entry->target, entry->pair)->observed = world.now;
    }
    return true;
}

/* An image is a value and a remark, or empty where there is nothing. */
static Bytes image_of(SimTarget *target, Pair pair, int64_t *buffer)
{
    const Cell *cell = cell_at(target, pair);
    buffer[0] = cell->value;
    buffer[1] = cell->remark;
    bool exists = is_counter(target) ? target->present[pair.owner] : cell->value != 0;
    return (Bytes){(const char *)buffer, exists ? 2 * sizeof *buffer : 0};
}

static void read_cell(Entry *entry)
{
    SimTarget *target = (SimTarget *)entry->target;
    User owner = entry->pair.owner;
    entry->have = cell_at(target, entry->pair)->value;
    entry->absent = (entry->target->keyed || is_counter(target)) && !target->present[owner];
    entry->needs_all = entry->absent && entry->target->keyed;
    entry->spelt = entry->pair;
    if (!entry->target->limit || entry->most == 0 || is_uncached(target, owner) ||
        world_truth(target, (Pair){owner, NO_USER}, &(uint32_t){}, NULL) <= entry->target->limit)
        return;
    entry->at_limit = true;
    if (!world_wanted(target, entry->pair))
        entry->least = entry->most = 0;
}

void sim_peek(Entry *entry)
{
    read_truth_of(entry);
    read_cell(entry);
    entry->want = entry_nearest_right(entry, entry->have);
}

static bool observe(Target *base, Connections *, const Batch *batch, GError **error)
{
    SimTarget *target = (SimTarget *)base;
    if (!operate(base->remote, error))
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        Entry *entry = batch->entries[i];
        Cell *cell = cell_at(target, entry->pair);
        if (is_counter(target)) {
            read_truth_of(entry);
            cell->observed = world.now;
        }
        cell->sampled = sim.undoing || ((Case *)entry)->slot ? cell->observed : cell->sampled;
        read_cell(entry);
        entry->image = batch_keep(batch, image_of(target, entry->pair, (int64_t[2]){}));
        cell->agreed =
            entry->have == entry_nearest_right(entry, entry->have) && !item_of(entry)->locked
                ? world.now
                : cell->agreed;
        sim_trace("look at %s %u -> %u: %" PRId64 " for %u", base->name, entry->pair.owner,
                  entry->pair.member, entry->have, entry->most);
    }
    return true;
}

static void check_counter_write(const SimTarget *target, const Cell *cell, int64_t before,
                                int64_t after)
{
    if (after * before >= 0 && ABS(after) < ABS(before))
        return;
    /* Or it has just lost a write, which happened to make up for the drift. */
    bool fooled = (world.loss > 0 && (cell->changed >= cell->observed || cell->ahead)) ||
                  cell->hidden >= world.now - world.lag - 1;
    *(sim.strict ? &figures.fooled : &figures.early_writes) += 1;
    REQUIRE(!sim.strict || fooled, "%s: a counter's drift went from %" PRId64 " to %" PRId64,
            target->target.name, before, after);
}

static void check_pair_write(const SimTarget *target, Cell *cell, bool takes_back, int64_t before,
                             int64_t after)
{
    bool raced = cell->changed >= cell->observed;
    cell->spoiled = ABS(after) > ABS(before) && raced ? world.now : 0;
    /* Where the drift is real, an earlier write was lost; then ours is late, not early. */
    if (raced || takes_back || before != 0)
        return;
    /* A later follow's write was about to trim it too. */
    if (target->target.limit && !cell->pending && cell->value == 0 && after == 0)
        return;
    if (sim.strict && cell->hidden >= world.now - world.lag - 1) {
        figures.fooled++;
        return;
    }
    figures.early_writes++;
    REQUIRE(!sim.strict, "%s: wrote a pair that %s", target->target.name,
            cell->pending ? "the application was about to write" : "was right");
}

static void write_cell(SimTarget *target, const Entry *entry, int64_t value, uint32_t remark,
                       bool removes)
{
    const Config *config = sim.host.schema->config;
    Cell *cell = cell_at(target, entry->pair);
    int direction = value > cell->value ? 1 : -1;
    bool takes_back =
        !is_counter(target) && cell->last_write == -direction && cell->written > cell->agreed;
    int64_t before = world_drift(target, entry->pair), old = cell->value;
    sim_trace("write %s %u -> %u: %" PRId64 " to %" PRId64, target->target.name, entry->pair.owner,
              entry->pair.member, old, value);
    REQUIRE(sim.in_turn, "a write outside a turn");
    REQUIRE(sim.undoing || !is_uncached(target, entry->pair.owner), "a lazy key was created");
    if (removes && is_counter(target))
        world_remove_counter(target, entry->pair.owner);
    else
        world_set(target, entry->pair, value, remark);
    if (target->section.invalidate) {
        target->outdated[entry->pair.owner] = world.now;
        if (target->kind == KIND_PAIR_TABLE)
            target->outdated[entry->pair.member] = world.now;
    }
    cell->written = world.now;
    cell->last_write = direction;
    if (sim.undoing) {
        figures.undone++;
        return;
    }
    cell->version_written = entry->version;
    figures.writes++;
    figures.takings_back += takes_back;
    cell->looked_at_later =
        config->settle == CONFIG_AUTO && sim.host.tallies[target->target.index].checked > 0;
    if (is_counter(target))
        check_counter_write(target, cell, before, world_drift(target, entry->pair));
    else
        check_pair_write(target, cell, takes_back, before, world_drift(target, entry->pair));
    if (direction < 0 && !takes_back && sim.host.unattended)
        target->removed += change_amount(entry->target, old, value);
    REQUIRE(config->max_delete.percent || (double)target->removed <= config->max_delete.amount,
            "%s: %" PRIu64 " unattended removals in a week", target->target.name, target->removed);
}

static void write_entry(SimTarget *target, Entry *entry)
{
    const Cell *cell = cell_at(target, entry->pair);
    int64_t restored[2] = {};
    if (entry->wanted_image.length > 0)
        memcpy(restored, entry->wanted_image.data, sizeof restored);
    else if (entry->target->limit)
        restored[1] = MAX(world_score(target, entry->pair), 1);
    bool holds =
        entry->target->keyed ? target->present[entry->pair.owner] || entry->may_create
        : entry->slack && !entry->absent
            ? target->present[entry->pair.owner] && ABS(cell->value - entry->have) <= entry->slack
            : bytes_equal(image_of(target, entry->pair, (int64_t[2]){}), entry->image);
    int64_t value = entry->wanted_image.data ? restored[0]
                    : is_counter(target)     ? cell->value + entry->want - entry->have
                                             : entry->want;
    if (holds && (value != cell->value || entry->wanted_image.data))
        write_cell(target, entry, value, (uint32_t)restored[1],
                   entry->wanted_image.data && entry->wanted_image.length == 0);
    entry->made = holds;
}

static bool write_batch(Target *base, Connections *, const Batch *batch, GError **error)
{
    if (!operate(base->remote, error))
        return false;
    Pair victim = batch->entries[below((uint32_t)batch->count)]->pair;
    victim.member = victim.member == NO_USER ? below(world.users) : victim.member;
    if (chance() < world.races && victim.owner != victim.member &&
        !is_locked((SimTarget *)base, victim))
        world_flip(relation_of((SimTarget *)base), below(2) ? victim : pair_reversed(victim));
    if (!base->remote && chance() < world.locks)
        return fail(error, ERROR_CONFLICT, "locked");
    bool answered = chance() >= world.lost_replies;
    /* Additions first, as a script call makes them. */
    for (size_t i = 0; i < batch->count * 2; i++) {
        Entry *entry = batch->entries[i < batch->count ? i : i - batch->count];
        if (!entry_is_due(entry) || (entry->want > entry->have) != (i < batch->count))
            continue;
        write_entry((SimTarget *)base, entry);
        entry->made &= answered;
    }
    return answered || fail(error, ERROR_CONNECTION, "the answer was lost");
}

static bool adopt(Target *, Bytes, GError **)
{
    return true;
}

static bool review(Target *base, Connections *, User owner, GArray *missing, GArray *extra,
                   GError **error)
{
    SimTarget *target = (SimTarget *)base;
    if (!operate(base->remote, error))
        return false;
    for (Pair pair = {owner, 0}; pair.member < world.users; pair.member++) {
        int64_t have = cell_at(target, pair)->value;
        if (have != world_wanted(target, pair) && (have || base->mode != MODE_PARTIAL))
            pairs_add(have ? extra : missing, pair);
    }
    return true;
}

const TargetKind SIM_TARGET = {.adopt = adopt,
                               .review = review,
                               .observe = observe,
                               .write = write_batch,
                               .restore = write_batch};

static double now(Host *)
{
    return world.now;
}

static int64_t wall(Host *)
{
    return 1800000000 + (int64_t)world.now;
}

static double host_chance(Host *)
{
    return chance();
}

static bool connect_to(Connections *, GError **error)
{
    return !world.crashed || fail(error, ERROR_FAILED, "crashed");
}

static bool begin(Host *, Connections *connections, size_t, GError **error)
{
    return connect_to(connections, error);
}

static bool begin_turn(Host *host, Connections *, GError **error)
{
    sim.in_turn = !host->endless || chance() >= world.locks;
    return sim.in_turn || fail(error, ERROR_REFUSED, "another repair is running");
}

static bool end_turn(Host *, GError **)
{
    sim.in_turn = false;
    return true;
}

static bool verify_turn(Host *, Connections *, GError **error)
{
    return operate(false, error);
}

static bool count_live(Connections *connections, const Relation *relation, RelationPart,
                       uint64_t enough, uint64_t *count, GError **error)
{
    *count = 0;
    for (User a = 0; a < world.users && *count < enough; a++)
        for (User b = 0; b < world.users; b++)
            *count += world.relations[relation->index].follows[a][b] != 0;
    return connect_to(connections, error);
}

static bool check_not_empty(Connections *connections, const Relation *relation, GError **error)
{
    uint64_t count;
    return count_live(connections, relation, PART_ROWS, 1, &count, error) &&
           (count > 0 || fail(error, ERROR_GUARD, "the follow table is empty"));
}

static bool quiet_seconds(Connections *connections, const Relation *relation, double *seconds,
                          GError **error)
{
    *seconds = fmax(floor(world.now) - floor(world.relations[relation->index].last_change) - 1, 0);
    return connect_to(connections, error);
}

/* A run finds the newest rows; the watch sees withdrawals too. */
static bool later_follows(Host *host, Connections *connections, const Relation *relation,
                          GArray *follows, GError **error)
{
    for (size_t i = MAX(sim.log_asked[relation->index], world.log->len - MIN(world.log->len, 200));
         i < world.log->len; i++) {
        const Event *event = &g_array_index(world.log, Event, i);
        if (event->relation == &world.relations[relation->index] &&
            (host->endless || event->relation->follows[event->pair.owner][event->pair.member]))
            pairs_add(follows, event->pair);
    }
    sim.log_asked[relation->index] = world.log->len;
    return connect_to(connections, error);
}

static bool returned_follows(Connections *connections, const Relation *relation,
                             const GArray *follows, GArray *returned, GError **error)
{
    for (size_t i = 0; i < follows->len; i++) {
        Pair back = pair_reversed(g_array_index(follows, Pair, i));
        if (world.relations[relation->index].follows[back.owner][back.member])
            pairs_add(returned, back);
    }
    return connect_to(connections, error);
}

static bool owner_pairs(Connections *connections, Target *target, User owner, GArray *pairs,
                        GError **error)
{
    if (target->limit)
        return target->kind->review(target, connections, owner, pairs, pairs, error);
    const SimRelation *relation = relation_of((SimTarget *)target);
    bool followers = target->meaning.holds == HOLDS_FOLLOWERS;
    for (User member = 0; member < world.users; member++)
        if (followers ? relation->follows[member][owner] : relation->follows[owner][member])
            pairs_add(pairs, (Pair){owner, member});
    return operate(false, error);
}

/* A page's key is its target's number and its owner. Readers cache it again at once. */
static bool delete_keys(Connections *, unsigned, Bytes keys, GError **error)
{
    if (!operate(true, error))
        return false;
    bool answered = chance() >= world.lost_replies;
    while (keys.length > 0 && (answered || below(4))) {
        Bytes key = unpack_bytes(&keys);
        g_autofree char *text = g_strndup(key.data, key.length);
        sim_trace("delete the page %s", text);
        world.targets[text[0] - '0'].outdated[g_ascii_strtoull(text + 2, NULL, 10)] = 0;
        figures.pages++;
    }
    return answered || fail(error, ERROR_CONNECTION, "the answer was lost");
}

static void confirmed(Host *, const Entry *)
{
}

static void healed(Host *, const Target *target, Pair pair, double seconds)
{
    sim_trace("healed %s %u -> %u in %.3f s", target->name, pair.owner, pair.member, seconds);
}

static void left(Host *, const Target *target, Pair pair, bool)
{
    sim_trace("left %s %u -> %u", target->name, pair.owner, pair.member);
    cell_at((SimTarget *)target, pair)->spoiled = 0;
    g_array_append_vals(sim.left, &(Event){.target = (SimTarget *)target, .pair = pair}, 1);
}

const HostOps SIM_OPS = {
    .now = now,
    .wall = wall,
    .chance = host_chance,
    .connect = connect_to,
    .begin = begin,
    .begin_turn = begin_turn,
    .end_turn = end_turn,
    .verify_turn = verify_turn,
    .read_truth = read_truth,
    .check_not_empty = check_not_empty,
    .count_live = count_live,
    .quiet_seconds = quiet_seconds,
    .later_follows = later_follows,
    .returned_follows = returned_follows,
    .owner_pairs = owner_pairs,
    .delete_keys = delete_keys,
    .confirmed = confirmed,
    .healed = healed,
    .left = left,
};
