#include "changes/statement.h"

#define SPACE "(?:\\s|/\\*M?!\\d*|/\\*.*?\\*/|(?:#|--)[^\\n]*)*+"

#define CHANGES_NO_ROWS                                                                            \
    "GRANT|REVOKE|FLUSH|OPTIMIZE|ANALYZE\\s+TABLES?|RELEASE|(?:UN)?INSTALL|"                       \
    "SET\\s+(?:PASSWORD|DEFAULT\\s+ROLE)|(?:ALTER|CREATE|DROP|RENAME)\\s+(?:USER|ROLE|TEMPORARY)"

/* False too if the match cannot be finished, so only a match may excuse a statement. */
static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_CASELESS | G_REGEX_DOTALL | G_REGEX_RAW, 0);
}

static bool begins(const char *text, const char *words)
{
    g_autofree char *pattern = g_strdup_printf("^" SPACE "(?:%s)\\b", words);
    return matches(pattern, text);
}

static bool is_in_name(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '$';
}

/* A name with a backquote or beyond ASCII has many spellings: by quoting, by character set and by
 * letter case. Any statement that has such a character may then mean it. */
static bool names(const char *text, const char *name)
{
    if ((strchr(name, '`') && strchr(text, '`')) ||
        (!g_str_is_ascii(name) && !g_str_is_ascii(text)))
        return true;
    for (const char *at = text; (at = strcasestr(at, name)); at++)
        if ((at == text || !is_in_name(at[-1])) && !is_in_name(at[strlen(name)]))
            return true;
    return false;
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
    if (begins(text, "ALTER(?!.*\\b(?:PARTITION|IGNORE|TABLESPACE|RENAME|CONVERT|MODIFY|CHANGE|"
                     "DROP|BLACKHOLE)\\b)"))
        return EFFECT_ALTERED | (names(text, "FIRST") || names(text, "AFTER") ? EFFECT_MOVED : 0);
    return EFFECT_ALTERED | EFFECT_GAP;
}

unsigned statement_effect(const BinlogEvent *event, const Table *table, GString *why)
{
    g_autofree char *text = g_utf8_make_valid(event->text.data, (gssize)event->text.length);
    g_autofree char *database = g_strndup(event->database.data, event->database.length);
    bool near = g_ascii_strcasecmp(database, table->database) == 0 || names(text, table->database);
    /* Hosted services keep their heartbeat in the system's database. */
    if ((!near && (g_str_equal(database, "mysql") ||
                   matches("^" SPACE "(?:INSERT\\s+INTO|UPDATE)\\s+mysql\\.", text))) ||
        begins(text, CHANGES_NO_ROWS) || matches("^" SPACE "$", text))
        return 0;
    /* Through a trigger, a view or a function, it may change a table that it does not name. */
    if (!begins(text, "ALTER|CREATE|DROP|RENAME|TRUNCATE|REPAIR")) {
        g_string_assign(why, "a change was logged as a statement; set binlog_format = ROW");
        return EFFECT_GAP;
    }
    bool whole = begins(text, "(?:DROP|CREATE\\s+OR\\s+REPLACE)\\s+(?:DATABASE|SCHEMA)");
    if (!near || !names(text, whole ? table->database : table->name))
        return 0;
    unsigned effect = definition_effect(text);
    if (effect & EFFECT_GAP)
        g_string_printf(why, "`%s` was truncated, replaced or altered", table->name);
    return effect;
}
