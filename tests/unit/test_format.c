#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "target/redis/format.h"

#include <cmocka.h> /* last: it has a macro called fail */

static const struct {
    JavaClass java_class;
    const char *value;
    Bytes bytes;
} JDK_SAMPLES[] = {
#include "fixtures/jdk_bytes.inc"
};

static Id id_of(IdKind kind, const char *text)
{
    Id id;
    assert_true(id_from_bytes(kind, bytes_of(text), &id));
    return id;
}

static void assert_bytes(const GString *found, Bytes wanted)
{
    assert_int_equal(found->len, wanted.length);
    assert_memory_equal(found->str, wanted.data, wanted.length);
}

static void assert_member(MemberFormat format, const char *value, Bytes member)
{
    g_autoptr(GString) out = g_string_new(NULL);
    Id id = id_of(format.kind, value), read;
    assert_true(member_encode(&format, id, out));
    assert_bytes(out, member);
    assert_true(member_decode(&format, member, out, &read));
    assert_int_equal(id_compare(read, id), 0);
}

static void assert_key(KeyFormat format, const char *value, Bytes key)
{
    g_autoptr(GString) out = g_string_new(NULL);
    Id id = id_of(format.kind, value), read;
    key_encode(&format, id, out);
    assert_bytes(out, key);
    assert_true(key_decode(&format, key, out, &read));
    assert_int_equal(id_compare(read, id), 0);
}

static bool decodes(MemberFormat format, Bytes member)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    return member_decode(&format, member, scratch, &(Id){});
}

static void jdk_members_and_keys_are_what_java_writes(void **)
{
    for (size_t i = 0; i < G_N_ELEMENTS(JDK_SAMPLES); i++) {
        JavaClass class = JDK_SAMPLES[i].java_class;
        const char *value = JDK_SAMPLES[i].value;
        Bytes bytes = JDK_SAMPLES[i].bytes;
        MemberFormat format = {FORMAT_JDK, class, class == JAVA_STRING ? ID_TEXT : ID_INTEGER};
        assert_member(format, value, bytes);

        MemberFormat found;
        assert_true(member_recognise(format.kind, bytes, &found));
        assert_int_equal(found.format, FORMAT_JDK);
        assert_int_equal(found.java_class, class);

        for (size_t length = 0; length < bytes.length; length++)
            assert_false(decodes(format, (Bytes){bytes.data, length}));
        assert_false(decodes(format, (Bytes){bytes.data, bytes.length + 1}));

        if (class != JAVA_STRING)
            continue;
        g_autofree char *before = g_strconcat(value, "{id}", NULL);
        g_autofree char *after = g_strconcat("{id}", value, NULL);
        assert_key((KeyFormat){.pattern = "{id}", .format = FORMAT_JDK, .kind = ID_TEXT}, value,
                   bytes);
        assert_key((KeyFormat){.pattern = before, .format = FORMAT_JDK, .kind = ID_TEXT}, "",
                   bytes);
        assert_key((KeyFormat){.pattern = after, .format = FORMAT_JDK, .kind = ID_TEXT}, "", bytes);
        if (g_str_equal(value, "42")) {
            assert_member((MemberFormat){FORMAT_JDK, JAVA_STRING, ID_INTEGER}, value, bytes);
            assert_key((KeyFormat){.pattern = "4{id}", .format = FORMAT_JDK, .kind = ID_INTEGER},
                       "2", bytes);
        }
    }
}

typedef struct {
    Format format;
    IdKind kind;
    const char *value, *member;
} Spelling;

static MemberFormat format_of(const Spelling *spelling)
{
    return (MemberFormat){spelling->format, JAVA_LONG, spelling->kind};
}

static void members_are_spelled_as_each_serialiser_does(void **)
{
    static const Spelling cases[] = {
        {FORMAT_PLAIN, ID_INTEGER, "18446744073709551615", "18446744073709551615"},
        {FORMAT_PLAIN, ID_BINARY, "\xff\"", "\xff\""},
        {FORMAT_QUOTED, ID_INTEGER, "-42", "\"-42\""},
        {FORMAT_QUOTED, ID_TEXT, "a\"b\\/张", "\"a\\\"b\\\\/张\""},
        {FORMAT_JACKSON, ID_INTEGER, "42", "[\"java.lang.Long\",42]"},
        {FORMAT_JACKSON, ID_TEXT, "ann", "\"ann\""},
        {FORMAT_FASTJSON, ID_INTEGER, "2147483647", "2147483647L"},
        {FORMAT_FASTJSON, ID_INTEGER, "2147483648", "2147483648"},
        {FORMAT_FASTJSON, ID_INTEGER, "-2147483648", "-2147483648L"},
        {FORMAT_FASTJSON, ID_INTEGER, "-2147483649", "-2147483649"},
        {FORMAT_FASTJSON, ID_TEXT, "ann", "\"ann\""},
    };
    for (const Spelling *each = cases; each < cases + G_N_ELEMENTS(cases); each++)
        assert_member(format_of(each), each->value, bytes_of(each->member));
}

