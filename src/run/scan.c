#include "run/scan.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "run/compare.h"
#include "run/held.h"
#include "run/memory.h"
#include "run/swapped.h"

enum {
    BUCKET_SHIFT = 6, /* passes are cut at multiples of 64 users */
    FLUSH_SUSPECTS = 8192,
    LEAST_PASS_BYTES = 1 << 20,
    FOLLOWING_VIEW = 0,
    FOLLOWERS_VIEW,
    FIRST_OBJECTION,
};

/* A list that each pass builds for its users. */
typedef struct {
    EdgeView edges;
    Fact fact;            /* for those that speak against a friendship */
    const Target *target; /* for those that are compared */
    Expectation expected[FACTS];
    Evidence evidence;
    uint32_t *sizes;
    unsigned shift; /* from a user to its place in `sizes` */
    User users;
} View;

typedef struct {
    Job *job;
    const Load *load;
    const Relation *relation;
    User users;
    GArray *views; /* the follows both ways, the objections, then the targets */
    size_t first_target;
    unsigned
        lanes; /* passes at a time: they wait for nothing, and each costs a walk over the follows */
    GArray *passes;
    _Atomic size_t next_pass;
    bool by_lengths; /* the lengths of its lists are all that is needed of the relation */
    uint64_t self_follows, repeats[2];
    bool roomy; /* there is memory for what only saves time */
} Scan;

typedef struct {
    Scan *scan;
    User first, end;
} Pass;

static View *scan_view(const Scan *scan, size_t index)
{
    return &g_array_index(scan->views, View, index);
}

static void scan_add_view(Scan *scan, EdgeView edges, Fact fact, const Target *target)
{
    if (fact && spool_blocks(edges.edges) == 0)
        return;
    View view = {.edges = edges, .fact = fact, .target = target, .users = scan->users};
    /* Followers are scattered over all blocks, so they are counted once for all passes. */
    bool each = scan->by_lengths ? scan->views->len < FIRST_OBJECTION
                                 : scan->views->len == FOLLOWERS_VIEW && scan->roomy;
    view.shift = each ? 0 : BUCKET_SHIFT;
    for (unsigned facts = 0; target && facts < FACTS; facts++)
        view.expected[facts] = relation_expects(target->meaning, facts);
    g_array_append_val(scan->views, view);
}

/* The target's reading, if it is of this scan. */
static const Reading *scan_reading(const Scan *scan, size_t target)
{
    return target_relation(job_target(scan->job, target)) == scan->relation
               ? scan->load->targets[target]
               : NULL;
}

/* Between two entities, a direction that no target holds tells nothing. */
static bool needs_direction(const Scan *scan, Holds holds)
{
    bool needed = scan->relation->from == scan->relation->to;
    for (size_t i = 0; i < host_targets(&scan->job->host); i++)
        needed |= scan_reading(scan, i) && job_target(scan->job, i)->meaning.holds == holds;
    return needed;
}

static EdgeView view_of(const Spool *edges, Direction direction, const User *owners,
                        const User *members)
{
    return (EdgeView){
        .edges = edges, .direction = direction, .owner_map = owners, .member_map = members};
}

static void scan_add_views(Scan *scan, const Spool *nothing, const User *live,
                           const User *canonical)
{
    const Load *load = scan->load;
    const Spool *follows = load->relations[scan->relation->index]->edges;
    size_t targets = host_targets(&scan->job->host);
    bool of_follow = scan->relation->section->kind == SECTION_FOLLOW;
    scan_add_view(
        scan,
        view_of(needs_direction(scan, HOLDS_FOLLOWING) ? follows : nothing, BY_OWNER, live, live),
        0, NULL);
    scan_add_view(
        scan,
        view_of(needs_direction(scan, HOLDS_FOLLOWERS) ? follows : nothing, BY_MEMBER, live, live),
        0, NULL);
    if (scan->by_lengths && of_follow)
        scan_view(scan, FOLLOWERS_VIEW)->edges.loops = &scan->self_follows;
    for (size_t i = 0; of_follow && !scan->by_lengths && i < load->excludes->len; i++)
        scan_add_view(
            scan,
            view_of(((const Reading *)load->excludes->pdata[i])->edges, BY_EITHER, live, live),
            EXCLUDED, NULL);
    for (size_t i = 0; of_follow && !scan->by_lengths && i < targets; i++)
        if (load->targets[i])
            scan_add_view(scan, view_of(load->targets[i]->vetoes, BY_EITHER, live, live), VETOED,
                          NULL);
    scan->first_target = scan->views->len;
    for (size_t i = 0; i < targets; i++) {
        const Target *target = job_target(scan->job, i);
        const Reading *reading = scan_reading(scan, i);
        if (reading)
            scan_add_view(scan,
                          view_of(reading->edges,
                                  target->shape == SHAPE_UNORDERED ? BY_EITHER : BY_OWNER,
                                  canonical, target->shape == SHAPE_COUNT ? NULL : canonical),
                          0, target);
    }
}

