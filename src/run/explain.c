#include "run/explain.h"

#include "base/text.h"
#include "engine/observe.h"
#include "run/gather.h"
#include "run/history.h"
#include "truth/counts.h"
#include "truth/truth.h"

enum { ENTRIES_A_BATCH = 2000, MOST_ENTRIES_LISTED = 1000 };

static json_t *json_user(const Job *job, User user)
{
    g_autofree char *text = user == NO_USER ? NULL : ids_display(job->host.schema->ids, user);
    return text ? json_string(text) : NULL;
}

static const char *item_verdict(const Item *item)
{
    const Entry *entry = &item->entry;
    if (!item_was_read(item))
        return "locked";
    if (entry->have != entry->want)
        return entry->have < entry->want ? "missing" : "extra";
    return entry->have < entry->least ? "uncached" : "right";
}

static void count_up(json_t *result, const char *key, bool by)
{
    json_object_set_new(result, key, json_integer(json_integer_at(result, key) + by));
}

static void item_report(const Job *job, const Item *item, Pair subject, json_t *result)
{
    const Entry *entry = &item->entry;
    bool all = subject.member != NO_USER || entry->pair.member == NO_USER;
    bool right = item_was_read(item) && entry->have == entry->want;
    bool own = entry->pair.owner == subject.owner || entry->target->shape == SHAPE_UNORDERED;
    count_up(result, "right", right && entry->have != 0);
    count_up(result, "right_as_owner", right && entry->have != 0 && own);
    if (!all && right)
        return;
    if (json_array_size(json_object_get(result, "entries")) == MOST_ENTRIES_LISTED)
        count_up(result, "more", true);
    else
        json_array_append_new(
            json_object_get(result, "entries"),
            json_pack("{so so* sI sI ss so* so* so*}", "owner", json_user(job, entry->pair.owner),
                      "member", json_user(job, entry->pair.member), "have", (json_int_t)entry->have,
                      "want", (json_int_t)entry->want, "verdict", item_verdict(item), "too_old",
                      entry->too_old ? json_true() : NULL, "absent",
                      entry->absent ? json_true() : NULL, "problem",
                      json_printable(item_was_read(item) && !right ? entry->problem : NULL)));
}

/* Suspects are observed a batch at a time as they come, since a user may have millions. */
typedef struct {
    Job *job;
    Pair subject;
    json_t *targets;
    GArray *items;
} Explanation;

static bool explanation_flush(Explanation *explanation, GError **error)
{
    Job *job = explanation->job;
    g_autofree Entry **entries = g_new(Entry *, explanation->items->len + 1);
    g_autoptr(GStringChunk) storage = g_string_chunk_new(65536);
    Batch batch = {entries, 0, storage};
    for (size_t target = 0; target < host_targets(&job->host); target++)
        for (size_t i = 0; i < explanation->items->len; i++)
            if (g_array_index(explanation->items, Item, i).entry.target->index == target)
                entries[batch.count++] = &g_array_index(explanation->items, Item, i).entry;
    if (!items_observe(&job->host, &job->lead, &batch, error))
        return false;
    for (size_t i = 0; i < batch.count; i++)
        item_report(job, item_of(entries[i]), explanation->subject,
                    json_object_get(explanation->targets, entries[i]->target->name));
    g_array_set_size(explanation->items, 0);
    return true;
}

static bool explanation_take(void *data, const Suspect *suspect, GError **error)
{
    Explanation *explanation = data;
    Pair pair = suspect->pair, subject = explanation->subject;
    if (pair.member == NO_USER && pair.owner != subject.owner && pair.owner != subject.member)
        return true;
    Item item = {.entry = {.target = job_target(explanation->job, suspect->target), .pair = pair}};
    g_array_append_val(explanation->items, item);
    return explanation->items->len < ENTRIES_A_BATCH || explanation_flush(explanation, error);
}

