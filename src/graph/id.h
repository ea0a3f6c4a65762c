/* A user id as the application spells it. */
#pragma once

#include "base/bytes.h"

typedef enum { ID_INTEGER, ID_TEXT, ID_BINARY } IdKind;

#define ID_MAX_LENGTH 1024

/* Integers span -2^63 to 2^64-1, so that signed and unsigned columns can be mixed. */
typedef struct {
    Bytes text;     /* data is NULL for integers */
    uint64_t value; /* two's complement if negative */
    bool negative;
} Id;

static inline Id id_of_signed(int64_t value)
{
    return (Id){.value = (uint64_t)value, .negative = value < 0};
}

/* Stands for the missing end of a row that counts all the same, such as a guest's comment. */
static inline Id id_of_nobody(IdKind kind)
{
    return (Id){.text.data = kind == ID_INTEGER ? NULL : "", .negative = true};
}

static inline bool id_is_nobody(Id id)
{
    return id.negative && id.value == 0;
}

/* Reads an id as a store holds it: integers in their one decimal spelling (no sign but minus, no
 * leading zero), others as they are. False if the bytes are no id of this kind. */
bool id_from_bytes(IdKind kind, Bytes bytes, Id *id);

/* The reverse. */
void id_append(GString *out, Id id);

/* Reads an id as a person types it: binary ids in hex, with or without 0x and dashes. `id` may
 * point into `storage`. */
bool id_from_typed(IdKind kind, const char *typed, GString *storage, Id *id, GError **error);

/* The id for people to read: one line of UTF-8. */
char *id_display(IdKind kind, Id id);

/* Integers by value, others by bytes. */
int id_compare(Id a, Id b);
