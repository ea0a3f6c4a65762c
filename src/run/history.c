#include "run/history.h"

static void collect_report(const JournalRun *run, void *reports)
{
    g_ptr_array_add(reports, report_from_text(run->report));
}

GPtrArray *history_reports(State *state, int64_t id, GError **error)
{
    g_autoptr(GPtrArray) reports = g_ptr_array_new_with_free_func((GDestroyNotify)report_free);
    return !state || journal_visit_runs(state, id, false, collect_report, reports, error)
               ? g_steal_pointer(&reports)
               : NULL;
}

static json_t *change_to_json(const JournalBatch *batch, const Change *change)
{
    static const char *const states[] = {
        [FATE_UNKNOWN] = "unknown", [FATE_MADE] = "made", [FATE_UNDONE] = "undone"};
    /* Integers are stored as their digits. */
    g_autofree char *owner =
        id_display(batch->binary_ends & 1 ? ID_BINARY : ID_TEXT, (Id){.text = change->owner});
    g_autofree char *member =
        change->member.data
            ? id_display(batch->binary_ends & 2 ? ID_BINARY : ID_TEXT, (Id){.text = change->member})
            : NULL;
    const char *action = !member ? "set" : change->want < change->have ? "remove" : "add";
    return json_pack("{sI ss ss ss ss* sI sI ss}", "run", (json_int_t)batch->run, "target",
                     batch->target, "action", action, "owner", owner, "member", member, "have",
                     (json_int_t)change->have, "want", (json_int_t)change->want, "state",
                     states[change->fate]);
}

typedef struct {
    ChangeVisit visit;
    void *data;
} ChangeVisitor;

static void visit_changes(const JournalBatch *batch, void *data)
{
    const ChangeVisitor *visitor = data;
    JournalBatch rest = *batch;
    for (Change change; change_next(&rest, &change);) {
        if (change.fate == FATE_NOT_MADE)
            continue;
        g_autoptr(json_t) json = change_to_json(batch, &change);
        visitor->visit(json, visitor->data);
    }
}

bool history_visit_changes(State *state, int64_t run, ChangeVisit visit, void *data, GError **error)
{
    g_autoptr(GArray) batches = journal_list_batches(state, run, false, error);
    for (size_t i = 0; batches && i < batches->len; i++)
        if (!journal_visit_batch(state, g_array_index(batches, int64_t, i), visit_changes,
                                 &(ChangeVisitor){visit, data}, error))
            return false;
    return batches != NULL;
}

typedef struct {
    const Schema *schema;
    const Entity *ends[2]; /* the second is NULL when a user is sought */
    Bytes pairs[2], user;
    json_t *found;
} Search;

/* Of a target that is gone, nobody knows whose ids it had, unless there is only one kind. */
static bool has_entity(const Search *search, const char *name, bool member, const Entity *entity)
{
    for (size_t i = 0; i < search->schema->targets->len; i++) {
        const Target *target = search->schema->targets->pdata[i];
        if (g_str_equal(target->name, name))
            return (member ? target_members(target) : target_owners(target)) == entity;
    }
    return search->schema->entities->len == 1;
}

/* The bytes of an id can also be the end of one field and the start of the next. */
static void visit_candidates(const JournalBatch *batch, void *data)
{
    Search *search = data;
    const Entity *const *ends = search->ends;
    bool fits[2];
    for (int way = 0; way < 2; way++)
        fits[way] = has_entity(search, batch->target, way, ends[0]) &&
                    (!ends[1] || has_entity(search, batch->target, !way, ends[1]));
    JournalBatch rest = *batch;
    for (Change change; change_next(&rest, &change);) {
        for (int way = 0; way < 2; way++) {
            bool same = ends[1] ? bytes_equal(change.pair, search->pairs[way])
                                : bytes_equal(way ? change.member : change.owner, search->user);
            if (!same || !fits[way] || change.fate == FATE_NOT_MADE)
                continue;
            json_decref(search->found);
            search->found = change_to_json(batch, &change);
        }
    }
}

bool history_last_change(State *state, const Schema *schema, Pair pair, json_t **change,
                         GError **error)
{
    Ids *ids = schema->ids;
    g_autoptr(GString) forward = g_string_new(NULL);
    g_autoptr(GString) backward = g_string_new(NULL);
    change_pack_pair(forward, ids, pair);
    change_pack_pair(backward, ids, pair_reversed(pair));
    Search search = {
        .schema = schema,
        .ends = {schema_entity_of(schema, pair.owner),
                 pair.member == NO_USER ? NULL : schema_entity_of(schema, pair.member)},
        .pairs = {bytes_in(forward), bytes_in(backward)}};
    if (pair.member == NO_USER) {
        search.user = unpack_bytes(&(Bytes){forward->str, forward->len});
        search.pairs[0].length--;
        search.pairs[1] = (Bytes){};
    }
    bool ok = true;
    for (int64_t batch = INT64_MAX; ok && batch && !search.found;)
        ok = journal_find_batch(state, search.pairs[0], search.pairs[1], &batch, error) &&
             journal_visit_batch(state, batch, visit_candidates, &search, error);
    *change = search.found;
    return ok;
}
