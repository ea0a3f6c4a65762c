#include "base/bytes.h"

bool bytes_equal(Bytes a, Bytes b)
{
    if (!a.data || !b.data)
        return a.data == b.data;
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

uint64_t bytes_hash(Bytes bytes)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < bytes.length; i++)
        hash = (hash ^ (unsigned char)bytes.data[i]) * 0x100000001b3;
    return hash;
}

void bytes_free_string(void *string)
{
    if (string)
        g_string_free(string, TRUE);
}

void pack_number(GString *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        g_string_append_c(out, (char)(number | 0x80));
    g_string_append_c(out, (char)number);
}

void pack_bytes(GString *out, Bytes field)
{
    pack_number(out, field.data ? field.length + 1 : 0);
    if (field.data)
        bytes_append(out, field);
}

uint64_t unpack_number(Bytes *in)
{
    uint64_t number = 0;
    for (unsigned shift = 0; in->length > 0 && shift < 64; shift += 7) {
        unsigned char byte = (unsigned char)*in->data++;
        in->length--;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

Bytes unpack_bytes(Bytes *in)
{
    uint64_t header = unpack_number(in);
    if (header == 0)
        return (Bytes){NULL, 0};
    Bytes field = {in->data, MIN(header - 1, in->length)};
    in->data += field.length;
    in->length -= field.length;
    return field;
}