static bool explain_targets(Job *job, const Relation *relation, Pair subject, json_t *targets,
                            GError **error)
{
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        const Target *target = job_target(job, i);
        bool concerned = target->shape != SHAPE_COUNT ||
                         target_takes_owner(target, subject.owner) ||
                         (subject.member != NO_USER && target_takes_owner(target, subject.member));
        if (target_relation(target) == relation && concerned &&
            !json_object_get(targets, target->name))
            json_object_set_new(targets, target->name,
                                json_pack("{ss ss si s[]}", "holds",
                                          HOLDS_WORDS[target->section->holds_word], "entry",
                                          target_words(target).thing, "right", 0, "entries"));
    }
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(Item));
    Explanation explanation = {job, subject, targets, items};
    Gathering gathering = {.job = job, .sink = explanation_take, .data = &explanation};
    bool gathered = subject.member == NO_USER
                        ? gather_users_in(&gathering, relation, &subject.owner, 1, error)
                        : gather_pair(&gathering, relation, subject, error) &&
                              gather_counters(&gathering, relation, subject.owner, error) &&
                              (subject.member == subject.owner ||
                               gather_counters(&gathering, relation, subject.member, error));
    if (!gathered || !explanation_flush(&explanation, error))
        return false;
    for (size_t i = 0; i < host_targets(&job->host); i++)
        if (job->host.tallies[i].failed && target_relation(job_target(job, i)) == relation)
            json_object_set_new(
                targets, job_target(job, i)->name,
                json_pack("{so}", "error", json_printable(job->host.tallies[i].error->message)));
    return true;
}

static json_t *explain_follow(Job *job, Pair subject, GError **error)
{
    const Relation *relation = job->host.schema->follow;
    bool alone = subject.member == NO_USER;
    unsigned facts;
    bool live[2];
    if (!truth_explain(&job->lead, relation,
                       (Pair){subject.owner, alone ? subject.owner : subject.member}, &facts, live,
                       error))
        return NULL;
    if (!alone)
        return json_pack("{sb sb sb sb s[bb] sb}", "follows", facts & FOLLOWS, "followed_back",
                         facts & FOLLOWED, "excluded", facts & EXCLUDED, "vetoed", facts & VETOED,
                         "live", live[0], live[1], "friends",
                         live[0] && live[1] && (facts & (MUTUAL | EXCLUDED | ONESELF)) == MUTUAL);
    g_autoptr(json_t) follow = json_pack("{s[b]}", "live", live[0]);
    for (Holds holds = 0; HOLDS_NAMES[holds]; holds++) {
        TruthQuery query = {.meaning = {.relation = relation, .holds = holds}, .pair = subject};
        if (!truth_of_counts(&job->lead, &query, 1, error))
            return NULL;
        json_object_set_new(follow, HOLDS_NAMES[holds], json_integer(query.most));
    }
    return g_steal_pointer(&follow);
}

static json_t *json_end(const Job *job, const PairTable *rows, const Column *column, User user,
                        bool live)
{
    const Entity *entity = pair_table_entity(rows, column);
    return json_pack(
        "{so so so* sb}", "column", json_printable(column->name), "id", json_user(job, user),
        "entity", entity->rows ? json_printable(entity->rows->section->title) : NULL, "live", live);
}

/* For a pair, whether it has a live row; for one id, how many count. `holds` says which end the
 * subject's owner is. */
static json_t *explain_relation(Job *job, const Relation *relation, Holds holds, Pair subject,
                                GError **error)
{
    const PairTable *rows = relation->rows;
    bool alone = subject.member == NO_USER, incoming = holds == HOLDS_FOLLOWERS, live[2];
    TruthQuery query = {.meaning = {.relation = relation, .holds = holds}, .pair = subject};
    Pair follow = meaning_follow(query.meaning, subject);
    unsigned facts;
    if (!truth_explain(&job->lead, relation, alone ? (Pair){subject.owner, subject.owner} : follow,
                       &facts, live, error) ||
        (alone && !truth_of_counts(&job->lead, &query, 1, error)))
        return NULL;
    return json_pack(
        "{so so so* s[o*o*] sI sb sb}", "name", json_printable(section_name(relation->section)),
        "table", json_printable(rows->table->name), "filter", json_printable(relation->filter),
        "ends", alone && incoming ? NULL : json_end(job, rows, rows->owner, follow.owner, live[0]),
        alone && !incoming ? NULL : json_end(job, rows, rows->member, follow.member, live[1]),
        "count", (json_int_t)(alone ? query.most : facts & FOLLOWS), "by_rows", relation->by_rows,
        "has_where", rows->state != NULL);
}

