#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "graph/adjacency.h"
#include "graph/pairs.h"

#include <cmocka.h> /* last: it has a macro called fail */

static void integers_have_one_spelling_and_65_bits(void **state)
{
    (void)state;
    static const char *const good[] = {
        "-9223372036854775808", "-1", "0", "9007199254740993", "9223372036854775808",
        "18446744073709551615"};
    static const char *const bad[] = {"",
                                      "-",
                                      "-0",
                                      "07",
                                      "+7",
                                      "7 ",
                                      "1e3",
                                      "1234567:",
                                      "/2345678",
                                      "123456789012345\xb9",
                                      "18446744073709551616",
                                      "99999999999999999999",
                                      "-9223372036854775809"};
    g_autoptr(Ids) ids = ids_new(ID_INTEGER, false);
    for (User i = 0; i < G_N_ELEMENTS(good); i++) {
        Id id;
        assert_true(id_from_bytes(ID_INTEGER, bytes_of(good[i]), &id));
        assert_int_equal(ids_number_one(ids, id, 0), i);
        g_autofree char *shown = ids_display(ids, i);
        assert_string_equal(shown, good[i]);
        assert_true(i == 0 || id_compare(ids_get(ids, i - 1), id) < 0);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(id_from_bytes(ID_INTEGER, bytes_of(bad[i]), &(Id){}));
}

static void the_users_tables_spelling_is_canonical(void **state)
{
    (void)state;
    g_autoptr(Ids) ids = ids_new(ID_TEXT, true);
    User followed = ids_number_one(ids, (Id){.text = bytes_of("ANN")}, SEEN_FOLLOWED);
    User cached = ids_number_one(ids, (Id){.text = bytes_of("aNN")}, 0);
    User user = ids_number_one(ids, (Id){.text = bytes_of("Ann")}, SEEN_IN_USERS);
    g_autoptr(GArray) unjoined = ids_take_unjoined(ids);
    assert_int_equal(unjoined->len, 2);
    for (size_t i = 0; i < unjoined->len; i++)
        ids_join(ids, g_array_index(unjoined, User, i), bytes_of("ann"));
    g_autofree User *live = ids_canonical_map(ids, SEEN_IN_USERS);
    assert_int_equal(live[followed], user);
    assert_int_equal(live[cached], NO_USER);
    assert_int_equal(ids_next_spelling(ids, user), followed);
}

/* Seeded edges, with owners that span blocks and pages that are taken back. */
static void write_edges(Spool *spool, Ids *ids, GRand *random, PairMap *expected)
{
    g_autoptr(EdgeWriter) writer = edge_writer_new(spool, ids, ids, 0, 0);
    for (int run = 0; run < 300; run++) {
        bool taken_back = run % 7 == 0;
        Id owner = id_of_signed(g_rand_int_range(random, -500, 500));
        edge_writer_mark(writer);
        edge_writer_owner(writer, &owner);
        for (int count = run % 100 == 1 ? 3 * EDGE_BLOCK_WORDS : run % 40; count > 0; count--) {
            Id member = id_of_signed(g_rand_int_range(random, -500, 500));
            edge_writer_member(writer, &member);
            *pair_map_at(expected, (Pair){ids_number_one(ids, owner, 0),
                                          ids_number_one(ids, member, 0)}) += !taken_back;
        }
        if (taken_back)
            edge_writer_rewind(writer);
        if (run % 23 == 0 || run == 299)
            assert_true(edge_writer_commit(writer, NULL));
    }
}

static void lists_match_the_edges_in_memory_and_on_disk(void **state)
{
    (void)state;
    for (guint32 seed = 0; seed < 4; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        Allowance allowance = {seed * 100000};
        g_autoptr(Spool) spool = spool_new(&allowance);
        g_autoptr(Ids) ids = ids_new(ID_INTEGER, false);
        g_autoptr(PairMap) expected = pair_map_new(0);
        write_edges(spool, ids, random, expected);
        User users = ids_count(ids), first = seed * 100, end = users - seed * 50;
        for (Direction direction = BY_OWNER; direction <= BY_EITHER; direction++) {
            g_auto(Adjacency) lists;
            assert_true(adjacency_build(
                &lists, &(EdgeView){spool, direction, NULL, NULL, NULL, NULL}, first, end, NULL));
            for (User user = first; user < end; user++) {
                uint32_t counts[1000] = {};
                Neighbours list = adjacency_of(&lists, user);
                for (size_t i = 0; i < list.count; i++)
                    counts[list.users[i]]++;
                for (User other = 0; other < users; other++)
                    assert_int_equal(
                        counts[other],
                        (direction & BY_OWNER ? pair_map_get(expected, (Pair){user, other}) : 0) +
                            (direction & BY_MEMBER ? pair_map_get(expected, (Pair){other, user})
                                                   : 0));
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_have_one_spelling_and_65_bits),
        cmocka_unit_test(the_users_tables_spelling_is_canonical),
        cmocka_unit_test(lists_match_the_edges_in_memory_and_on_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
