/* Writes a seeded follow graph, and what derives from it, to the current folder:
 *
 *   follow.tsv   follower, followed, 1 if returned; in random order, as an application adds them
 *   friend.tsv   owner, member; likewise
 *   user.tsv     id, following, followers, friends
 *   sets.redis   the commands that fill friend:{id}
 *   missing.tsv  friend rows to take away: half a percent of them
 *   extra.tsv    as many follows that are not returned, to add as friend rows
 *
 * It shares no graph code with mutuald, whose results are checked against these files. */
#include <inttypes.h>
#include <stdio.h>

#include "tool.h"

constexpr int FOLLOWS_A_USER = 40;
enum { MEMBERS_A_COMMAND = 1000, ROWS_A_FAULT = 200, ID_SIZE = 20 };
enum { UPWARD = 1, DOWNWARD = 2, MUTUAL = UPWARD | DOWNWARD };
static const double RETURNED = 0.45;

typedef struct {
    char id[ID_SIZE];
    uint32_t following, followers, friends;
} User;

typedef struct {
    uint64_t random;
    User *users;
    uint32_t user_count;
    GArray *links;
} Graph;

/* A link is two users and the directions between them, in a number that sorts by the first. */
static uint64_t link_of(uint32_t first, uint32_t second, unsigned directions)
{
    return (uint64_t)first << 33 | (uint64_t)second << 2 | directions;
}

static uint32_t link_first(uint64_t link)
{
    return (uint32_t)(link >> 33);
}

static uint32_t link_second(uint64_t link)
{
    return (uint32_t)(link >> 2) & INT32_MAX;
}

static bool link_is_mutual(uint64_t link)
{
    return (link & MUTUAL) == MUTUAL;
}

static int link_compare(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

#define AT(links, i) g_array_index(links, uint64_t, i)

static GArray *links_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(uint64_t));
}

static void links_add(GArray *links, uint64_t link)
{
    g_array_append_val(links, link);
}

static uint64_t graph_random(Graph *graph)
{
    return tool_mix(graph->random += UINT64_C(0x9e3779b97f4a7c15));
}

static double graph_uniform(Graph *graph)
{
    return (double)(graph_random(graph) >> 11) * 0x1p-53;
}

static void graph_shuffle(Graph *graph, GArray *links)
{
    for (size_t i = links->len; i > 1; i--) {
        size_t other = graph_random(graph) % i;
        uint64_t link = AT(links, other);
        AT(links, other) = AT(links, i - 1);
        AT(links, i - 1) = link;
    }
}

static void graph_follow(Graph *graph, uint32_t from, uint32_t to, bool returned)
{
    unsigned directions = from <= to ? UPWARD : DOWNWARD;
    links_add(graph->links, link_of(MIN(from, to), MAX(from, to), returned ? MUTUAL : directions));
    graph->user_count = MAX(graph->user_count, MAX(from, to) + 1);
}

/* Squaring gives degrees a power-law tail, with exponent 3. */
static uint32_t graph_pick(Graph *graph, uint32_t users)
{
    double x = graph_uniform(graph);
    return (uint32_t)(x * x * users);
}

static void graph_grow(Graph *graph, uint32_t users)
{
    double mutual = RETURNED / (2 - RETURNED);
    for (size_t left = (size_t)((double)users * FOLLOWS_A_USER / (1 + mutual)); left; left--) {
        uint32_t from = graph_pick(graph, users), to = graph_pick(graph, users);
        if (from != to)
            graph_follow(graph, from, to, graph_uniform(graph) < mutual);
    }
}

static void graph_read(Graph *graph, FILE *in)
{
    char line[256];
    while (fgets(line, sizeof line, in)) {
        char *middle, *end;
        unsigned long from = strtoul(line, &middle, 10), to = strtoul(middle, &end, 10);
        if (line[0] == '#')
            continue;
        if (end == middle || MAX(from, to) >= INT32_MAX)
            die("not two small numbers: %s", line);
        graph_follow(graph, (uint32_t)from, (uint32_t)to, false);
    }
}

static void graph_merge_repeats(Graph *graph)
{
    GArray *links = graph->links;
    g_array_sort(links, link_compare);
    unsigned kept = 0;
    for (size_t i = 0; i < links->len; i++) {
        if (kept && AT(links, kept - 1) >> 2 == AT(links, i) >> 2)
            AT(links, kept - 1) |= AT(links, i);
        else
            AT(links, kept++) = AT(links, i);
    }
    g_array_set_size(links, kept);
}

static void graph_name_users(Graph *graph, bool numbered, bool text)
{
    graph->users = g_new0(User, graph->user_count);
    for (uint32_t i = 0; i < graph->user_count; i++) {
        uint64_t id = UINT64_C(1200000000000000000) + graph_random(graph) % (UINT64_C(1) << 59);
        if (text)
            snprintf(graph->users[i].id, ID_SIZE, "u%018" PRIx64, id);
        else
            snprintf(graph->users[i].id, ID_SIZE, "%" PRIu64, numbered ? i : id);
    }
}

