/* Runs the real engine against an application in memory, from seeds.
 * usage: sim [--trace] [FIRST-SEED [COUNT]]
 * With no seed, SIM_SEEDS in the environment may give the count. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "runs.h"
#include "store/state/state_private.h"

/* It has one thread, and the sanitizers slow it down. */
#ifdef __SANITIZE_THREAD__
enum { SEEDS_BY_DEFAULT = 50 };
#elifdef __SANITIZE_ADDRESS__
enum { SEEDS_BY_DEFAULT = 300 };
#else
enum { SEEDS_BY_DEFAULT = 2000 };
#endif

static const struct {
    Lag lags;
    double lag;
} APPLICATIONS[] = {{LAG_NONE, 0},   {LAG_NONE, 0},    {LAG_QUEUE, 0.05}, {LAG_QUEUE, 0.05},
                    {LAG_QUEUE, 2},  {LAG_QUEUE, 2},   {LAG_FLUSH, 3},    {LAG_QUEUE, 9},
                    {LAG_FLUSH, 12}, {LAG_FLUSH, 300}, {LAG_OUTAGE, 240}, {LAG_PARTITION, 240},
                    {LAG_SOME, 3}};

static const struct {
    const char *name;
    CacheMode mode;
    bool remote;
} TRAITS[KINDS] = {
    [KIND_TABLE] = {"table", MODE_MIRROR, false},
    [KIND_PAIR_TABLE] = {"pair_table", MODE_MIRROR, false},
    [KIND_FEED] = {"feed", MODE_PARTIAL, false},
    [KIND_FLAG] = {"flag", MODE_MIRROR, false},
    [KIND_MIRROR] = {"mirror", MODE_MIRROR, true},
    [KIND_LAZY] = {"lazy", MODE_LAZY, true},
    [KIND_PARTIAL] = {"partial", MODE_PARTIAL, true},
    [KIND_PAIR_KEYS] = {"pair_keys", MODE_MIRROR, true},
    [KIND_PARTIAL_KEYS] = {"partial_keys", MODE_PARTIAL, true},
    [KIND_COUNTER] = {"counter", MODE_MIRROR, false},
    [KIND_COUNTER_ROWS] = {"counter_rows", MODE_MIRROR, false},
    [KIND_LAZY_COUNTER_ROWS] = {"lazy_counter_rows", MODE_LAZY, false},
    [KIND_REDIS_COUNTER] = {"redis_counter", MODE_MIRROR, true},
    [KIND_LAZY_REDIS_COUNTER] = {"lazy_redis_counter", MODE_LAZY, true},
};

static void fill_target(SimTarget *target)
{
    EACH_ENTRY (target, pair) {
        int64_t value = world_wanted(target, pair) * (target->kind == KIND_FEED ? below(4) : 1);
        if (value || target->kind <= KIND_COUNTER)
            world_set(target, pair, value,
                      target->target.limit ? world_score(target, pair) : ++world.last_id);
    }
}

static void make_target(SimTarget *target, unsigned index, bool two_relations)
{
    static char names[MOST_TARGETS][64], patterns[MOST_TARGETS][16], *pages[MOST_TARGETS][2];
    Kind kind = target->kind = below(6) ? below(KINDS) : KIND_COUNTER;
    bool of_friends = kind == KIND_PAIR_TABLE || kind == KIND_FLAG;
    unsigned relation = two_relations && !of_friends && below(2);
    Holds holds = of_friends  ? HOLDS_FRIENDS
                  : !relation ? below(3)
                  : below(2)  ? HOLDS_FOLLOWERS
                              : HOLDS_FOLLOWING;
    bool keyed = kind >= KIND_MIRROR && kind <= KIND_PARTIAL;
    unsigned limit = keyed && below(3) == 0 ? 2 + below(world.users / 2) : 0;
    g_snprintf(names[index], sizeof names[index], "%s%s_of_%s%s_%u", TRAITS[kind].name,
               limit ? "_newest" : "", relation ? "other_" : "", HOLDS_NAMES[holds], index);
    g_snprintf(patterns[index], sizeof patterns[index], "%u:{id}", index);
    pages[index][0] = below(3) ? NULL : patterns[index];
    target->section = (Section){.kind = SECTION_FLAG,
                                .name = names[index],
                                .title = names[index],
                                .invalidate = pages[index][0]};
    target->target = (Target){.kind = &SIM_TARGET,
                              .section = &target->section,
                              .name = names[index],
                              .schema = &setup.schema,
                              .index = index,
                              .meaning = {.relation = &world.relations[relation].relation,
                                          .holds = holds,
                                          .annotates = kind == KIND_FLAG},
                              .shape = is_counter(target)        ? SHAPE_COUNT
                                       : kind == KIND_PAIR_TABLE ? SHAPE_UNORDERED
                                                                 : SHAPE_PAIRS,
                              .mode = TRAITS[kind].mode,
                              .limit = limit,
                              .invalidates = pages[index],
                              .keyed = keyed,
                              .remote = TRAITS[kind].remote,
                              .accumulates = is_counter(target),
                              .scans = !TRAITS[kind].remote && below(12) == 0};
    target->target.slow = target->target.scans || is_counter(target) || limit;
    g_ptr_array_add(setup.schema.targets, target);
    fill_target(target);
}

