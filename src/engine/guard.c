#include "engine/guard.h"

#include "base/text.h"

enum { LEAST_ALLOWED_BY_SHARE = 100, DAY = 86400 };

constexpr uint64_t UNLIMITED = UINT64_C(1) << 62;
constexpr double MOST_SHRINKING = 0.02;
constexpr Limit REMOVALS_AFTER_SHRINKING = {1, true};
#define LOOK_FIRST                                                                                 \
    "If the %s table has lost rows, restore them. If not, list the changes with `mutuald check "   \
    "--list`, try some with `mutuald explain`, and only if they are right, "

static uint64_t limit_amount(Limit limit, uint64_t size)
{
    if (!limit.percent || limit.amount == 0)
        return (uint64_t)MIN(limit.amount, (double)UNLIMITED);
    return MAX((uint64_t)((double)size * limit.amount / 100), LEAST_ALLOWED_BY_SHARE);
}

static Limit limit_of(const Host *host, Way way)
{
    return way == REMOVAL ? host->schema->config->max_delete : host->schema->config->max_insert;
}

/* For how long what is written this way counts against later work; 0 if it does not. */
static int64_t budget_seconds(const Host *host, Way way)
{
    if (way == REMOVAL)
        return host->unattended ? SPENT_KEPT_SECONDS : 0;
    return host->rolling ? DAY : 0;
}

bool guard_load(Guard *guard, const Plan *written, GError **error)
{
    Host *host = guard->host;
    int64_t now = host->ops->wall(host);
    for (size_t i = 0; host->state && i < host_targets(host); i++) {
        const Target *target = host_target(host, i);
        Allowed *allowed = &guard->targets[i];
        if (!profile_read(host->state, target->name, now, &allowed->profile, NULL, error))
            return false;
        uint64_t seen = host->endless ? 0 : host->tallies[i].checked;
        uint64_t known =
            allowed->profile.size ? (uint64_t)allowed->profile.size : target->estimated_size;
        allowed->size = host->full ? seen : MAX(known, seen);
        allowed->removed += written->amounts[i][REMOVAL];
        allowed->lowered += written->amounts[i][LOWERING];
        for (Way way = 0; way < WAYS; way++) {
            int64_t spent = 0, seconds = budget_seconds(host, way);
            if (seconds &&
                !spent_since(host->state, target->name, way, now - seconds, &spent, error))
                return false;
            allowed->spent[way] = (uint64_t)spent;
            bool applies = !host->force && (way == REMOVAL || host->unattended);
            allowed->limits[way] =
                applies ? limit_amount(limit_of(host, way), allowed->size) : UNLIMITED;
        }
    }
    return true;
}

/* "lower 343 counters" */
static char *describe_change(const Target *target, Way way, uint64_t amount)
{
    TargetWords words = target_words(target);
    return g_strdup_printf("%s %s %s%s", words.verbs[way], text_count(amount).text, words.thing,
                           text_plural(amount));
}

static bool check_limit(Guard *guard, const Target *target, const Plan *plan, Way way,
                        GError **error)
{
    const Host *host = guard->host;
    const Allowed *allowed = &guard->targets[target->index];
    uint64_t amount = plan->amounts[target->index][way], limit = allowed->limits[way];
    if (amount == 0 || amount + allowed->spent[way] <= limit)
        return true;
    /* A share of a size that nobody has measured is a guess. */
    guard->needs_full_run = limit_of(host, way).percent && limit > 0 && !allowed->profile.vetted;
    g_autofree char *earlier =
        amount <= limit
            ? g_strdup_printf(" a %s, of which unattended repairs have used %s",
                              way == REMOVAL ? "week" : "day", text_count(allowed->spent[way]).text)
            : g_strdup("");
    g_autofree char *change = describe_change(target, way, amount);
    return fail(error, ERROR_GUARD, "%s: the repair would %s, but %s allows %s%s. " LOOK_FIRST "%s",
                target->name, change, way == REMOVAL ? "max_delete" : "max_insert",
                text_count(limit).text, earlier, section_name(target_relation(target)->section),
                way == REMOVAL && amount > limit ? "repair with --force"
                                                 : "start a repair by hand");
}

