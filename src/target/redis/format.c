#include "target/redis/format.h"

#define LITERAL(text) {text, sizeof(text) - 1}

/* Java's serialisation stream: a header, then a string or the description of a boxed number. */
#define JDK_HEADER "\254\355\0\5"
#define JDK_NUMBER(class, serial, field)                                                           \
    JDK_HEADER "sr\0" class serial "\2\0\1" field "\0\5value"                                      \
               "xr\0\20java.lang.Number\x86\xac\x95\x1d\x0b\x94\xe0\x8b\2\0\0xp"

static const Bytes JDK_STRING = LITERAL(JDK_HEADER "t");
static const struct {
    Bytes prefix;
    unsigned width;
} JDK_NUMBERS[] = {
    [JAVA_LONG] = {LITERAL(
                       JDK_NUMBER("\16java.lang.Long", "\x3b\x8b\xe4\x90\xcc\x8f\x23\xdf", "J")),
                   8},
    [JAVA_INTEGER] = {LITERAL(JDK_NUMBER("\21java.lang.Integer", "\x12\xe2\xa0\xa4\xf7\x81\x87\x38",
                                         "I")),
                      4},
};

static const Bytes JACKSON_OPEN = LITERAL("[\"java.lang.Long\","), JACKSON_CLOSE = LITERAL("]");
static const Bytes QUOTE = LITERAL("\""), LONG_MARK = LITERAL("L"), NOTHING = LITERAL("");

/* Takes `prefix` and `suffix` off `bytes`, if it has both. */
static bool strip(Bytes *bytes, Bytes prefix, Bytes suffix)
{
    if (bytes->length < prefix.length + suffix.length ||
        memcmp(bytes->data, prefix.data, prefix.length) != 0 ||
        memcmp(bytes->data + bytes->length - suffix.length, suffix.data, suffix.length) != 0)
        return false;
    *bytes = (Bytes){bytes->data + prefix.length, bytes->length - prefix.length - suffix.length};
    return true;
}

bool jdk_is_serialised(Bytes bytes)
{
    return strip(&bytes, (Bytes)LITERAL(JDK_HEADER), NOTHING);
}

bool jdk_is_false(Bytes bytes)
{
    return strip(&bytes, (Bytes)LITERAL(JDK_HEADER "sr\0\21java.lang.Boolean"),
                 (Bytes)LITERAL("xp\0"));
}

/* Whether the id fits a signed integer of `width` bytes. */
static bool id_fits(Id id, unsigned width)
{
    return (id.negative ? ~id.value : id.value) >> (width * 8 - 1) == 0;
}

static bool is_four_byte_lead(char byte)
{
    return (unsigned char)byte >= 0xf0;
}

/* Java writes a character beyond U+FFFF as two surrogates, each encoded like a character. */
static void jdk_append_text(GString *out, Bytes text)
{
    for (size_t i = 0; i < text.length; i++) {
        gunichar code = is_four_byte_lead(text.data[i])
                            ? g_utf8_get_char_validated(text.data + i, (gssize)(text.length - i))
                            : 0;
        if (code < 0x10000 || code > 0x10ffff) {
            g_string_append_c(out, text.data[i]);
            continue;
        }
        g_string_append_unichar(out, 0xd800 + ((code - 0x10000) >> 10));
        g_string_append_unichar(out, 0xdc00 + (code & 0x3ff));
        i += 3;
    }
}

/* The ten bits of the surrogate at `offset`, whose second byte begins with `tag`; else -1. */
static int jdk_surrogate(Bytes text, size_t offset, unsigned tag)
{
    if (offset + 3 > text.length)
        return -1;
    const unsigned char *at = (const unsigned char *)text.data + offset;
    if (at[0] != 0xed || (at[1] & 0xf0) != tag || (at[2] & 0xc0) != 0x80)
        return -1;
    return (at[1] & 0x0f) << 6 | (at[2] & 0x3f);
}

static void jdk_append_id(GString *out, IdKind kind, Id id)
{
    if (kind == ID_TEXT)
        jdk_append_text(out, id.text);
    else
        id_append(out, id);
}

/* Returns where the text will start, for jdk_string_end. */
static size_t jdk_string_begin(GString *out)
{
    bytes_append(out, JDK_STRING);
    return g_string_append_len(out, "\0\0", 2)->len;
}

