/* What Redis Cluster says of itself, read without any I/O. */
#pragma once

#include "base/bytes.h"

constexpr int CLUSTER_SLOTS = 16384;

unsigned cluster_slot_of(Bytes key);

typedef struct {
    unsigned first, last;
} SlotRange;

/* One line of CLUSTER NODES. */
typedef struct {
    char *id, *master_id; /* the second is "-" in a master */
    char *ip;             /* empty until the node has met another */
    char *hostname;       /* NULL unless one is announced */
    unsigned port;
    bool myself, master, failing;
    GArray *owned, *importing; /* of SlotRange; only a node's own line tells what it imports */
} ClusterMember;

/* The members that have an address, or NULL if `text` is no such list. */
GPtrArray *cluster_members_parse(const char *text);

typedef struct {
    bool once; /* ASK: only this command goes there */
    unsigned slot;
    char *host; /* empty for the host that answered */
    unsigned port;
} Redirection;

/* Reads a MOVED or an ASK reply; false for any other. The caller frees `host`. */
bool cluster_redirection_parse(Bytes reply, Redirection *redirection);
