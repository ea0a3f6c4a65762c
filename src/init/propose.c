#include "init/propose.h"

#include "init/hint.h"
#include "init/propose_target.h"

static CountMatch *match_at(const Proposal *proposal, size_t index)
{
    return &g_array_index(proposal->matches, CountMatch, index);
}

static bool part_has(const DraftSection *part, const char *option, const char *value)
{
    return g_strcmp0(part_value(part, option), value) == 0;
}

static bool has_same_place(const DraftSection *part, const CountMatch *match)
{
    const Family *family = match->owners->keys ? match->owners->keys->family : NULL;
    if (!family)
        return part_has(part, "table", sample_name(match->owners->sample)) &&
               part_has(part, "column", count_match_name(match));
    return part_has(part, "key", family->pattern) &&
           (family->type != FAMILY_HASH || part_has(part, "field", count_match_name(match)));
}

/* Whether the sections of the follows say what the counter or the counted table is. */
static bool is_described(const Draft *draft, const CountMatch *match)
{
    for (size_t i = 0; i < draft->parts->len; i++) {
        const DraftSection *part = draft->parts->pdata[i];
        if (has_same_place(part, match))
            return true;
        if ((part->kind == SECTION_FOLLOW || part->kind == SECTION_TABLE) &&
            part_has(part, "table", sample_name(match->rows)) && !count_match_is_of_things(match))
            return true;
    }
    return false;
}

static bool has_same_relation(const CountMatch *a, const CountMatch *b)
{
    return a->rows == b->rows && MIN(a->own, a->other) == MIN(b->own, b->other) &&
           MAX(a->own, a->other) == MAX(b->own, b->other);
}

/* The more, the likelier it is to be `from`. */
static int actor_merit(const Sample *rows, unsigned place)
{
    const Column *column = sample_column(rows, place);
    return 2 * hint_in(column->name, HINT_ACTOR) + column_is_unique(rows->table, column);
}

/* A failure counts as yes. */
static bool has_orphans(const Proposal *proposal, const End *end)
{
    g_autoptr(Rows) rows =
        db_queryf(proposal->study->db, NULL,
                  "SELECT 1 FROM %s counted WHERE NOT EXISTS (SELECT 1 FROM %s WHERE %s = "
                  "counted.%s) LIMIT 1",
                  proposal->rows->table->quoted, end->entity->sample->table->quoted,
                  sample_column(end->entity->sample, end->entity->key)->quoted,
                  sample_column(proposal->rows, end->place)->quoted);
    return !rows || rows->count > 0;
}

/* Naming an entity takes rows out of the counts at the other end. So it is named only if those
 * counters are seen to leave the rows out too, or if there are no such rows. */
static void choose_entity(Proposal *proposal, End *end)
{
    end->entity = count_matches_entity(proposal->all, proposal->rows, end->place);
    bool counted = false, needed = true;
    for (size_t i = 0; end->entity && needed && i < proposal->matches->len; i++) {
        CountMatch *match = match_at(proposal, i);
        if (match->other != end->place)
            continue;
        Filter filter;
        needed = count_match_needs_others(match, proposal->study->db, end->entity, &filter) &&
                 (!counted || filter == end->filter);
        end->filter = needed ? filter : 0;
        counted = true;
    }
    if (end->entity && !needed && has_orphans(proposal, end))
        end->entity = NULL;
}

static const char *entity_name(const DraftSection *part)
{
    return part->kind == SECTION_USERS ? "users" : part->name;
}

