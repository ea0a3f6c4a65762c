#include "init/proof.h"

#include "base/text.h"
#include "config/sections.h"
#include "init/cap.h"
#include "init/explanation.h"
#include "init/hint.h"
#include "run/run.h"
#include "target/vet.h"

/* One entry in so many may differ: about 98% agree. */
enum { RARE = 40, MOST_ROUNDS = 5 };

/* One comparison of all the targets that are being tried. */
typedef struct {
    const Study *study;
    Job *job;
    Drift drifts[CONFIG_MAX_TARGETS];
    GRand *chance;
    bool again; /* the configuration has changed in a way that changes the outcome */
} Round;

static DraftSection *part_at(const Draft *draft, size_t index)
{
    return draft->parts->pdata[index];
}

static void set_aside(DraftSection *part, const char *why)
{
    part->tried = false;
    if (part->sure)
        part_doubt(part, "A repair would stop at this section: %s. Can you correct that?", why);
}

/* Each by itself, so that one that does not even load costs no other. */
static bool vet_sections(Draft *draft, Db *db, GError **error)
{
    g_autoptr(GPtrArray) passed = g_ptr_array_new();
    for (size_t i = 0; i < draft->parts->len; i++) {
        DraftSection *part = part_at(draft, i);
        if (part->kind < SECTION_TABLE)
            continue;
        g_autoptr(GError) cause = NULL;
        part->tried = true;
        g_autoptr(Config) config = draft_parse(draft, &cause);
        part->tried = false;
        g_autoptr(Schema) schema =
            config ? schema_open(config, config_uses_follow(config), db, NULL, &cause) : NULL;
        if (schema &&
            vet_target(schema, config->targets->pdata[0], db, true, &(Target *){}, &cause))
            g_ptr_array_add(passed, part);
        else if (error_is(cause, ERROR_CONNECTION))
            return fail_with(error, &cause);
        else
            set_aside(part, cause->message);
    }
    for (size_t i = 0; i < passed->len; i++) {
        DraftSection *part = passed->pdata[i];
        part->tried = true;
        if (i >= CONFIG_MAX_TARGETS)
            set_aside(part, "There are more targets than a configuration can have");
    }
    return true;
}

static const char *owners_noun(const Target *target)
{
    return is_of_follows(target) ? "users" : "owners";
}

static const char *truth_noun(const Target *target)
{
    return is_of_follows(target) ? "the follows" : target_relation(target)->section->title;
}

static char *describe_example(const Target *target, const Suspect *suspect)
{
    Ids *ids = target->schema->ids;
    if (target->shape == SHAPE_COUNT) {
        g_autofree char *named = describe_owner(target, suspect->pair);
        return g_strdup_printf("%s, from %d to %d", named, suspect->have, suspect->want);
    }
    g_autofree char *owner = ids_display(ids, suspect->pair.owner);
    g_autofree char *member = ids_display(ids, suspect->pair.member);
    return g_strdup_printf("owner %s, member %s", owner, member);
}

static char *describe_repair(const Target *target, const Drift *drift, uint64_t size,
                             uint64_t absent)
{
    TargetWords words = target_words(target);
    SectionKind kind = target->section->kind;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "All of it was then compared: %s %s%s%s. A repair would",
                    text_count(size).text, words.thing, text_plural(size),
                    kind == SECTION_FLAG ? " that are set" : "");
    size_t start = text->len;
    for (Way way = 0; way < WAYS; way++) {
        if (drift->amounts[way] == 0)
            continue;
        g_autofree char *example =
            describe_example(target, &g_array_index(drift->some[way], Suspect, 0));
        g_string_append_printf(text, "%s %s %s (for example %s)", text->len > start ? " and" : "",
                               words.verbs[way], text_count(drift->amounts[way]).text, example);
    }
    g_string_append(text, text->len > start ? "." : " change nothing.");
    if (kind == SECTION_COUNTER && absent > 0 && !creates_counters(target))
        g_string_append_printf(text, " It would report %s %s who have a count but no %s.",
                               text_count(absent).text, owners_noun(target),
                               target->source ? "row" : "key");
    return g_string_free(text, FALSE);
}

