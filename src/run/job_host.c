/* The real world, as the engine sees it. */
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "engine/change.h"
#include "run/job.h"
#include "store/state/retries.h"
#include "truth/counts.h"
#include "truth/lookup.h"
#include "truth/overview.h"

enum { MOST_RETRIES_A_RUN = 20000, FOLLOWS_AT_A_TIME = 40 };

static double real_now(Host *)
{
    return clock_monotonic();
}

static int64_t real_wall(Host *)
{
    return clock_wall();
}

static double real_chance(Host *)
{
    return g_random_double();
}

static bool real_connect(Connections *connections, GError **error)
{
    return connections_db(connections, error) != NULL;
}

static bool begin(Host *host, Connections *connections, size_t writes, GError **error)
{
    return throttle_wait(((Job *)host)->throttle, connections, writes, error) &&
           real_connect(connections, error);
}

static bool begin_turn(Host *host, Connections *, GError **)
{
    lease_begin_turn(((Job *)host)->lease, host);
    return true;
}

static bool end_turn(Host *host, GError **)
{
    lease_end_turn(((Job *)host)->lease);
    return true;
}

static bool verify_turn(Host *host, Connections *connections, GError **error)
{
    return lease_verify(((Job *)host)->lease, connections->db, error);
}

static bool later_follows(Host *host, Connections *connections, const Relation *relation,
                          GArray *follows, GError **error)
{
    return truth_newest_follows(connections, relation,
                                &((Job *)host)->newest_follows[relation->index], FOLLOWS_AT_A_TIME,
                                follows, error) &&
           truth_drop_repeats(connections, relation, follows, error);
}

static bool returned_follows(Connections *connections, const Relation *relation,
                             const GArray *follows, GArray *returned, GError **error)
{
    g_autoptr(GArray) reversed = pairs_new();
    for (size_t i = 0; i < follows->len; i++)
        pairs_add(reversed, pair_reversed(g_array_index(follows, Pair, i)));
    return lookup_visit(relation->rows, connections, LOOKUP_PAIRS, reversed, pairs_collect,
                        returned, error);
}

static bool owner_pairs(Connections *connections, Target *target, User owner, GArray *pairs,
                        GError **error)
{
    if (target->limit)
        return target->kind->review(target, connections, owner, pairs, pairs, error);
    g_autoptr(GArray) users = pairs_new();
    pairs_add(users, (Pair){owner, NO_USER});
    if (!truth_list_follows(connections, target->meaning, users, pairs, error))
        return false;
    guint kept = 0;
    for (guint i = 0; i < pairs->len; i++)
        if (g_array_index(pairs, Pair, i).owner == owner)
            g_array_index(pairs, Pair, kept++) = g_array_index(pairs, Pair, i);
    pairs_sort_unique(g_array_set_size(pairs, kept));
    return true;
}

/* One key a command, as a cluster needs. */
static bool delete_keys(Connections *connections, unsigned db, Bytes keys, GError **error)
{
    Redis *redis = connections_redis(connections, CONFIG_MAX_TARGETS, db);
    g_autoptr(GError) cause = NULL;
    /* A connection that has lain idle may have been closed, and deleting twice does no harm. */
    for (int tries = 0; tries == 0 || (tries == 1 && error_is(cause, ERROR_CONNECTION)); tries++) {
        g_clear_error(&cause);
        for (Bytes rest = keys; rest.length > 0;)
            redis_queue(redis, (Bytes[]){bytes_of("UNLINK"), unpack_bytes(&rest)}, 2, 1,
                        (RedisReply){REPLY_SIZE, 0});
        redis_flush(redis, REDIS_MASTER, NULL, NULL, &cause);
    }
    return !cause || fail_with(error, &cause);
}

