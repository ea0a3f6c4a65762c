#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "config/config.h"
#include "config/ini.h"
#include "config/options.h"
#include "store/mysql/sql.h"

#include <cmocka.h> /* last: it has a macro called fail */

static Config *parse(const char *text)
{
    g_autoptr(GError) error = NULL;
    Config *config = config_parse(text, strlen(text), "/etc/m/test.conf", &error);
    if (error)
        fail_msg("%s", error->message);
    return config;
}

static void assert_refused(const char *text, const char *expected)
{
    g_autoptr(GError) error = NULL;
    assert_null(config_parse(text, strlen(text), "test.conf", &error));
    assert_true(error_is(error, ERROR_CONFIG));
    if (!strstr(error->message, expected) || strstr(error->message, "hunter"))
        fail_msg("for %s: %s", text, error->message);
}

static const Section *first_target(const Config *config)
{
    return config->targets->pdata[0];
}

static void defaults_are_safe(void **state)
{
    (void)state;
    g_autoptr(Config) config = parse("[table friend]");
    assert_string_equal(first_target(config)->table, "friend");
    assert_true(config->settle == CONFIG_AUTO && config->max_delete.percent &&
                config->max_delete.amount == 10);
    assert_false(config->watch || first_target(config)->cascade);
    assert_true(server_needs_tls(&config->mysql, "db.example"));
    assert_true(server_needs_tls(&config->redis, "127.example"));
    assert_false(server_needs_tls(&config->mysql, "127.0.0.1"));
    assert_false(server_needs_tls(&config->mysql, NULL));
}

static void a_file_as_people_save_it_reads_like_a_clean_one(void **state)
{
    (void)state;
    g_autoptr(Config) config = parse(
        "\xef\xbb\xbf; caf\xe9\r\n\r\n  [ Cache  Fans ]  ; note\r\n\tMODE=Lazy # note\r\n"
        "    key =\u00a0\"fans:{id}\"\r  ttl = 2 H\rholds = FOLLOWERS  \n[state]\ndir = state");
    const Section *cache = first_target(config);
    assert_string_equal(cache->name, "Fans");
    assert_string_equal(cache->key, "fans:{id}");
    assert_true(cache->mode == MODE_LAZY && cache->holds == HOLDS_FOLLOWERS && cache->ttl == 7200);
    assert_string_equal(config->state_dir, "/etc/m/state");
}

static void passwords_and_sql_keep_their_punctuation(void **state)
{
    (void)state;
    g_autofree char *filler = g_strnfill(20000, 'x');
    g_autofree char *where = g_strdup_printf("a = ';#\\'' AND `b;` <> \"%s #\"", filler);
    g_autofree char *text = g_strdup_printf("[mysql]\npassword = ;p \"a' ;#=ss\n"
                                            "[redis]\npassword = \" p;# \" ; note\n"
                                            "[follow]\nwhere = %s ; note\n"
                                            "[users]\nwhere = \"state = 'ok'\"\n",
                                            where);
    g_autoptr(Config) config = parse(text);
    assert_string_equal(config->mysql.password, ";p \"a' ;#=ss");
    assert_string_equal(config->redis.password, " p;# ");
    assert_string_equal(config->follow->where, where);
    assert_string_equal(config->users->where, "state = 'ok'");
}