static void another_spelling_of_an_id_is_no_member(void **)
{
    static const Spelling cases[] = {
        {FORMAT_PLAIN, ID_INTEGER, .member = "042"},
        {FORMAT_PLAIN, ID_INTEGER, .member = "-0"},
        {FORMAT_PLAIN, ID_TEXT, .member = "\xff"},
        {FORMAT_QUOTED, ID_INTEGER, .member = "\""},
        {FORMAT_QUOTED, ID_INTEGER, .member = "42"},
        {FORMAT_QUOTED, ID_TEXT, .member = "\"a\\\""},
        {FORMAT_QUOTED, ID_TEXT, .member = "\"a\"b\""},
        {FORMAT_QUOTED, ID_TEXT, .member = "\"\\u0041\""},
        {FORMAT_JACKSON, ID_INTEGER, .member = "[\"java.lang.Long\", 42]"},
        {FORMAT_JACKSON, ID_INTEGER, .member = "[\"java.lang.Long\",9223372036854775808]"},
        {FORMAT_FASTJSON, ID_INTEGER, .member = "42"},
        {FORMAT_FASTJSON, ID_INTEGER, .member = "2147483648L"},
    };
    for (const Spelling *each = cases; each < cases + G_N_ELEMENTS(cases); each++)
        assert_false(decodes(format_of(each), bytes_of(each->member)));
}

static void an_id_that_a_format_cannot_hold_is_never_clipped(void **)
{
    static const struct {
        MemberFormat format;
        const char *value;
    } cases[] = {
        {{FORMAT_JDK, JAVA_LONG, ID_INTEGER}, "9223372036854775808"},
        {{FORMAT_JDK, JAVA_INTEGER, ID_INTEGER}, "2147483648"},
        {{FORMAT_JDK, JAVA_INTEGER, ID_INTEGER}, "-2147483649"},
        {{FORMAT_JACKSON, JAVA_LONG, ID_INTEGER}, "18446744073709551615"},
        {{FORMAT_FASTJSON, JAVA_LONG, ID_INTEGER}, "18446744073709551615"},
        {{FORMAT_QUOTED, JAVA_LONG, ID_TEXT}, "😀"},
        {{FORMAT_QUOTED, JAVA_LONG, ID_BINARY}, "ab"},
    };
    g_autoptr(GString) out = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_false(
            member_encode(&cases[i].format, id_of(cases[i].format.kind, cases[i].value), out));
    assert_int_equal(out->len, 0);
}

static void the_most_particular_format_is_recognised(void **)
{
    static const Spelling cases[] = {
        {FORMAT_PLAIN, ID_INTEGER, .member = "42"},
        {FORMAT_PLAIN, ID_INTEGER, .member = "1800000000000000000"},
        {FORMAT_FASTJSON, ID_INTEGER, .member = "42L"},
        {FORMAT_QUOTED, ID_INTEGER, .member = "\"42\""},
        {FORMAT_JACKSON, ID_INTEGER, .member = "[\"java.lang.Long\",42]"},
        {FORMAT_QUOTED, ID_TEXT, .member = "\"ann\""},
        {FORMAT_PLAIN, ID_TEXT, .member = "42L"},
    };
    MemberFormat found;
    for (const Spelling *each = cases; each < cases + G_N_ELEMENTS(cases); each++) {
        assert_true(member_recognise(each->kind, bytes_of(each->member), &found));
        assert_int_equal(found.format, each->format);
    }
    assert_false(member_recognise(ID_INTEGER, bytes_of("ann"), &found));
}

static void the_id_may_stand_anywhere_in_a_key(void **)
{
    assert_key((KeyFormat){.pattern = "{id}", .format = FORMAT_PLAIN, .kind = ID_INTEGER}, "7",
               bytes_of("7"));
    assert_key((KeyFormat){.pattern = "u:{{id}}:f", .format = FORMAT_PLAIN, .kind = ID_INTEGER},
               "-7", bytes_of("u:{-7}:f"));
    assert_key((KeyFormat){.pattern = "{u}:{id}", .format = FORMAT_PLAIN, .kind = ID_TEXT}, "a:b",
               bytes_of("{u}:a:b"));

    static const char *const others[] = {"f:", "f::f", "f:f", "f:07:f", "f:requests:7:f", "g:7:f"};
    g_autoptr(GString) scratch = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        assert_false(key_decode(
            &(KeyFormat){.pattern = "f:{id}:f", .format = FORMAT_PLAIN, .kind = ID_INTEGER},
            bytes_of(others[i]), scratch, &(Id){}));
}