void guard_forewarn(const Host *host)
{
    for (size_t i = 0; i < host_targets(host); i++) {
        const Tally *tally = &host->tallies[i];
        uint64_t limit = limit_amount(limit_of(host, REMOVAL), tally->checked);
        g_autofree char *change = describe_change(host_target(host, i), REMOVAL, tally->extra);
        if (tally->extra > limit && !tally->failed)
            notes_add(host->schema->notes, host_target(host, i)->name, NULL,
                      "a repair would be refused: it would %s, but max_delete allows %s", change,
                      text_count(limit).text);
    }
}

/* In multiples of what needs no look at the truth. */
static double weigh(uint64_t amount, uint64_t size)
{
    return (double)amount / (double)limit_amount(REMOVALS_AFTER_SHRINKING, size);
}

/* Follows or users that are missing after a partial restore look just like ones that have left. */
static bool check_shrinking(Guard *guard, Connections *connections, const Target *target,
                            const Plan *plan, GError **error)
{
    Host *host = guard->host;
    Allowed *allowed = &guard->targets[target->index];
    const uint64_t *amounts = plan->amounts[target->index];
    uint64_t amount = MAX(amounts[REMOVAL], amounts[LOWERING]);
    double removals = weigh(allowed->removed + amounts[REMOVAL], allowed->size);
    /* A few counters can stand for most follows. */
    double weight = MAX(removals, weigh(allowed->lowered + amounts[LOWERING],
                                        (uint64_t)allowed->profile.truth_sizes[PART_ROWS]));
    if (host->force || amount == 0 || weight <= allowed->counted_at + 1)
        return true;
    const Relation *relation = target_relation(target);
    for (RelationPart part = 0; part < PARTS; part++) {
        const PairTable *table = relation_table(relation, part);
        uint64_t before = (uint64_t)allowed->profile.truth_sizes[part],
                 rows = host->truth_sizes[relation->index][part];
        uint64_t spare = (uint64_t)((double)before * MOST_SHRINKING);
        /* Each lost follow explains only one of what a count is too high. */
        if (part == PART_ROWS && removals <= 1)
            spare = MAX(spare, LEAST_ALLOWED_BY_SHARE);
        uint64_t enough = table ? before - MIN(spare, before) : 0;
        if (table && !host->full &&
            !host->ops->count_live(connections, relation, part, enough, &rows, error))
            return false;
        if (!table || rows >= enough)
            continue;
        g_autofree char *change = describe_change(target, REMOVAL, amounts[REMOVAL]);
        return fail(error, ERROR_GUARD,
                    "%s: the %s table has shrunk from %s to %s rows since the last full run, "
                    "and the repair would %s. " LOOK_FIRST "repair with --force",
                    target->name, section_name(table->section), text_count(before).text,
                    text_count(rows).text, change, section_name(table->section));
    }
    allowed->counted_at = weight;
    return true;
}

static bool prepare(Guard *guard, Connections *connections, Target *target, Way way, GError **error)
{
    bool *prepared = &guard->targets[target->index].prepared[way];
    *prepared = *prepared || !target->kind->prepare ||
                target->kind->prepare(target, connections,
                                      way == REMOVAL ? INTENT_REMOVE : INTENT_ADD, error);
    return *prepared;
}

static bool check_not_emptied(Host *host, Connections *connections, const Plan *plan,
                              GError **error)
{
    bool checked[MOST_RELATIONS] = {};
    for (size_t i = 0; !host->force && i < host_targets(host); i++) {
        const Relation *relation = target_relation(host_target(host, i));
        if (plan->amounts[i][REMOVAL] == 0 || checked[relation->index])
            continue;
        checked[relation->index] = true;
        if (!host->ops->check_not_empty(connections, relation, error))
            return false;
    }
    return true;
}

