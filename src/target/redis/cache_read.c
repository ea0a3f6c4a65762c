/* Reading whole sets, in replies that Redis has room for. */
#include "target/redis/cache.h"

enum {
    /* With room for fewer pieces at once, asking each set's size first saves round trips. */
    PIECES_IN_FLIGHT = 32,
};

/* One key's first piece. */
typedef struct {
    size_t key;
    unsigned members; /* asked for; a set that has as many may have more */
} Piece;

typedef struct {
    const Cache *cache;
    Redis *redis;
    const GArray *keys;
    const MemberVisitor *visitor;
    unsigned most;  /* members in one reply */
    GArray *pieces; /* of Piece */
    GArray *big;    /* of size_t: the keys that need more than one piece */
    size_t key;     /* the big one being read */
    GString *cursor;
} Read;

static Bytes read_key(const Read *read, size_t key)
{
    return g_array_index(read->keys, Bytes, key);
}

static bool read_measure(Read *read, size_t *fit, GError **error)
{
    if (!redis_members_that_fit(read->redis, fit, error))
        return false;
    /* A sample must be the same however full Redis is. */
    read->most = read->visitor->first_piece_only
                     ? CACHE_PIECE
                     : (unsigned)CLAMP(*fit, CACHE_LEAST_PIECE, CACHE_PIECE);
    return true;
}

static void visit_size(const RedisValue *value, void *data)
{
    Read *read = data;
    if (value->type == REDIS_ERROR) {
        read->visitor->wrong_type(read->visitor->data, value->command);
    } else if (value->integer >= read->most && !read->visitor->first_piece_only) {
        g_array_append_vals(read->big, &value->command, 1);
    } else if (value->integer > 0) {
        Piece piece = {value->command, (unsigned)MIN(value->integer + 1, read->most)};
        g_array_append_val(read->pieces, piece);
    }
}

static bool read_plan(Read *read, GError **error)
{
    size_t fit;
    if (!read_measure(read, &fit, error))
        return false;
    bool roomy = fit / CACHE_PIECE >= MIN(read->keys->len, PIECES_IN_FLIGHT);
    for (size_t i = 0; i < read->keys->len; i++) {
        const Bytes words[] = {bytes_of(read->cache->sorted ? "ZCARD" : "SCARD"),
                               read_key(read, i)};
        if (roomy)
            g_array_append_vals(read->pieces, &(Piece){i, CACHE_PIECE}, 1);
        else
            redis_queue(read->redis, words, 2, 1, (RedisReply){REPLY_SIZE, 0});
    }
    return redis_flush(read->redis, REDIS_ANY_KEYS, visit_size, read, error);
}

static void visit_first_piece(const RedisValue *value, void *data)
{
    Read *read = data;
    const Piece *piece = &g_array_index(read->pieces, Piece, value->command);
    if (value->type == REDIS_ERROR) {
        read->visitor->wrong_type(read->visitor->data, piece->key);
        return;
    }
    read->visitor->member(read->visitor->data, piece->key, value->text);
    if (value->position + 1 == piece->members)
        g_array_append_vals(read->big, &piece->key, 1);
}

/* One bounded command gives all of an ordinary set, and is cheaper than SSCAN. */
static bool read_first_pieces(Read *read, GError **error)
{
    bool sorted = read->cache->sorted;
    char number[16] = "";
    for (size_t i = 0, written = 0; i < read->pieces->len; i++) {
        const Piece *piece = &g_array_index(read->pieces, Piece, i);
        if (piece->members != written)
            g_snprintf(number, sizeof number, "%u", piece->members - sorted);
        written = piece->members;
        Bytes key = read_key(read, piece->key);
        const Bytes set[] = {bytes_of("SRANDMEMBER"), key, bytes_of(number)};
        const Bytes zset[] = {bytes_of("ZRANGE"), key, bytes_of("0"), bytes_of(number)};
        redis_queue(read->redis, sorted ? zset : set, sorted ? 4 : 3, 1,
                    (RedisReply){REPLY_MEMBERS, piece->members});
    }
    return redis_flush(read->redis, REDIS_ANY_KEYS, visit_first_piece, read, error);
}

static void visit_page(const RedisValue *value, void *data)
{
    Read *read = data;
    if (value->type == REDIS_ERROR) {
        read->visitor->wrong_type(read->visitor->data, read->key);
        g_string_assign(read->cursor, "0");
    } else if (value->position == 0) {
        bytes_append(g_string_truncate(read->cursor, 0), value->text);
    } else if (!read->cache->sorted || value->position % 2) {
        read->visitor->member(read->visitor->data, read->key, value->text);
    }
}

static bool read_page(Read *read, GError **error)
{
    const MemberVisitor *visitor = read->visitor;
    bool sorted = read->cache->sorted;
    if ((visitor->between && !visitor->between(visitor->data, error)) ||
        !read_measure(read, &(size_t){}, error))
        return false;
    g_autofree char *count = g_strdup_printf("%u", read->most);
    const Bytes words[] = {bytes_of(sorted ? "ZSCAN" : "SSCAN"), read_key(read, read->key),
                           bytes_in(read->cursor), bytes_of("COUNT"), bytes_of(count)};
    redis_queue(read->redis, words, G_N_ELEMENTS(words), 1,
                (RedisReply){sorted ? REPLY_SCORED_PAGE : REPLY_PAGE, read->most});
    return redis_flush(read->redis, REDIS_ANY_KEYS, visit_page, read, error);
}

static bool read_big_set(Read *read, GError **error)
{
    g_string_assign(read->cursor, "0");
    if (!read_page(read, error))
        return false;
    uint64_t answerer = redis_last_answerer(read->redis);
    while (!g_str_equal(read->cursor->str, "0")) {
        if (!read_page(read, error))
            return false;
        /* Another server orders the members otherwise, so the cursor may have skipped some. */
        if (redis_last_answerer(read->redis) != answerer)
            return fail(error, ERROR_CONNECTION,
                        "a large set moved to another Redis server while it was being read");
    }
    return true;
}

static void visit_value(const RedisValue *value, void *data)
{
    const MemberVisitor *visitor = data;
    if (value->type == REDIS_ERROR)
        visitor->wrong_type(visitor->data, value->command);
    else if (value->type == REDIS_TEXT)
        visitor->member(visitor->data, value->command, value->text);
}

bool cache_read_keys(const Cache *cache, Redis *redis, const GArray *keys,
                     const MemberVisitor *visitor, GError **error)
{
    if (cache->single) {
        for (size_t i = 0; i < keys->len; i++)
            cache_queue_value(cache, redis, g_array_index(keys, Bytes, i));
        return redis_flush(redis, REDIS_ANY_KEYS, visit_value, (MemberVisitor *)visitor, error);
    }
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(Piece));
    g_autoptr(GArray) big = g_array_new(FALSE, FALSE, sizeof(size_t));
    g_autoptr(GString) cursor = g_string_new(NULL);
    Read read = {cache, redis, keys, visitor, .pieces = pieces, .big = big, .cursor = cursor};
    if (keys->len > 0 && (!read_plan(&read, error) || !read_first_pieces(&read, error)))
        return false;
    for (size_t i = 0; !visitor->first_piece_only && i < big->len; i++) {
        read.key = g_array_index(big, size_t, i);
        if (!read_big_set(&read, error))
            return false;
    }
    return true;
}
