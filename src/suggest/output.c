#include "suggest/output.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/pool.h"
#include "base/thread.h"

/* A step is one way from a user, by one that they can share, to another. */
enum { PART_STEPS = 1 << 16, STEPS_A_SEARCH = 32, SLOTS_A_WORKER = 4 };

typedef struct OutputStream OutputStream;

typedef struct {
    OutputStream *stream;
    OutputPart part;
    GString *text;
    bool ready;
} OutputSlot;

struct OutputStream {
    const Network *network;
    const Question *question;
    const Renderer *renderer;
    void **states; /* for each worker */
    User next, end;
    User low;       /* where the rest of `next` begins if it is being split, else 0 */
    uint64_t share; /* how many links each of its parts spans */
    pthread_mutex_t mutex;
    pthread_cond_t rendered;
};

/* Returns 0, or the reason for failure. */
static int write_all(int file, Bytes text)
{
    while (text.length > 0) {
        ssize_t written = write(file, text.data, text.length);
        if (written < 0)
            return errno;
        text = (Bytes){text.data + written, text.length - (size_t)written};
    }
    return 0;
}

static bool write_check(int cause, GError **error)
{
    return cause == 0 || cause == EPIPE ||
           fail(error, ERROR_FAILED, "cannot write the result: %s", g_strerror(cause));
}

bool output_write(int file, Bytes text, GError **error)
{
    return write_check(write_all(file, text), error);
}

void output_open_json(GString *out, const Network *network)
{
    g_string_append(out, "{\"left_out\": [");
    for (size_t i = 0; i < network->left_out->len; i++) {
        User user = g_array_index(network->left_out, User, i);
        g_string_append(out, i ? ", {\"user\": " : "{\"user\": ");
        bytes_append(out, names_get(&network->names, user));
        g_string_append_printf(out, ", \"followers\": %" PRIu32 "}", network->followers[user]);
    }
    g_string_append(out, "], ");
}

static uint64_t user_steps(const Network *network, User user)
{
    Neighbours links = adjacency_of(&network->links, user);
    uint64_t steps = 1;
    for (size_t i = 0; i < links.count; i++)
        steps += adjacency_of(&network->holders, links.users[i]).count;
    return steps;
}

/* The next part of a user who is too much for one. The others are cut by their links. */
static OutputPart stream_cut_user(OutputStream *stream)
{
    const Adjacency *links = &stream->network->links;
    uint64_t goal = MIN(links->offsets[stream->low] + stream->share, links->offsets[links->end]);
    Neighbours above = {links->offsets + stream->low, links->end - stream->low};
    OutputPart part = {stream->next, stream->next + 1, stream->low,
                       links->end - (User)neighbours_from(above, (uint32_t)goal).count};
    stream->low = part.high;
    if (links->offsets[part.high] == links->offsets[links->end]) {
        stream->low = 0;
        stream->next++;
    }
    return part;
}

static OutputPart stream_cut(OutputStream *stream)
{
    const Network *network = stream->network;
    if (stream->low)
        return stream_cut_user(stream);
    User first = stream->next;
    uint64_t steps = user_steps(network, first);
    /* Each part of a user searches the holders of all their links again. */
    uint64_t parts =
        steps / MAX(PART_STEPS, adjacency_of(&network->links, first).count * STEPS_A_SEARCH);
    if (stream->renderer->splits && parts > 1) {
        stream->low = first + 1;
        stream->share = network->links.offsets[network->names.count] / parts;
        return stream_cut_user(stream);
    }
    for (stream->next++; stream->next < stream->end; stream->next++) {
        steps += user_steps(network, stream->next);
        if (steps > PART_STEPS)
            break;
    }
    return (OutputPart){first, stream->next, 0, network->names.count};
}

static bool slot_render(void *data, unsigned worker, GError **error)
{
    (void)error;
    OutputSlot *slot = data;
    OutputStream *stream = slot->stream;
    void **state = &stream->states[worker];
    if (!*state)
        *state = stream->renderer->open(stream->network, stream->question);
    g_string_truncate(slot->text, 0);
    for (User user = slot->part.first; user < slot->part.end; user++)
        stream->renderer->render(*state, user, &slot->part, slot->text);
    WITH_LOCK(&stream->mutex);
    slot->ready = true;
    pthread_cond_signal(&stream->rendered);
    return true;
}

static Bytes slot_take(OutputSlot *slot)
{
    WITH_LOCK(&slot->stream->mutex);
    while (!slot->ready)
        pthread_cond_wait(&slot->stream->rendered, &slot->stream->mutex);
    slot->ready = false;
    return bytes_in(slot->text);
}

/* The slots are a ring: each is written in its turn, then given the next part. */
static int stream_run(OutputStream *stream, int file, OutputSlot *slots, size_t count)
{
    g_autoptr(Pool) pool = pool_new(stream->question->workers);
    bool drop_comma = stream->question->json;
    int cause = 0;
    for (size_t begun = 0, written = 0; !cause; written++) {
        for (; begun < written + count && stream->next < stream->end; begun++) {
            slots[begun % count].part = stream_cut(stream);
            pool_submit(pool, slot_render, &slots[begun % count], NULL);
        }
        if (written == begun)
            break;
        Bytes text = slot_take(&slots[written % count]);
        if (drop_comma && text.length > 0) {
            text = (Bytes){text.data + 1, text.length - 1};
            drop_comma = false;
        }
        cause = write_all(file, text);
    }
    return cause;
}

static int stream_write_records(OutputStream *stream, int file)
{
    size_t workers = stream->question->workers, count = workers * SLOTS_A_WORKER;
    stream->states = g_new0(void *, workers);
    OutputSlot *slots = g_new(OutputSlot, count);
    for (size_t i = 0; i < count; i++)
        slots[i] = (OutputSlot){.stream = stream, .text = g_string_new(NULL)};
    int cause = stream_run(stream, file, slots, count);
    for (size_t i = 0; i < count; i++)
        bytes_free_string(slots[i].text);
    for (size_t i = 0; i < workers; i++)
        g_clear_pointer(&stream->states[i], stream->renderer->close);
    g_free(slots);
    g_free(stream->states);
    return cause;
}

bool output_stream(int file, const Network *network, const Question *question,
                   const Renderer *renderer, GError **error)
{
    OutputStream stream = {network,
                           question,
                           renderer,
                           .end = network->names.count,
                           .mutex = PTHREAD_MUTEX_INITIALIZER,
                           .rendered = PTHREAD_COND_INITIALIZER};
    if (question->typed_count > 0) {
        stream.next = network->asked[0];
        stream.end = MIN(stream.end, stream.next + 1);
    }
    g_autoptr(GString) head = g_string_new(NULL);
    if (question->json) {
        output_open_json(head, network);
        g_string_append_printf(head, "\"%s\": [", renderer->list_name);
    }
    int cause = write_all(file, bytes_in(head));
    if (!cause)
        cause = stream_write_records(&stream, file);
    if (!cause && question->json)
        cause = write_all(file, bytes_of("]}\n"));
    return write_check(cause, error);
}
