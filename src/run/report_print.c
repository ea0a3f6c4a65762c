#include <inttypes.h>
#include <syslog.h>

#include "base/log.h"
#include "base/text.h"
#include "run/report.h"

static const TargetReport *target_at(const Report *report, size_t index)
{
    return &g_array_index(report->targets, TargetReport, index);
}

/* NULL for a count that people are not shown. An undo finds no drift: it reverses changes. */
static const char *count_word(const Report *report, Count count)
{
    static const char *const undo[COUNTS] = {
        [CHECKED] = "changes", [FIXED] = "reversed", [LEFT] = "skipped"};
    if (report->kind == RUN_UNDO)
        return undo[count];
    bool unused = (count == BUSY && !report_total(report, BUSY)) ||
                  (report->kind == RUN_CHECK &&
                   (count == FIXED || (count == LEFT && !report_total(report, LEFT))));
    return count > BUSY || unused ? NULL : COUNT_NAMES[count];
}

const char *report_starter(const char *trigger)
{
    return !trigger                          ? ""
           : g_str_equal(trigger, "admin")   ? "mutualctl"
           : g_str_equal(trigger, "command") ? "command-line"
                                             : trigger;
}

GString *report_headline(const Report *report)
{
    GString *line = g_string_new(RUN_KIND_NAMES[report->kind]);
    if (report->run)
        g_string_append_printf(line, " (run %" PRId64 ")", report->run);
    if (report->kind == RUN_UNDO && report->outcome == OUTCOME_REPAIRED)
        g_string_append_printf(line, ": undid run %" PRId64, report->undoes);
    else if (report->kind == RUN_UNDO && report->outcome == OUTCOME_CLEAN)
        g_string_append_printf(line, ": found no change of run %" PRId64 " left to undo",
                               report->undoes);
    else
        g_string_append_printf(line, ": %s%s", report->outcome == OUTCOME_DRIFT ? "found " : "",
                               OUTCOME_NAMES[report->outcome]);
    g_string_append_printf(line, " in %s", text_duration(report->seconds).text);
    if (report->waited > MAX(1, report->seconds / 2))
        g_string_append(line, " (mostly waiting for late writes)");
    if (!report->follow_rows && (report->relations->len == 0 || report->exit > EXIT_DRIFT))
        return line;
    g_string_append(line, ", after reading");
    size_t start = line->len;
    if (report->follow_rows)
        g_string_append_printf(line, " %s follow%s", text_count(report->follow_rows).text,
                               text_plural(report->follow_rows));
    for (size_t i = 0; i < report->relations->len; i++) {
        const RelationReport *relation = &g_array_index(report->relations, RelationReport, i);
        g_string_append_printf(line, "%s %s rows of %s", line->len > start ? "," : "",
                               text_count(relation->rows).text, relation->name);
    }
    return line;
}

char *report_line(const Report *report)
{
    GString *line = report_headline(report);
    for (size_t i = 0; i < report->targets->len; i++) {
        const TargetReport *target = target_at(report, i);
        bool first = true;
        for (Count count = MISSING; count <= BUSY; count++) {
            if (!target->counts[count] || !count_word(report, count))
                continue;
            if (first)
                g_string_append_printf(line, "; %s", target->name);
            g_string_append_printf(line, "%s %s %s", first ? ":" : ",",
                                   text_count(target->counts[count]).text,
                                   count_word(report, count));
            first = false;
        }
    }
    if (report_total(report, WATCH_MISSED))
        g_string_append_printf(line, "; the watch missed %s",
                               text_count(report_total(report, WATCH_MISSED)).text);
    if (report->reason)
        g_string_append_printf(line, "; %s", report->reason);
    return g_string_free(line, FALSE);
}

int report_priority(const Report *report)
{
    if (report->exit == EXIT_OK && !report_total(report, WATCH_MISSED))
        return LOG_INFO;
    return report->outcome == OUTCOME_FAILED ? LOG_ERR : LOG_WARNING;
}

static void print_targets(const Report *report, FILE *out)
{
    int width = (int)strlen("target");
    for (size_t i = 0; i < report->targets->len; i++)
        width = MAX(width, (int)strlen(target_at(report, i)->name));
    fprintf(out, "\n  %-*s   ", width, "target");
    for (Count count = 0; count < COUNTS; count++)
        if (count_word(report, count))
            fprintf(out, " %10s", count_word(report, count));
    bool wrong_counters = false;
    for (size_t i = 0; i < report->targets->len; i++) {
        const TargetReport *target = target_at(report, i);
        fprintf(out, "\n  %-*s", width, target->name);
        for (Count count = 0; count < COUNTS; count++)
            if (count_word(report, count))
                fprintf(out, " %*s", count == CHECKED ? 13 : 10,
                        text_count(target->counts[count]).text);
        if (target->error)
            fputs(report->cause == CAUSE_HELD ? "  (held)" : "  (failed)", out);
        wrong_counters |= target->counter && target->counts[MISSING] + target->counts[EXTRA] > 0;
    }
    fputc('\n', out);
    if (report->exit == EXIT_FAILED)
        fputs("\nThe run was cut short, so there may be more than this table shows.\n", out);
    if (wrong_counters && count_word(report, MISSING))
        fputs("\nFor counters, \"missing\" is how many were too low, and \"extra\" how many too "
              "high.\n",
              out);
}

static void print_text(const char *prefix, const char *text, FILE *out)
{
    g_autofree char *printable = text_printable(text, strlen(text));
    fprintf(out, "%s%s\n", prefix, printable);
}

void report_print(const Report *report, bool with_reason, FILE *out)
{
    g_autoptr(GString) line = report_headline(report);
    fprintf(out, "%s\n", line->str);
    if (report->reason && with_reason)
        print_text("", report->reason, out);
    if (report_total(report, CHECKED) || report_total(report, MISSING) ||
        report_total(report, EXTRA))
        print_targets(report, out);
    for (char **note = report->notes; note && *note; note++)
        print_text(note == report->notes ? "\nnote: " : "note: ", *note, out);
}

void report_show(const Report *report, FILE *out)
{
    bool stopped = report->exit > EXIT_DRIFT && report->reason;
    if (report->exit != EXIT_USAGE)
        report_print(report, !stopped, out);
    fflush(out);
    if (stopped)
        log_error("%s", report->reason);
}
