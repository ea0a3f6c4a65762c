/* Pairs of users as they were read, in a spool: four bytes a pair while the owner stays the same.
 */
#pragma once

#include "base/spool.h"
#include "graph/ids.h"

/* In a writer, this bit marks the word that opens an owner's run of members. */
constexpr uint32_t EDGES_OWNER = 0x80000000u;

enum { EDGE_BLOCK_WORDS = 8192, EDGE_BATCH = 256 };

/* A block holds these in order, then `runs` in 16 bits. The owners lie together so that those out
 * of a range can be passed over without touching their members. */
typedef struct {
    const User *members, *owners;
    const uint16_t *starts; /* of each owner's run; one more ends the last */
    size_t runs;
} EdgeBlock;

static inline EdgeBlock edge_block_at(const void *data, size_t size)
{
    const uint16_t *runs = (const uint16_t *)data + size / 2 - 1;
    const uint16_t *starts = runs - *runs - 1;
    return (EdgeBlock){data, (const User *)data + starts[*runs], starts, *runs};
}

/* Numbers ids and appends them to a spool. Each thread has its own writer. */
typedef struct EdgeWriter EdgeWriter;

EdgeWriter *edge_writer_new(Spool *edges, Ids *owners, Ids *members, unsigned owner_seen,
                            unsigned member_seen);
void edge_writer_free(EdgeWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EdgeWriter, edge_writer_free)

/* Members belong to the owner last given. Ids are copied. */
void edge_writer_owner(EdgeWriter *writer, const Id *owner);
void edge_writer_member(EdgeWriter *writer, const Id *member);

/* A word as it is: a counter's value (at most NO_USER), or a user's number, with EDGES_OWNER for an
 * owner. */
void edge_writer_value(EdgeWriter *writer, uint32_t value);

/* What was written stays in the writer until it is committed, and can be taken back to the last
 * mark: a page of rows is data only once it has been read to its end. */
void edge_writer_mark(EdgeWriter *writer);
void edge_writer_rewind(EdgeWriter *writer);
size_t edge_writer_pending(const EdgeWriter *writer);
bool edge_writer_commit(EdgeWriter *writer, GError **error);
