/* A slow network: passes a loopback port to a Unix socket, and holds every byte for half of the
 * round trip in each direction. Bytes in flight do not hold up those behind them. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/thread.h"
#include "tool.h"

enum { CHUNK_SIZE = 65536, MOST_IN_FLIGHT = 1024 };

typedef struct {
    int from, to;
    double delay;
} Direction;

typedef struct {
    double due;
    size_t length;
    char bytes[];
} Chunk;

static bool direction_receive(const Direction *direction, GQueue *flying)
{
    Chunk *chunk = g_malloc(sizeof *chunk + CHUNK_SIZE);
    ssize_t length = read(direction->from, chunk->bytes, CHUNK_SIZE);
    chunk->due = clock_monotonic() + direction->delay;
    chunk->length = (size_t)MAX(length, 0);
    g_queue_push_tail(flying, chunk);
    return length > 0;
}

static void *direction_pump(void *data)
{
    const Direction *direction = data;
    GQueue flying = G_QUEUE_INIT;
    for (bool open = true; open || flying.length;) {
        const Chunk *next = g_queue_peek_head(&flying);
        double wait = next ? next->due - clock_monotonic() : 0;
        if (next && wait <= 0) {
            if (!tool_write(direction->to, next->bytes, next->length))
                break;
            g_free(g_queue_pop_head(&flying));
            continue;
        }
        struct pollfd input = {open && flying.length < MOST_IN_FLIGHT ? direction->from : -1,
                               POLLIN, 0};
        struct timespec limit = {.tv_nsec = (long)(wait * 1e9)};
        if (ppoll(&input, 1, next ? &limit : NULL, NULL) > 0)
            open = direction_receive(direction, &flying);
    }
    g_queue_clear_full(&flying, g_free);
    shutdown(direction->to, SHUT_RDWR);
    return NULL;
}

static void *connection_serve(void *data)
{
    g_autofree Direction *requests = data;
    Direction replies = {requests->to, requests->from, requests->delay};
    pthread_t back = thread_start(direction_pump, &replies);
    direction_pump(requests);
    pthread_join(back, NULL);
    close(requests->from);
    close(requests->to);
    return NULL;
}

int main(int argc, char **argv)
{
    char *path = NULL;
    int port = 0, round_trip = 1000;
    const GOptionEntry options[] = {
        {"port", 0, 0, G_OPTION_ARG_INT, &port, "Listen on this loopback port", "PORT"},
        {"socket", 0, 0, G_OPTION_ARG_FILENAME, &path, "The server's socket", "PATH"},
        {"round-trip", 0, 0, G_OPTION_ARG_INT, &round_trip, "Microseconds to add", "N"},
        {},
    };
    tool_parse(argc, argv, options);
    if (!path || !port || round_trip < 0 || round_trip > G_USEC_PER_SEC)
        die("give --port and --socket, and a round trip of at most a second");
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_TIMERSLACK, 1000);
    struct sockaddr_in here = {.sin_family = AF_INET,
                               .sin_port = htons((uint16_t)port),
                               .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_un there = {.sun_family = AF_UNIX};
    g_strlcpy(there.sun_path, path, sizeof there.sun_path);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) ||
        bind(listener, (struct sockaddr *)&here, sizeof here) || listen(listener, SOMAXCONN))
        die("cannot listen on port %d: %s", port, g_strerror(errno));
    for (;;) {
        Direction *requests = g_new(Direction, 1);
        *requests = (Direction){accept(listener, NULL, NULL), socket(AF_UNIX, SOCK_STREAM, 0),
                                round_trip / 2e6};
        if (requests->from < 0 || connect(requests->to, (struct sockaddr *)&there, sizeof there))
            die("cannot pass a connection to %s: %s", path, g_strerror(errno));
        pthread_detach(thread_start(connection_serve, requests));
    }
}
