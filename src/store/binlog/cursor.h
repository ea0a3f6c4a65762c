/* Reading fields off the front of an event. An overrun leaves the input's data NULL for good. */
#pragma once

#include "base/bytes.h"

static inline Bytes take_bytes(Bytes *in, uint64_t length)
{
    if (!in->data || length > in->length)
        return *in = (Bytes){};
    Bytes taken = {in->data, length};
    *in = (Bytes){in->data + length, in->length - length};
    return taken;
}

/* Least significant byte first. */
static inline uint64_t take_number(Bytes *in, size_t length)
{
    Bytes bytes = take_bytes(in, length);
    uint64_t number = 0;
    for (size_t i = bytes.length; i-- > 0;)
        number = number << 8 | (uint8_t)bytes.data[i];
    return number;
}

/* The protocol's length-encoded integer. */
static inline uint64_t take_count(Bytes *in)
{
    uint64_t first = take_number(in, 1);
    if (first == 251 || first == 255)
        *in = (Bytes){};
    return first < 252 ? first : take_number(in, first == 254 ? 8 : first - 250);
}
