#include "runs.h"

#include <inttypes.h>
#include <math.h>

#include "engine/engine.h"
#include "engine/pace.h"
#include "engine/stale.h"
#include "engine/undo.h"
#include "store/state/journal.h"

enum { MOST_SLICES_OUT = 3 };

constexpr double LOG_DELAY = 0.03;
constexpr int LONGEST_RUN = 7200;

Setup setup;
static Connections connections = {.schema = &setup.schema};

static void must(bool ok, GError *const *error)
{
    REQUIRE(ok, "%s", *error ? (*error)->message : "a failure without a cause");
}

static void save_run(JournalRun run)
{
    g_autoptr(GError) error = NULL;
    run.report = "{}";
    must(journal_save_run(setup.state, &run, &error), &error);
    sim.host.run = run.id;
}

static void host_begin(const char *what, Host host, int64_t undoes)
{
    sim_trace("-- %s", what);
    for (size_t i = 0; i < MOST_TARGETS; i++)
        g_clear_error(&sim.host.tallies[i].error);
    g_clear_pointer(&setup.schema.notes, notes_free);
    setup.schema.notes = notes_new();
    host.ops = &SIM_OPS;
    host.schema = &setup.schema;
    host.state = setup.state;
    sim.host = host;
    pthread_mutex_init(&sim.host.mutex, NULL);
    sim.undoing = undoes != 0;
    sim.in_turn = world.crashed = false;
    save_run((JournalRun){.open = true, .undoes = undoes});
}

void require_fresh_pages(double since, const char *when)
{
    EACH_TARGET (target)
        for (User owner = 0; owner < world.users; owner++)
            REQUIRE(target->outdated[owner] == 0 || target->outdated[owner] < since,
                    "%s: the page of %u is stale %s", target->target.name, owner, when);
}

static Result host_end(const GError *failure)
{
    g_autoptr(GError) late = NULL;
    bool catches_up = sim.host.writes && !sim.host.endless;
    if (catches_up)
        stale_catch_up(&sim.host, &connections, &late);
    const GError *error = failure ? failure : late;
    if (catches_up && !late && !host_any_failed(&sim.host))
        require_fresh_pages(0, "after a run");
    Result result = {
        .run = sim.host.run, .complete = !error, .refused = error_is(error, ERROR_GUARD)};
    sim_trace("-- ended: %s", error ? error->message : "");
    g_auto(GStrv) notes = world.verbose ? notes_list(setup.schema.notes) : NULL;
    for (char **note = notes; note && *note; note++)
        sim_trace("-- note: %s", *note);
    REQUIRE(!error || result.refused || world.crashed || error_is(error, ERROR_CONNECTION), "%s",
            error->message);
    EACH_TARGET (target) {
        const Tally *tally = &sim.host.tallies[target->target.index];
        result.complete &= !tally->failed && tally->left + tally->busy == 0;
        result.refused |= error_is(tally->error, ERROR_GUARD);
        result.found += tally->missing + tally->extra;
        figures.busy += tally->busy;
        REQUIRE(!result.complete || !sim.host.writes || sim.host.endless ||
                    tally->fixed == tally->missing + tally->extra,
                "%s: a success that fixed %" PRIu64 " of %" PRIu64, target->target.name,
                tally->fixed, tally->missing + tally->extra);
    }
    figures.crashes += world.crashed;
    figures.refusals += result.refused;
    if (!world.crashed)
        save_run((JournalRun){.id = result.run, .finished = !error});
    world.crash_in = world.crashed ? -1 : world.crash_in;
    world.crashed = false;
    return result;
}

static Engine *engine_for_host(void)
{
    return engine_new(&sim.host, (EngineLimits){.workers = MOST_SLICES_OUT,
                                                .memory = setup.memory,
                                                .most_writes = SIZE_MAX});
}

static void add(Engine *engine, Suspect suspect, const SimTarget *target, Pair pair)
{
    g_autoptr(GError) error = NULL;
    suspect.target = (uint8_t)target->target.index;
    suspect.pair = target_entry_key(&target->target, pair);
    must(sim.host.tallies[suspect.target].failed || engine_add(engine, &suspect, 1, &error),
         &error);
}