static uint64_t count_wrong(const Round *round, const Target *target, uint64_t *size)
{
    const Drift *drift = &round->drifts[target->index];
    *size = round->job->host.tallies[target->index].checked +
            (target->shape == SHAPE_COUNT ? 0 : drift->amounts[ADDITION]);
    return drift->amounts[ADDITION] + drift->amounts[REMOVAL];
}

static bool is_rare(const Round *round, const Target *target)
{
    uint64_t size, wrong = count_wrong(round, target, &size);
    return wrong * RARE <= size;
}

static void narrow(Round *round, DraftSection *part, const char *option, const char *value,
                   const char *why, const char *effect)
{
    part_say(part, "%s %s", why, effect);
    part_set(part, option, value);
    part->changed = round->again = true;
}

static bool judge_counter(Round *round, DraftSection *part, const Target *target, GError **error)
{
    const Drift *drift = &round->drifts[target->index];
    g_autofree char *values = drift_explain_values(drift, target);
    g_auto(Explanation) why = {};
    if (!explanation_find(&why, round->study, round->job, target, drift, WAYS, error))
        return false;
    if (creates_counters(target) &&
        (why.sentence || (drift->in_absent_keys > 0 && (values || !is_rare(round, target))))) {
        narrow(round, part, target->source ? "insert" : "mode", target->source ? "no" : "lazy",
               "A counter may be absent on purpose.", "So none is created.");
    } else if (why.filter) {
        const char *where = target->section->where;
        g_autofree char *narrower =
            g_strconcat(where ? where : "", where ? " AND " : "", why.filter, NULL);
        narrow(round, part, "where", narrower, why.sentence,
               is_of_follows(target) ? "So `where` leaves those users out."
                                     : "So `where` leaves those rows out.");
    } else if (why.sentence) {
        part_doubt(part,
                   "%s Does the application count those in another way? If so, leave this off.",
                   why.sentence);
    } else if (values) {
        part_doubt(part, "%s", values);
    }
    return true;
}

static bool judge_pairs(Round *round, DraftSection *part, const Target *target, GError **error)
{
    const Drift *drift = &round->drifts[target->index];
    g_auto(Explanation) lack = {};
    g_auto(Explanation) excess = {};
    const Section *section = target->section;
    unsigned cap = 0;
    if ((target->limit &&
         !cap_explain_removals(drift, target, &round->job->lead, &lack.sentence, error)) ||
        (!lack.sentence &&
         !drift_explain_sizes(drift, target, &round->job->lead, &lack.sentence, &cap, error)) ||
        (!lack.sentence &&
         !explanation_find(&lack, round->study, round->job, target, drift, ADDITION, error)) ||
        !explanation_find(&excess, round->study, round->job, target, drift, REMOVAL, error))
        return false;
    bool lacks_keys = drift->in_absent_keys * 2 > drift->entries[ADDITION];
    bool ranked = section->score && strchr(section->score, '`'); /* by a column */
    bool named_marks = section->type == CACHE_KEY && target->mode == MODE_MIRROR &&
                       hint_in(section->key, HINT_FOLLOW);
    g_autofree char *length = g_strdup_printf("%u", cap ? cap : target->limit);
    if (target->limit && !lacks_keys && (lack.sentence || !is_rare(round, target))) {
        part_suggest(part, "newest", length);
        narrow(round, part, "mode", "partial",
               lack.sentence ? lack.sentence : "But too many of the newest are missing.",
               "So only wrong members are removed.");
    } else if (excess.sentence)
        part_doubt(part,
                   "Some of it may not come from %s. %s Does the application put those here on "
                   "purpose? If so, leave this off.",
                   truth_noun(target), excess.sentence);
    else if (lacks_keys && (lack.sentence || !is_rare(round, target)))
        narrow(round, part, "mode", "lazy", "Too many keys are absent for that to be chance.",
               "So none is created.");
    else if (cap && ranked && !target->limit)
        narrow(round, part, "newest", length, lack.sentence, "So each set keeps its newest.");
    else if (named_marks && (lack.sentence || !is_rare(round, target)))
        narrow(round, part, "mode", "partial", "Many pairs have no key.", "So none is created.");
    else if (lack.sentence && target->keyed)
        narrow(round, part, "mode", "partial", lack.sentence, "So only wrong members are removed.");
    else if (lack.sentence)
        part_doubt(part,
                   "Some of what is missing may be meant to be. %s Does the application leave "
                   "those out? If so, leave this off.",
                   lack.sentence);
    return true;
}