static void jdk_string_end(GString *out, size_t start)
{
    out->str[start - 2] = (char)((out->len - start) >> 8);
    out->str[start - 1] = (char)(out->len - start);
}

/* Turns a serialised string into its text, still in Java's encoding. */
static bool jdk_string_open(Bytes *bytes)
{
    if (!strip(bytes, JDK_STRING, NOTHING) || bytes->length < 2)
        return false;
    size_t length = (size_t)(unsigned char)bytes->data[0] << 8 | (unsigned char)bytes->data[1];
    *bytes = (Bytes){bytes->data + 2, bytes->length - 2};
    return bytes->length == length;
}

static bool jdk_read_id(IdKind kind, Bytes text, GString *scratch, Id *id)
{
    if (kind != ID_TEXT)
        return id_from_bytes(kind, text, id);
    g_string_truncate(scratch, 0);
    for (size_t i = 0; i < text.length; i++) {
        if (is_four_byte_lead(text.data[i]))
            return false;
        int high = jdk_surrogate(text, i, 0xa0);
        int low = high < 0 ? -1 : jdk_surrogate(text, i + 3, 0xb0);
        if (low < 0) {
            g_string_append_c(scratch, text.data[i]);
            continue;
        }
        g_string_append_unichar(scratch, 0x10000 + ((unsigned)high << 10 | (unsigned)low));
        i += 5;
    }
    return id_from_bytes(kind, bytes_in(scratch), id);
}

static bool jdk_is_string(const MemberFormat *format)
{
    return format->kind != ID_INTEGER || format->java_class == JAVA_STRING;
}

static bool jdk_encode(const MemberFormat *format, Id id, GString *out)
{
    if (jdk_is_string(format)) {
        size_t start = jdk_string_begin(out);
        jdk_append_id(out, format->kind, id);
        jdk_string_end(out, start);
        return true;
    }
    unsigned width = JDK_NUMBERS[format->java_class].width;
    if (!id_fits(id, width))
        return false;
    bytes_append(out, JDK_NUMBERS[format->java_class].prefix);
    while (width-- > 0)
        g_string_append_c(out, (char)(id.value >> width * 8));
    return true;
}

static bool jdk_decode(const MemberFormat *format, Bytes bytes, GString *scratch, Id *id)
{
    if (jdk_is_string(format))
        return jdk_string_open(&bytes) && jdk_read_id(format->kind, bytes, scratch, id);
    if (!strip(&bytes, JDK_NUMBERS[format->java_class].prefix, NOTHING) ||
        bytes.length != JDK_NUMBERS[format->java_class].width)
        return false;
    uint64_t value = bytes.data[0] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < bytes.length; i++)
        value = value << 8 | (unsigned char)bytes.data[i];
    *id = id_of_signed((int64_t)value);
    return true;
}

/* JSON libraries differ on how to spell control characters and those beyond U+FFFF, and Redis
 * compares bytes: an id with one of them has no spelling that is sure to be the application's. */
static bool json_spelling_is_agreed(Bytes text)
{
    for (size_t i = 0; i < text.length; i++)
        if ((unsigned char)text.data[i] < ' ' || is_four_byte_lead(text.data[i]))
            return false;
    return true;
}

static bool json_needs_escape(char byte)
{
    return byte == '"' || byte == '\\';
}

static bool quoted_encode(Id id, GString *out)
{
    if (!json_spelling_is_agreed(id.text))
        return false;
    bytes_append(out, QUOTE);
    if (!id.text.data)
        id_append(out, id);
    for (size_t i = 0; id.text.data && i < id.text.length; i++) {
        if (json_needs_escape(id.text.data[i]))
            g_string_append_c(out, '\\');
        g_string_append_c(out, id.text.data[i]);
    }
    bytes_append(out, QUOTE);
    return true;
}

static bool quoted_decode(IdKind kind, Bytes bytes, GString *scratch, Id *id)
{
    if (!strip(&bytes, QUOTE, QUOTE))
        return false;
    if (kind == ID_INTEGER)
        return id_from_bytes(kind, bytes, id);
    g_string_truncate(scratch, 0);
    for (size_t i = 0; i < bytes.length; i++) {
        bool escaped = bytes.data[i] == '\\';
        i += escaped;
        if (i == bytes.length || escaped != json_needs_escape(bytes.data[i]))
            return false;
        g_string_append_c(scratch, bytes.data[i]);
    }
    return json_spelling_is_agreed(bytes) && id_from_bytes(kind, bytes_in(scratch), id);
}

