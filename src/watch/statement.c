#include "watch/statement.h"

#define SPACE "(?:\\s|/\\*M?!\\d*|/\\*.*?\\*/|(?:#|--)[^\\n]*)*+"

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_CASELESS | G_REGEX_DOTALL | G_REGEX_RAW, 0);
}

static bool begins(const char *text, const char *words)
{
    g_autofree char *pattern = g_strdup_printf("^" SPACE "(?:%s)\\b", words);
    return matches(pattern, text);
}

static bool names(const char *text, const char *name)
{
    g_autofree char *escaped = g_regex_escape_string(name, -1);
    g_autofree char *pattern = g_strdup_printf("(?<![\\w$])%s(?![\\w$])", escaped);
    return matches(pattern, text);
}

bool statement_is_marker(Bytes text)
{
    static const char *const markers[] = {"BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT ", "XA "};
    for (size_t i = 0; i < G_N_ELEMENTS(markers); i++)
        if (text.length >= strlen(markers[i]) && !memcmp(text.data, markers[i], strlen(markers[i])))
            return true;
    return false;
}

static unsigned definition_effect(const char *text)
{
    if (begins(text,
               "(?:CREATE|DROP)\\s+(?:\\w+\\s+)?INDEX|CREATE\\s.*?TRIGGER\\s.*?\\sFOR\\s+EACH"))
        return EFFECT_ALTERED;
    /* What only adds to a table keeps its rows, and the order of its columns. */
    if (begins(text, "ALTER") &&
        !matches("\\b(?:PARTITION|IGNORE|TABLESPACE|RENAME|CONVERT|MODIFY|CHANGE|DROP)\\b", text))
        return EFFECT_ALTERED;
    return EFFECT_ALTERED | EFFECT_GAP;
}

unsigned statement_effect(const BinlogEvent *event, const Table *table, GString *why)
{
    g_autofree char *text = g_utf8_make_valid(event->text.data, (gssize)event->text.length);
    g_autofree char *database = g_strndup(event->database.data, event->database.length);
    bool inside = g_ascii_strcasecmp(database, table->database) == 0;
    if (!inside && !names(text, table->database))
        return 0;
    /* Through a trigger, a view or a function, these may change a table that they do not name. */
    if (begins(text, "INSERT|UPDATE|DELETE|REPLACE|LOAD|SELECT|WITH|DO|CALL|SET\\s+STATEMENT")) {
        g_string_assign(why, "a change was logged as a statement; set binlog_format = ROW");
        return EFFECT_GAP;
    }
    bool whole = begins(text, "DROP\\s+(?:DATABASE|SCHEMA)") && names(text, table->database);
    if (!whole && (!begins(text, "ALTER|CREATE|DROP|RENAME|TRUNCATE") ||
                   begins(text, "\\w+\\s+(?:USER|ROLE|TEMPORARY)") || !names(text, table->name)))
        return 0;
    unsigned effect = definition_effect(text);
    if (effect & EFFECT_GAP)
        g_string_printf(why, "`%s` was truncated, replaced or altered", table->name);
    return effect;
}
