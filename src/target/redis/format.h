/* How applications write ids as Redis keys and members. */
#pragma once

#include "config/config.h"
#include "graph/id.h"

/* Which Java class the ids have; it matters to FORMAT_JDK alone. */
typedef enum { JAVA_LONG, JAVA_INTEGER, JAVA_STRING, JAVA_CLASSES } JavaClass;

typedef struct {
    Format format;
    JavaClass java_class; /* text ids are always strings */
    IdKind kind;
} MemberFormat;

/* Appends the member for `id`. False if the format cannot hold it (2^63 as a Long). */
bool member_encode(const MemberFormat *format, Id id, GString *out);

/* True only for bytes that member_encode would write. `id` points into `bytes` or `scratch`. */
bool member_decode(const MemberFormat *format, Bytes bytes, GString *scratch, Id *id);

/* Finds the most particular format that reads `bytes` as an id of `kind`: plain comes last, except
 * that a bare integer is plain rather than fastjson. */
bool member_recognise(IdKind kind, Bytes bytes, MemberFormat *format);

/* Whether it is any serialised Java object; and Boolean.FALSE. */
bool jdk_is_serialised(Bytes bytes);
bool jdk_is_false(Bytes bytes);

typedef struct {
    const char *pattern; /* holds {id} once; other braces, such as a hash tag's, are text */
    Format format;       /* plain or jdk */
    IdKind kind;
    bool pairs; /* in place of that, it holds any of {id}, {owner} and {member} */
    IdKind member_kind;
} KeyFormat;

void key_encode(const KeyFormat *format, Id id, GString *out);

/* True only for bytes that key_encode would write. `id` points into `bytes` or `scratch`. */
bool key_decode(const KeyFormat *format, Bytes bytes, GString *scratch, Id *id);

/* The same with `pairs`. To be read, a pattern must have {owner} and {member} once each, and the
 * key must split between them in one way only. */
void key_encode_pair(const KeyFormat *format, Id owner, Id member, GString *out);
bool key_decode_pair(const KeyFormat *format, Bytes bytes, GString *scratch[2], Id ends[2]);

/* Appends a glob that matches every key of the format, with the pattern's own text escaped. */
void key_glob(const KeyFormat *format, GString *out);