static bool long_encode(Id id, Bytes prefix, Bytes suffix, GString *out)
{
    if (!id_fits(id, 8))
        return false;
    bytes_append(out, prefix);
    id_append(out, id);
    bytes_append(out, suffix);
    return true;
}

static bool long_decode(Bytes bytes, Id *id)
{
    return id_from_bytes(ID_INTEGER, bytes, id) && id_fits(*id, 8);
}

/* Serialisers that name a number's class write a string with no more than its quotes. */
static bool member_is_quoted(const MemberFormat *format)
{
    return format->format == FORMAT_QUOTED || format->kind == ID_TEXT;
}

bool member_encode(const MemberFormat *format, Id id, GString *out)
{
    if (format->format == FORMAT_PLAIN) {
        id_append(out, id);
        return true;
    }
    if (format->kind == ID_BINARY)
        return false;
    if (format->format == FORMAT_JDK)
        return jdk_encode(format, id, out);
    if (member_is_quoted(format))
        return quoted_encode(id, out);
    if (format->format == FORMAT_JACKSON)
        return long_encode(id, JACKSON_OPEN, JACKSON_CLOSE, out);
    /* fastjson marks only the Longs that would otherwise be read as Integers. */
    return long_encode(id, NOTHING, id_fits(id, 4) ? LONG_MARK : NOTHING, out);
}

bool member_decode(const MemberFormat *format, Bytes bytes, GString *scratch, Id *id)
{
    if (format->format == FORMAT_PLAIN)
        return id_from_bytes(format->kind, bytes, id);
    if (format->kind == ID_BINARY || !bytes.data)
        return false;
    if (format->format == FORMAT_JDK)
        return jdk_decode(format, bytes, scratch, id);
    if (member_is_quoted(format))
        return quoted_decode(format->kind, bytes, scratch, id);
    if (format->format == FORMAT_JACKSON)
        return strip(&bytes, JACKSON_OPEN, JACKSON_CLOSE) && long_decode(bytes, id);
    bool marked = strip(&bytes, NOTHING, LONG_MARK);
    return long_decode(bytes, id) && marked == id_fits(*id, 4);
}

bool member_recognise(IdKind kind, Bytes bytes, MemberFormat *format)
{
    /* Text is read as quoted before jackson, and as plain before fastjson, which write it alike. */
    static const MemberFormat candidates[] = {
        {.format = FORMAT_JDK, .java_class = JAVA_STRING},
        {.format = FORMAT_JDK, .java_class = JAVA_LONG},
        {.format = FORMAT_JDK, .java_class = JAVA_INTEGER},
        {.format = FORMAT_QUOTED},
        {.format = FORMAT_JACKSON},
        {.format = FORMAT_PLAIN},
        {.format = FORMAT_FASTJSON},
    };
    g_autoptr(GString) scratch = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        MemberFormat candidate = {candidates[i].format, candidates[i].java_class, kind};
        Id id;
        if (member_decode(&candidate, bytes, scratch, &id)) {
            *format = candidate;
            return true;
        }
    }
    return false;
}

typedef enum { OWNER, MEMBER, NO_PLACE } Place;

/* Takes the text before the next place off `*pattern`, and that place. */
static Place next_place(const KeyFormat *format, const char **pattern, Bytes *text)
{
    static const char *const names[] = {"{id}", "{owner}", "{member}"};
    for (const char *at = *pattern;; at++) {
        *text = (Bytes){*pattern, (size_t)(at - *pattern)};
        if (!*at)
            return NO_PLACE;
        for (size_t i = 0; *at == '{' && i < (format->pairs ? G_N_ELEMENTS(names) : 1); i++) {
            if (g_str_has_prefix(at, names[i])) {
                *pattern = at + strlen(names[i]);
                return i < 2 ? OWNER : MEMBER;
            }
        }
    }
}

/* A pattern's own text as keys spell it. It may point into `storage`. */
static Bytes spelt(const KeyFormat *format, Bytes text, GString *storage)
{
    if (format->format != FORMAT_JDK)
        return text;
    jdk_append_text(g_string_truncate(storage, 0), text);
    return bytes_in(storage);
}

