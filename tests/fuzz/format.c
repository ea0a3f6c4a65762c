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
        g_assert_true(member_recognise(format->kind, input, &(MemberFormat){0}));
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const patterns[] = {"{id}", "f:{id}", "😀{{id}}:f"};
    Bytes input = {(const char *)data, size};
    g_autoptr(GString) scratch = g_string_new(NULL);
    for (IdKind kind = ID_INTEGER; kind <= ID_BINARY; kind++) {
        for (Format format = FORMAT_PLAIN; format <= FORMAT_JACKSON; format++)
            for (JavaClass java_class = JAVA_LONG; java_class < JAVA_CLASSES; java_class++)
                try_member(&(MemberFormat){format, java_class, kind}, input, scratch);
        for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++) {
            try_key(&(KeyFormat){.pattern = patterns[i], .format = FORMAT_PLAIN, .kind = kind},
                    input, scratch);
            try_key(&(KeyFormat){.pattern = patterns[i], .format = FORMAT_JDK, .kind = kind}, input,
                    scratch);
        }
    }
    return 0;
}
