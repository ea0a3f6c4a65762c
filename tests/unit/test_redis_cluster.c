#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "store/redis/cluster.h"

#include <cmocka.h> /* last: it has a macro called fail */

static unsigned slot_of(const char *key)
{
    return cluster_slot_of(bytes_of(key));
}

static void slots_are_those_of_cluster_keyslot(void **)
{
    assert_int_equal(slot_of("123456789"), 0x31c3);
    assert_int_equal(slot_of("foo"), 12182);
    assert_int_equal(slot_of("a{foo}b{bar}"), 12182);
    assert_int_equal(slot_of("}{foo}"), 12182);
    assert_int_equal(slot_of("{{foo}}"), slot_of("{foo"));
    assert_int_not_equal(slot_of("{}{foo}"), 12182);
    assert_int_not_equal(slot_of("{}{foo}"), slot_of(""));
}

static void nodes_are_read_with_their_names_and_moving_slots(void **)
{
    g_autoptr(GPtrArray) members = cluster_members_parse(
        "a ::1:7000@17000,one.example,shard-id=x myself,master - 0 0 1 connected 0-9 12 [3->-b] "
        "[20-<-b]\n"
        "b 10.0.0.2:7001@17001,,tls-port=0 master,fail - 0 0 2 disconnected\n"
        "c :0@0 master,noaddr - 0 0 3 disconnected\n"
        "d 10.0.0.4:7003@17003 slave a 0 0 1 connected\n");
    assert_int_equal(members->len, 3);
    const ClusterMember *a = members->pdata[0], *b = members->pdata[1], *d = members->pdata[2];
    assert_string_equal(a->ip, "::1");
    assert_string_equal(a->hostname, "one.example");
    assert_int_equal(a->port, 7000);
    assert_true(a->myself && a->master && !a->failing);
    assert_int_equal(a->owned->len, 2);
    assert_memory_equal(a->owned->data, ((SlotRange[]){{0, 9}, {12, 12}}), 2 * sizeof(SlotRange));
    assert_int_equal(a->importing->len, 1);
    assert_int_equal(g_array_index(a->importing, SlotRange, 0).first, 20);
    assert_true(b->failing && !b->myself && !b->hostname);
    assert_false(d->master);
    assert_string_equal(d->master_id, a->id);

    assert_null(cluster_members_parse("a 10.0.0.1:7000 master - 0 0 1 connected 0-16384\n"));
    assert_null(cluster_members_parse("a 10.0.0.1 master - 0 0 1 connected\n"));
    assert_null(cluster_members_parse("OK"));
}

static void slots_that_would_be_lost_make_the_list_unreadable(void **)
{
    static const char *const lines[] = {
        "b 10.0.0.2:7001 master - 0 0 1 connected 9-5",
        "b 10.0.0.2:7001 master - 0 0 1 connected [7-?-a]",
        "b 10.0.0.2:7001 master - 0 0 1 connected [7]",
        "b 10.0.0.2:7001 primary - 0 0 1 connected 5-9",
        "b :0@0 master,noaddr - 0 0 1 disconnected 5-9",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autofree char *text =
            g_strconcat("a 10.0.0.1:7000 myself,master - 0 0 1 connected 0-4\n", lines[i], NULL);
        assert_null(cluster_members_parse(text));
    }
}

static void only_whole_redirections_are_followed(void **)
{
    Redirection to;
    assert_true(cluster_redirection_parse(bytes_of("ASK 16383 fe80::1:7000"), &to));
    assert_true(to.once && to.slot == 16383 && to.port == 7000);
    assert_string_equal(to.host, "fe80::1");
    g_free(to.host);
    assert_true(cluster_redirection_parse(bytes_of("MOVED 0 :7001"), &to));
    assert_true(!to.once && !*to.host);
    g_free(to.host);
    assert_false(cluster_redirection_parse(bytes_of("MOVED 16384 a:1"), &to));
    assert_false(cluster_redirection_parse(bytes_of("MOVED 1 a:0"), &to));
    assert_false(cluster_redirection_parse(bytes_of("WRONGTYPE 1 a:1"), &to));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slots_are_those_of_cluster_keyslot),
        cmocka_unit_test(nodes_are_read_with_their_names_and_moving_slots),
        cmocka_unit_test(slots_that_would_be_lost_make_the_list_unreadable),
        cmocka_unit_test(only_whole_redirections_are_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