/* Adds its section, unless the draft has one that says the same. */
static const char *propose_entity(Draft *draft, const End *end)
{
    const Sample *sample = end->entity->sample;
    const char *id = sample_column(sample, end->entity->key)->name;
    g_autofree char *where = end->filter ? sample_filter_sql(sample, end->filter) : NULL;
    bool users_taken = false;
    for (size_t i = 0; i < draft->parts->len; i++) {
        const DraftSection *part = draft->parts->pdata[i];
        users_taken |= part->kind == SECTION_USERS || (part->kind == SECTION_FOLLOW && part->sure);
        if ((part->kind == SECTION_USERS || part->kind == SECTION_ENTITY) && part->sure &&
            part_has(part, "table", sample_name(sample)) && part_has(part, "id", id) &&
            part_has(part, "where", where))
            return entity_name(part);
    }
    const char *name = sample->table->name;
    bool reserved = g_ascii_strcasecmp(name, "users") == 0;
    DraftSection *part = !users_taken && (reserved || g_ascii_strcasecmp(name, "user") == 0)
                             ? draft_add(draft, SECTION_USERS, NULL)
                             : draft_add(draft, SECTION_ENTITY, reserved ? "user" : name);
    part_say(part, "The list of ids that exist. In a command, write %s=ID for one of them.",
             entity_name(part));
    part_set(part, "table", sample_name(sample));
    part_set(part, "id", id);
    if (where) {
        part_say(part, "Counters were seen to leave out the rows that lack %s.", where);
        part_set(part, "where", where);
    }
    return entity_name(part);
}

static bool has_status(const Table *table)
{
    for (size_t i = 0; i < table->columns->len; i++)
        if (column_looks_like_status(table->columns->pdata[i]))
            return true;
    return false;
}

static void propose_where(const Proposal *proposal, DraftSection *part)
{
    const Sample *rows = proposal->rows;
    Filter constant = constant_statuses(proposal);
    g_autofree char *shared = sample_filter_sql(rows, proposal->shared);
    g_autofree char *assumed = sample_filter_sql(rows, constant);
    g_autofree char *where = sample_filter_sql(rows, proposal->shared | constant);
    if (proposal->shared)
        part_say(part, "Its targets take only the rows with %s.", shared);
    if (constant)
        part_say(part, "Every sampled row has %s.", assumed);
    if (proposal->shared || has_status(rows->table))
        part_set(part, "where", where);
    for (unsigned place = 0; place < rows->profiles->len; place++) {
        const ValueProfile *profile = sample_profile(rows, place);
        if (profile->distinct == 1 && !sample_conditions_on(rows, place) &&
            (count_match_has_kind_at(match_at(proposal, 0), place) ||
             hint_in(profile->column->name, HINT_MODE)))
            part_ask(part,
                     "`%s` has one value in every sampled row. If rows with another do not count, "
                     "say so in `where`.",
                     profile->column->name);
    }
}

/* A table of posts may also be their entity, whose name people type: posts=7. */
static char *relation_name(const Proposal *proposal)
{
    const char *table = proposal->rows->table->name;
    if (g_ascii_strcasecmp(table, "follow") == 0)
        return g_strdup("other_follows");
    bool lists = false;
    for (size_t i = 0; i < proposal->all->all->len; i++) {
        const CountMatch *match = count_match_at(proposal->all, i);
        for (int other = 0; other < 2; other++) {
            const OwnerTable *entity =
                count_matches_entity(proposal->all, match->rows, other ? match->other : match->own);
            lists |= entity && entity->sample == proposal->rows;
        }
    }
    return g_strconcat(table, lists ? "_rows" : "", NULL);
}

static const DraftSection *propose_relation(const Proposal *proposal)
{
    static const char *const options[2][2] = {{"from", "to"}, {"from_in", "to_in"}};
    Draft *draft = proposal->study->draft;
    const Sample *rows = proposal->rows;
    const char *entities[2];
    for (int to = 0; to < 2; to++)
        entities[to] =
            proposal->ends[to].entity ? propose_entity(draft, &proposal->ends[to]) : NULL;
    g_autofree char *name = relation_name(proposal);
    DraftSection *part = draft_add(draft, SECTION_RELATION, name);
    part_say(part,
             "mutuald trusts this table. The sections with its name in `of` are compared with it.");
    part_set(part, "table", sample_name(rows));
    for (int to = 0; to < 2; to++)
        part_set(part, options[0][to], sample_column(rows, proposal->ends[to].place)->name);
    for (int to = 0; to < 2; to++)
        if (entities[to])
            part_set(part, options[1][to], entities[to]);
    propose_where(proposal, part);
    return part;
}

