#include "world.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

World world;

/* SplitMix64. */
double chance(void)
{
    uint64_t z = world.chance += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (double)((z ^ z >> 31) >> 11) * 0x1p-53;
}

uint32_t below(uint32_t limit)
{
    return (uint32_t)(chance() * limit);
}

static void print_line(const char *format, va_list arguments) G_GNUC_PRINTF(1, 0);
static void print_line(const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    printf("%10.3f  %s\n", world.now, text);
}

void sim_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    printf("FAILED; replay it with: tests/sim/sim --trace %u\n", world.seed);
    fflush(stdout);
    _Exit(1);
}

void sim_trace(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (world.verbose)
        print_line(format, arguments);
    va_end(arguments);
}

Pair entry_first(const SimTarget *target)
{
    return (Pair){0, is_counter(target) ? NO_USER : 1};
}

Pair entry_after(const SimTarget *target, Pair pair)
{
    if (!is_counter(target))
        pair.member += pair.member + 1 == pair.owner ? 2 : 1;
    if (pair.member >= world.users) {
        pair.owner++;
        pair.member = is_counter(target)                ? NO_USER
                      : target->kind == KIND_PAIR_TABLE ? pair.owner + 1
                                                        : 0;
    }
    bool past = pair.owner >= world.users || pair.member == world.users;
    return past ? (Pair){NO_USER, NO_USER} : pair;
}

/* Written apart from the product's rule, so that it can be an oracle. */
static uint32_t rows_behind(Holds holds, User owner, User member, bool *related)
{
    uint32_t out = holds == HOLDS_FOLLOWERS ? 0 : world.follows[owner][member];
    uint32_t in = holds == HOLDS_FOLLOWING ? 0 : world.follows[member][owner];
    *related = holds == HOLDS_FRIENDS ? out && in : out || in;
    return out * out * 2654435761U + in * in * 2654435761U + out + in;
}

int64_t world_truth(const SimTarget *target, Pair pair, uint32_t *version, GArray *members)
{
    bool counts = pair.member == NO_USER;
    int64_t count = 0;
    *version = 1;
    for (User each = counts ? 0 : pair.member; each < (counts ? world.users : pair.member + 1);
         each++) {
        bool related;
        uint32_t hash = rows_behind(target->target.meaning.holds, pair.owner, each, &related);
        count += related;
        *version += related || !counts ? hash : 0;
        if (related && members)
            g_array_append_val(members, hash);
    }
    return count;
}

int64_t world_drift(SimTarget *target, Pair pair)
{
    const Cell *cell = cell_at(target, pair);
    int64_t truth = world_truth(target, pair, &(uint32_t){0}, NULL);
    if (is_counter(target))
        return cell->value + cell->pending_value - truth;
    int64_t drift = (cell->pending ? cell->pending_value : cell->value) - truth;
    if (target->kind == KIND_PARTIAL || (target->kind == KIND_LAZY && !target->present[pair.owner]))
        return MAX(drift, 0);
    return drift;
}

void world_set(SimTarget *target, Pair pair, int64_t value, uint32_t remark)
{
    Cell *cell = cell_at(target, pair);
    if (!target->target.remote && (cell->value != value || is_counter(target)))
        g_array_append_vals(world.log, &(Event){world.now, target, pair, value}, 1);
    cell->value = value;
    cell->remark = value && target->kind <= KIND_PAIR_TABLE ? remark : 0;
    bool any = false;
    for (User member = 0; target->target.keyed && !any && member < world.users; member++)
        any = target->cells[pair.owner][member].value != 0;
    target->present[pair.owner] = any;
}

void world_evict(SimTarget *target, User owner)
{
    sim_trace("%s loses the key of %u", target->target.name, owner);
    for (User member = 0; member < world.users; member++) {
        Cell *cell = &target->cells[owner][member];
        cell->value = 0;
        cell->changed = world.now;
        cell->spoiled = 0;
        cell->looked_at_later = false;
    }
    target->present[owner] = false;
}

static void land(const Event *event)
{
    SimTarget *target = event->target;
    Cell *cell = cell_at(target, event->pair);
    cell->pending--;
    if (is_counter(target)) {
        cell->pending_value -= event->value;
        world_set(target, event->pair, cell->value + event->value, 0);
    } else if (target->kind != KIND_LAZY || target->present[event->pair.owner]) {
        world_set(target, event->pair, event->value, cell->value ? cell->remark : ++world.last_id);
    }
}