/* Both are between users, so that a pair of one can be mistaken for a pair of the other. */
static void make_relation(SimRelation *relation)
{
    Entity *users = setup.schema.entities->pdata[0];
    static PairTable rows;
    rows.section = setup.schema.config->follow;
    relation->relation = (Relation){.index = (unsigned)(relation - world.relations),
                                    .section = rows.section,
                                    .rows = &rows,
                                    .from = users,
                                    .to = users};
    for (User a = 0; a < world.users; a++)
        for (User b = 0; b < world.users; b++)
            relation->follows[a][b] = a != b && below(2) ? ++world.last_id : 0;
}

static void make_world(uint32_t seed, bool verbose)
{
    GArray *pending = g_array_set_size(world.pending, 0), *log = world.log;
    memset(&world, 0, sizeof world);
    world.seed = seed;
    world.chance = seed * UINT64_C(0x632be59bd9b4e019);
    world.verbose = verbose;
    world.pending = pending;
    world.log = log;
    world.now = 1000 + chance() * 300;
    world.next_landing = INFINITY;
    world.crash_in = -1;
    world.users = below(4) ? 6 + below(10) : MOST_USERS;
    EACH_RELATION (relation)
        make_relation(relation);
    bool two_relations = below(3) == 0;
    world.relations[1].share = two_relations ? (double[]){0, 0.02, 0.5, 0.98, 1}[below(5)] : 0;
    world.relations[0].share = 1 - world.relations[1].share;
    g_ptr_array_set_size(setup.schema.targets, 0);
    world.target_count = 1 + below(world.users == MOST_USERS ? 3 : MOST_TARGETS);
    for (unsigned i = 0; i < world.target_count; i++)
        make_target(&world.targets[i], i, two_relations);
    g_array_set_size(world.log, 0);
    g_array_set_size(sim.left, 0);
    memset(sim.log_asked, 0, sizeof sim.log_asked);
    sim.strict = true;
    setup.memory = below(4) ? 1 << 30 : 1 << 16;
    Config *config = setup.schema.config;
    config->settle = (double[]){CONFIG_AUTO, CONFIG_AUTO, 5, 0.5}[below(4)];
    config->slice = below(3) ? 5000 : 2;
    config->max_delete = config->max_insert = (Limit){1000, true};
    static const char *const tables[] = {"run",     "batch", "outcome", "later_look",
                                         "profile", "spent", "stale",   "sqlite_sequence"};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        g_autofree char *sql = g_strconcat("DELETE FROM ", tables[i], NULL);
        REQUIRE(state_run(setup.state, NULL, NULL, NULL, sql, ""), "cannot empty the state");
    }
}

/* With `auto`, a long lag is safe only where later follows keep showing it. */
static bool keeps_to_assumptions(void)
{
    double settle = setup.schema.config->settle;
    if (settle != CONFIG_AUTO)
        return world.lag < settle && world.lead < settle;
    bool shown = world.lags != LAG_PARTITION && world.evictions == 0;
    EACH_TARGET (target)
        shown &= world.rate * relation_of(target)->share >= 19 && !target->target.scans &&
                 target->target.mode == MODE_MIRROR;
    return world.lag < 60 || shown;
}

static void start_application(void)
{
    size_t kind = below(G_N_ELEMENTS(APPLICATIONS));
    world.lags = APPLICATIONS[kind].lags;
    world.lag = APPLICATIONS[kind].lag;
    world.outage = world.now + chance() * 20;
    world.rate = world.users == MOST_USERS && below(4) ? 20 : below(2) ? 1 : 0.05;
    world.next_change = world.now;
    world.loss = (double[]){0, 0.01, 0.05}[below(3)];
    world.hot = below(3) ? NO_USER : 0;
    world.races = below(3) ? 0 : 0.3;
    world.lead = (double[]){0, 0, 0, 0.02, 0.2, 2}[below(6)];
    sim_trace("settle %g; lag %g of kind %u; lead %g; %g changes a second; %g lost",
              setup.schema.config->settle, world.lag, world.lags, world.lead, world.rate,
              world.loss);
}

