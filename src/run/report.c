#include "run/report.h"

#include <math.h>

const char *const RUN_KIND_NAMES[] = {"check", "repair", "retry", "undo", "watch", NULL};
const char *const OUTCOME_NAMES[] = {"clean",     "repaired", "drift",   "incomplete", "refused",
                                     "cancelled", "failed",   "running", NULL};
const char *const COUNT_NAMES[] = {"checked", "missing", "extra",     "fixed",
                                   "left",    "busy",    "strangers", "watch_missed"};
static const char *const CAUSE_NAMES[] = {
    "none",   "busy",        "left",       "held",      "target_failed", "guard", "misfit",
    "config", "not_allowed", "time_limit", "cancelled", "failure",       NULL};

static void target_report_clear(void *data)
{
    TargetReport *target = data;
    g_free(target->name);
    g_free(target->error);
}

static void relation_report_clear(void *data)
{
    g_free(((RelationReport *)data)->name);
}

Report *report_new(void)
{
    Report *report = g_new0(Report, 1);
    report->outcome = OUTCOME_RUNNING;
    report->targets = g_array_new(FALSE, FALSE, sizeof(TargetReport));
    g_array_set_clear_func(report->targets, target_report_clear);
    report->relations = g_array_new(FALSE, FALSE, sizeof(RelationReport));
    g_array_set_clear_func(report->relations, relation_report_clear);
    return report;
}

void report_free(Report *report)
{
    if (!report)
        return;
    g_free(report->trigger);
    g_free(report->reason);
    g_array_unref(report->relations);
    g_array_unref(report->targets);
    g_strfreev(report->notes);
    g_free(report);
}

void report_set_failure(Report *report, const GError *failure, bool wrote)
{
    static const Cause causes[] = {
        [ERROR_CONFIG] = CAUSE_CONFIG,         [ERROR_MISFIT] = CAUSE_MISFIT,
        [ERROR_GUARD] = CAUSE_GUARD,           [ERROR_REFUSED] = CAUSE_NOT_ALLOWED,
        [ERROR_TIME_LIMIT] = CAUSE_TIME_LIMIT, [ERROR_CANCELLED] = CAUSE_CANCELLED};
    report->cause = CAUSE_FAILURE;
    for (ErrorCode code = 0; code < G_N_ELEMENTS(causes); code++)
        if (causes[code] && error_is(failure, code))
            report->cause = causes[code];
    report->exit = wrote ? EXIT_FAILED : error_exit_status(failure);
    report->outcome = report->cause == CAUSE_CANCELLED ? OUTCOME_CANCELLED
                      : report->exit == EXIT_FAILED    ? OUTCOME_FAILED
                                                       : OUTCOME_REFUSED;
    g_free(report->reason);
    report->reason = g_strdup(failure->message);
}

uint64_t report_total(const Report *report, Count count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < report->targets->len; i++)
        total += g_array_index(report->targets, TargetReport, i).counts[count];
    return total;
}

static json_t *json_seconds(double seconds)
{
    return json_real(round(seconds * 1000) / 1000);
}

json_t *report_to_json(const Report *report)
{
    if (!report)
        return NULL;
    json_t *targets = json_object(), *phases = json_object(), *notes = json_array();
    for (size_t i = 0; i < report->targets->len; i++) {
        const TargetReport *target = &g_array_index(report->targets, TargetReport, i);
        json_t *counts = json_object();
        for (Count count = 0; count < COUNTS; count++)
            json_object_set_new(counts, COUNT_NAMES[count],
                                json_integer((json_int_t)target->counts[count]));
        if (target->counter)
            json_object_set_new(counts, "counter", json_true());
        json_object_set_new(counts, "error", json_printable(target->error));
        json_object_set_new(targets, target->name, counts);
    }
    json_t *relations = report->relations->len ? json_object() : NULL;
    for (size_t i = 0; i < report->relations->len; i++) {
        const RelationReport *relation = &g_array_index(report->relations, RelationReport, i);
        json_object_set_new(relations, relation->name,
                            json_pack("{sI}", "rows", (json_int_t)relation->rows));
    }
    for (Phase phase = 0; phase < PHASES; phase++)
        json_object_set_new(phases, PHASE_NAMES[phase], json_seconds(report->phases[phase]));
    for (char **note = report->notes; note && *note; note++)
        json_array_append_new(notes, json_printable(*note));
    return json_pack("{so? ss ss ss? sI so so sb so* sI sI sI sI so* so so so so* ss* so*}", "run",
                     report->run ? json_integer(report->run) : NULL, "outcome",
                     OUTCOME_NAMES[report->outcome], "kind", RUN_KIND_NAMES[report->kind],
                     "trigger", report->trigger, "started", (json_int_t)report->started, "seconds",
                     json_seconds(report->seconds), "waited", json_seconds(report->waited), "full",
                     report->full, "undoes", report->undoes ? json_integer(report->undoes) : NULL,
                     "follow_rows", (json_int_t)report->follow_rows, "self_follows",
                     (json_int_t)report->self_follows, "duplicate_follows",
                     (json_int_t)report->duplicate_follows, "null_follows",
                     (json_int_t)report->null_follows, "relations", relations, "targets", targets,
                     "phases", phases, "notes", notes, "exit",
                     report->outcome == OUTCOME_RUNNING ? NULL : json_integer(report->exit),
                     "cause", report->cause ? CAUSE_NAMES[report->cause] : NULL, "reason",
                     json_printable(report->reason));
}

