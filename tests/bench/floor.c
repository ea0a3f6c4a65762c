/* The floor: reads tables and sets once, on all cores, and throws them away.
 *
 * Its plan (queries of about equal size, and the sets' owners) is handed to it and is not timed,
 * so it pays for nothing but the reading. With --digest it sums a hash of each pair instead, which
 * is how the benchmarks check a repair. */
#include <hiredis/hiredis.h>
#include <inttypes.h>
#include <mysql.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/pool.h"
#include "tool.h"

enum { SETS_A_PIPELINE = 1000, ID_SIZE = 256, READ_SIZE = 16384 };

typedef struct {
    uint64_t count, digest;
} Tally;

typedef struct {
    alignas(64) MYSQL *mysql;
    redisContext *redis;
    Tally rows, members;
    char **owner; /* of the reply being read */
} Worker;

typedef struct {
    char *mysql, *database, *redis; /* an address is a socket's path or a loopback port */
    gboolean digest;
    Worker *workers;
} Floor;

typedef struct {
    Floor *floor;
    const char *query;
    GString *commands;
    char **owners;
    size_t owner_count;
} Piece;

static uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (uint8_t)bytes[i]) * UINT64_C(0x100000001b3);
    return tool_mix(hash);
}

static uint64_t hash_pair(const char *a, size_t a_length, const char *b, size_t b_length)
{
    return hash_bytes(hash_bytes(1, a, a_length), b, b_length);
}

static int port_of(const char *address)
{
    return (int)strtol(address, NULL, 10);
}