/* The first view of which a pass builds lists. */
static size_t first_listed(const Scan *scan)
{
    return scan->by_lengths ? scan->first_target : 0;
}

static void pass_compare_owner(const Scan *scan, Comparison *comparison, const Adjacency *lists,
                               Evidence *evidence, User owner)
{
    if (scan->by_lengths)
        comparison_begin_counts(comparison, owner, scan_view(scan, FOLLOWING_VIEW)->sizes[owner],
                                scan_view(scan, FOLLOWERS_VIEW)->sizes[owner]);
    else
        comparison_begin(comparison, owner, adjacency_of(&lists[FOLLOWING_VIEW], owner),
                         adjacency_of(&lists[FOLLOWERS_VIEW], owner));
    for (size_t i = FIRST_OBJECTION; i < scan->first_target; i++)
        comparison_mark(comparison, adjacency_of(&lists[i], owner), scan_view(scan, i)->fact);
    for (size_t i = scan->first_target; i < scan->views->len; i++)
        compare_target(comparison, scan_view(scan, i)->target, scan_view(scan, i)->expected,
                       adjacency_of(&lists[i], owner), &evidence[i]);
    for (size_t i = FIRST_OBJECTION; i < scan->first_target; i++)
        comparison_unmark(comparison, adjacency_of(&lists[i], owner));
    comparison_end(comparison);
}

typedef struct {
    Engine *engine;
    GError *error;
} Outlet;

static void outlet_take(GArray *suspects, void *data)
{
    Outlet *outlet = data;
    if (!outlet->error)
        engine_add(outlet->engine, (Suspect *)(void *)suspects->data, suspects->len,
                   &outlet->error);
    g_array_set_size(suspects, 0);
}

typedef struct {
    Target *target;
    User owner;
    Connections *connections;
} Review;

static bool review_owner(Job *job, void *data, GError **error)
{
    const Review *review = data;
    Target *target = review->target;
    g_autoptr(GArray) missing = pairs_new();
    g_autoptr(GArray) extra = pairs_new();
    if (!target->kind->review(target, review->connections, review->owner, missing, extra, error))
        return false;
    for (size_t i = 0; i < missing->len + extra->len; i++) {
        bool adds = i < missing->len;
        Suspect suspect = suspect_new(target->index,
                                      adds ? g_array_index(missing, Pair, i)
                                           : g_array_index(extra, Pair, i - missing->len),
                                      clock_monotonic());
        suspect.state = SUSPECT_DIFFERS;
        suspect.have = !adds;
        suspect.want = adds;
        /* All that it should have is missing only if it has no key, or nothing right in it. */
        suspect.absent = suspect.may_create = missing->len == target->limit && extra->len == 0;
        if (!engine_add(job->engine, &suspect, 1, error))
            return false;
    }
    return true;
}

static bool review_owners(Job *job, const GArray *reviews, Connections *connections, GError **error)
{
    for (size_t i = 0; i < reviews->len; i++) {
        Pair each = g_array_index(reviews, Pair, i);
        Target *target = job_target(job, each.member);
        if (!job->host.tallies[target->index].failed &&
            (!job->context.wait(job, 0, 0, error) ||
             !job_ask_target(job, target, connections, review_owner,
                             &(Review){target, each.owner, connections}, error)))
            return false;
    }
    return true;
}

static bool pass_compare(const Pass *pass, const Adjacency *lists, Connections *connections,
                         GError **error)
{
    Scan *scan = pass->scan;
    Job *job = scan->job;
    g_autofree Evidence *evidence = g_new0(Evidence, scan->views->len);
    g_auto(Comparison) comparison;
    comparison_init(&comparison, job->host.schema->ids, scan->users, scan->load->finished);
    Outlet outlet = {job->engine, NULL};
    comparison.full = outlet_take;
    comparison.data = &outlet;
    for (User owner = pass->first; owner < pass->end; owner++) {
        pass_compare_owner(scan, &comparison, lists, evidence, owner);
        if (comparison.suspects->len >= FLUSH_SUSPECTS || owner + 1 == pass->end)
            outlet_take(comparison.suspects, &outlet);
        if (outlet.error)
            return fail_with(error, &outlet.error);
    }
    if (!review_owners(job, comparison.reviews, connections, error))
        return false;
    WITH_LOCK(&job->mutex);
    scan->self_follows += comparison.self_follows;
    scan->repeats[0] += comparison.repeats[0];
    scan->repeats[1] += comparison.repeats[1];
    for (size_t i = scan->first_target; i < scan->views->len; i++)
        evidence_add(&scan_view(scan, i)->evidence, &evidence[i]);
    return true;
}