static void start_faults(void)
{
    world.locks = below(3) ? 0 : 0.1;
    world.lost_replies = below(4) ? 0 : 0.1;
    world.evictions = below(5) ? 0 : 0.05;
    world.crash_in = below(5) ? -1 : (int64_t)exp2(chance() * 9);
    world.cache_down_from = world.now + chance() * 40;
    world.cache_down_until = below(8) ? 0 : world.cache_down_from + chance() * 30;
}

static void end_faults(void)
{
    world.locks = world.lost_replies = world.evictions = world.cache_down_until = 0;
    world.crash_in = -1;
}

static void damage(void)
{
    EACH_TARGET (target) {
        for (uint32_t count = below(6); count > 0; count--) {
            Pair pair =
                target_entry_key(&target->target, (Pair){below(world.users), below(world.users)});
            if (pair.owner == pair.member)
                continue;
            pair.member = is_counter(target) ? NO_USER : pair.member;
            int64_t value = cell_at(target, pair)->value;
            value = is_counter(target) ? value + (int64_t[]){-500, -1, 1, 3, 500}[below(5)]
                                       : !value * (target->kind == KIND_FEED ? 1 + below(3) : 1);
            world_set(target, pair, value, ++world.last_id);
        }
        if ((target->target.remote || target->kind > KIND_COUNTER) && below(3) == 0)
            world_evict(target, below(world.users));
    }
}

static int64_t owner_size(const SimTarget *target, User owner)
{
    int64_t size = 0;
    for (User member = 0; member < world.users; member++)
        size += target->cells[owner][member].value;
    return size;
}

static void require_right(const char *when, bool only_written)
{
    EACH_TARGET (target)
        EACH_ENTRY (target, pair)
            REQUIRE((only_written && !cell_at(target, pair)->looked_at_later) ||
                        world_drift(target, pair) == 0,
                    "%s: %u -> %u is wrong %s", target->target.name, pair.owner, pair.member, when);
}

/* Once it is quiet, the later look puts right whatever was written too early, and a run the rest.
 */
static void finish_quietly(void)
{
    end_faults();
    world_rest();
    world_advance(900);
    sim.strict = true;
    if (run_retry().complete)
        require_right("after the later look", true);
    REQUIRE(run_full(BY_FORCE).complete, "a repair of a quiet application is not complete");
    require_right("after a quiet repair", false);
    require_fresh_pages(0, "once it is quiet");
}

static void limit_removals(void)
{
    if (below(3) == 0)
        setup.schema.config->max_delete = (Limit){below(12), false};
}

static void play_runs(void)
{
    limit_removals();
    damage();
    start_application();
    start_faults();
    sim.strict = keeps_to_assumptions();
    for (uint32_t runs = 1 + below(2); runs > 0; runs--) {
        world_advance(chance() * 30);
        run_full((Start[]){BY_PERSON, BY_SCHEDULE, BY_SCHEDULE, AS_CHECK}[below(4)]);
    }
    finish_quietly();
}

/* After a quiet time everybody follows one user, and a run begins with the first of them. */
static void play_rush(void)
{
    start_application();
    world.rate = below(2) ? 1 : 4;
    world.hot = 0;
    world.rush = true;
    world.races = 0;
    world.lead = below(3) ? 2 : 0.2;
    sim.strict = keeps_to_assumptions();
    world_advance(below(2) ? 0.01 : 3);
    run_full(BY_PERSON);
    finish_quietly();
}

/* The log does not show who should move up in a set that an unfollow has left short. */
static void require_right_after_watch(void)
{
    EACH_TARGET (target)
        EACH_ENTRY (target, pair)
            REQUIRE(target->target.limit ? owner_size(target, pair.owner) <= target->target.limit &&
                                               cell_at(target, pair)->value <=
                                                   world_truth(target, pair, &(uint32_t){}, NULL)
                                         : world_drift(target, pair) == 0,
                    "%s: %u -> %u is wrong after the watch", target->target.name, pair.owner,
                    pair.member);
}