static void propose(Proposal *proposal)
{
    const CountMatch *first = match_at(proposal, 0);
    unsigned left = MIN(first->own, first->other), right = MAX(first->own, first->other);
    bool swap = actor_merit(first->rows, right) > actor_merit(first->rows, left);
    proposal->ends[swap].place = left;
    proposal->ends[!swap].place = right;
    for (int to = 0; to < 2; to++)
        choose_entity(proposal, &proposal->ends[to]);
    const DraftSection *relation = propose_relation(proposal);
    for (size_t i = 0; i < proposal->matches->len; i++)
        propose_target(proposal, relation, match_at(proposal, i));
}

static void remark_on_other_counts(Draft *draft, const CountMatches *matches)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < matches->owner_tables->len; i++) {
        const OwnerTable *owners = matches->owner_tables->pdata[i];
        for (size_t j = 0; !owners->keys && j < owners->counters->len; j++) {
            CountMatch column = {.owners = owners,
                                 .counter = g_array_index(owners->counters, unsigned, j)};
            const char *name = count_match_name(&column);
            g_autofree char *full = g_strdup_printf("%s.%s", owner_table_name(owners), name);
            bool offered = false;
            for (size_t k = 0; k < draft->parts->len; k++)
                offered |= has_same_place(draft->parts->pdata[k], &column);
            if (!offered && hint_in(name, HINT_COUNTED) && hint_in(name, HINT_COUNT) &&
                !hint_in(name, HINT_BADGE))
                names_add(names, full);
        }
    }
    if (names->len)
        draft_remark(draft,
                     "Not covered: %s. No table was found whose rows they count. If you know of "
                     "one, add a [counter] section.",
                     names->str);
}

void propose_relations(Study *study, const CountMatches *matches)
{
    size_t count = matches->all->len;
    g_autofree bool *done = g_new(bool, count + 1);
    for (size_t i = 0; i < count; i++)
        done[i] = is_described(study->draft, count_match_at(matches, i));
    for (size_t i = 0; i < count; i++) {
        if (done[i])
            continue;
        const CountMatch *first = count_match_at(matches, i);
        g_autoptr(GArray) own = g_array_new(FALSE, FALSE, sizeof(CountMatch));
        Filter shared = first->fit.filter;
        bool fixed = false;
        for (size_t j = i; j < count; j++) {
            const CountMatch *match = count_match_at(matches, j);
            /* A cache has no `filter`, so the relation's `where` must be just its own. */
            bool sets = count_match_is_of_sets(match);
            Filter common = shared & match->fit.filter;
            if (done[j] || !has_same_relation(first, match) || (fixed && common != shared) ||
                (sets && common != match->fit.filter))
                continue;
            shared = common;
            fixed |= sets;
            done[j] = true;
            g_array_append_vals(own, match, 1);
        }
        propose(&(Proposal){
            .study = study, .all = matches, .rows = first->rows, .matches = own, .shared = shared});
    }
    remark_on_other_counts(study->draft, matches);
}

static bool is_named_in(const Draft *draft, const char *option, const char *name)
{
    for (size_t i = 0; i < draft->parts->len; i++) {
        const DraftSection *part = draft->parts->pdata[i];
        if (part->sure && part_has(part, option, name))
            return true;
    }
    return false;
}

bool propose_keep_needed(Draft *draft)
{
    bool any = false;
    /* An entity stands before the relations that name it. */
    for (size_t i = draft->parts->len; i-- > 0;) {
        DraftSection *part = draft->parts->pdata[i];
        if (part->kind == SECTION_RELATION)
            any |= part->sure = is_named_in(draft, "of", part->name);
        else if (part->kind == SECTION_ENTITY)
            part->sure = is_named_in(draft, "from_in", part->name) ||
                         is_named_in(draft, "to_in", part->name);
    }
    return any;
}