static MYSQL *mysql_open(const Floor *floor)
{
    MYSQL *mysql = mysql_init(NULL);
    unsigned port = (unsigned)port_of(floor->mysql);
    mysql_options(mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    if (!mysql_real_connect(mysql, port ? "127.0.0.1" : NULL, "root", NULL, floor->database, port,
                            port ? NULL : floor->mysql, 0))
        die("%s", mysql_error(mysql));
    return mysql;
}

static void read_rows(const Piece *piece, Worker *worker)
{
    if (!worker->mysql)
        worker->mysql = mysql_open(piece->floor);
    MYSQL_STMT *statement = mysql_stmt_init(worker->mysql);
    if (mysql_stmt_prepare(statement, piece->query, strlen(piece->query)))
        die("%s", mysql_stmt_error(statement));
    MYSQL_RES *columns = mysql_stmt_result_metadata(statement);
    if (!columns || mysql_num_fields(columns) != 2)
        die("not a query for two columns: %s", piece->query);
    bool digest = piece->floor->digest;
    alignas(uint64_t) char ids[2][ID_SIZE];
    unsigned long lengths[2] = {};
    MYSQL_BIND binds[2] = {};
    for (unsigned i = 0; i < 2; i++) {
        bool number = !digest && mysql_fetch_field_direct(columns, i)->type == MYSQL_TYPE_LONGLONG;
        binds[i].buffer_type = number ? MYSQL_TYPE_LONGLONG : MYSQL_TYPE_STRING;
        binds[i].buffer = ids[i];
        binds[i].buffer_length = ID_SIZE;
        binds[i].length = &lengths[i];
    }
    mysql_free_result(columns);
    if (mysql_stmt_execute(statement) || mysql_stmt_bind_result(statement, binds))
        die("%s", mysql_stmt_error(statement));
    int status;
    while ((status = mysql_stmt_fetch(statement)) == 0) {
        worker->rows.count++;
        if (digest)
            worker->rows.digest += hash_pair(ids[0], lengths[0], ids[1], lengths[1]);
    }
    if (status != MYSQL_NO_DATA)
        die("%s", mysql_stmt_error(statement));
    mysql_stmt_close(statement);
}

static void *count_member(const redisReadTask *task, char *bytes, size_t length)
{
    if (task->type == REDIS_REPLY_ERROR)
        die("Redis: %.*s", (int)length, bytes);
    Worker *worker = task->privdata;
    worker->members.count++;
    return worker;
}

static void *digest_member(const redisReadTask *task, char *bytes, size_t length)
{
    Worker *worker = count_member(task, bytes, length);
    worker->members.digest += hash_pair(*worker->owner, strlen(*worker->owner), bytes, length);
    return worker;
}

static void read_sets(const Piece *piece, Worker *worker)
{
    const Floor *floor = piece->floor;
    if (!worker->redis) {
        int port = port_of(floor->redis);
        worker->redis = port ? redisConnect("127.0.0.1", port) : redisConnectUnix(floor->redis);
        if (!worker->redis || worker->redis->err)
            die("cannot connect to Redis at %s", floor->redis);
    }
    if (!tool_write(worker->redis->fd, piece->commands->str, piece->commands->len))
        die("cannot write to Redis: %s", g_strerror(errno));
    /* A reader with no function for a kind of reply allocates nothing for it. */
    redisReplyObjectFunctions functions = {.createString =
                                               floor->digest ? digest_member : count_member};
    redisReader *reader = redisReaderCreateWithFunctions(&functions);
    reader->privdata = worker;
    for (worker->owner = piece->owners; worker->owner < piece->owners + piece->owner_count;) {
        void *reply = NULL;
        if (redisReaderGetReply(reader, &reply) != REDIS_OK)
            die("Redis: %s", reader->errstr);
        if (reply) {
            worker->owner++;
            continue;
        }
        char bytes[READ_SIZE];
        ssize_t length = read(worker->redis->fd, bytes, sizeof bytes);
        if (length <= 0)
            die("Redis hung up");
        redisReaderFeed(reader, bytes, (size_t)length);
    }
    redisReaderFree(reader);
}

static bool piece_read(void *data, unsigned worker, GError **)
{
    const Piece *piece = data;
    (piece->query ? read_rows : read_sets)(piece, &piece->floor->workers[worker]);
    return true;
}

static GStrv lines_of(const char *path)
{
    g_autofree char *text = NULL;
    g_autoptr(GError) error = NULL;
    if (path && !g_file_get_contents(path, &text, NULL, &error))
        die("%s", error->message);
    return g_strsplit_set(text ? g_strchomp(text) : "", "\n", -1);
}

/* `words` is a command whose second word is the key, short of its owner. */
static void command_append(GString *out, GStrv words, const char *owner)
{
    g_string_append_printf(out, "*%u\r\n", g_strv_length(words));
    for (size_t i = 0; words[i]; i++) {
        const char *end = i == 1 ? owner : "";
        g_string_append_printf(out, "$%zu\r\n%s%s\r\n", strlen(words[i]) + strlen(end), words[i],
                               end);
    }
}

/* Spreads the pipelines among the queries, since Redis can use only one core. */
static GArray *plan_pieces(Floor *floor, GStrv queries, GStrv owners, GStrv words)
{
    GArray *pieces = g_array_new(FALSE, FALSE, sizeof(Piece));
    size_t query_count = g_strv_length(queries), owner_count = g_strv_length(owners);
    for (size_t query = 0, owner = 0; query < query_count || owner < owner_count;) {
        Piece piece = {.floor = floor};
        if (query < query_count && query * owner_count <= owner * query_count) {
            piece.query = queries[query++];
        } else {
            piece.commands = g_string_new(NULL);
            piece.owners = owners + owner;
            piece.owner_count = MIN(SETS_A_PIPELINE, owner_count - owner);
            for (size_t i = 0; i < piece.owner_count; i++)
                command_append(piece.commands, words, owners[owner++]);
        }
        g_array_append_val(pieces, piece);
    }
    return pieces;
}

int main(int argc, char **argv)
{
    static Floor floor;
    char *query_file = NULL, *owner_file = NULL, *command = NULL;
    int threads = 2 * (int)g_get_num_processors(); /* so that no core waits for a reply */
    const GOptionEntry options[] = {
        {"mysql", 0, 0, G_OPTION_ARG_FILENAME, &floor.mysql, "Socket or loopback port", "ADDRESS"},
        {"redis", 0, 0, G_OPTION_ARG_FILENAME, &floor.redis, "Socket or loopback port", "ADDRESS"},
        {"database", 0, 0, G_OPTION_ARG_STRING, &floor.database, "The database", "NAME"},
        {"queries", 0, 0, G_OPTION_ARG_FILENAME, &query_file, "Queries, one a line", "FILE"},
        {"owners", 0, 0, G_OPTION_ARG_FILENAME, &owner_file, "Sets' owners, one a line", "FILE"},
        {"command", 0, 0, G_OPTION_ARG_STRING, &command, "Such as 'SMEMBERS friend:'", "WORDS"},
        {"threads", 0, 0, G_OPTION_ARG_INT, &threads, "By default, two a core", "N"},
        {"digest", 0, 0, G_OPTION_ARG_NONE, &floor.digest, "Hash what is read", NULL},
        {},
    };
    tool_parse(argc, argv, options);
    if (!floor.mysql || !floor.redis || !command || threads < 1)
        die("give --mysql, --redis and --command");
    g_auto(GStrv) queries = lines_of(query_file);
    g_auto(GStrv) owners = lines_of(owner_file);
    g_auto(GStrv) words = g_strsplit(command, " ", -1);
    g_autoptr(GArray) pieces = plan_pieces(&floor, queries, owners, words);
    floor.workers = aligned_alloc(_Alignof(Worker), (size_t)threads * sizeof(Worker));
    memset(floor.workers, 0, (size_t)threads * sizeof(Worker));

    double start = clock_monotonic();
    mysql_library_init(0, NULL, NULL);
    g_autoptr(Pool) pool = pool_new((unsigned)threads);
    for (size_t i = 0; i < pieces->len; i++)
        pool_submit(pool, piece_read, &g_array_index(pieces, Piece, i), NULL);
    pool_wait(pool, NULL);
    double seconds = clock_monotonic() - start;

    Tally rows = {}, members = {};
    for (Worker *worker = floor.workers; worker < floor.workers + threads; worker++) {
        rows = (Tally){rows.count + worker->rows.count, rows.digest + worker->rows.digest};
        members.count += worker->members.count;
        members.digest += worker->members.digest;
        mysql_close(worker->mysql);
        redisFree(worker->redis);
    }
    printf("{\"seconds\": %.6f, \"rows\": [%" PRIu64 ", %" PRIu64 "], \"members\": [%" PRIu64
           ", %" PRIu64 "]}\n",
           seconds, rows.count, rows.digest, members.count, members.digest);
    return EXIT_SUCCESS;
}
