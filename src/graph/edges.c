#include "graph/edges.h"

/* Ids that wait to be numbered together, and the words that their numbers will fill. */
typedef struct {
    Id ids[EDGE_BATCH];
    uint32_t places[EDGE_BATCH];
    size_t count;
    Ids *space;
    unsigned seen;
    uint32_t tag;
} Waiting;

struct EdgeWriter {
    Spool *edges;
    uint32_t *words;
    size_t count, capacity, mark;
    Waiting owners, members;
    size_t text_used;
    char text[EDGE_BATCH * 64];
};

EdgeWriter *edge_writer_new(Spool *edges, Ids *owners, Ids *members, unsigned owner_seen,
                            unsigned member_seen)
{
    EdgeWriter *writer = g_new0(EdgeWriter, 1);
    writer->edges = edges;
    writer->owners.space = owners;
    writer->members.space = members;
    writer->owners.seen = owner_seen;
    writer->owners.tag = EDGES_OWNER;
    writer->members.seen = member_seen;
    return writer;
}

void edge_writer_free(EdgeWriter *writer)
{
    g_free(writer->words);
    g_free(writer);
}

static void waiting_number(EdgeWriter *writer, Waiting *waiting)
{
    User users[EDGE_BATCH];
    if (waiting->count > 0)
        ids_number(waiting->space, waiting->ids, waiting->count, waiting->seen, users);
    for (size_t i = 0; i < waiting->count; i++)
        writer->words[waiting->places[i]] = users[i] | waiting->tag;
    waiting->count = 0;
}

static void writer_number(EdgeWriter *writer)
{
    waiting_number(writer, &writer->owners);
    waiting_number(writer, &writer->members);
    writer->text_used = 0;
}

void edge_writer_value(EdgeWriter *writer, uint32_t value)
{
    if (writer->count == writer->capacity) {
        writer->capacity = MAX(writer->capacity * 2, 1024);
        writer->words = g_renew(uint32_t, writer->words, writer->capacity);
    }
    writer->words[writer->count++] = value;
}

static inline void waiting_add(EdgeWriter *writer, Waiting *waiting, const Id *id)
{
    if (waiting->count == EDGE_BATCH || writer->text_used + id->text.length > sizeof writer->text)
        writer_number(writer);
    Id *copy = &waiting->ids[waiting->count];
    /* Field by field: the id was just written so, and a wider load would wait for those stores. */
    copy->value = id->value;
    copy->negative = id->negative;
    copy->text.data = NULL;
    if (id->text.data) {
        copy->text.data = memcpy(writer->text + writer->text_used, id->text.data, id->text.length);
        writer->text_used += copy->text.length = id->text.length;
    }
    waiting->places[waiting->count++] = (uint32_t)writer->count;
    edge_writer_value(writer, 0);
}

void edge_writer_owner(EdgeWriter *writer, const Id *owner)
{
    waiting_add(writer, &writer->owners, owner);
}

void edge_writer_member(EdgeWriter *writer, const Id *member)
{
    waiting_add(writer, &writer->members, member);
}

void edge_writer_mark(EdgeWriter *writer)
{
    writer->mark = writer->count;
}

void edge_writer_rewind(EdgeWriter *writer)
{
    writer_number(writer);
    writer->count = writer->mark;
}

size_t edge_writer_pending(const EdgeWriter *writer)
{
    return writer->count;
}

static bool block_append(Spool *edges, const uint32_t *words, size_t count, GError **error)
{
    size_t runs = 0;
    for (size_t i = 0; i < count; i++)
        runs += words[i] >> 31;
    size_t size = count * sizeof(User) + (runs + 2) * sizeof(uint16_t);
    g_autofree User *members = g_malloc(size);
    User *owners = members + count - runs;
    uint16_t *starts = (uint16_t *)(members + count), filled = 0;
    for (size_t i = 0; i < count; i++) {
        if (words[i] & EDGES_OWNER) {
            *owners++ = words[i] & ~EDGES_OWNER;
            *starts++ = filled;
        } else {
            members[filled++] = words[i];
        }
    }
    starts[0] = filled;
    starts[1] = (uint16_t)runs;
    return spool_append(edges, members, size, error);
}

bool edge_writer_commit(EdgeWriter *writer, GError **error)
{
    writer_number(writer);
    size_t count = writer->count;
    writer->count = writer->mark = 0;
    for (size_t start = 0, end; start < count; start = end) {
        /* Every block begins with an owner: the word before a cut is reused to repeat it. */
        if (!(writer->words[start] & EDGES_OWNER)) {
            size_t owner = --start;
            while (!(writer->words[owner] & EDGES_OWNER))
                owner--;
            writer->words[start] = writer->words[owner];
        }
        end = MIN(start + EDGE_BLOCK_WORDS, count);
        if (!block_append(writer->edges, writer->words + start, end - start, error))
            return false;
    }
    return true;
}
