/* A user's pairs come from a counting sort: one pass over the holders of their links counts what
 * each other user shares, and a second puts the shared users in place, already ascending. */
#include "suggest/common.h"

#include "suggest/output.h"

/* RECORD_SIZE covers a record's punctuation. */
enum { RECORD_SIZE = 40, WORDS_A_COMPARISON = 64 };

typedef struct {
    const Network *network;
    const Question *question;
    uint32_t *counts; /* for each user, and all 0 between calls, like `bits` */
    uint64_t *bits;
    User *others;
    size_t other_count;
    GArray *spans;  /* of Neighbours: for each link, its holders within the part */
    GArray *shared; /* of User */
} Sorter;

static void *sorter_open(const Network *network, const Question *question)
{
    size_t users = network->names.count;
    Sorter *sorter = g_new(Sorter, 1);
    *sorter = (Sorter){.network = network,
                       .question = question,
                       .counts = g_new0(uint32_t, users),
                       .bits = g_new0(uint64_t, users / 64 + 1),
                       .others = g_new(User, users + 1),
                       .spans = g_array_new(FALSE, FALSE, sizeof(Neighbours)),
                       .shared = g_array_new(FALSE, FALSE, sizeof(User))};
    return sorter;
}

static void sorter_close(void *state)
{
    Sorter *sorter = state;
    g_free(sorter->counts);
    g_free(sorter->bits);
    g_free(sorter->others);
    g_array_unref(sorter->spans);
    g_array_unref(sorter->shared);
    g_free(sorter);
}

/* Returns the bytes that the lists of shared users will take at most. */
static size_t sorter_count(Sorter *sorter, Neighbours links, User low, User high)
{
    const Network *network = sorter->network;
    g_array_set_size(sorter->spans, (guint)links.count);
    uint32_t *counts = sorter->counts;
    size_t others = 0, size = 0;
    for (size_t i = 0; i < links.count; i++) {
        Neighbours span = neighbours_from(adjacency_of(&network->holders, links.users[i]), low);
        if (high < network->names.count)
            span.count -= neighbours_from(span, high).count;
        g_array_index(sorter->spans, Neighbours, i) = span;
        size += span.count * (names_get(&network->names, links.users[i]).length + 1);
        for (size_t j = 0; j < span.count; j++) {
            User other = span.users[j];
            sorter->others[others] = other;
            others += counts[other]++ == 0;
        }
    }
    sorter->other_count = others;
    return size;
}

static int user_compare(const void *a, const void *b)
{
    return (*(const User *)a > *(const User *)b) - (*(const User *)a < *(const User *)b);
}

/* Through a bitmap, unless they are too few to pay for reading it. */
static void sorter_order(Sorter *sorter, User low, User high)
{
    User *others = sorter->others;
    size_t count = sorter->other_count;
    if (count * WORDS_A_COMPARISON < (high - low) / 64) {
        qsort(others, count, sizeof *others, user_compare);
        return;
    }
    for (size_t i = 0; i < count; i++)
        sorter->bits[others[i] / 64] |= UINT64_C(1) << others[i] % 64;
    for (size_t word = low / 64, found = 0; found < count; word++) {
        for (uint64_t bits = sorter->bits[word]; bits; bits &= bits - 1)
            others[found++] = (User)(word * 64) + (User)__builtin_ctzll(bits);
        sorter->bits[word] = 0;
    }
}

/* Turns each count into the end of that user's stretch of `shared`. */
static void sorter_place(Sorter *sorter, Neighbours links)
{
    uint32_t *next = sorter->counts, total = 0;
    for (size_t i = 0; i < sorter->other_count; i++) {
        uint32_t count = next[sorter->others[i]];
        next[sorter->others[i]] = total;
        total += count;
    }
    User *shared = (User *)(void *)g_array_set_size(sorter->shared, total)->data;
    for (size_t i = 0; i < links.count; i++) {
        Neighbours span = g_array_index(sorter->spans, Neighbours, i);
        User link = links.users[i];
        for (size_t j = 0; j < span.count; j++)
            shared[next[span.users[j]]++] = link;
    }
}

static char *put_record(char *at, const Names *names, User user, User other, Neighbours shared,
                        bool json)
{
    if (json)
        at = output_put(at, ",\n{\"users\": [");
    at = names_put(at, names_get(names, user));
    *at++ = json ? ',' : ':';
    at = names_put(at, names_get(names, other));
    at = json ? output_put(at, "], \"common\": [") : output_put(at, "\t");
    for (size_t i = 0; i < shared.count; i++) {
        at = names_put(at, names_get(names, shared.users[i]));
        *at++ = ',';
    }
    return json ? output_put(at - 1, "]}") : output_put(at - 1, "\n");
}

static void sorter_render(void *state, User user, const OutputPart *part, GString *out)
{
    Sorter *sorter = state;
    const Names *names = &sorter->network->names;
    Neighbours links = adjacency_of(&sorter->network->links, user);
    User low = MAX(part->low, user + 1);
    size_t size = sorter_count(sorter, links, low, part->high);
    if (sorter->other_count == 0)
        return;
    sorter_order(sorter, low, part->high);
    sorter_place(sorter, links);

    size += sorter->other_count * (names_get(names, user).length + RECORD_SIZE);
    for (size_t i = 0; i < sorter->other_count; i++)
        size += names_get(names, sorter->others[i]).length;
    char *at = output_reserve(out, size);
    for (size_t i = 0, start = 0; i < sorter->other_count; i++) {
        User other = sorter->others[i];
        Neighbours shared = {&g_array_index(sorter->shared, User, start),
                             sorter->counts[other] - start};
        start += shared.count;
        sorter->counts[other] = 0;
        if (shared.count >= sorter->question->least)
            at = put_record(at, names, user, other, shared, sorter->question->json);
    }
    output_commit(out, at);
}

static GArray *pair_shared(const Network *network)
{
    GArray *shared = g_array_new(FALSE, FALSE, sizeof(User));
    if (network->asked[0] == NO_USER || network->asked[1] == NO_USER)
        return shared;
    Neighbours links = adjacency_of(&network->links, network->asked[0]);
    for (size_t i = 0; i < links.count; i++)
        if (neighbours_hold(adjacency_of(&network->links, network->asked[1]), links.users[i]))
            g_array_append_vals(shared, &links.users[i], 1);
    return shared;
}

static bool pair_write(int file, const Network *network, const Question *question, GError **error)
{
    g_autoptr(GArray) shared = pair_shared(network);
    g_autoptr(GString) out = g_string_new(NULL);
    if (question->json) {
        output_open_json(out, network);
        g_string_append_printf(out, "\"users\": [%s,%s], \"common\": [",
                               network->asked_names[0]->str, network->asked_names[1]->str);
    }
    for (size_t i = 0; shared->len >= question->least && i < shared->len; i++) {
        g_string_append(out, question->json && i > 0 ? "," : "");
        bytes_append(out, names_get(&network->names, g_array_index(shared, User, i)));
        g_string_append(out, question->json ? "" : "\n");
    }
    g_string_append(out, question->json ? "]}\n" : "");
    return output_write(file, bytes_in(out), error);
}

bool common_write(int file, const Network *network, const Question *question, GError **error)
{
    static const Renderer pairs = {"pairs", true, sorter_open, sorter_render, sorter_close};
    return question->typed_count > 0 ? pair_write(file, network, question, error)
                                     : output_stream(file, network, question, &pairs, error);
}
