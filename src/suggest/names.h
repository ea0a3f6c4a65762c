/* Users numbered in the order of their ids, each with its id ready to print. */
#pragma once

#include "suggest/follows.h"

/* names_put may write this far past the end of a name. */
enum { NAME_SLACK = 32 };

typedef struct {
    User count;
    GString *text;
    size_t *offsets;
} Names;

/* Orders the users at either end of a follow: as numbers if all are integers, else as bytes.
 * Returns a map from each spelling to its user's place, or to NO_USER. */
User *names_build(Names *names, const Follows *follows, bool json);
void names_clear(Names *names);

/* Appends an id as one line of text, or as a JSON string. */
void names_spell(GString *out, IdKind kind, Id id, bool json);

static inline Bytes names_get(const Names *names, User user)
{
    const size_t *offset = &names->offsets[user];
    return (Bytes){names->text->str + offset[0], offset[1] - offset[0]};
}

/* Returns the end of the copy. One of a fixed size takes two instructions, and no call. */
static inline char *names_put(char *out, Bytes name)
{
    if (name.length <= NAME_SLACK)
        memcpy(out, name.data, NAME_SLACK);
    else
        memcpy(out, name.data, name.length);
    return out + name.length;
}