static void judge(Round *round, DraftSection *part, const Target *target)
{
    const Drift *drift = &round->drifts[target->index];
    const Tally *tally = &round->job->host.tallies[target->index];
    uint64_t size, wrong = count_wrong(round, target, &size);
    g_autoptr(GError) cause = tally->failed ? g_error_copy(tally->error) : NULL;
    part->changed = false;
    part->share_wrong = MAX(part->share_wrong, (double)wrong / (double)MAX(size, 1));
    /* A row that a narrower `where` leaves out looks absent to the scan, but is not reported. */
    part->absent = part->effect ? MIN(part->absent, drift->in_absent_keys) : drift->in_absent_keys;
    g_free(part->effect);
    part->effect = cause ? NULL : describe_repair(target, drift, tally->checked, part->absent);
    if (part->sure && (cause || !(target->shape == SHAPE_COUNT ? judge_counter : judge_pairs)(
                                    round, part, target, &cause)))
        part_doubt(part,
                   "It could not be compared with %s: %s. Does `mutuald check` find it right?",
                   truth_noun(target), cause->message);
    if (part->sure && !part->changed && !is_rare(round, target))
        part_doubt(part,
                   "Only %.1f%% of it agrees with %s, and lost writes are rarer than "
                   "that. Does anything else change it? If not, switch it on.",
                   percent(size - MIN(wrong, size), size), truth_noun(target));
    part->tried = part->sure;
    /* Its vetoes were part of the others' truth. */
    round->again |= !part->sure && target->source && target->source->vetoes;
}

static void take_suspect(const Suspect *suspect, void *data)
{
    Round *round = data;
    drift_add(&round->drifts[suspect->target], job_target(round->job, suspect->target), suspect,
              round->chance);
}

/* A section that misdescribes its data is named first in the error; any other cause is about all.
 */
static void blame(Round *round, const GError *cause)
{
    const Draft *draft = round->study->draft;
    for (int all = 0; all < 2 && !round->again; all++) {
        for (size_t i = 0; i < draft->parts->len; i++) {
            DraftSection *part = part_at(draft, i);
            if (part->tried && (all || g_str_has_prefix(cause->message, part->title))) {
                set_aside(part, cause->message);
                round->again = true;
            }
        }
    }
}

static bool round_perform(Round *round, GError **error)
{
    const Draft *draft = round->study->draft;
    g_autoptr(Config) config = draft_parse(draft, error);
    if (!config || config->targets->len == 0)
        return config != NULL;
    g_autoptr(Control) control = control_new();
    g_autoptr(Job) job = round->job =
        job_new(config, &(RunRequest){.kind = RUN_CHECK}, control, NULL);
    g_autoptr(GError) cause = NULL;
    for (size_t i = 0; i < config->targets->len; i++)
        drift_init(&round->drifts[i]);
    if (run_preview(job, take_suspect, round, &cause)) {
        for (size_t i = 0, next = 0; i < draft->parts->len; i++)
            if (part_at(draft, i)->tried)
                judge(round, part_at(draft, i), job_target(job, next++));
    } else if (!error_is(cause, ERROR_CONNECTION)) {
        blame(round, cause);
    }
    for (size_t i = 0; i < config->targets->len; i++)
        drift_clear(&round->drifts[i]);
    return !error_is(cause, ERROR_CONNECTION) || fail_with(error, &cause);
}