bool guard_judge(Guard *guard, Connections *connections, const Plan *plan, GError **error)
{
    Host *host = guard->host;
    guard->needs_full_run = false;
    for (size_t i = 0; i < host_targets(host); i++)
        if (!prepare(guard, connections, host_target(host, i),
                     plan->amounts[i][REMOVAL] ? REMOVAL : ADDITION, error))
            return false;
    if (!check_not_emptied(host, connections, plan, error))
        return false;
    for (size_t i = 0; i < host_targets(host); i++)
        if (!check_limit(guard, host_target(host, i), plan, REMOVAL, error) ||
            !check_shrinking(guard, connections, host_target(host, i), plan, error))
            return false;
    return true;
}

bool guard_judge_target(Guard *guard, const Target *target, const Plan *plan, GError **error)
{
    const Host *host = guard->host;
    const Profile *profile = &guard->targets[target->index].profile;
    const uint64_t *amounts = plan->amounts[target->index];
    guard->needs_full_run =
        host->endless && amounts[ADDITION] + amounts[REMOVAL] > 0 &&
        (profile->vetted || profile->size || profile->truth_sizes[PART_ROWS] ||
         target_needs_vetting(target)) &&
        profile->vetted != config_hash_target(host->schema->config, target->section);
    if (guard->needs_full_run)
        return fail(error, ERROR_GUARD,
                    "%s is new or has changed, and no full run has checked it yet",
                    target->section->title);
    return check_limit(guard, target, plan, ADDITION, error);
}

static bool store_spent(Host *host, const Plan *more, const Plan *less, GError **error)
{
    if (!host->unattended)
        return true;
    if (!state_begin(host->state, false, error))
        return false;
    bool ok = true;
    for (size_t i = 0; i < host_targets(host); i++) {
        for (Way way = 0; ok && way < WAYS; way++) {
            int64_t amount = (int64_t)(more->amounts[i][way] - less->amounts[i][way]);
            if (amount != 0 && budget_seconds(host, way))
                ok = spent_add(host->state, host_target(host, i)->name, way, host->ops->wall(host),
                               amount, error);
        }
    }
    return state_end(host->state, ok, error);
}

bool guard_charge(Host *host, Connections *connections, const Plan *changes, GError **error)
{
    return check_not_emptied(host, connections, changes, error) &&
           store_spent(host, changes, &(Plan){}, error);
}

bool guard_refund(Host *host, const Plan *changes, const Plan *written, GError **error)
{
    return store_spent(host, written, changes, error);
}

bool guard_learn(Host *host, bool misfit, GError **error)
{
    for (size_t i = 0; i < host_targets(host); i++) {
        const Target *target = host_target(host, i);
        Profile profile;
        if (!profile_read(host->state, target->name, 0, &profile, NULL, error))
            return false;
        if (misfit) {
            profile.vetted = 0;
        } else if (!host->tallies[i].failed) {
            profile.vetted = config_hash_target(host->schema->config, target->section);
            profile.size = (int64_t)host->tallies[i].checked;
            /* Only a repair has passed the guard with that many. */
            const uint64_t *sizes = host->truth_sizes[target_relation(target)->index];
            for (RelationPart part = 0; part < PARTS; part++)
                profile.truth_sizes[part] =
                    MAX((int64_t)sizes[part], host->writes ? 0 : profile.truth_sizes[part]);
        } else {
            continue;
        }
        if (!profile_save(host->state, target->name, &profile,
                          bytes_in(target->layout_seen ? target->layout : NULL), error))
            return false;
    }
    /* A person has now seen what there was to remove. */
    return misfit || !host->writes || host->unattended || spent_reset(host->state, error);
}