static bool is_smooth(void)
{
    return world.locks == 0 && world.lost_replies == 0 && world.cache_down_until == 0 &&
           !world.crashed;
}

/* Only locks and trouble may keep a write that has turned out wrong from being taken back. */
static void check_taken_back(const GArray *cases)
{
    for (size_t i = 0; is_smooth() && i < cases->len; i++) {
        const Event *each = &g_array_index(cases, Event, i);
        const Cell *cell = cell_at(each->target, each->pair);
        REQUIRE(cell->spoiled == 0 || world_drift(each->target, each->pair) == 0,
                "%s: our wrong write to %u -> %u still stands", each->target->target.name,
                each->pair.owner, each->pair.member);
    }
}

static bool perform(Engine *engine, Slice *slice, bool begun, GError **error)
{
    g_autoptr(GArray) cases = g_array_new(FALSE, FALSE, sizeof(Event));
    for (size_t i = 0; slice->writes && i < slice->cases->len; i++) {
        const Entry *entry = &g_array_index(slice->cases, Case, i).item.entry;
        g_array_append_vals(cases,
                            &(Event){.target = (SimTarget *)entry->target, .pair = entry->pair}, 1);
    }
    double began = world.now + 1e-9;
    bool ok = engine_perform(engine, slice, begun ? &connections : NULL, error);
    check_taken_back(cases);
    if (is_smooth())
        require_fresh_pages(began, "after its batch");
    return ok;
}

/* A few slices are out at a time, and end in any order. Returns false after an error. */
static bool step(Engine *engine, double longest_wait, GError **error)
{
    Slice *slices[MOST_SLICES_OUT];
    size_t count = 0, most = 1 + below(MOST_SLICES_OUT);
    double delay = 0;
    bool ok = true;
    while (count < most &&
           (ok = engine_next(engine, &connections, &slices[count], &delay, error)) && slices[count])
        count++;
    if (count == 0)
        world_advance(fmin(delay, longest_wait) + 1e-6);
    while (count > 0) {
        size_t chosen = below((uint32_t)count);
        Slice *slice = slices[chosen];
        slices[chosen] = slices[--count];
        ok = perform(engine, slice, ok, ok ? error : NULL) && ok;
    }
    return ok;
}

static bool drain(Engine *engine, GError **error)
{
    double began = world.now;
    bool ok = engine_start(engine, error);
    while (ok && !engine_status(engine).idle) {
        ok = step(engine, INFINITY, error);
        REQUIRE(world.now - began < LONGEST_RUN, "the run never ends");
    }
    if (!ok)
        engine_abandon(engine, true);
    return ok;
}

typedef struct {
    SimTarget *target;
    Pair pair;
    int64_t drift;
} Drift;

/* Additions first, as the real scan gives them. Notes the drift that the run cannot miss. */
static void scan_target(Engine *engine, SimTarget *target, GArray *provable)
{
    PairFilter *held = pair_filter_new(0);
    for (int removals = 0; removals < 2; removals++) {
        EACH_ENTRY (target, pair) {
            Entry entry = {.target = &target->target, .pair = pair};
            sim_peek(&entry);
            cell_at(target, pair)->sampled = world.now;
            sim.host.tallies[target->target.index].checked += removals ? 0 : entry_size(&entry);
            if (entry_size(&entry) > 0)
                pair_filter_add(held, held_key(pair, entry.have));
            if (entry.have == entry.want || (entry.want < entry.have) != removals)
                continue;
            Suspect suspect = suspect_new(0, pair, world.now);
            suspect.state = SUSPECT_DIFFERS;
            suspect.have = (int32_t)entry.have;
            suspect.want = (int32_t)entry.want;
            suspect.may_create = entry.absent && target->target.keyed;
            add(engine, suspect, target, pair);
            g_array_append_vals(provable, &(Drift){target, pair, world_drift(target, pair)}, 1);
        }
    }
    engine_set_held(engine, &target->target, held);
}

