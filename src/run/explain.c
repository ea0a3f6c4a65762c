#include "run/explain.h"

#include "engine/item.h"
#include "run/gather.h"
#include "run/history.h"
#include "run/report.h"
#include "truth/relation.h"
#include "truth/truth.h"

enum { ENTRIES_A_BATCH = 5000 };

static json_t *json_user(const Job *job, User user)
{
    g_autofree char *text = user == NO_USER ? NULL : ids_display(job->schema->ids, user);
    return text ? json_string(text) : NULL;
}

static const char *item_verdict(const Item *item)
{
    const Entry *entry = &item->entry;
    if (item->unseen)
        return "locked";
    if (entry->have != entry->want)
        return entry->have < entry->want ? "missing" : "extra";
    return entry->have < entry->least ? "uncached" : "right";
}

static void item_report(const Job *job, const Item *item, bool all, json_t *result)
{
    const Entry *entry = &item->entry;
    bool right = !item->unseen && entry->have == entry->want;
    json_t *count = json_object_get(result, "right");
    json_integer_set(count, json_integer_value(count) + (right && entry->have != 0));
    if (all || !right)
        json_array_append_new(
            json_object_get(result, "entries"),
            json_pack("{so so* sI sI ss}", "owner", json_user(job, entry->pair.owner), "member",
                      json_user(job, entry->pair.member), "have", (json_int_t)entry->have, "want",
                      (json_int_t)entry->want, "verdict", item_verdict(item)));
}

static json_t *explain_target(Job *job, Target *target, const GArray *suspects, Pair subject,
                              GError **error)
{
    g_autoptr(json_t) result = json_pack("{si s[]}", "right", 0, "entries");
    g_autofree Item *items = g_new(Item, ENTRIES_A_BATCH);
    g_autofree Entry **entries = g_new(Entry *, ENTRIES_A_BATCH);
    for (size_t next = 0; next < suspects->len;) {
        g_autoptr(GStringChunk) storage = g_string_chunk_new(65536);
        Batch batch = {entries, 0, storage};
        for (; next < suspects->len && batch.count < ENTRIES_A_BATCH; next++) {
            const Suspect *suspect = &g_array_index(suspects, Suspect, next);
            bool anothers_count = suspect->pair.member == NO_USER &&
                                  suspect->pair.owner != subject.owner &&
                                  suspect->pair.owner != subject.member;
            if (suspect->target != target->index || anothers_count)
                continue;
            items[batch.count] = (Item){.entry = {.target = target, .pair = suspect->pair}};
            entries[batch.count] = &items[batch.count].entry;
            batch.count++;
        }
        if (!items_observe(job, &job->lead, &batch, error))
            return NULL;
        for (size_t i = 0; i < batch.count; i++)
            item_report(job, &items[i], subject.member != NO_USER || target->shape == SHAPE_COUNT,
                        result);
    }
    const Tally *tally = &job->tallies[target->index];
    return tally->failed ? json_pack("{so}", "error", report_text(tally->error->message))
                         : g_steal_pointer(&result);
}

static json_t *explain_follow(Job *job, Pair subject, GError **error)
{
    bool alone = subject.member == NO_USER;
    unsigned facts;
    bool live[2];
    if (!truth_explain(&job->lead, (Pair){subject.owner, alone ? subject.owner : subject.member},
                       &facts, live, error))
        return NULL;
    if (!alone)
        return json_pack("{sb sb sb sb s[bb] sb}", "follows", facts & FOLLOWS, "followed_back",
                         facts & FOLLOWED, "excluded", facts & EXCLUDED, "vetoed", facts & VETOED,
                         "live", live[0], live[1], "friends",
                         live[0] && live[1] && (facts & (MUTUAL | EXCLUDED | ONESELF)) == MUTUAL);
    g_autoptr(json_t) follow = json_pack("{s[b]}", "live", live[0]);
    for (Holds holds = 0; HOLDS_NAMES[holds]; holds++) {
        Target counter = {.section = &(Section){.holds = holds}, .schema = job->schema};
        Entry entry = {.target = &counter, .pair = subject};
        if (!truth_of_counts(&job->lead, &(Batch){(Entry *[]){&entry}, 1, NULL}, error))
            return NULL;
        json_object_set_new(follow, HOLDS_NAMES[holds], json_integer(entry.most));
    }
    return g_steal_pointer(&follow);
}

static json_t *explain_last_change(const Job *job, Pair subject, GError **error)
{
    if (!state_exists(job->config->state_dir))
        return json_null();
    g_autoptr(State) state = state_open(job->config->state_dir, error);
    g_autoptr(json_t) change = NULL;
    if (!state || !history_last_change(state, job->schema->ids, subject, &change, error))
        return NULL;
    if (!change)
        return json_null();
    g_autoptr(json_t) reports =
        history_reports(state, json_integer_value(json_object_get(change, "run")), error);
    json_object_set(change, "started", json_object_get(json_array_get(reports, 0), "started"));
    return reports ? g_steal_pointer(&change) : NULL;
}

static bool explain_gather(Job *job, Pair subject, GArray *suspects, GError **error)
{
    if (subject.member == NO_USER)
        return gather_users(job, &subject.owner, 1, suspects, error);
    g_autoptr(GArray) pairs = pairs_new();
    pairs_add(pairs, subject);
    gather_pairs(job, pairs, NULL, suspects);
    return true;
}

static json_t *explain_job(Job *job, const char *first, const char *second, GError **error)
{
    Pair subject = {NO_USER, NO_USER};
    g_autoptr(GArray) suspects = suspects_new();
    if (!job_connect(job, error) || !gather_find_user(job, first, &subject.owner, error) ||
        (second && !gather_find_user(job, second, &subject.member, error)) ||
        !job_survey(job, error) || !explain_gather(job, subject, suspects, error))
        return NULL;
    g_autoptr(json_t) result = json_pack("{s[oo*] s{}}", "users", json_user(job, subject.owner),
                                         json_user(job, subject.member), "targets");
    /* Setting NULL fails. */
    if (json_object_set_new(result, "follow", explain_follow(job, subject, error)) != 0)
        return NULL;
    for (size_t i = 0; i < job->schema->targets->len; i++) {
        Target *target = job_target(job, i);
        if (json_object_set_new(json_object_get(result, "targets"), target->section->name,
                                explain_target(job, target, suspects, subject, error)) != 0)
            return NULL;
    }
    /* The journal is private, and the rest is worth having without it. */
    g_autoptr(GError) unreadable = NULL;
    json_t *change = explain_last_change(job, subject, &unreadable);
    json_object_set_new(result, "last_change", change ? change : json_null());
    if (unreadable)
        json_object_set_new(result, "journal_error", report_text(unreadable->message));
    return g_steal_pointer(&result);
}

json_t *explain_perform(Config *config, const char *first, const char *second, GError **error)
{
    RunRequest request = {.kind = RUN_CHECK, .users = (char *[]){NULL}};
    g_autoptr(Control) control = control_new();
    g_autoptr(Job) job = job_new(config, &request, control, NULL);
    return explain_job(job, first, second, error);
}