static bool pass_perform(const Pass *pass, Connections *connections, GError **error)
{
    const Scan *scan = pass->scan;
    g_autofree Adjacency *lists = g_new0(Adjacency, scan->views->len);
    bool ok = control_wait(scan->job->control, 0, error);
    for (size_t i = first_listed(scan); ok && i < scan->views->len; i++)
        ok = adjacency_build(&lists[i], &scan_view(scan, i)->edges, pass->first, pass->end, error);
    ok = ok && pass_compare(pass, lists, connections, error);
    for (size_t i = 0; i < scan->views->len; i++)
        adjacency_clear(&lists[i]);
    control_advance(scan->job->control, pass->end - pass->first);
    return ok;
}

static bool lane_task(void *data, unsigned worker, GError **error)
{
    Scan *scan = data;
    for (size_t next; (next = scan->next_pass++) < scan->passes->len;)
        if (!pass_perform(&g_array_index(scan->passes, Pass, next),
                          &scan->job->context.workers[worker], error))
            return false;
    return true;
}

static bool measure_task(void *data, unsigned worker, GError **error)
{
    (void)worker;
    View *view = data;
    view->sizes = g_new0(uint32_t, (view->users >> view->shift) + (1 << BUCKET_SHIFT));
    view->edges.lengths = view->shift == 0 ? view->sizes : NULL;
    return adjacency_measure(&view->edges, view->users, view->shift, view->sizes, error);
}

static uint64_t bucket_bytes(const Scan *scan, size_t bucket)
{
    uint64_t words = 0;
    for (size_t i = first_listed(scan); i < scan->views->len; i++) {
        const View *view = scan_view(scan, i);
        unsigned finer = BUCKET_SHIFT - view->shift;
        for (size_t place = bucket << finer; place < (bucket + 1) << finer; place++)
            words += view->sizes[place] + (1U << view->shift);
    }
    return words * sizeof(User);
}

/* Passes of equal weight, each within `most` bytes, and as many for each lane. */
static bool scan_in_passes(Scan *scan, uint64_t most, GError **error)
{
    Pool *pool = scan->job->context.pool;
    for (size_t i = 0; i < scan->views->len; i++)
        pool_submit(pool, measure_task, scan_view(scan, i), NULL);
    if (!pool_wait(pool, error))
        return false;
    size_t buckets = ((size_t)scan->users + (1 << BUCKET_SHIFT) - 1) >> BUCKET_SHIFT;
    uint64_t total = 0;
    for (size_t bucket = 0; bucket < buckets; bucket++)
        total += bucket_bytes(scan, bucket);
    uint64_t passes = (total / most / scan->lanes + 1) * scan->lanes;
    uint64_t each = MAX(total / passes + 1, LEAST_PASS_BYTES), bytes = 0;
    for (size_t bucket = 0, first = 0; bucket < buckets; bucket++) {
        bytes += bucket_bytes(scan, bucket);
        if (bytes < each && bucket + 1 < buckets)
            continue;
        Pass pass = {scan, (User)(first << BUCKET_SHIFT),
                     (User)MIN((bucket + 1) << BUCKET_SHIFT, scan->users)};
        g_array_append_val(scan->passes, pass);
        first = bucket + 1;
        bytes = 0;
    }
    for (unsigned lane = 0; lane < scan->lanes; lane++)
        pool_submit(pool, lane_task, scan, NULL);
    return pool_wait(pool, error);
}

static bool evidence_weigh(Job *job, const Target *target, const Evidence *evidence, GError **error)
{
    const Section *section = target->section;
    job->host.tallies[target->index].checked = evidence->checked;
    job->host.tallies[target->index].strangers += evidence->strangers;
    if (evidence->strangers)
        notes_add(job->host.schema->notes, section->name, NULL,
                  "ignored %s keys whose owner is not a known id",
                  text_count(evidence->strangers).text);
    if (target->shape == SHAPE_COUNT && target->source && target->mode != MODE_MIRROR &&
        evidence->absent_owners)
        notes_add(job->host.schema->notes, section->name, NULL,
                  "%s %s with a count have no row in `%s`%s; none is added",
                  text_count(evidence->absent_owners).text,
                  target_relation(target)->section->kind == SECTION_FOLLOW ? "users" : "ids",
                  target->source->table->name, section->where ? " that `where` selects" : "");
    if (!swapped_check(&job->lead, target, evidence, error))
        return false;
    /* Whoever sets both `ttl` and --force means the keys to be there and to expire. */
    bool insisted = section->ttl > 0 && job->request->force;
    if (target->expires && target->mode == MODE_MIRROR && !insisted &&
        evidence->absent_owners >= 10 && evidence->absent_owners * 5 >= evidence->owners * 2)
        return fail(error, ERROR_MISFIT,
                    "%s: its keys expire and %s of %s are absent, so it is not a mirror; set "
                    "`mode = lazy`",
                    section->title, text_count(evidence->absent_owners).text,
                    text_count(evidence->owners).text);
    return true;
}

