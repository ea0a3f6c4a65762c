#include "doctor/findings.h"

#include "base/json.h"
#include "base/text.h"

static const char *const LEVEL_NAMES[] = {"ok", "warning", "problem", "unreachable"};

Findings *findings_new(void)
{
    Findings *findings = g_new(Findings, 1);
    *findings = (Findings){.list = json_array(), .grants = json_array(), .next_runs = json_array()};
    return findings;
}

void findings_free(Findings *findings)
{
    json_decref(findings->list);
    json_decref(findings->grants);
    json_decref(findings->next_runs);
    g_free(findings->acl);
    g_free(findings);
}

static json_t *json_line(const char *text)
{
    g_autofree char *line = text ? text_printable(text, strlen(text)) : NULL;
    return line ? json_string(line) : json_null();
}

void findings_add(Findings *findings, Level level, const char *subject, const char *fix,
                  const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    json_auto_t *finding =
        json_pack("{s:s, s:o, s:o, s:o}", "level", LEVEL_NAMES[level], "subject",
                  json_line(subject), "message", json_line(message), "fix", json_line(fix));
    for (size_t i = 0; i < json_array_size(findings->list); i++)
        if (json_equal(json_array_get(findings->list, i), finding))
            return;
    json_array_append(findings->list, finding);
    findings->worst = MAX(findings->worst, level);
}

void findings_take(Findings *findings, const char *subject, GError **error)
{
    const char *message = (*error)->message;
    if (g_str_has_prefix(message, subject))
        message += strlen(subject) + strspn(message + strlen(subject), ": ");
    findings_add(findings, error_is(*error, ERROR_CONNECTION) ? LEVEL_UNREACHABLE : LEVEL_PROBLEM,
                 subject, NULL, "%s", message);
    g_clear_error(error);
}

static bool is_among_grants(const Findings *findings, const char *statement)
{
    size_t i;
    const json_t *grant;
    json_array_foreach (findings->grants, i, grant)
        if (g_strcmp0(json_text_at(grant, "statement"), statement) == 0)
            return true;
    return false;
}

void findings_add_grant(Findings *findings, const char *statement, const char *reason, bool missing)
{
    g_autoptr(json_t) text = json_line(statement);
    if (is_among_grants(findings, json_string_value(text)))
        return;
    json_array_append_new(findings->grants,
                          json_pack("{s:O, s:o, s:b}", "statement", text, "reason",
                                    json_line(reason), "missing", missing));
}

ExitStatus findings_exit_status(const Findings *findings)
{
    if (findings->worst == LEVEL_UNREACHABLE)
        return EXIT_FAILED;
    return findings->worst == LEVEL_PROBLEM ? EXIT_DRIFT : EXIT_OK;
}

json_t *findings_to_json(const Findings *findings)
{
    return json_pack("{s:s, s:O, s:O, s:o, s:O}", "outcome", LEVEL_NAMES[findings->worst],
                     "findings", findings->list, "grants", findings->grants, "redis_acl",
                     json_line(findings->acl), "next_runs", findings->next_runs);
}

static void print_rights(const Findings *findings, FILE *out)
{
    size_t i;
    const json_t *grant;
    bool lacking = false;
    json_array_foreach (findings->grants, i, grant)
        lacking |= json_is_true(json_object_get(grant, "missing"));
    if (lacking)
        fputs("\nThe account lacks rights in MySQL. Run the statements marked (missing):\n", out);
    else if (json_array_size(findings->grants))
        fputs("\nThe account has all that it needs in MySQL. These rights would be enough:\n", out);
    json_array_foreach (findings->grants, i, grant)
        fprintf(out, "  -- %s%s\n  %s\n", json_text_at(grant, "reason"),
                json_is_true(json_object_get(grant, "missing")) ? " (missing)" : "",
                json_text_at(grant, "statement"));
    if (findings->acl)
        fprintf(out, "\nIf Redis has accounts, mutuald's account needs these rights:\n  %s\n",
                findings->acl);
}

void findings_print(const Findings *findings, FILE *out)
{
    size_t i, warnings = 0, problems = 0;
    const json_t *each;
    json_array_foreach (findings->list, i, each) {
        const char *level = json_text_at(each, "level");
        bool warns = g_str_equal(level, LEVEL_NAMES[LEVEL_WARNING]);
        warnings += warns;
        problems += !warns && !g_str_equal(level, LEVEL_NAMES[LEVEL_OK]);
        fprintf(out, "%-8s %s %s\n", level, json_text_at(each, "subject"),
                json_text_at(each, "message"));
        const char *fix = json_text_at(each, "fix");
        if (fix && !is_among_grants(findings, fix) && g_strcmp0(fix, findings->acl) != 0)
            fprintf(out, "         fix: %s\n", fix);
    }
    print_rights(findings, out);
    if (json_array_size(findings->next_runs))
        fputs("\nThe daemon's next runs:\n", out);
    json_array_foreach (findings->next_runs, i, each)
        fprintf(out, "  %s\n", json_string_value(each));
    fprintf(out, "\n%zu problem%s, %zu warning%s.\n", problems, problems == 1 ? "" : "s", warnings,
            warnings == 1 ? "" : "s");
}