/* A partial or a capped cache beside a whole one has a role of its own. So has a key for each pair,
 * and a counter in Redis beside one in a table. */
static unsigned form_of(const DraftSection *part)
{
    return (unsigned)(g_strcmp0(part_value(part, "mode"), "partial") == 0) |
           (unsigned)(g_strcmp0(part_value(part, "type"), "key") == 0) << 1 |
           (unsigned)!part_value(part, "newest") << 2 | (unsigned)!part_value(part, "key") << 3;
}

static bool has_same_role(const DraftSection *a, const DraftSection *b)
{
    static const char *const meaning[] = {"of", "holds", "filter", "count"};
    for (size_t i = 0; i < G_N_ELEMENTS(meaning); i++)
        if (g_strcmp0(part_value(a, meaning[i]), part_value(b, meaning[i])) != 0)
            return false;
    return a->kind == b->kind && form_of(a) == form_of(b);
}

static void keep_the_better(const Draft *draft)
{
    for (size_t i = 0; i < draft->parts->len; i++) {
        for (size_t j = 0; j < draft->parts->len; j++) {
            DraftSection *worse = part_at(draft, i);
            const DraftSection *better = part_at(draft, j);
            if (worse->tried && worse->sure && better->tried && better->sure &&
                has_same_role(worse, better) && worse->share_wrong > better->share_wrong)
                part_doubt(worse,
                           "%s holds the same, and agrees better. Does the application really keep "
                           "both, or is this something that only comes close?",
                           better->title);
        }
    }
}

/* A table's vetoes count only while it is a target; without them, blocked pairs would be added. */
static void hold_back_for_vetoes(const Draft *draft)
{
    for (size_t i = 0; i < draft->parts->len; i++) {
        const DraftSection *table = part_at(draft, i);
        for (size_t j = 0; table->vetoes && !table->sure && j < draft->parts->len; j++) {
            DraftSection *part = part_at(draft, j);
            if (part->sure && g_strcmp0(part_value(part, "holds"), "friends") == 0)
                part_doubt(part,
                           "Rows of %s may forbid some friendships. Can you switch that on first, "
                           "or name those rows in an [exclude] section?",
                           table->title);
        }
    }
}

/* Such keys agree with a relation because they remember all that it ever had. */
static void hold_back_records(const Draft *draft)
{
    for (size_t i = 0; i < draft->parts->len; i++) {
        DraftSection *part = part_at(draft, i);
        if (part->sure && hint_in(part_value(part, "key"), HINT_SESSION))
            part_doubt(part, "Its keys are named like a limit, a session or a record of what was "
                             "granted. Are they meant to go back when a row is withdrawn?");
    }
}

bool proof_perform(const Study *study, GError **error)
{
    Draft *draft = study->draft;
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    Round round = {.study = study, .chance = chance, .again = true};
    hold_back_records(draft);
    if (!vet_sections(draft, study->db, error))
        return false;
    for (unsigned rounds = 1; round.again; rounds++) {
        round.again = false;
        hold_back_for_vetoes(draft);
        if (!round_perform(&round, error))
            return false;
        for (size_t i = 0; rounds >= MOST_ROUNDS && i < draft->parts->len; i++)
            if (part_at(draft, i)->changed && part_at(draft, i)->sure)
                part_doubt(part_at(draft, i), "With each filter that was tried, the differences "
                                              "still follow a pattern. What does it really hold?");
    }
    keep_the_better(draft);
    hold_back_for_vetoes(draft);
    return true;
}