static unsigned choice_at(const json_t *object, const char *key, const char *const *names,
                          unsigned otherwise)
{
    for (unsigned i = 0; names[i]; i++)
        if (g_strcmp0(json_text_at(object, key), names[i]) == 0)
            return i;
    return otherwise;
}

Report *report_from_json(const json_t *json)
{
    Report *report = report_new();
    report->run = json_integer_at(json, "run");
    report->undoes = json_integer_at(json, "undoes");
    report->started = json_integer_at(json, "started");
    report->kind = choice_at(json, "kind", RUN_KIND_NAMES, RUN_REPAIR);
    report->trigger = g_strdup(json_text_at(json, "trigger"));
    report->full = json_is_true(json_object_get(json, "full"));
    report->seconds = json_number_at(json, "seconds");
    report->waited = json_number_at(json, "waited");
    report->outcome = choice_at(json, "outcome", OUTCOME_NAMES, OUTCOME_FAILED);
    report->exit = (ExitStatus)json_integer_at(json, "exit");
    /* State format 1 has none. */
    report->cause = choice_at(
        json, "cause", CAUSE_NAMES,
        report->exit > EXIT_DRIFT || json_object_get(json, "cause") ? CAUSE_FAILURE : CAUSE_NONE);
    report->reason = g_strdup(json_text_at(json, "reason"));
    if (choice_at(json, "outcome", OUTCOME_NAMES, UINT_MAX) == UINT_MAX) {
        g_autoptr(GError) failure = NULL;
        fail(&failure, ERROR_FAILED, "its report cannot be read");
        report_set_failure(report, failure, true);
    }
    report->follow_rows = (uint64_t)json_integer_at(json, "follow_rows");
    report->self_follows = (uint64_t)json_integer_at(json, "self_follows");
    report->duplicate_follows = (uint64_t)json_integer_at(json, "duplicate_follows");
    report->null_follows = (uint64_t)json_integer_at(json, "null_follows");
    for (Phase phase = 0; phase < PHASES; phase++)
        report->phases[phase] = json_number_at(json_object_get(json, "phases"), PHASE_NAMES[phase]);
    const char *name;
    json_t *each, *notes = json_object_get(json, "notes");
    json_object_foreach (json_object_get(json, "relations"), name, each)
        g_array_append_vals(
            report->relations,
            &(RelationReport){g_strdup(name), (uint64_t)json_integer_at(each, "rows")}, 1);
    json_object_foreach (json_object_get(json, "targets"), name, each) {
        TargetReport target = {.name = g_strdup(name),
                               .error = g_strdup(json_text_at(each, "error")),
                               .counter = json_is_true(json_object_get(each, "counter"))};
        for (Count count = 0; count < COUNTS; count++)
            target.counts[count] = (uint64_t)json_integer_at(each, COUNT_NAMES[count]);
        g_array_append_val(report->targets, target);
    }
    report->notes = g_new0(char *, json_array_size(notes) + 1);
    for (size_t i = 0; i < json_array_size(notes); i++)
        report->notes[i] = g_strdup(json_string_value(json_array_get(notes, i)));
    return report;
}

char *report_to_text(const Report *report)
{
    g_autoptr(json_t) json = report_to_json(report);
    return json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(8));
}

Report *report_from_text(const char *text)
{
    g_autoptr(json_t) json = text ? json_loads(text, 0, NULL) : NULL;
    return text ? report_from_json(json) : NULL;
}

bool report_remember(State *state, const Report *report, GError **error)
{
    if (report->kind == RUN_RETRY || report->kind == RUN_WATCH)
        return true;
    g_autofree char *text = report_to_text(report);
    /* Some counters are busy every night, and no person can help that. */
    bool success = report->exit == EXIT_OK || report->cause == CAUSE_BUSY;
    return state_set(state, STATE_LAST_RUN, text, error) &&
           (!report->full || state_set(state, STATE_LAST_FULL_RUN, text, error)) &&
           (!report->full || !success || state_set(state, STATE_LAST_SUCCESS, text, error));
}