static json_t *explain_last_change(const Job *job, Pair subject, GError **error)
{
    if (!state_exists(job->config->state_dir))
        return json_null();
    g_autoptr(State) state = state_open(job->config->state_dir, error);
    g_autoptr(json_t) change = NULL;
    if (!state || !history_last_change(state, job->host.schema, subject, &change, error))
        return NULL;
    if (!change)
        return json_null();
    g_autoptr(GPtrArray) reports = history_reports(state, json_integer_at(change, "run"), error);
    if (reports && reports->len > 0)
        json_object_set_new(change, "started",
                            json_integer(((Report *)reports->pdata[0])->started));
    return reports ? g_steal_pointer(&change) : NULL;
}

/* The journal is private, and the rest is worth having without it. */
static void add_last_change(const Job *job, Pair subject, json_t *result)
{
    g_autoptr(GError) unreadable = NULL;
    g_autoptr(json_t) change = explain_last_change(job, subject, &unreadable);
    if (json_integer_at(change, "run") >
        json_integer_at(json_object_get(result, "last_change"), "run"))
        json_object_set(result, "last_change", change);
    if (unreadable)
        json_object_set_new(result, "journal_error", json_printable(unreadable->message));
}

/* Adds what one relation says, if `user` is at an end of it, and `second` (optional) can be at the
 * other. */
static bool explain_in(Job *job, const Relation *relation, User user, const char *second,
                       json_t *result, GError **error)
{
    bool from = entity_has(relation->from, user), to = entity_has(relation->to, user);
    Pair subject = {user, NO_USER};
    if (!from && !to)
        return true;
    /* Where users follow each other, two bare ids most likely mean two of them. */
    const Relation *follow = job->host.schema->follow;
    bool any = !follow || !entity_has(follow->from, user);
    const Entity *other = from ? relation->to : relation->from;
    g_autoptr(GError) cause = NULL;
    if (second && !gather_find_in(job, other, second, any, &subject.member, &cause) &&
        (job->host.schema->relations->len == 1 || !error_is(cause, ERROR_CONFIG)))
        return fail_with(error, &cause);
    if (second && subject.member == NO_USER) {
        if (!cause && !strchr(second, '='))
            json_object_set_new(result, "other_entity", json_printable(other->name));
        return true;
    }

    json_object_set_new(
        result, "users",
        json_pack("[oo*]", json_user(job, subject.owner), json_user(job, subject.member)));
    /* Setting NULL fails. */
    if (relation == job->host.schema->follow) {
        if (json_object_set_new(result, "follow", explain_follow(job, subject, error)) != 0)
            return false;
    } else {
        json_t *relations = json_object_get(result, "relations");
        if ((from &&
             json_array_append_new(relations, explain_relation(job, relation, HOLDS_FOLLOWING,
                                                               subject, error)) != 0) ||
            (to && !(from && second) &&
             json_array_append_new(
                 relations, explain_relation(job, relation, HOLDS_FOLLOWERS, subject, error)) != 0))
            return false;
    }
    add_last_change(job, subject, result);
    return explain_targets(job, relation, subject, json_object_get(result, "targets"), error);
}

static json_t *explain_job(Job *job, const char *first, const char *second, GError **error)
{
    g_autoptr(GArray) users = g_array_new(FALSE, FALSE, sizeof(User));
    if (!job_connect(job, error) || !gather_find_users(job, first, users, error) ||
        !job_survey(job, error))
        return NULL;
    g_autoptr(json_t) result =
        json_pack("{s[] s[] s{} sn}", "users", "relations", "targets", "last_change");
    const Schema *schema = job->host.schema;
    for (size_t i = 0; i < schema->relations->len; i++)
        for (size_t j = 0; j < users->len; j++)
            if (!explain_in(job, schema_relation_at(schema, i), g_array_index(users, User, j),
                            second, result, error))
                return NULL;
    if (json_array_size(json_object_get(result, "users")) > 0)
        return g_steal_pointer(&result);
    fail(error, ERROR_CONFIG,
         "no relation has pairs of such ids as \"%s\" and \"%s\"; give one at a time",
         text_excerpt_of(first).text, text_excerpt_of(second).text);
    return NULL;
}

json_t *explain_perform(Config *config, const char *first, const char *second, GError **error)
{
    RunRequest request = {.kind = RUN_CHECK, .users = (char *[]){NULL}};
    g_autoptr(Control) control = control_new();
    g_autoptr(Job) job = job_new(config, &request, control, NULL);
    return explain_job(job, first, second, error);
}
