/* Borrowed byte strings, and sequences of them packed into one. The journal stores this packing:
 * each field is its length plus one as a base-128 varint (0 for NULL), then its bytes. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    const char *data; /* NULL stands for SQL's NULL */
    size_t length;
} Bytes;

static inline Bytes bytes_of(const char *text)
{
    return (Bytes){text, text ? strlen(text) : 0};
}

static inline Bytes bytes_in(const GString *string)
{
    return string ? (Bytes){string->str, string->len} : (Bytes){"", 0};
}

static inline void bytes_append(GString *out, Bytes bytes)
{
    g_string_append_len(out, bytes.data, (gssize)bytes.length);
}

bool bytes_equal(Bytes a, Bytes b);

/* 64-bit FNV-1a. The journal stores these. */
uint64_t bytes_hash(Bytes bytes);

/* Frees a GString; for containers of them. */
void bytes_free_string(void *string);

void pack_number(GString *out, uint64_t number);
void pack_bytes(GString *out, Bytes field);

/* Take one field off the front of `in`. Past the end they give 0 and NULL. */
uint64_t unpack_number(Bytes *in);
Bytes unpack_bytes(Bytes *in);