static void mistakes_are_named_with_their_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[repair]\n\nsetle = 1s", "test.conf:3: unknown key \"setle\" in [repair]; did you mean "
                                   "\"settle\"?"},
        {"\r\n[tabel x]", "test.conf:2: unknown section [tabel]; did you mean [table]?"},
        {"[mysql]\npassword hunter2", "test.conf:2: expected `name = value`"},
        {"[mysql]\npassword hunter=2", "unknown key \"password ...\""},
        {"[mysql]\npassword: hunter=2", "expected `name = value`"},
        {"user = x", "before any [section]"},
        {"[table]", "needs a name"},
        {"[table a]\n[cache a]", "same name"},
        {"[repair]\n[Repair]", "appears twice"},
        {"[repair]\nslice = 1\nSlice = 2", "set twice"},
        {"[repair]\nmax_delete = 1,000", "expected a count"},
        {"[repair]\nmax_delete = 1.000", "expected a count"},
        {"[repair]\nmemory_limit = 39M", "at least 40M"},
        {"[repair]\nsettle = -1s", "expected auto, or a duration"},
        {"[state]\nkeep = 30", "expected a duration"},
        {"[cache c]", "needs `mode = mirror | lazy | partial`"},
        {"[cache c]\nmode = lazy\nkey = friend", "{id} exactly once"},
        {"[table t]\nremove = gone = 1", "needs `where`"},
        {"[table t]\n[table u]\ntable = t", "describe the same data"},
        {"[follow]\nwhere = a) OR (b", "unmatched parenthesis"},
        {"[follow]\ntable = caf\xe9", "not UTF-8"},
        {"[daemon]\nschedule = 0 2 30 2 *", "[daemon]"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void the_journals_copy_reads_back_the_same_without_secrets(void **state)
{
    (void)state;
    g_autoptr(Config) config =
        parse("[mysql]\npassword = hunter2\n[users]\n[exclude b]\nfrom = x\nto = y\n"
              "[table 好友]\nwhere = s = ';'\nsnowflake = id\nsnowflake_worker = 7\n"
              "[cache c]\nmode = lazy\nkey = \"a ;{id}#\"\nttl = 1500ms\n[flag f]\nyes = 'Y'\n"
              "[counter n]\nholds = followers\ncolumn = n\n[repair]\nsettle = 2s");
    g_autofree char *text = config_describe_data(config);
    assert_null(strstr(text, "hunter"));
    g_autoptr(Config) copy = config_with_data(config, text, NULL);
    g_autofree char *again = config_describe_data(copy);
    assert_string_equal(again, text);
    assert_string_equal(((Section *)copy->targets->pdata[1])->key, "a ;{id}#");
    assert_string_equal(copy->mysql.password, "hunter2");
    assert_true(copy->settle == 2 && first_target(copy)->snowflake_worker == 7);
}

static void assignments_split_only_at_their_own_commas(void **state)
{
    (void)state;
    g_autoptr(GArray) list =
        sql_parse_assignments("a = f(1, ','), `b``=` = 'x'', y' ,c=NOW()", NULL);
    assert_int_equal(list->len, 3);
    assert_string_equal(g_array_index(list, Assignment, 0).value, "f(1, ',')");
    assert_string_equal(g_array_index(list, Assignment, 1).column, "b`=");
    assert_string_equal(g_array_index(list, Assignment, 1).value, "'x'', y'");
    assert_null(sql_parse_assignments("a = 1, b", NULL));
    g_autoptr(GString) filled = g_string_new(NULL);
    sql_append_filled(filled, "f({owner}, '{owner}', {member})", "1", "2");
    assert_string_equal(filled->str, "f(1, '{owner}', 2)");
}

static void every_option_is_in_its_section_of_the_manual(void **state)
{
    (void)state;
    g_autoptr(GString) page = ini_load(g_getenv("MANUAL"), NULL);
    assert_non_null(page);
    for (SectionKind kind = 0; kind < SECTION_KINDS; kind++) {
        for (const Option *option = OPTIONS; option->name; option++) {
            g_autofree char *pattern = g_strdup_printf(
                "^\\.Ss \\[%s\\b.*\\n(?:(?!\\.S[sh] ).*\\n)*?\\.It Ic (\\w+ , )*%s\\b",
                SECTION_NAMES[kind], option->name);
            if (option_belongs(option, kind) &&
                !g_regex_match_simple(pattern, page->str, G_REGEX_MULTILINE, 0))
                fail_msg("[%s] %s is missing", SECTION_NAMES[kind], option->name);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_safe),
        cmocka_unit_test(a_file_as_people_save_it_reads_like_a_clean_one),
        cmocka_unit_test(passwords_and_sql_keep_their_punctuation),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(the_journals_copy_reads_back_the_same_without_secrets),
        cmocka_unit_test(assignments_split_only_at_their_own_commas),
        cmocka_unit_test(every_option_is_in_its_section_of_the_manual),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