/* One link a follow, from its first user to its second. */
static GArray *graph_follows(const Graph *graph)
{
    GArray *follows = links_new();
    for (size_t i = 0; i < graph->links->len; i++) {
        uint64_t link = AT(graph->links, i);
        unsigned kind = link_is_mutual(link) ? MUTUAL : UPWARD;
        if (link & UPWARD)
            links_add(follows, link_of(link_first(link), link_second(link), kind));
        if (link & DOWNWARD)
            links_add(follows, link_of(link_second(link), link_first(link), kind));
    }
    return follows;
}

static FILE *file_create(const char *name)
{
    FILE *file = fopen(name, "w");
    if (!file)
        die("cannot create %s: %s", name, g_strerror(errno));
    return file;
}

static void file_finish(FILE *file)
{
    if (ferror(file) || fclose(file) != 0)
        die("cannot write the graph: %s", g_strerror(errno));
}

static void write_pairs(const Graph *graph, const char *name, const GArray *links, size_t count,
                        bool flagged)
{
    FILE *file = file_create(name);
    for (size_t i = 0; i < MIN(count, links->len); i++) {
        uint64_t link = AT(links, i);
        fputs_unlocked(graph->users[link_first(link)].id, file);
        putc_unlocked('\t', file);
        fputs_unlocked(graph->users[link_second(link)].id, file);
        fputs_unlocked(!flagged ? "\n" : link_is_mutual(link) ? "\t1\n" : "\t0\n", file);
    }
    file_finish(file);
}

static void write_sets(const Graph *graph, GArray *friends)
{
    FILE *file = file_create("sets.redis");
    g_array_sort(friends, link_compare);
    for (size_t i = 0; i < friends->len;) {
        uint32_t owner = link_first(AT(friends, i));
        fprintf(file, "SADD friend:%s", graph->users[owner].id);
        size_t end = MIN(i + MEMBERS_A_COMMAND, friends->len);
        for (; i < end && link_first(AT(friends, i)) == owner; i++)
            fprintf(file, " %s", graph->users[link_second(AT(friends, i))].id);
        fputs("\r\n", file);
    }
    file_finish(file);
}

static void write_users(const Graph *graph)
{
    FILE *file = file_create("user.tsv");
    for (const User *user = graph->users; user < graph->users + graph->user_count; user++)
        fprintf(file, "%s\t%u\t%u\t%u\n", user->id, user->following, user->followers,
                user->friends);
    file_finish(file);
}

static void graph_write(Graph *graph)
{
    g_autoptr(GArray) follows = graph_follows(graph);
    g_autoptr(GArray) friends = links_new();
    g_autoptr(GArray) unreturned = links_new();
    graph_shuffle(graph, follows);
    for (size_t i = 0; i < follows->len; i++) {
        uint64_t link = AT(follows, i);
        User *from = &graph->users[link_first(link)], *to = &graph->users[link_second(link)];
        from->following++;
        to->followers++;
        from->friends += link_is_mutual(link);
        if (from != to)
            links_add(link_is_mutual(link) ? friends : unreturned, link);
    }
    write_pairs(graph, "follow.tsv", follows, follows->len, true);
    write_pairs(graph, "friend.tsv", friends, friends->len, false);
    size_t faults = MIN(friends->len / ROWS_A_FAULT, unreturned->len);
    graph_shuffle(graph, friends);
    write_pairs(graph, "missing.tsv", friends, faults, false);
    write_pairs(graph, "extra.tsv", unreturned, faults, false);
    write_sets(graph, friends);
    write_users(graph);
    printf("{\"follows\": %u, \"friends\": %u, \"faults\": %zu}\n", follows->len, friends->len,
           faults);
}

int main(int argc, char **argv)
{
    int users = 0, seed = 1, followers = 0, friends = 0;
    gboolean text = FALSE, given = FALSE;
    const GOptionEntry options[] = {
        {"users", 0, 0, G_OPTION_ARG_INT, &users, "Make up a graph of N users", "N"},
        {"read", 0, 0, G_OPTION_ARG_NONE, &given, "Read follows from standard input", NULL},
        {"seed", 0, 0, G_OPTION_ARG_INT, &seed, "Seed of the random numbers", "N"},
        {"text", 0, 0, G_OPTION_ARG_NONE, &text, "Make the ids text", NULL},
        {"followers", 0, 0, G_OPTION_ARG_INT, &followers, "Give one user N followers", "N"},
        {"friends", 0, 0, G_OPTION_ARG_INT, &friends, "Give one user N friends", "N"},
        {},
    };
    tool_parse(argc, argv, options);
    if (!given && users < 2)
        die("give --read, or --users with 2 or more");
    Graph graph = {.random = (uint64_t)seed, .links = links_new()};
    if (given)
        graph_read(&graph, stdin);
    else
        graph_grow(&graph, (uint32_t)users);
    for (int other = 1; other <= MAX(followers, friends); other++)
        graph_follow(&graph, (uint32_t)other, 0, other <= friends);
    graph_merge_repeats(&graph);
    if (!graph.user_count)
        die("the graph is empty");
    graph_name_users(&graph, given, text);
    graph_write(&graph);
    g_array_unref(graph.links);
    g_free(graph.users);
    return EXIT_SUCCESS;
}
