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
static uint32_t rows_behind(const SimTarget *target, User owner, User member, bool *related)
{
    Holds holds = target->target.meaning.holds;
    uint32_t out = holds == HOLDS_FOLLOWERS ? 0 : relation_of(target)->follows[owner][member];
    uint32_t in = holds == HOLDS_FOLLOWING ? 0 : relation_of(target)->follows[member][owner];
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
        uint32_t hash = rows_behind(target, pair.owner, each, &related);
        count += related;
        *version += related || !counts ? hash : 0;
        if (related && members)
            g_array_append_val(members, hash);
    }
    return count;
}

uint32_t world_score(const SimTarget *target, Pair pair)
{
    const SimRelation *relation = relation_of(target);
    Holds holds = target->target.meaning.holds;
    if (!target->target.limit)
        return 0;
    uint32_t out = relation->follows[pair.owner][pair.member],
             in = relation->follows[pair.member][pair.owner];
    return holds == HOLDS_FOLLOWING   ? out
           : holds == HOLDS_FOLLOWERS ? in
           : out && in                ? MAX(out, in)
                                      : 0;
}

int64_t world_wanted(const SimTarget *target, Pair pair)
{
    int64_t truth = world_truth(target, pair, &(uint32_t){}, NULL);
    if (!truth || !target->target.limit)
        return truth;
    uint32_t score = world_score(target, pair), newer = 0;
    for (User member = 0; member < world.users; member++)
        newer += world_score(target, (Pair){pair.owner, member}) > score;
    return newer < target->target.limit;
}

/* A set with a limit, as each member's score or 0. */
typedef struct {
    uint32_t scores[MOST_USERS];
} Newest;

static Newest newest_of(const SimTarget *target, User owner)
{
    Newest set = {};
    for (User member = 0; member < world.users; member++)
        set.scores[member] = target->cells[owner][member].remark;
    return set;
}

/* The application trims a set whenever it adds to it, and leaves it short after an unfollow.
 * Returns how many members remain. */
static unsigned newest_write(Newest *set, const Event *event)
{
    set->scores[event->pair.member] = event->score;
    for (;;) {
        uint32_t *oldest = NULL;
        unsigned size = 0;
        for (uint32_t *score = set->scores; score < set->scores + world.users; score++) {
            size += *score != 0;
            oldest = *score && (!oldest || *score < *oldest) ? score : oldest;
        }
        if (!oldest || !event->value || size <= event->target->target.limit)
            return size;
        *oldest = 0;
    }
}

static bool newest_will_hold(const SimTarget *target, Pair pair)
{
    Newest set = newest_of(target, pair.owner);
    bool uncached = is_uncached(target, pair.owner);
    for (guint i = 0; !uncached && i < world.pending->len; i++) {
        const Event *event = &g_array_index(world.pending, Event, i);
        if (event->target == target && event->pair.owner == pair.owner)
            uncached = newest_write(&set, event) == 0 && target->target.mode == MODE_LAZY;
    }
    return set.scores[pair.member] != 0;
}

int64_t world_drift(SimTarget *target, Pair pair)
{
    const Cell *cell = cell_at(target, pair);
    int64_t truth = world_wanted(target, pair);
    if (is_counter(target))
        return is_uncached(target, pair.owner)
                   ? 0
                   : cell->value + cell->pending_value - cell->ahead - truth;
    int64_t value = target->target.limit ? newest_will_hold(target, pair)
                    : cell->pending      ? cell->pending_value
                                         : cell->value;
    if (target->target.mode == MODE_PARTIAL || is_uncached(target, pair.owner))
        return truth ? 0 : value;
    return value - truth;
}

void world_set(SimTarget *target, Pair pair, int64_t value, uint32_t remark)
{
    Cell *cell = cell_at(target, pair);
    if (!target->target.remote && (cell->value != value || is_counter(target)))
        g_array_append_vals(world.log,
                            &(Event){.time = world.now,
                                     .target = target,
                                     .pair = pair,
                                     .transaction = world.transaction},
                            1);
    cell->value = value;
    cell->remark = value && (target->kind <= KIND_FEED || target->target.limit) ? remark : 0;
    bool any = is_counter(target);
    for (User member = 0; target->target.keyed && !any && member < world.users; member++)
        any = target->cells[pair.owner][member].value != 0;
    target->present[pair.owner] = any;
}