static void play_watch(void)
{
    REQUIRE(run_full(BY_PERSON).found == 0, "drift in right data");
    limit_removals();
    start_application();
    start_faults();
    world.loss = fmax(world.loss, 0.01);
    sim.strict = keeps_to_assumptions();
    uint64_t crashes = figures.crashes;
    bool evicts = world.evictions > 0;
    Result result = run_watch(world.rate < 1 ? 200 : world.rate < 20 ? 40 : 15);
    REQUIRE(!result.refused || !sim.strict || !setup.schema.config->max_delete.percent,
            "the watch is held for no reason");
    /* No log shows a write that lands late in a cache, and a partial one hides that it is owed. */
    bool blind = evicts || !sim.strict;
    EACH_TARGET (target)
        blind |= target->target.remote &&
                 (target->target.mode == MODE_PARTIAL || figures.crashes > crashes);
    if (result.complete && !blind)
        require_right_after_watch();
    finish_quietly();
}

static World before;

static void require_as_before(const char *when)
{
    EACH_TARGET (target) {
        EACH_ENTRY (target, pair) {
            const Cell *now = cell_at(target, pair),
                       *then = cell_at(&before.targets[target->target.index], pair);
            /* A key that the application has emptied cannot be told from one that has expired. */
            bool uncached =
                target->target.keyed && !target->present[pair.owner] &&
                (target->kind == KIND_LAZY || relation_of(target)->last_change > before.now);
            bool as_present =
                !is_counter(target) || target->present[pair.owner] ==
                                           before.targets[target->target.index].present[pair.owner];
            REQUIRE(now->changed > before.now || uncached ||
                        (as_present && now->value == then->value && now->remark == then->remark),
                    "%s: %u -> %u is not as before %s", target->target.name, pair.owner,
                    pair.member, when);
        }
    }
}

/* A pair that the application has changed keeps what it made of it. */
static void play_undo(void)
{
    damage();
    world_advance(1);
    before = world;
    start_faults();
    world.evictions = 0;
    int64_t run = run_full(BY_FORCE).run, first;
    end_faults();
    bool changed[RELATIONS][MOST_USERS][MOST_USERS] = {};
    for (uint32_t count = below(2) * below(20); count > 0; count--) {
        Pair pair = {below(world.users), below(world.users)};
        unsigned relation = chance() >= world.relations[0].share;
        for (uint32_t flips = 1 + below(2); pair.owner != pair.member && flips > 0; flips--)
            world_flip(&world.relations[relation], pair);
        changed[relation][pair.owner][pair.member] = changed[relation][pair.member][pair.owner] =
            true;
    }
    static bool kept[MOST_TARGETS][MOST_USERS][MOST_USERS + 1];
    EACH_TARGET (target) {
        EACH_ENTRY (target, pair) {
            uint32_t version;
            world_truth(target, pair, &version, NULL);
            kept[target->target.index][pair.owner][MIN(pair.member, ALONE)] =
                version != cell_at(target, pair)->version_written && world_drift(target, pair) == 0;
        }
    }
    world.crash_in = below(3) ? -1 : (int64_t)below(30);
    world.lost_replies = below(3) ? 0 : 0.1;
    run_undo(run, &first);
    end_faults();
    run_undo(run, &first);
    EACH_TARGET (target) {
        EACH_ENTRY (target, pair) {
            Cell *cell = cell_at(target, pair);
            REQUIRE(!kept[target->target.index][pair.owner][MIN(pair.member, ALONE)] ||
                        world_drift(target, pair) == 0,
                    "%s: undo has spoiled %u -> %u", target->target.name, pair.owner, pair.member);
            /* It is decided with the rest of its pair. */
            if (pair.member != NO_USER &&
                changed[relation_of(target)->relation.index][pair.owner][pair.member])
                cell->changed = world.now;
        }
    }
    require_as_before("after the undo");
    require_fresh_pages(0, "after the undo");
}

/* Some follows are missing for a night, and come back. */
static void play_restore(void)
{
    REQUIRE(run_full(BY_PERSON).found == 0, "drift in right data");
    before = world;
    uint32_t share = 1 + below(6);
    SimRelation *harmed = relation_of(&world.targets[0]);
    for (User a = 0; a < world.users; a++)
        for (User b = 0; b < world.users; b++)
            harmed->follows[a][b] = below(share) ? harmed->follows[a][b] : 0;
    uint64_t most = 0;
    EACH_TARGET (target) {
        uint64_t extra = 0;
        EACH_ENTRY (target, pair)
            extra += world_drift(target, pair) > 0;
        most = MAX(most, extra);
    }
    if (most > 100 || (share == 1 && most > 0)) {
        REQUIRE(run_full(BY_SCHEDULE).refused && run_full(BY_PERSON).refused,
                "the guard let it pass");
        require_as_before("after a refusal");
    }
    int64_t runs[2] = {run_full(BY_FORCE).run};
    *harmed = before.relations[harmed->relation.index];
    runs[1] = run_full(BY_FORCE).run;
    /* In any order, doing what a refusal says. */
    for (uint32_t i = 0, turn = below(2); i < 2; i++) {
        int64_t run = runs[i ^ turn], first;
        if (!run_undo(run, &first).refused)
            continue;
        REQUIRE(first > run && !run_undo(first, &first).refused && !run_undo(run, &first).refused,
                "the refusal's advice does not help");
    }
    require_as_before("after both were undone");
}