static double landing_time(User owner)
{
    double now = world.now;
    bool down = now >= world.outage && now < world.outage + world.lag;
    switch (world.lags) {
    case LAG_QUEUE:
        return now + world.lag;
    case LAG_FLUSH:
        return (floor(now / world.lag) + 1) * world.lag;
    case LAG_OUTAGE:
    case LAG_PARTITION:
        return down && (world.lags == LAG_OUTAGE || owner % 4 == 0) ? world.outage + world.lag
                                                                    : now;
    default:
        return now;
    }
}

static void send(SimTarget *target, Pair pair, int64_t value)
{
    Cell *cell = cell_at(target, pair);
    if (chance() < world.loss) {
        sim_trace("%s loses a write to %u -> %u", target->target.name, pair.owner, pair.member);
        return;
    }
    Event event = {landing_time(pair.owner), target, pair, value};
    cell->pending++;
    cell->pending_value = is_counter(target) ? cell->pending_value + value : value;
    if (event.time <= world.now) {
        land(&event);
        return;
    }
    g_array_append_val(world.pending, event);
    world.next_landing = fmin(world.next_landing, event.time);
}

void world_flip(Pair follow)
{
    Pair entries[MOST_TARGETS][2];
    size_t counts[MOST_TARGETS] = {0};
    bool before[MOST_TARGETS], after;
    for (size_t i = 0; i < world.target_count; i++) {
        const Target *target = &world.targets[i].target;
        counts[i] = target_entries_of(target, follow, entries[i]);
        before[i] =
            target->meaning.holds != HOLDS_FRIENDS || world.follows[follow.member][follow.owner];
    }
    uint32_t *row = &world.follows[follow.owner][follow.member];
    after = !*row;
    *row = after ? ++world.last_id : 0;
    sim_trace("%u %s %u", follow.owner, after ? "follows" : "unfollows", follow.member);
    g_array_append_vals(world.log, &(Event){world.now, NULL, follow, after}, 1);
    double previous = fmax(world.flipped[follow.owner][follow.member],
                           world.flipped[follow.member][follow.owner]);
    for (size_t i = 0; i < world.target_count; i++) {
        SimTarget *target = &world.targets[i];
        for (size_t j = 0; j < counts[i]; j++) {
            Cell *cell = cell_at(target, entries[i][j]);
            cell->changed = world.now;
            cell->hidden = previous >= cell->sampled ? world.now : cell->hidden;
            cell->spoiled = 0;
            if (before[i])
                send(target, entries[i][j], is_counter(target) && !after ? -1 : after);
        }
    }
    world.last_change = world.flipped[follow.owner][follow.member] = world.now;
}

static void land_due(void)
{
    guint kept = 0;
    world.next_landing = INFINITY;
    for (guint i = 0; i < world.pending->len; i++) {
        Event event = g_array_index(world.pending, Event, i);
        if (event.time <= world.now) {
            land(&event);
        } else {
            g_array_index(world.pending, Event, kept++) = event;
            world.next_landing = fmin(world.next_landing, event.time);
        }
    }
    g_array_set_size(world.pending, kept);
}

static void act(void)
{
    Pair pair = {below(world.users), below(world.users)};
    pair.member = world.hot != NO_USER && below(2) ? world.hot : pair.member;
    SimTarget *target = &world.targets[below((uint32_t)world.target_count)];
    if (target->target.keyed && chance() < world.evictions)
        world_evict(target, pair.owner);
    if (pair.owner == pair.member || world.locked_until[pair.owner][pair.member] > world.now)
        return;
    if (chance() < world.locks)
        world.locked_until[pair.owner][pair.member] = world.now + (below(20) ? chance() / 10 : 40);
    else
        world_flip(pair);
}

void world_advance(double seconds)
{
    for (double until = world.now + seconds;;) {
        double next = fmin(world.rate > 0 ? world.next_change : INFINITY, world.next_landing);
        world.now = fmax(world.now, fmin(next, until));
        if (next > until)
            return;
        if (world.next_landing <= next) {
            land_due();
        } else {
            act();
            world.next_change = world.now - log(1 - chance()) / world.rate;
        }
    }
}

void world_rest(void)
{
    world.rate = world.races = 0;
    while (world.pending->len > 0)
        world_advance(world.next_landing - world.now + 0.001);
    memset(world.locked_until, 0, sizeof world.locked_until);
}