void world_remove_counter(SimTarget *target, User owner)
{
    world_set(target, (Pair){owner, NO_USER}, 0, 0);
    target->present[owner] = false;
}

/* From now on it is not our doing if it is wrong. */
static void disturb(Cell *cell)
{
    cell->changed = world.now;
    cell->spoiled = 0;
    cell->looked_at_later = false;
}

void world_evict(SimTarget *target, User owner)
{
    sim_trace("%s loses the key of %u", target->target.name, owner);
    for (Cell *cell = target->cells[owner]; cell <= &target->cells[owner][ALONE]; cell++) {
        cell->value = cell->remark = 0;
        disturb(cell);
    }
    target->present[owner] = false;
}

/* A reader finds no counter, and caches the count. */
static void fill_counter(SimTarget *target, User owner)
{
    Pair pair = {owner, NO_USER};
    sim_trace("%s gets a key for %u", target->target.name, owner);
    world_set(target, pair, world_wanted(target, pair), 0);
    disturb(cell_at(target, pair));
}

static void land_in_newest(const Event *event)
{
    Newest set = newest_of(event->target, event->pair.owner);
    newest_write(&set, event);
    for (Pair pair = {event->pair.owner, 0}; pair.member < world.users; pair.member++) {
        Cell *cell = cell_at(event->target, pair);
        uint32_t score = set.scores[pair.member];
        if (score == cell->remark)
            continue;
        world_set(event->target, pair, score != 0, score);
        if (pair.member != event->pair.member)
            disturb(cell);
    }
}

static void commit(SimRelation *relation, Pair follow);

static void land(const Event *event)
{
    SimTarget *target = event->target;
    if (!target) {
        commit(event->relation, event->pair);
        return;
    }
    Cell *cell = cell_at(target, event->pair);
    cell->pending--;
    cell->pending_value -= is_counter(target) ? event->value : 0;
    if (is_uncached(target, event->pair.owner))
        return;
    if (is_counter(target))
        world_set(target, event->pair, cell->value + event->value, 0);
    else if (target->target.limit)
        land_in_newest(event);
    else
        world_set(target, event->pair, event->value, cell->value ? cell->remark : ++world.last_id);
}

static double landing_time(Pair entry)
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
        return down && (world.lags == LAG_OUTAGE || entry.owner % 4 == 0) ? world.outage + world.lag
                                                                          : now;
    case LAG_SOME:
        return entry.member == NO_USER && below(20) == 0 ? now + world.lag : now;
    default:
        return now;
    }
}

static void schedule(Event event)
{
    if (event.time <= world.now) {
        land(&event);
        return;
    }
    g_array_append_val(world.pending, event);
    world.next_landing = fmin(world.next_landing, event.time);
}

static bool leads(const SimTarget *target)
{
    return world.lead > 0 && is_counter(target) && target->target.remote;
}

static void send(SimTarget *target, Pair pair, bool follows)
{
    Cell *cell = cell_at(target, pair);
    if (chance() < world.loss) {
        sim_trace("%s loses a write to %u -> %u", target->target.name, pair.owner, pair.member);
        return;
    }
    int64_t value = !follows                    ? -is_counter(target)
                    : target->kind == KIND_FEED ? 1 + (int)below(3)
                                                : 1;
    cell->pending++;
    cell->pending_value = is_counter(target) ? cell->pending_value + value : value;
    schedule((Event){.time = leads(target) ? world.now : landing_time(pair),
                     .target = target,
                     .pair = pair,
                     .value = value,
                     .score = is_counter(target) ? 0 : world_score(target, pair)});
}

/* The entries of a target that a follow bears on, and whether it changes what they should be. */
static size_t entries_of(const SimTarget *target, const SimRelation *relation, Pair follow,
                         Pair entries[2], bool *matters)
{
    *matters = target->target.meaning.holds != HOLDS_FRIENDS ||
               relation->follows[follow.member][follow.owner];
    return relation_of(target) == relation ? target_entries_of(&target->target, follow, entries)
                                           : 0;
}

/* A follow moves the edge of a set with a limit, for members that it is not about. */
static void disturb_edge(SimTarget *target, Pair entry, bool follows)
{
    for (Pair pair = {entry.owner, 0}; pair.member < world.users; pair.member++) {
        uint32_t score = world_score(target, pair), newer = 0;
        for (User member = 0; score && member < world.users; member++)
            newer += world_score(target, (Pair){pair.owner, member}) > score;
        if (score && pair.member != entry.member && newer + !follows == target->target.limit)
            disturb(cell_at(target, pair));
    }
}

