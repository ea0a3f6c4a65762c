#include <inttypes.h>
#include <syslog.h>

#include "run/report.h"

static const TargetReport *target_at(const Report *report, size_t index)
{
    return &g_array_index(report->targets, TargetReport, index);
}

static GString *headline(const Report *report)
{
    GString *line = g_string_new(RUN_KIND_NAMES[report->kind]);
    if (report->run)
        g_string_append_printf(line, " (run %" PRId64 ")", report->run);
    g_string_append_printf(line, ": %s in %s", OUTCOME_NAMES[report->outcome],
                           text_duration(report->seconds).text);
    if (report->follow_rows)
        g_string_append_printf(line, ", %s follows", text_count(report->follow_rows).text);
    for (size_t i = 0; i < report->relations->len; i++) {
        const RelationReport *relation = &g_array_index(report->relations, RelationReport, i);
        g_string_append_printf(line, ", %s rows of %s", text_count(relation->rows).text,
                               relation->name);
    }
    return line;
}

char *report_line(const Report *report)
{
    GString *line = headline(report);
    for (size_t i = 0; i < report->targets->len; i++) {
        const TargetReport *target = target_at(report, i);
        bool first = true;
        for (Count count = MISSING; count <= BUSY; count++) {
            if (!target->counts[count])
                continue;
            if (first)
                g_string_append_printf(line, "; %s", target->name);
            g_string_append_printf(line, "%s %s %s", first ? ":" : ",",
                                   text_count(target->counts[count]).text, COUNT_NAMES[count]);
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
    Count last = report_total(report, BUSY) ? BUSY : LEFT;
    fprintf(out, "\n  %-*s   ", width, "target");
    for (Count count = 0; count <= last; count++)
        fprintf(out, " %10s", COUNT_NAMES[count]);
    for (size_t i = 0; i < report->targets->len; i++) {
        const TargetReport *target = target_at(report, i);
        fprintf(out, "\n  %-*s", width, target->name);
        for (Count count = 0; count <= last; count++)
            fprintf(out, " %*s", count == CHECKED ? 13 : 10,
                    text_count(target->counts[count]).text);
        if (target->error)
            fputs(report->cause == CAUSE_HELD ? "  (held)" : "  (failed)", out);
    }
    fputc('\n', out);
}

static void print_text(const char *prefix, const char *text, FILE *out)
{
    g_autofree char *printable = text_printable(text, strlen(text));
    fprintf(out, "%s%s\n", prefix, printable);
}

void report_print(const Report *report, FILE *out)
{
    g_autoptr(GString) line = headline(report);
    fprintf(out, "%s\n", line->str);
    if (report->reason)
        print_text("", report->reason, out);
    if (report_total(report, CHECKED) || report_total(report, MISSING) ||
        report_total(report, EXTRA))
        print_targets(report, out);
    for (char **note = report->notes; note && *note; note++)
        print_text(note == report->notes ? "\nnote: " : "note: ", *note, out);
}