static void check_success(const GArray *provable, double began, uint64_t found)
{
    for (size_t i = 0; i < provable->len; i++) {
        const Drift *each = &g_array_index(provable, Drift, i);
        const Cell *cell = cell_at(each->target, each->pair);
        /* Writes under way can hide a counter's drift at every sample only if they take long. */
        bool plain = cell->changed < began - world.lag ||
                     (is_counter(each->target) && world.lag < 0.1 && world.loss == 0 &&
                      world.races == 0 && sim.strict);
        /* A write that is still on its way may trim a set of what we have added. */
        plain &= !each->target->target.limit || cell->written < began;
        if (!plain || each->drift == 0 || world_drift(each->target, each->pair) != each->drift)
            continue;
        REQUIRE(!sim.host.writes && found > 0, "%s: success, though %u -> %u is off by %" PRId64,
                each->target->target.name, each->pair.owner, each->pair.member, each->drift);
    }
}

Result run_full(Start start)
{
    host_begin("a full run",
               (Host){.writes = start != AS_CHECK,
                      .force = start == BY_FORCE,
                      .full = true,
                      .unattended = start == BY_SCHEDULE},
               0);
    g_autoptr(GError) error = NULL;
    g_autoptr(Engine) engine = engine_for_host();
    g_autoptr(GArray) provable = g_array_new(FALSE, FALSE, sizeof(Drift));
    double began = world.now;
    for (size_t i = 0; i < RELATIONS; i++)
        SIM_OPS.count_live(&connections, &world.relations[i].relation, PART_ROWS, UINT64_MAX,
                           &sim.host.truth_sizes[i][PART_ROWS], NULL);
    bool strict = sim.strict;
    EACH_TARGET (target) {
        scan_target(engine, target, provable);
        /* An empty target is taken to have no writer. */
        sim.strict &= sim.host.tallies[target->target.index].checked > 0 || world.lag < 4;
    }
    bool finished = drain(engine, &error);
    Result result = host_end(error);
    if (result.complete)
        check_success(provable, began, result.found);
    sim.strict = strict;
    must(!finished || guard_learn(&sim.host, false, &error), &error);
    EACH_TARGET (target)
        target->removed = finished && start <= BY_FORCE ? 0 : target->removed;
    return result;
}

static Suspect retry_model(void)
{
    Suspect suspect = suspect_new(0, (Pair){}, world.now);
    suspect.unchecked = suspect.unconfirmed = true;
    suspect.looks = SUSPECT_WHOLE_WINDOW;
    return suspect;
}

static void retry_entry(const Target *target, Pair pair, void *engine)
{
    add(engine, retry_model(), (const SimTarget *)target, pair);
}

Result run_retry(void)
{
    host_begin("a retry", (Host){.writes = true, .unattended = true}, 0);
    g_autoptr(GError) error = NULL;
    g_autoptr(Engine) engine = engine_for_host();
    for (size_t i = 0; i < sim.left->len; i++)
        retry_entry(&g_array_index(sim.left, Event, i).target->target,
                    g_array_index(sim.left, Event, i).pair, engine);
    g_array_set_size(sim.left, 0);
    must(later_look_visit(&sim.host, SIM_OPS.wall(NULL), retry_entry, engine, &error), &error);
    drain(engine, &error);
    return host_end(error);
}

/* Whether the transaction of a logged event changed both a counter and its follows. */
static bool is_balanced(const Event *event, const SimTarget *target, Pair entry)
{
    if (!event->transaction || target->kind != KIND_COUNTER ||
        target->target.meaning.holds == HOLDS_FRIENDS)
        return false;
    const Event *end = &g_array_index(world.log, Event, world.log->len);
    for (const Event *each = event; each < end && each->transaction == event->transaction; each++)
        if (each->target == target && each->pair.owner == entry.owner)
            return true;
    return false;
}