static void a_key_names_a_pair_only_if_it_splits_in_one_way(void **)
{
    static const struct PairKey {
        const char *pattern;
        IdKind kind, member_kind;
        const char *key, *owner, *member;
    } cases[] = {
        {"r:{owner}:{member}", ID_INTEGER, ID_INTEGER, "r:7:42", "7", "42"},
        {"{{member}}/{owner}!", ID_INTEGER, ID_INTEGER, "{7}/42!", "42", "7"},
        {"{owner}-{member}", ID_INTEGER, ID_INTEGER, "-7--42", "-7", "-42"},
        {"{owner}:{member}", ID_TEXT, ID_INTEGER, "a:1:2", "a:1", "2"},
        {"{member}:{owner}", ID_TEXT, ID_INTEGER, "1:2:a", "2:a", "1"},
        {"{owner}::{member}", ID_TEXT, ID_TEXT, "a:b::c", "a:b", "c"},
        {"{owner}:{member}", ID_TEXT, ID_TEXT, .key = "a:b:c"},
        {"{owner}::{member}", ID_TEXT, ID_TEXT, .key = "a:::c"},
        {"{owner}0{member}", ID_INTEGER, ID_INTEGER, .key = "10203"},
        {"r:{owner}:{member}", ID_INTEGER, ID_INTEGER, .key = "r:7"},
        {"r:{owner}:{member}", ID_INTEGER, ID_INTEGER, .key = "r:7:"},
        {"r:{owner}:{member}", ID_INTEGER, ID_INTEGER, .key = "r:07:42"},
        {"r:{owner}:{member}", ID_INTEGER, ID_INTEGER, .key = "r:7:42:1"},
        {"r:{owner}:{member}:", ID_TEXT, ID_TEXT, .key = "r:"},
    };
    g_autoptr(GString) first = g_string_new(NULL);
    g_autoptr(GString) second = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases) * 2; i++) {
        const struct PairKey *each = &cases[i / 2];
        KeyFormat format = {each->pattern, i % 2 ? FORMAT_JDK : FORMAT_PLAIN, each->kind, true,
                            each->member_kind};
        g_autoptr(GString) key = g_string_new_len("\254\355\0\5t\0", i % 2 ? 6 : 0);
        if (i % 2)
            g_string_append_c(key, (char)strlen(each->key));
        g_string_append(key, each->key);
        Id ends[2];
        assert_int_equal(
            key_decode_pair(&format, bytes_in(key), (GString *[]){first, second}, ends),
            each->owner != NULL);
        if (!each->owner)
            continue;
        assert_int_equal(id_compare(ends[0], id_of(each->kind, each->owner)), 0);
        assert_int_equal(id_compare(ends[1], id_of(each->member_kind, each->member)), 0);
        g_autoptr(GString) written = g_string_new(NULL);
        key_encode_pair(&format, ends[0], ends[1], written);
        assert_bytes(written, bytes_in(key));
    }
}

static void a_glob_takes_the_patterns_own_text_literally(void **)
{
    g_autoptr(GString) glob = g_string_new(NULL);
    key_glob(&(KeyFormat){.pattern = "[a]*\\{id}?", .format = FORMAT_PLAIN, .kind = ID_INTEGER},
             glob);
    assert_bytes(glob, bytes_of("\\[a\\]\\*\\\\*\\?"));
    key_glob(&(KeyFormat){.pattern = "f:{id}", .format = FORMAT_JDK, .kind = ID_INTEGER},
             g_string_truncate(glob, 0));
    assert_bytes(glob, (Bytes){"\254\355\0\5t??f:*", 10});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jdk_members_and_keys_are_what_java_writes),
        cmocka_unit_test(members_are_spelled_as_each_serialiser_does),
        cmocka_unit_test(another_spelling_of_an_id_is_no_member),
        cmocka_unit_test(an_id_that_a_format_cannot_hold_is_never_clipped),
        cmocka_unit_test(the_most_particular_format_is_recognised),
        cmocka_unit_test(the_id_may_stand_anywhere_in_a_key),
        cmocka_unit_test(a_key_names_a_pair_only_if_it_splits_in_one_way),
        cmocka_unit_test(a_glob_takes_the_patterns_own_text_literally),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