static void list_difference(Host *host, const Entry *entry)
{
    Job *job = (Job *)host;
    audit_note_drift(job->audit, entry);
    FILE *out = job->request->list;
    if (!out)
        return;
    Ids *ids = host->schema->ids;
    const char *name = entry->target->name, *kind = entry->want < entry->have ? "extra" : "missing";
    bool counter = entry->pair.member == NO_USER;
    g_autofree char *owner = ids_display(ids, entry->pair.owner);
    g_autofree char *member =
        counter ? g_strdup_printf("%" PRId64 "->%" PRId64, entry->have, entry->want)
                : ids_display(ids, entry->pair.member);
    WITH_LOCK(&job->mutex);
    for (uint64_t i = change_amount(entry->target, entry->have, entry->want); i > 0; i--) {
        if (!job->request->list_json) {
            if (!job->listed++ && isatty(fileno(out)))
                fputs("target\tkind\towner\tmember, or count->right count\n", out);
            fprintf(out, "%s\t%s\t%s\t%s\n", name, kind, owner, member);
            continue;
        }
        g_autoptr(json_t) difference =
            json_pack("{ss ss ss ss* sI sI}", "target", name, "kind", kind, "owner", owner,
                      "member", counter ? NULL : member, "have", (json_int_t)entry->have, "want",
                      (json_int_t)entry->want);
        fputs(job->listed++ ? ", " : "", out);
        json_dumpf(difference, out, 0);
    }
}

/* Until a table was repaired, the application may have filled a cache from its wrong rows, and the
 * scan cannot have seen that. And a trigger on the table may keep a counter, which our write moved.
 */
static void suspect_copies(Host *host, const Target *table, Pair pair, double seconds)
{
    Job *job = (Job *)host;
    const Pair ways[] = {pair, pair_reversed(pair)};
    bool counts = table->shape == SHAPE_COUNT;
    for (size_t i = 0; !table->remote && i < host_targets(host); i++) {
        const Target *target = host_target(host, i);
        bool copy = target->remote && (target->shape == SHAPE_COUNT) == counts &&
                    target->mode != MODE_MIRROR && !host->tallies[i].failed &&
                    target_relation(target) == target_relation(table) &&
                    target->meaning.holds == table->meaning.holds;
        for (size_t way = 0; copy && way < (table->shape == SHAPE_UNORDERED ? 2U : 1U); way++)
            engine_add(
                job->engine,
                (Suspect[]){suspect_new(target->index, ways[way], clock_monotonic() - seconds)}, 1,
                NULL);
        if (counts || target->shape != SHAPE_COUNT || host->endless)
            continue;
        WITH_LOCK(&job->mutex);
        *user_mark(&job->touched, pair.owner) = 1;
        *user_mark(&job->touched, pair.member) = 1;
    }
}

/* Past a limit they wait for the next full run, as do all that the guard holds or a gap covers. */
static void retry_later(Host *host, const Target *target, Pair pair, bool busy)
{
    Job *job = (Job *)host;
    const Tally *tally = &host->tallies[target->index];
    WITH_LOCK(&job->mutex);
    if (!host->writes || job->retry_count >= MOST_RETRIES_A_RUN ||
        (tally->failed && (host->endless || error_is(tally->error, ERROR_GUARD))))
        return;
    g_autoptr(GString) packed = g_string_new(NULL);
    change_pack_pair(packed, host->schema->ids, pair);
    retry_list_add(job->retries, target->name, bytes_in(packed), busy);
    job->retry_count++;
}

const HostOps JOB_OPS = {
    .now = real_now,
    .wall = real_wall,
    .chance = real_chance,
    .connect = real_connect,
    .begin = begin,
    .begin_turn = begin_turn,
    .end_turn = end_turn,
    .verify_turn = verify_turn,
    .read_truth = batch_read_truth,
    .check_not_empty = truth_check_not_empty,
    .count_live = truth_count_live,
    .quiet_seconds = truth_quiet_seconds,
    .later_follows = later_follows,
    .returned_follows = returned_follows,
    .owner_pairs = owner_pairs,
    .delete_keys = delete_keys,
    .confirmed = list_difference,
    .healed = suspect_copies,
    .left = retry_later,
};
