/* Whatever is read as a key or a member must be exactly what would be written for its id, and the
 * reverse: otherwise a repair would remove or add the wrong bytes. */
#include "target/redis/format.h"
#include "fuzz.h"

static void try_member(const MemberFormat *format, Bytes input, GString *scratch)
{
    g_autoptr(GString) out = g_string_new(NULL);
    Id id, again;
    if (member_decode(format, input, scratch, &id)) {
        g_assert_true(member_encode(format, id, out) && bytes_equal(bytes_in(out), input));
        g_assert_true(member_recognise(format->kind, input, &(MemberFormat){}));
    }
    if (id_from_bytes(format->kind, input, &id) &&
        member_encode(format, id, g_string_truncate(out, 0)))
        g_assert_true(member_decode(format, bytes_in(out), scratch, &again) &&
                      id_compare(id, again) == 0);
}

static void try_key(const KeyFormat *format, Bytes input, GString *scratch)
{
    g_autoptr(GString) out = g_string_new(NULL);
    Id id, again;
    if (key_decode(format, input, scratch, &id)) {
        key_encode(format, id, out);
        g_assert_true(bytes_equal(bytes_in(out), input));
    }
    if (id_from_bytes(format->kind, input, &id)) {
        key_encode(format, id, g_string_truncate(out, 0));
        g_assert_true(key_decode(format, bytes_in(out), scratch, &again) &&
                      id_compare(id, again) == 0);
    }
}

static void try_pair_key(const KeyFormat *format, Bytes input, GString *scratch[2])
{
    g_autoptr(GString) out = g_string_new(NULL);
    Id ends[2], again[2];
    if (key_decode_pair(format, input, scratch, ends)) {
        key_encode_pair(format, ends[0], ends[1], out);
        g_assert_true(bytes_equal(bytes_in(out), input));
    }
    if (input.length == 0)
        return;
    /* Text may make a key that two pairs share, but never one that is read as another pair. */
    size_t cut = 1 + (unsigned char)input.data[0] % input.length;
    if (!id_from_bytes(format->kind, (Bytes){input.data + 1, cut - 1}, &ends[0]) ||
        !id_from_bytes(format->member_kind, (Bytes){input.data + cut, input.length - cut},
                       &ends[1]))
        return;
    key_encode_pair(format, ends[0], ends[1], g_string_truncate(out, 0));
    if (key_decode_pair(format, bytes_in(out), scratch, again))
        g_assert_true(id_compare(ends[0], again[0]) == 0 && id_compare(ends[1], again[1]) == 0);
    else
        g_assert_true(format->kind != ID_INTEGER && format->member_kind != ID_INTEGER);
}

static void try_pair_keys(Format format, IdKind kind, Bytes input)
{
    static const char *const patterns[] = {"{owner}:{member}", "r:{{member}}😀{owner}:"};
    g_autoptr(GString) first = g_string_new(NULL);
    g_autoptr(GString) second = g_string_new(NULL);
    for (IdKind member_kind = ID_INTEGER; member_kind <= ID_BINARY; member_kind++)
        for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
            try_pair_key(&(KeyFormat){patterns[i], format, kind, true, member_kind}, input,
                         (GString *[]){first, second});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const patterns[] = {"{id}", "f:{id}", "😀{{id}}:f"};
    Bytes input = {(const char *)data, size};
    g_autoptr(GString) scratch = g_string_new(NULL);
    for (IdKind kind = ID_INTEGER; kind <= ID_BINARY; kind++) {
        for (Format format = FORMAT_PLAIN; format <= FORMAT_JACKSON; format++)
            for (JavaClass java_class = JAVA_LONG; java_class < JAVA_CLASSES; java_class++)
                try_member(&(MemberFormat){format, java_class, kind}, input, scratch);
        try_pair_keys(FORMAT_PLAIN, kind, input);
        try_pair_keys(FORMAT_JDK, kind, input);
        for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++) {
            try_key(&(KeyFormat){.pattern = patterns[i], .format = FORMAT_PLAIN, .kind = kind},
                    input, scratch);
            try_key(&(KeyFormat){.pattern = patterns[i], .format = FORMAT_JDK, .kind = kind}, input,
                    scratch);
        }
    }
    return 0;
}
