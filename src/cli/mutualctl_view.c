#include "cli/mutualctl_view.h"

#include "base/text.h"
#include "cli/progress.h"
#include "run/report.h"

static uint64_t count_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_at(object, key);
}

static Progress progress_of(const json_t *run)
{
    const json_t *left = json_object_get(run, "seconds_left");
    Progress progress = {
        .done = count_at(run, "done"),
        .total = count_at(run, "total"),
        .seconds = json_number_at(run, "seconds"),
        .seconds_left = json_is_number(left) ? json_number_value(left) : -1,
    };
    for (Phase phase = 0; phase < PHASES; phase++)
        if (g_strcmp0(json_text_at(run, "phase"), PHASE_NAMES[phase]) == 0)
            progress.phase = phase;
    const char *why = json_text_at(run, "throttled");
    why = why ? why : json_text_at(run, "waiting");
    if (json_is_true(json_object_get(run, "held")))
        why = "paused until mutualctl resume";
    else if (json_is_true(json_object_get(run, "ahead")))
        why = "this run comes before yours";
    text_copy(progress.throttled, why ? why : "", sizeof progress.throttled);
    return progress;
}

void view_progress(const json_t *run)
{
    Progress progress = progress_of(run);
    progress_draw(&progress);
}

static void print_row(const char *label, const char *text)
{
    if (text)
        printf("%-12s %s\n", label, text);
}

static void print_run(const json_t *run)
{
    Progress progress = progress_of(run);
    g_autoptr(GString) line = g_string_new(json_text_at(run, "kind"));
    if (count_at(run, "run"))
        g_string_append_printf(line, " (run %" G_GUINT64_FORMAT ")", count_at(run, "run"));
    g_string_append_printf(line, " by %s, for %s: %s", report_starter(json_text_at(run, "trigger")),
                           text_duration(progress.seconds).text, progress_step(&progress));
    if (progress.total > 0)
        g_string_append_printf(line, " %.0f%%",
                               100 * (double)progress.done / (double)progress.total);
    if (*progress.throttled)
        g_string_append_printf(line, ", waiting: %s", progress.throttled);
    else if (progress.seconds_left >= 0)
        g_string_append_printf(line, ", %s left", text_duration(progress.seconds_left).text);
    print_row("in progress", line->str);
}

static void print_watch(const json_t *watch)
{
    if (!json_is_object(watch))
        return;
    g_autoptr(GString) line = g_string_new(json_text_at(watch, "state"));
    if (json_text_at(watch, "position"))
        g_string_append_printf(
            line, " at %s, %.1f s behind, %s queued, %s healed", json_text_at(watch, "position"),
            json_number_at(watch, "lag_seconds"), text_count(count_at(watch, "queue")).text,
            text_count(count_at(json_object_get(watch, "healed"), "count")).text);
    if (json_text_at(watch, "reason"))
        g_string_append_printf(line, ": %s", json_text_at(watch, "reason"));
    print_row("watch", line->str);
    print_row("watch waits", json_text_at(watch, "waiting"));
    print_row("watch's gap", json_text_at(watch, "gap"));
}

void view_status(const json_t *status)
{
    print_row("state", json_text_at(status, "state"));
    if (json_text_at(status, "paused"))
        printf("%-12s %s. Until mutualctl resume, only runs that a person starts go ahead\n",
               "paused", json_text_at(status, "paused"));
    print_row("standby", json_text_at(status, "standby"));
    print_row("database", json_text_at(status, "unreachable"));
    if (json_is_true(json_object_get(status, "reload_failed")))
        print_row("reload", "the last one was rejected; the earlier configuration is in use");
    size_t index;
    json_t *run;
    json_array_foreach (json_object_get(status, "running"), index, run)
        print_run(run);
    if (count_at(status, "queued"))
        print_row("queued runs", text_count(count_at(status, "queued")).text);
    print_watch(json_object_get(status, "watch"));
    print_row("owed run", json_text_at(status, "owed_run"));
    print_row("next run",
              json_text_at(status, "next_run") ? json_text_at(status, "next_run") : "none");
    const json_t *last = json_object_get(status, "last_run");
    g_autoptr(Report) report = report_from_json(last);
    g_autoptr(GString) line = json_is_object(last) ? report_headline(report) : NULL;
    print_row("last run", line ? line->str : "none");
    print_row("because", json_text_at(last, "reason"));
    const json_t *retries = json_object_get(status, "retry_queue");
    if (count_at(retries, "length"))
        printf("%-12s %s, the first due at %s\n", "retries",
               text_count(count_at(retries, "length")).text, json_text_at(retries, "first_due"));
}
