#include "daemon/metrics.h"

#include "run/report.h"

typedef struct {
    GString *text;
    const char *family;
} MetricsText;

static void begin(MetricsText *out, const char *family, const char *help)
{
    out->family = family;
    const char *type = g_str_has_suffix(family, "_total")           ? "counter"
                       : g_str_equal(family, "watch_drift_seconds") ? "histogram"
                                                                    : "gauge";
    g_string_append_printf(out->text, "# HELP mutuald_%s %s\n# TYPE mutuald_%s %s\n", family, help,
                           family, type);
}

/* `label` is optional. */
static void add(MetricsText *out, const char *label, const char *name, double value)
{
    g_string_append_printf(out->text, "mutuald_%s", out->family);
    if (label) {
        g_string_append_printf(out->text, "{%s=\"", label);
        for (; *name; name++) {
            if (strchr("\\\"\n", *name))
                g_string_append_c(out->text, '\\');
            g_string_append_c(out->text, *name == '\n' ? 'n' : *name);
        }
        g_string_append(out->text, "\"}");
    }
    g_string_append_printf(out->text, " %.15g\n", value);
}

static void single(MetricsText *out, const char *family, const char *help, double value)
{
    begin(out, family, help);
    add(out, NULL, NULL, value);
}

static bool has_text(const json_t *object, const char *key)
{
    return json_is_string(json_object_get(object, key));
}

static void add_each(MetricsText *out, const char *label, json_t *numbers)
{
    const char *name;
    json_t *number;
    json_object_foreach (numbers, name, number)
        add(out, label, name, json_number_value(number));
}

static void add_one_of(MetricsText *out, const char *label, const char *const *names, size_t count,
                       const json_t *object)
{
    const char *chosen = json_text_at(object, label);
    for (size_t i = 0; i < count; i++)
        add(out, label, names[i], g_strcmp0(chosen, names[i]) == 0);
}

static double end_of(const json_t *report)
{
    return (double)(int64_t)(json_number_at(report, "started") + json_number_at(report, "seconds"));
}

static void add_daemon(MetricsText *out, const json_t *status, int64_t now)
{
    static const char *const states[] = {"idle", "running", "paused", "throttled", "standby"};
    single(out, "heartbeat_timestamp_seconds", "When this was written, to the minute.",
           (double)(now - now % 60));
    begin(out, "state", "1 for the daemon's present state.");
    add_one_of(out, "state", states, G_N_ELEMENTS(states), status);
    single(out, "paused", "Whether unattended runs are paused.", has_text(status, "paused"));
    single(out, "standby", "Whether the server is not the primary.", has_text(status, "standby"));
    single(out, "database_up", "Whether the server answered when last asked.",
           !has_text(status, "unreachable"));
    single(out, "reload_failed", "Whether the last reload was rejected.",
           json_is_true(json_object_get(status, "reload_failed")));
    single(out, "retry_queue_length", "Entries that wait for another try.",
           json_number_at(json_object_get(status, "retry_queue"), "length"));
    begin(out, "runs_total", "Runs since the daemon started.");
    add_each(out, "outcome", json_object_get(status, "runs"));
    const char *next = json_text_at(status, "next_run");
    g_autoptr(GDateTime) moment = next ? g_date_time_new_from_iso8601(next, NULL) : NULL;
    if (moment)
        single(out, "next_run_timestamp_seconds", "When the schedule next calls for a run.",
               (double)g_date_time_to_unix(moment));
}

static void add_full_run(MetricsText *out, const json_t *report)
{
    static const struct {
        const char *family, *help, *count, *and_count;
    } BY_TARGET[] = {
        {"checked", "Pairs that the last full run compared.", "checked", ""},
        {"drift", "Missing and extra pairs that the last full run found.", "missing", "extra"},
        {"fixed", "Differences that the last full run repaired.", "fixed", ""},
        {"left", "Differences that the last full run left.", "left", ""},
        {"busy", "Counters that changed too fast for the last full run to judge.", "busy", ""},
        {"watch_missed",
         "Differences that the last full run found, and the watch should have seen.",
         "watch_missed", ""},
    };
    single(out, "last_run_timestamp_seconds", "When the last full run ended.", end_of(report));
    single(out, "last_run_duration_seconds", "How long it took.",
           json_number_at(report, "seconds"));
    begin(out, "last_run_outcome", "1 for the last full run's outcome.");
    add_one_of(out, "outcome", OUTCOME_NAMES, OUTCOMES, report);
    begin(out, "phase_duration_seconds", "Time in each phase of the last full run.");
    add_each(out, "phase", json_object_get(report, "phases"));
    single(out, "follow_rows", "Follows that the last full run read.",
           json_number_at(report, "follow_rows"));
    const char *name;
    json_t *relation, *target;
    begin(out, "relation_rows", "Rows of a [relation] that the last full run read.");
    json_object_foreach (json_object_get(report, "relations"), name, relation)
        add(out, "relation", name, json_number_at(relation, "rows"));
    for (size_t i = 0; i < G_N_ELEMENTS(BY_TARGET); i++) {
        begin(out, BY_TARGET[i].family, BY_TARGET[i].help);
        json_object_foreach (json_object_get(report, "targets"), name, target)
            add(out, "target", name,
                json_number_at(target, BY_TARGET[i].count) +
                    json_number_at(target, BY_TARGET[i].and_count));
    }
}

static void add_watch(MetricsText *out, const json_t *watch)
{
    static const char *const states[] = {"starting", "following", "throttled", "failing",
                                         "held",     "paused",    "standby"};
    begin(out, "watch_state", "1 for the watch's present state; all 0 if it is not enabled.");
    add_one_of(out, "state", states, G_N_ELEMENTS(states), watch);
    single(out, "watch_lag_seconds", "How far the watch is behind the binary log.",
           json_number_at(watch, "lag_seconds"));
    single(out, "watch_queue_length", "Changes and differences that wait in the watch.",
           json_number_at(watch, "queue"));
    single(out, "watch_gap", "Whether the watch missed changes that no full run has covered yet.",
           has_text(watch, "gap"));
    single(out, "watch_gaps_total", "Gaps since the daemon started.",
           json_number_at(watch, "gaps"));
    const json_t *healed = json_object_get(watch, "healed");
    if (!healed)
        return;
    begin(out, "watch_drift_seconds", "From reading a change to healing the drift that it left.");
    out->family = "watch_drift_seconds_bucket";
    add_each(out, "le", json_object_get(healed, "buckets"));
    add(out, "le", "+Inf", json_number_at(healed, "count"));
    out->family = "watch_drift_seconds_sum";
    add(out, NULL, NULL, json_number_at(healed, "seconds"));
    out->family = "watch_drift_seconds_count";
    add(out, NULL, NULL, json_number_at(healed, "count"));
}

char *metrics_format(const json_t *status, int64_t now)
{
    MetricsText out = {.text = g_string_new(NULL)};
    add_daemon(&out, status, now);
    add_watch(&out, json_object_get(status, "watch"));
    single(&out, "last_success_timestamp_seconds",
           "When a full run last ended clean or repaired; 0 if none has.",
           end_of(json_object_get(status, "last_success")));
    if (json_is_object(json_object_get(status, "last_full_run")))
        add_full_run(&out, json_object_get(status, "last_full_run"));
    return g_string_free(out.text, FALSE);
}
