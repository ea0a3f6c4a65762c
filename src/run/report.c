#include "run/report.h"

#include "base/text.h"

json_t *report_text(const char *text)
{
    g_autofree char *printable = text_printable(text, strlen(text));
    return json_string(printable);
}

json_int_t json_integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static ShortText count_at(const json_t *object, const char *key)
{
    return text_count((uint64_t)json_integer_at(object, key));
}

const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

ExitStatus report_exit_status(const json_t *report)
{
    return (ExitStatus)json_integer_at(report, "exit");
}

json_int_t report_total(const json_t *report, const char *count)
{
    json_int_t total = 0;
    const char *name;
    json_t *target;
    json_object_foreach (json_object_get(report, "targets"), name, target)
        total += json_integer_at(target, count);
    return total;
}

static GString *headline(const json_t *report)
{
    GString *line = g_string_new(json_text_at(report, "kind"));
    if (json_integer_at(report, "run"))
        g_string_append_printf(line, " (run %" JSON_INTEGER_FORMAT ")",
                               json_integer_at(report, "run"));
    g_string_append_printf(
        line, ": %s in %s", json_text_at(report, "outcome"),
        text_duration(json_number_value(json_object_get(report, "seconds"))).text);
    if (json_integer_at(report, "follow_rows"))
        g_string_append_printf(line, ", %s follows", count_at(report, "follow_rows").text);
    return line;
}

char *report_line(const json_t *report)
{
    GString *line = headline(report);
    const char *name;
    json_t *target;
    json_object_foreach (json_object_get(report, "targets"), name, target) {
        const char *separator = NULL;
        static const char *const counts[] = {"missing", "extra", "fixed", "left"};
        for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
            if (!json_integer_at(target, counts[i]))
                continue;
            if (!separator)
                g_string_append_printf(line, "; %s", name);
            g_string_append_printf(line, "%s %s %s", separator ? separator : ":",
                                   count_at(target, counts[i]).text, counts[i]);
            separator = ",";
        }
    }
    if (json_text_at(report, "reason"))
        g_string_append_printf(line, "; %s", json_text_at(report, "reason"));
    return g_string_free(line, FALSE);
}

static void print_targets(json_t *targets, FILE *out)
{
    int width = (int)strlen("target");
    const char *name;
    json_t *target;
    json_object_foreach (targets, name, target)
        width = MAX(width, (int)strlen(name));
    fprintf(out, "\n  %-*s %13s %10s %10s %10s %10s\n", width, "target", "checked", "missing",
            "extra", "fixed", "left");
    json_object_foreach (targets, name, target)
        fprintf(out, "  %-*s %13s %10s %10s %10s %10s%s\n", width, name,
                count_at(target, "checked").text, count_at(target, "missing").text,
                count_at(target, "extra").text, count_at(target, "fixed").text,
                count_at(target, "left").text, json_text_at(target, "error") ? "  (failed)" : "");
}

void report_print(const json_t *report, FILE *out)
{
    g_autoptr(GString) line = headline(report);
    fprintf(out, "%s\n", line->str);
    if (json_text_at(report, "reason"))
        fprintf(out, "%s\n", json_text_at(report, "reason"));
    if (report_total(report, "checked") || report_total(report, "missing") ||
        report_total(report, "extra"))
        print_targets(json_object_get(report, "targets"), out);
    size_t index;
    json_t *note;
    json_array_foreach (json_object_get(report, "notes"), index, note)
        fprintf(out, "%snote: %s\n", index ? "" : "\n", json_string_value(note));
}