static bool weigh_repeats(const Scan *scan, GError **error)
{
    Job *job = scan->job;
    const Section *section = scan->relation->section;
    uint64_t repeats = MAX(scan->repeats[0], scan->repeats[1]);
    if (scan->relation == job->host.schema->follow) {
        job->self_follows = scan->self_follows;
        job->duplicate_follows = repeats;
    }
    for (size_t i = scan->first_target; repeats && i < scan->views->len; i++)
        if (scan_view(scan, i)->target->meaning.unsure)
            return fail(error, ERROR_MISFIT,
                        "%s: %s rows of %s repeat a pair; add `count = rows` if each row counts, "
                        "as comments do, or `count = pairs` if a pair counts once",
                        scan_view(scan, i)->target->section->title, text_count(repeats).text,
                        section->title);
    if (repeats)
        notes_add(job->host.schema->notes, NULL, NULL,
                  "%s %s rows are repeated pairs; each pair counts once", text_count(repeats).text,
                  section_name(section));
    return true;
}

static bool scan_relation(Job *job, Load *load, const Relation *relation, const User *live,
                          const User *canonical, GError **error)
{
    Ids *ids = job->host.schema->ids;
    g_autoptr(GArray) views = g_array_new(FALSE, FALSE, sizeof(View));
    g_autoptr(GArray) passes = g_array_new(FALSE, FALSE, sizeof(Pass));
    g_autoptr(Spool) nothing = spool_new(NULL);
    unsigned lanes = MIN(pool_size(job->context.pool), g_get_num_processors());
    uint64_t follows = job->host.truth_sizes[relation->index][PART_ROWS];
    bool counted = relation_feeds_only_counters(job->host.schema, relation);
    Scan scan = {.job = job,
                 .load = load,
                 .relation = relation,
                 .users = load->users,
                 .views = views,
                 .lanes = lanes,
                 .passes = passes,
                 .by_lengths =
                     counted && (relation->by_rows || (pair_table_is_unique(relation->rows) &&
                                                       relation->rows->compares_alike)),
                 .roomy = ids_memory(ids) < MIN(job->memory / 2, follows * 2)};
    scan_add_views(&scan, nothing, live, canonical);

    /* More passes cost little time, so even with room to spare they keep to a few bytes a follow;
     * or, for counters, a few bytes an id. */
    uint64_t room;
    size_t arrays = (size_t)(scan.by_lengths ? 2 : scan.roomy) + (live != canonical) + !!canonical;
    uint64_t fixed = (uint64_t)scan.users * (lanes + sizeof(User) * arrays);
    uint64_t wanted = (counted ? (uint64_t)scan.users * 16 : follows * 3) + (4 << 20);
    if (!memory_check_ids(ids, fixed + (uint64_t)lanes * LEAST_PASS_BYTES, job->memory, error) ||
        !load_make_room(load, job, fixed + wanted / 2, &room, error))
        return false;
    bool ok = scan_in_passes(&scan, MIN(wanted, (room - fixed) * 7 / 8) / lanes, error) &&
              weigh_repeats(&scan, error);
    for (size_t i = 0; i < views->len; i++) {
        View *view = scan_view(&scan, i);
        g_free(view->sizes);
        ok = ok && (!view->target || evidence_weigh(job, view->target, &view->evidence, error));
    }
    return ok;
}

bool scan_perform(Job *job, Load *load, GError **error)
{
    const Schema *schema = job->host.schema;
    bool listed = false;
    for (size_t i = 0; i < G_N_ELEMENTS(load->entities); i++)
        listed |= load->entities[i] != NULL;
    control_begin_phase(job->control, PHASE_SCAN, (uint64_t)load->users * schema->relations->len);
    g_autofree User *canonical = ids_canonical_map(schema->ids, 0);
    g_autofree User *live = listed ? ids_canonical_map(schema->ids, SEEN_IN_USERS) : NULL;
    for (size_t i = 0; i < schema->relations->len; i++)
        if (load->relations[i] && !scan_relation(job, load, schema_relation_at(schema, i),
                                                 live ? live : canonical, canonical, error))
            return false;
    return held_hand_over(job, load, canonical, error);
}
