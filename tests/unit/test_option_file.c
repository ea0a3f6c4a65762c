/* Our reader of my.cnf against MariaDB's own, on random files. */
#include <glib/gstdio.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "config/option_file.h"

#include <cmocka.h> /* last: it has a macro called fail */

enum { ROUNDS = 300 };

#define PICK(chance, ...)                                                                          \
    pick(chance, (const char *const[]){__VA_ARGS__},                                               \
         G_N_ELEMENTS(((const char *const[]){__VA_ARGS__})))

static const char *const GROUPS[] = {"client", "mysql", NULL};

/* Each may include the next. The folder's are out of order, and one is not to be read. */
static const char *const FILES[] = {"my.cnf",    "second",     "d/b.cnf",
                                    "d/B.x.cnf", "d/10 a.cnf", "d/a.cnf.old"};

static const char *pick(GRand *chance, const char *const *words, size_t count)
{
    return words[g_rand_int_range(chance, 0, (int)count)];
}

static void append_noise(GString *text, GRand *chance)
{
    for (int left = g_rand_int_range(chance, 0, 9); left > 0; left--)
        g_string_append(text, PICK(chance, "\"", "\"", "'", "'", "\\", "\\", "#", ";", "=", " ",
                                   "\t", "s", "n", "b", "t", "r", "x", "é", "[", "]", "!", "%"));
}

static void append_header(GString *text, GRand *chance)
{
    g_string_append(text, PICK(chance, "[client]", "[client]", "[mysql]", "[CLIENT ]", "[mysqld]",
                               "[client2]", "[cli]", "[Mysql] # note", "[client]user=x", "[]"));
}

static void append_option(GString *text, GRand *chance)
{
    const char *quote = PICK(chance, "", "", "\"", "'");
    g_string_append(text, PICK(chance, "password", "loose_User", "ssl-ca", "a b", "#", ";"));
    g_string_append(text, PICK(chance, "=", "=", " = ", "\t=", "= ", ""));
    g_string_append(text, quote);
    append_noise(text, chance);
    g_string_append(text, quote);
    g_string_append(text, PICK(chance, "", "", " ", " # note", "#'", " ; note", " \xa0"));
}

static void write_file(GRand *chance, const char *folder, size_t number)
{
    const char *end = PICK(chance, "\n", "\r\n");
    g_autoptr(GString) text = g_string_new(NULL);
    append_header(text, chance);
    for (int left = 12; left > 0; left--) {
        g_string_append_printf(text, "%s%s", end, PICK(chance, "", "", " ", "\t", end));
        int kind = g_rand_int_range(chance, 0, 8);
        if (kind == 0)
            append_header(text, chance);
        else if (kind == 1 && number == 0)
            g_string_append_printf(text, "!%sinclude\t%s/second ", PICK(chance, "", " "), folder);
        else if (kind == 1 && number == 1)
            g_string_append_printf(text, "!includedir %s/d%s", folder, PICK(chance, "", "/"));
        else
            append_option(text, chance);
    }
    g_string_append(text, end);
    g_autofree char *path = g_build_filename(folder, FILES[number], NULL);
    assert_true(
        g_file_set_contents_full(path, text->str, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL));
}

static bool print_option(const FileOption *option, void *out, GError **error)
{
    (void)error;
    g_string_append_printf(out, "--%s%s%s\n", option->name, option->value ? "=" : "",
                           option->value ? option->value : "");
    return true;
}

static void random_files_read_as_they_do_to_my_print_defaults(void **state)
{
    const char *folder = *state;
    g_autofree char *program = g_find_program_in_path("my_print_defaults");
    g_autofree char *version = NULL;
    if (program)
        g_spawn_command_line_sync("mariadb --no-defaults --version", &version, NULL, NULL, NULL);
    if (!version) /* MySQL's program hides passwords. */
        skip();
    g_autofree char *path = g_build_filename(folder, FILES[0], NULL);
    g_autofree char *argument = g_strconcat("--defaults-file=", path, NULL);
    const char *argv[] = {program, argument, GROUPS[0], GROUPS[1], NULL};
    size_t compared = 0;
    for (unsigned seed = 0; seed < ROUNDS; seed++) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
        for (size_t i = 0; i < G_N_ELEMENTS(FILES); i++)
            write_file(chance, folder, i);
        g_autofree char *stock = NULL;
        assert_true(
            g_spawn_sync(NULL, (char **)argv, NULL, 0, NULL, NULL, &stock, NULL, NULL, NULL));
        g_autoptr(GString) ours = g_string_new(NULL);
        g_autoptr(GError) error = NULL;
        if (!option_file_read(path, GROUPS, print_option, ours, &error))
            fail_msg("seed %u: %s", seed, error->message);
        if (!g_str_equal(ours->str, stock))
            fail_msg("seed %u: ours\n%s\nstock\n%s", seed, ours->str, stock);
        compared += ours->len;
    }
    assert_true(compared > (size_t)100 * ROUNDS);
}

static int make_folder(void **state)
{
    *state = g_dir_make_tmp("mutuald-XXXXXX", NULL);
    g_autofree char *inner = g_build_filename(*state, "d", NULL);
    return g_mkdir(inner, 0700);
}

static int remove_folder(void **state)
{
    g_autofree char *folder = *state;
    for (size_t i = 0; i <= G_N_ELEMENTS(FILES); i++) {
        g_autofree char *path =
            g_build_filename(folder, i < G_N_ELEMENTS(FILES) ? FILES[i] : "d", NULL);
        g_remove(path);
    }
    return g_rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(random_files_read_as_they_do_to_my_print_defaults,
                                        make_folder, remove_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