static void commit(SimRelation *relation, Pair follow)
{
    uint32_t *row = &relation->follows[follow.owner][follow.member];
    bool after = !*row, matters;
    *row = after ? ++world.last_id : 0;
    relation->begun[follow.owner][follow.member] = false;
    sim_trace("%u %s %u in relation %u", follow.owner, after ? "follows" : "unfollows",
              follow.member, relation->relation.index);
    world.transaction = world.log->len + 1;
    g_array_append_vals(world.log,
                        &(Event){.time = world.now,
                                 .pair = follow,
                                 .relation = relation,
                                 .transaction = world.transaction},
                        1);
    double previous = fmax(relation->flipped[follow.owner][follow.member],
                           relation->flipped[follow.member][follow.owner]);
    EACH_TARGET (target) {
        Pair entries[2];
        size_t count = entries_of(target, relation, follow, entries, &matters);
        for (size_t i = 0; i < count; i++) {
            Cell *cell = cell_at(target, entries[i]);
            cell->changed = world.now;
            cell->hidden = previous >= cell->sampled ? world.now : cell->hidden;
            cell->spoiled = 0;
            if (matters && target->target.limit)
                disturb_edge(target, entries[i], after);
            if (matters && leads(target))
                cell->ahead -= after ? 1 : -1;
            else if (matters)
                send(target, entries[i], after);
        }
    }
    world.transaction = 0;
    relation->last_change = relation->flipped[follow.owner][follow.member] = world.now;
}

void world_flip(SimRelation *relation, Pair follow)
{
    if (relation->begun[follow.owner][follow.member] ||
        relation->begun[follow.member][follow.owner])
        return;
    relation->begun[follow.owner][follow.member] = true;
    bool after = !relation->follows[follow.owner][follow.member], matters;
    EACH_TARGET (target) {
        Pair entries[2];
        size_t count = entries_of(target, relation, follow, entries, &matters);
        for (size_t i = 0; matters && leads(target) && i < count; i++) {
            sim_trace("%s of %u is written ahead", target->target.name, entries[i].owner);
            cell_at(target, entries[i])->changed = world.now;
            cell_at(target, entries[i])->ahead += after ? 1 : -1;
            send(target, entries[i], after);
        }
    }
    schedule((Event){.time = world.now + world.lead, .pair = follow, .relation = relation});
}

/* They leave the list first, since a follow that lands adds to it. */
static void land_due(void)
{
    g_autoptr(GArray) due = g_array_new(FALSE, FALSE, sizeof(Event));
    guint kept = 0;
    world.next_landing = INFINITY;
    for (guint i = 0; i < world.pending->len; i++) {
        Event event = g_array_index(world.pending, Event, i);
        if (event.time <= world.now) {
            g_array_append_val(due, event);
        } else {
            g_array_index(world.pending, Event, kept++) = event;
            world.next_landing = fmin(world.next_landing, event.time);
        }
    }
    g_array_set_size(world.pending, kept);
    for (guint i = 0; i < due->len; i++)
        land(&g_array_index(due, Event, i));
}

static void act(void)
{
    Pair pair = {below(world.users), below(world.users)};
    pair.member = world.hot != NO_USER && (world.rush || below(2)) ? world.hot : pair.member;
    SimTarget *target = &world.targets[below((uint32_t)world.target_count)];
    if (target->target.remote && chance() < world.evictions)
        world_evict(target, pair.owner);
    else if (target->kind == KIND_LAZY_REDIS_COUNTER && !target->present[pair.owner] &&
             world.evictions > 0)
        fill_counter(target, pair.owner);
    SimRelation *relation = &world.relations[chance() >= world.relations[0].share];
    double *locked_until = &relation->locked_until[pair.owner][pair.member];
    if (pair.owner == pair.member || *locked_until > world.now ||
        (world.rush && relation->follows[pair.owner][pair.member]))
        return;
    if (chance() < world.locks)
        *locked_until = world.now + (below(20) ? chance() / 10 : 40);
    else
        world_flip(relation, pair);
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
    EACH_RELATION (relation)
        memset(relation->locked_until, 0, sizeof relation->locked_until);
}
