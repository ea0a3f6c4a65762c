#include "cli/history.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "cli/run.h"
#include "run/history.h"
#include "run/lease.h"
#include "run/report.h"

constexpr int DEFAULT_RUNS = 40;
constexpr int PLOT_NIGHTS = 30;
constexpr int PLOT_WIDTH = 40;

static char *time_as(int64_t seconds, const char *format)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(seconds);
    return time ? g_date_time_format(time, format) : g_strdup("?");
}

char *history_time(int64_t seconds)
{
    return time_as(seconds, "%Y-%m-%d %H:%M");
}

static uint64_t report_drift(const Report *report)
{
    return report_total(report, MISSING) + report_total(report, EXTRA);
}

static char *describe_outcome(const Report *report)
{
    if (report->kind != RUN_UNDO || report->exit != EXIT_OK || report->outcome == OUTCOME_RUNNING)
        return g_strdup(OUTCOME_NAMES[report->outcome]);
    return report->outcome == OUTCOME_REPAIRED ? g_strdup_printf("undid %" PRId64, report->undoes)
                                               : g_strdup("no change");
}

static void print_runs(const GPtrArray *reports, size_t most)
{
    size_t count = reports->len;
    printf("%6s  %-16s  %-6s  %-12s  %-10s %10s %10s %10s %8s\n", "run", "started", "kind",
           "started by", "outcome", "took", "drift", "fixed", "left");
    for (size_t i = count - MIN(count, most); i < count; i++) {
        const Report *report = reports->pdata[i];
        g_autofree char *started = history_time(report->started);
        g_autofree char *outcome = describe_outcome(report);
        printf("%6" PRId64 "  %-16s  %-6s  %-12s  %-10s %10s %10s %10s %8s\n", report->run, started,
               RUN_KIND_NAMES[report->kind], report_starter(report->trigger), outcome,
               text_duration(report->seconds).text,
               report->kind == RUN_UNDO ? "" : text_count(report_drift(report)).text,
               text_count(report_total(report, FIXED)).text,
               text_count(report_total(report, LEFT)).text);
    }
    if (count > most)
        printf("(%zu earlier runs: see --all)\n", count - most);
}

typedef struct {
    char date[16];
    uint64_t drift;
} Night;

/* A day's figure is the most that one full run found, since a check and a repair see the same. */
static void print_plot(const GPtrArray *reports)
{
    Night nights[PLOT_NIGHTS] = {};
    size_t count = 0;
    uint64_t most = 0;
    for (size_t i = reports->len; i-- > 0;) {
        const Report *report = reports->pdata[i];
        if (!report->full ||
            !(report_total(report, CHECKED) || report_drift(report) || report->exit == EXIT_OK))
            continue;
        g_autofree char *date = time_as(report->started, "%Y-%m-%d");
        if (count == 0 || !g_str_equal(nights[count - 1].date, date)) {
            if (count == PLOT_NIGHTS)
                break;
            g_strlcpy(nights[count++].date, date, sizeof nights->date);
        }
        nights[count - 1].drift = MAX(nights[count - 1].drift, report_drift(report));
        most = MAX(most, nights[count - 1].drift);
    }
    if (count > 0)
        puts("\nThe most drift that one run found, by day");
    while (count-- > 0) {
        uint64_t drift = nights[count].drift;
        g_autofree char *bar =
            g_strnfill(drift ? (size_t)ceil((double)drift / (double)most * PLOT_WIDTH) : 0, '#');
        printf("  %s %10s%s%s\n", nights[count].date, text_count(drift).text, drift ? " " : "",
               bar);
    }
}

static void print_change(json_t *change)
{
    printf("%s\t%s\t%s\t", json_text_at(change, "target"), json_text_at(change, "action"),
           json_text_at(change, "owner"));
    if (json_text_at(change, "member"))
        fputs(json_text_at(change, "member"), stdout);
    else
        printf("%" JSON_INTEGER_FORMAT "->%" JSON_INTEGER_FORMAT, json_integer_at(change, "have"),
               json_integer_at(change, "want"));
    bool made = g_str_equal(json_text_at(change, "state"), "made");
    printf("%s%s\n", made ? "" : "\t", made ? "" : json_text_at(change, "state"));
}

typedef struct {
    bool json, any;
} Listing;

static void list_change(json_t *change, void *data)
{
    Listing *listing = data;
    if (listing->json) {
        fputs(listing->any ? ", " : "", stdout);
        json_dumpf(change, stdout, 0);
    } else {
        fputs(listing->any ? "" : "\ntarget\taction\towner\tmember, or old->new count\n", stdout);
        print_change(change);
    }
    listing->any = true;
}

/* The changes are streamed: a run may have made millions. */
static bool print_run(State *state, const Report *report, bool json, GError **error)
{
    if (json) {
        g_autoptr(json_t) members = report_to_json(report);
        putchar('{');
        json_dumpf(members, stdout, JSON_EMBED | JSON_REAL_PRECISION(6));
        fputs(", \"changes\": [", stdout);
    } else {
        report_print(report, true, stdout);
    }
    bool ok =
        history_visit_changes(state, report->run, list_change, &(Listing){.json = json}, error);
    if (json && ok)
        puts("]}");
    return ok;
}

static void print_json(const GPtrArray *reports)
{
    g_autoptr(json_t) all = json_array();
    for (size_t i = 0; i < reports->len; i++)
        json_array_append_new(all, report_to_json(reports->pdata[i]));
    command_print_json(all);
}

ExitStatus command_history(Invocation *invocation, GError **error)
{
    gboolean all = FALSE;
    const GOptionEntry options[] = {
        {"all", 0, 0, G_OPTION_ARG_NONE, &all, "List every run that is kept", NULL}, {}};
    int64_t run = 0;
    if (!command_parse(invocation, options, 0, 1, error) ||
        (invocation->argc > 1 && !run_number_parse(invocation->argv[1], &run, error)))
        return EXIT_USAGE;
    g_autoptr(Config) config = config_load_public(invocation->config_path, error);
    if (!config)
        return EXIT_USAGE;
    bool exists = state_exists(config->state_dir);
    g_autoptr(State) state = exists ? state_open(config->state_dir, error) : NULL;
    /* Else a run that crashed would show as running. Reading is worth having even if this fails. */
    if (state)
        lease_recover(config, NULL);
    g_autoptr(GPtrArray) reports = history_reports(state, run, error);
    if (!reports || (exists && !state))
        return EXIT_FAILED;
    if (run && reports->len == 0)
        fail(error, ERROR_CONFIG,
             "there is no run %" PRId64 ", or it has expired; see mutuald history", run);
    else if (run)
        print_run(state, reports->pdata[0], invocation->json, error);
    else if (invocation->json)
        print_json(reports);
    else if (reports->len == 0)
        puts("No run has been recorded yet.");
    else {
        print_runs(reports, all ? SIZE_MAX : DEFAULT_RUNS);
        print_plot(reports);
    }
    return EXIT_OK;
}
