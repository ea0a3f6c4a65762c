/* The inside of a handle, and running its queue: a pipeline for each server, all in flight
 * together. */
#pragma once

#include "store/redis/nodes.h"

/* The protocol's own bytes around a value. */
constexpr int REDIS_VALUE_OVERHEAD = 10;

typedef struct {
    size_t start, length;   /* in the queue's text */
    size_t key, key_length; /* likewise; `key` is 0 if it has none */
    RedisReply reply;
    RedisNode *importer; /* where an ASK sent it */
    RedisNode *copied;   /* the master whose replica is to answer it */
    bool done;
} Command;

typedef struct Redis {
    RedisNodes *nodes;
    GString *text, *piece;
    GArray *commands;
    size_t member_size; /* what recent replies suggest */
    uint64_t answerer;  /* the connection that gave the last reply */
} Redis;

static inline Command *command_at(const Redis *redis, size_t index)
{
    return &g_array_index(redis->commands, Command, index);
}

static inline Bytes command_key(const Redis *redis, const Command *command)
{
    return (Bytes){redis->text->str + command->key, command->key_length};
}

static inline RedisNode *key_master(const RedisNodes *nodes, Bytes key)
{
    RedisNode *owner = nodes->owners ? nodes->owners[cluster_slot_of(key)] : NULL;
    return owner ? owner : nodes->first;
}

static inline RedisNode *command_master(const Redis *redis, const Command *command)
{
    if (command->importer)
        return command->importer;
    return command->key ? key_master(redis->nodes, command_key(redis, command))
                        : redis->nodes->first;
}

/* Runs the commands that are not done, on servers that have been discovered. */
bool pipelines_run(Redis *redis, RedisVisit visit, void *data, GError **error);