/* One target wants too many additions; the others are repaired all the same. */
static void play_hold(void)
{
    setup.schema.config->max_insert = (Limit){5, false};
    damage();
    SimTarget *flushed = &world.targets[0];
    for (User owner = 0; flushed->kind == KIND_MIRROR && owner < world.users; owner++)
        world_evict(flushed, owner);
    uint64_t missing[MOST_TARGETS] = {};
    EACH_TARGET (target)
        EACH_ENTRY (target, pair)
            missing[target->target.index] += world_drift(target, pair) < 0;
    before = world;
    run_full(BY_SCHEDULE);
    EACH_TARGET (target)
        EACH_ENTRY (target, pair)
            REQUIRE(missing[target->target.index] > 5 ? cell_at(target, pair)->written == 0
                                                      : world_drift(target, pair) == 0,
                    "%s: the hold fell on the wrong target", target->target.name);
}

/* A crashed process commits nothing more. */
static int refuse_after_crash(void *)
{
    return world.crashed;
}

int main(int argc, char **argv)
{
    bool verbose = argc > 1 && g_str_equal(argv[1], "--trace");
    char **numbers = argv + 1 + verbose;
    uint32_t first = numbers[0] ? (uint32_t)g_ascii_strtoull(numbers[0], NULL, 10) : 1;
    const char *seeds = !numbers[0] ? g_getenv("SIM_SEEDS") : numbers[1] ? numbers[1] : "1";
    uint32_t count = seeds ? (uint32_t)g_ascii_strtoull(seeds, NULL, 10) : SEEDS_BY_DEFAULT;
    static const char text[] = "[mysql]\ndatabase = app\n[follow]\n";
    setup.schema = (Schema){.config = config_parse(text, sizeof text - 1, "sim", NULL),
                            .ids = ids_new(ID_INTEGER, false),
                            .entities = g_ptr_array_new(),
                            .relations = g_ptr_array_new(),
                            .targets = g_ptr_array_new()};
    static Entity users = {.name = "users"};
    users.ids = setup.schema.ids;
    g_ptr_array_add(setup.schema.entities, &users);
    EACH_RELATION (relation)
        g_ptr_array_add(setup.schema.relations, &relation->relation);
    setup.schema.follow = &world.relations[0].relation;
    setup.state = state_open(NULL, NULL);
    REQUIRE(setup.schema.config && setup.state, "cannot start");
    g_clear_pointer(&setup.schema.config->mysql.database, g_free);
    sqlite3_commit_hook(setup.state->db, refuse_after_crash, NULL);
    for (User user = 0; user < MOST_USERS; user++)
        ids_number_one(setup.schema.ids, id_of_signed(user), SEEN_IN_USERS);
    world.pending = g_array_new(FALSE, FALSE, sizeof(Event));
    world.log = g_array_new(FALSE, FALSE, sizeof(Event));
    sim.left = g_array_new(FALSE, FALSE, sizeof(Event));
    static void (*const plays[])(void) = {play_runs,    play_runs,  play_runs, play_runs,
                                          play_watch,   play_watch, play_undo, play_undo,
                                          play_restore, play_hold,  play_rush};
    for (uint32_t seed = first; seed - first < count; seed++) {
        make_world(seed, verbose);
        plays[below(G_N_ELEMENTS(plays))]();
    }
    printf("[       OK ] %u seeds from %u: %" PRIu64 " writes, %" PRIu64 " taken back, %" PRIu64
           " undone, %" PRIu64 " pages deleted, %" PRIu64 " busy counters, %" PRIu64
           " crashes, %" PRIu64 " refusals; outside the "
           "assumptions, %" PRIu64 " writes came too early and %" PRIu64
           " were misled by unseen follows\n",
           count, first, figures.writes, figures.takings_back, figures.undone, figures.pages,
           figures.busy, figures.crashes, figures.refusals, figures.early_writes, figures.fooled);
    return 0;
}