static IdKind kind_at(const KeyFormat *format, Place place)
{
    return place == MEMBER ? format->member_kind : format->kind;
}

void key_encode_pair(const KeyFormat *format, Id owner, Id member, GString *out)
{
    bool jdk = format->format == FORMAT_JDK;
    size_t start = jdk ? jdk_string_begin(out) : 0;
    const char *rest = format->pattern;
    for (Place place = OWNER; place != NO_PLACE;) {
        Bytes text;
        place = next_place(format, &rest, &text);
        (jdk ? jdk_append_text : bytes_append)(out, text);
        if (place != NO_PLACE && jdk)
            jdk_append_id(out, kind_at(format, place), place == MEMBER ? member : owner);
        else if (place != NO_PLACE)
            id_append(out, place == MEMBER ? member : owner);
    }
    if (jdk)
        jdk_string_end(out, start);
}

void key_encode(const KeyFormat *format, Id id, GString *out)
{
    key_encode_pair(format, id, id, out);
}

/* Leaves in `bytes` what lies between the pattern's first text and its last. */
static bool key_open(const KeyFormat *format, Bytes *bytes, Bytes first, Bytes last,
                     GString *scratch)
{
    return bytes->data && (format->format != FORMAT_JDK || jdk_string_open(bytes)) &&
           strip(bytes, spelt(format, first, scratch), NOTHING) &&
           strip(bytes, NOTHING, spelt(format, last, scratch));
}

static bool key_read_id(const KeyFormat *format, Place place, Bytes bytes, GString *scratch, Id *id)
{
    IdKind kind = kind_at(format, place);
    return format->format == FORMAT_JDK ? jdk_read_id(kind, bytes, scratch, id)
                                        : id_from_bytes(kind, bytes, id);
}

bool key_decode(const KeyFormat *format, Bytes bytes, GString *scratch, Id *id)
{
    const char *rest = format->pattern;
    Bytes first;
    next_place(format, &rest, &first);
    return key_open(format, &bytes, first, bytes_of(rest), scratch) &&
           key_read_id(format, OWNER, bytes, scratch, id);
}

static bool key_read_pair(const KeyFormat *format, Place first, const Bytes parts[2],
                          GString *scratch[2], Id ends[2])
{
    Place second = first == OWNER ? MEMBER : OWNER;
    return key_read_id(format, first, parts[0], scratch[0], &ends[first]) &&
           key_read_id(format, second, parts[1], scratch[1], &ends[second]);
}

bool key_decode_pair(const KeyFormat *format, Bytes bytes, GString *scratch[2], Id ends[2])
{
    const char *rest = format->pattern;
    Bytes before, between, found[2];
    Place first = next_place(format, &rest, &before);
    next_place(format, &rest, &between);
    if (!key_open(format, &bytes, before, bytes_of(rest), scratch[0]))
        return false;
    g_autoptr(GString) storage = format->format == FORMAT_JDK ? g_string_new(NULL) : NULL;
    between = spelt(format, between, storage);
    unsigned splits = 0;
    for (size_t at = 0; at + between.length <= bytes.length; at++) {
        size_t after = at + between.length;
        const Bytes parts[] = {{bytes.data, at}, {bytes.data + after, bytes.length - after}};
        if (memcmp(bytes.data + at, between.data, between.length) != 0 ||
            !key_read_pair(format, first, parts, scratch, ends))
            continue;
        memcpy(found, parts, sizeof found);
        splits++;
    }
    return splits == 1 && key_read_pair(format, first, found, scratch, ends);
}

static void glob_append_literal(GString *out, Bytes text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] != '\0' && strchr("*?[]\\", text.data[i]))
            g_string_append_c(out, '\\');
        g_string_append_c(out, text.data[i]);
    }
}

void key_glob(const KeyFormat *format, GString *out)
{
    g_autoptr(GString) storage = g_string_new(NULL);
    if (format->format == FORMAT_JDK) {
        glob_append_literal(out, JDK_STRING);
        g_string_append(out, "??");
    }
    const char *rest = format->pattern;
    for (Place place = OWNER; place != NO_PLACE;) {
        Bytes text;
        place = next_place(format, &rest, &text);
        glob_append_literal(out, spelt(format, text, storage));
        g_string_append(out, place == NO_PLACE ? "" : "*");
    }
}
