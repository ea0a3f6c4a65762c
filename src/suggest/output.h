/* Works out an answer in parts on a pool, and writes them in order. Only a few parts exist at a
 * time, so memory does not depend on the size of the answer. */
#pragma once

#include "suggest/network.h"

/* The records of users `first` to `end - 1` that concern others from `low` to `high - 1`. */
typedef struct {
    User first, end, low, high;
} OutputPart;

/* How to work out one kind of answer. In JSON, each record begins with a comma. */
typedef struct {
    const char *list_name; /* in JSON */
    bool splits;           /* a user's records may be spread over several parts */
    void *(*open)(const Network *network, const Question *question); /* once for each thread */
    void (*render)(void *state, User user, const OutputPart *part, GString *out);
    void (*close)(void *state);
} Renderer;

/* Writes the answer for the user asked about, or for everyone. Like output_write, it succeeds if
 * the reader closes the pipe. */
bool output_stream(int file, const Network *network, const Question *question,
                   const Renderer *renderer, GError **error);

bool output_write(int file, Bytes text, GError **error);

/* Begins the JSON document, up to where its next key belongs. */
void output_open_json(GString *out, const Network *network);

/* Makes room for `size` more bytes, to be filled by names_put and output_put. Once they are,
 * output_commit takes their end. */
static inline char *output_reserve(GString *out, size_t size)
{
    size_t used = out->len;
    return g_string_set_size(out, used + size + NAME_SLACK)->str + used;
}

static inline void output_commit(GString *out, const char *end)
{
    g_string_truncate(out, (size_t)(end - out->str));
}

static inline char *output_put(char *out, const char *literal)
{
    return mempcpy(out, literal, strlen(literal));
}
