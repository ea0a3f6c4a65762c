#include "suggest/candidates.h"

#include "suggest/output.h"

/* A count above the complement of a user: the better candidate has the greater score. */
typedef uint64_t Score;

typedef struct {
    const Network *network;
    const Question *question;
    uint32_t *counts; /* for each user, and all 0 between calls */
    User *met;
    Score *best; /* a heap with the worst on top */
} CandidateCounts;

static void *tally_open(const Network *network, const Question *question)
{
    size_t users = network->names.count;
    CandidateCounts *tally = g_new(CandidateCounts, 1);
    *tally = (CandidateCounts){network, question, g_new0(uint32_t, users), g_new(User, users + 1),
                               g_new(Score, MIN(question->top, users))};
    return tally;
}

static void tally_close(void *state)
{
    CandidateCounts *tally = state;
    g_free(tally->counts);
    g_free(tally->met);
    g_free(tally->best);
    g_free(tally);
}

/* Returns how many users it met. Without a branch, which could not be predicted. */
static size_t tally_count(const CandidateCounts *tally, User user)
{
    Neighbours friends = adjacency_of(&tally->network->links, user);
    uint32_t *counts = tally->counts;
    User *met = tally->met;
    size_t found = 0;
    for (size_t i = 0; i < friends.count; i++) {
        Neighbours others = adjacency_of(&tally->network->holders, friends.users[i]);
        for (size_t j = 0; j < others.count; j++) {
            User other = others.users[j];
            uint32_t count = counts[other];
            counts[other] = count + 1;
            met[found] = other;
            found += count == 0;
        }
    }
    return found;
}

static void tally_strike(const CandidateCounts *tally, Neighbours list)
{
    for (size_t i = 0; i < list.count; i++)
        tally->counts[list.users[i]] = 0;
}

/* Puts `score` in place of the top. */
static void heap_replace(Score *heap, size_t size, Score score)
{
    size_t at = 0;
    for (size_t child = 1; child < size; child = 2 * at + 1) {
        child += child + 1 < size && heap[child + 1] < heap[child];
        if (heap[child] >= score)
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = score;
}

/* Clears the counts, and leaves the best in order. Returns how many there are. */
static size_t tally_choose(const CandidateCounts *tally, size_t met)
{
    size_t size = MIN(tally->question->top, met);
    Score *best = tally->best, too_low = (tally->question->least << 32) - 1;
    for (size_t i = 0; i < size; i++)
        best[i] = too_low;
    Score worst = too_low;
    for (size_t i = 0; i < met; i++) {
        User other = tally->met[i];
        Score score = (Score)tally->counts[other] << 32 | ~other;
        tally->counts[other] = 0;
        if (score > worst) {
            heap_replace(best, size, score);
            worst = best[0];
        }
    }
    for (size_t left = size; left > 1; left--) {
        worst = best[0];
        heap_replace(best, left - 1, best[left - 1]);
        best[left - 1] = worst;
    }
    while (size > 0 && best[size - 1] == too_low)
        size--;
    return size;
}

static void append_record(GString *out, Bytes user, Bytes candidate, uint64_t count, bool json)
{
    enum { PUNCTUATION = 48 };
    char *at = output_reserve(out, user.length + candidate.length + PUNCTUATION);
    at = names_put(json ? output_put(at, ",\n{\"user\": ") : at, user);
    at = names_put(json ? output_put(at, ", \"candidate\": ") : output_put(at, "\t"), candidate);
    output_commit(out, json ? output_put(at, ", \"count\": ") : output_put(at, "\t"));
    id_append(out, (Id){.value = count});
    g_string_append_c(out, json ? '}' : '\n');
}

static void tally_render(void *state, User user, const OutputPart *part, GString *out)
{
    (void)part;
    const CandidateCounts *tally = state;
    const Network *network = tally->network;
    size_t met = tally_count(tally, user);
    tally->counts[user] = 0;
    tally_strike(tally, adjacency_of(&network->following, user));
    tally_strike(tally, adjacency_of(&network->excluded, user));
    size_t chosen = tally_choose(tally, met);
    for (size_t i = 0; i < chosen; i++)
        append_record(out, names_get(&network->names, user),
                      names_get(&network->names, ~(User)tally->best[i]), tally->best[i] >> 32,
                      tally->question->json);
}

bool candidates_write(int file, const Network *network, const Question *question, GError **error)
{
    static const Renderer best = {"suggestions", false, tally_open, tally_render, tally_close};
    return output_stream(file, network, question, &best, error);
}