static void feed(Engine *engine, const Event *event)
{
    Suspect suspect = suspect_new(0, (Pair){}, world.now);
    suspect.origin = event->time;
    suspect.changed = !event->target;
    EACH_TARGET (target) {
        if (relation_of(target) != (event->target ? relation_of(event->target) : event->relation))
            continue;
        Pair entries[] = {event->pair, pair_reversed(event->pair)};
        size_t count = event->pair.member == NO_USER ? target == event->target
                       : !is_counter(target)         ? 2
                       : event->target ? 0
                                       : target_entries_of(&target->target, event->pair, entries);
        for (size_t i = 0; i < MIN(count, G_N_ELEMENTS(entries)); i++) {
            suspect.balanced = is_balanced(event, target, entries[i]);
            suspect.apart = is_counter(target) && event->target && !event->transaction;
            add(engine, suspect, target, entries[i]);
        }
    }
}

static Pair same_pair(const Target *, Pair pair, void *)
{
    return pair;
}

/* `*place` is where a restart reads from. */
static Result watch_session(double until, size_t *place)
{
    host_begin("the watch",
               (Host){.writes = true, .unattended = true, .rolling = true, .endless = true}, 0);
    g_autoptr(GError) error = NULL;
    g_autoptr(Engine) engine = engine_for_host();
    bool ok = engine_start(engine, &error);
    size_t read = *place;
    for (double checkpoint = 0, held_since = INFINITY; ok;) {
        world.rate = world.now < until ? world.rate : 0;
        world.races = world.now < until ? world.races : 0;
        while (read < world.log->len &&
               g_array_index(world.log, Event, read).time <= world.now - LOG_DELAY)
            feed(engine, &g_array_index(world.log, Event, read++));
        engine_set_log_read_at(engine, world.now - LOG_DELAY);
        ok = step(engine, read < world.log->len || world.rate > 1 ? 0.05 : INFINITY, &error);
        if (world.now < checkpoint || !ok)
            continue;
        checkpoint = world.now + 1;
        double oldest = engine_oldest(engine);
        while (*place < read && g_array_index(world.log, Event, *place).time < oldest)
            ++*place;
        EngineStatus status = engine_status(engine);
        if (status.movable && below(30) == 0)
            engine_move(engine, &sim.host, same_pair, NULL);
        Obstacle kind;
        g_autofree char *obstacle = engine_obstacle(engine, &kind);
        held_since = obstacle && kind != OBSTACLE_TURN && world.now > until
                         ? fmin(held_since, world.now)
                         : INFINITY;
        if (world.now - held_since > 30 && world.pending->len == 0)
            ok = fail(&error, ERROR_GUARD, "%s", obstacle);
        if (status.idle && world.now > until && world.pending->len == 0 && read == world.log->len)
            break;
        REQUIRE(world.now - until < LONGEST_RUN, "the watch never comes to rest");
    }
    return host_end(error);
}

Result run_watch(double seconds)
{
    double until = world.now + seconds;
    size_t place = world.log->len;
    for (bool whole = true;;) {
        uint64_t crashes = figures.crashes;
        Result result = watch_session(until, &place);
        /* What a target missed while it was out is a gap, which only a full run covers. */
        result.complete &= whole &= !host_any_failed(&sim.host) && sim.left->len == 0;
        if (crashes == figures.crashes)
            return result;
    }
}

Result run_undo(int64_t run, int64_t *first)
{
    host_begin("an undo", (Host){.writes = true}, run);
    g_autoptr(GError) error = NULL;
    g_autoptr(Undo) undo = undo_open(&sim.host, &connections, run, &error);
    EACH_TARGET (target)
        while (!error && undo_look(undo, 1U << target->target.index, &connections, &error))
            continue;
    while (!error && undo_reverse(undo, UINT64_MAX, &connections, &error))
        continue;
    const char *advice = error ? strstr(error->message, "undo run ") : NULL;
    *first = advice ? g_ascii_strtoll(advice + strlen("undo run "), NULL, 10) : 0;
    return host_end(error);
}
