#include "suggest/network.h"

/* Owners are visited in order, so every new list comes out ascending without a sort. */
static Adjacency lists_reverse(const Adjacency *lists)
{
    User count = lists->end;
    size_t total = lists->offsets[count];
    Adjacency reverse = {0, count, g_new0(uint32_t, count + 2), g_new(User, total + 1)};
    uint32_t *next = reverse.offsets + 1;
    for (size_t i = 0; i < total; i++)
        next[lists->users[i] + 1]++;
    for (User user = 0; user < count; user++)
        next[user + 1] += next[user];
    for (User owner = 0; owner < count; owner++) {
        Neighbours list = adjacency_of(lists, owner);
        for (size_t i = 0; i < list.count; i++)
            reverse.users[next[list.users[i]]++] = owner;
    }
    return reverse;
}

/* Drops repeats and self-follows, and counts what is left. */
static void network_clean(Network *network)
{
    Adjacency *lists = &network->following;
    network->followers = g_new0(uint32_t, lists->end + 1);
    uint32_t kept = 0, at = 0;
    for (User owner = 0; owner < lists->end; owner++) {
        for (User last = NO_USER; at < lists->offsets[owner + 1]; at++) {
            User user = lists->users[at];
            if (user == last || user == owner)
                continue;
            lists->users[kept++] = last = user;
            network->followers[user]++;
        }
        lists->offsets[owner + 1] = kept;
    }
}

static void stamp(User *stamps, Neighbours list, User value)
{
    for (size_t i = 0; i < list.count; i++)
        stamps[list.users[i]] = value;
}

/* Lists those who were dropped from the links of everyone asked about, or of anyone at all. */
static void network_list_left_out(Network *network, const Question *question, const uint32_t *drops)
{
    for (User user = 0; user < network->names.count; user++)
        if (drops[user] >= MAX(question->typed_count, 1))
            g_array_append_val(network->left_out, user);
}

static void network_link(Network *network, const Question *question, const Adjacency *fans)
{
    User count = network->names.count;
    Adjacency *links = &network->links;
    *links = (Adjacency){0, count, g_new0(uint32_t, count + 1),
                         g_new(User, network->following.offsets[count] + 1)};
    User *returns = g_new0(User, count + 1); /* owner + 1 for each friend of the owner */
    uint32_t *drops = g_new0(uint32_t, count + 1);
    uint32_t kept = 0;
    for (User owner = 0; owner < count; owner++) {
        if (question->mutual) {
            stamp(returns, adjacency_of(fans, owner), owner + 1);
            stamp(returns, adjacency_of(&network->excluded, owner), 0);
        }
        unsigned asked = question->typed_count == 0;
        for (unsigned i = 0; i < question->typed_count; i++)
            asked += owner == network->asked[i];
        Neighbours list = adjacency_of(&network->following, owner);
        for (size_t i = 0; i < list.count; i++) {
            User user = list.users[i];
            if (question->mutual && returns[user] != owner + 1)
                continue;
            if (question->max_followers && network->followers[user] > question->max_followers)
                drops[user] += asked;
            else
                links->users[kept++] = user;
        }
        links->offsets[owner + 1] = kept;
    }
    network_list_left_out(network, question, drops);
    g_free(returns);
    g_free(drops);
}

/* Takes all that is needed from `follows`; `fans` gets each user's followers, as they came. */
static bool network_take(Network *network, Follows *given, const Question *question,
                         Adjacency *fans, GError **error)
{
    g_autoptr(Follows) follows = given;
    g_autofree User *places = names_build(&network->names, follows, question->json);
    for (unsigned i = 0; i < question->typed_count; i++) {
        network->asked[i] = places[follows->asked[i]];
        network->asked_names[i] = g_string_new(NULL);
        names_spell(network->asked_names[i], ids_kind(follows->ids),
                    ids_get(follows->ids, follows->asked[i]), question->json);
    }
    User count = network->names.count;
    EdgeView edges = {follows->edges, BY_MEMBER, places, places, NULL, NULL};
    EdgeView excluded = {follows->excluded, BY_EITHER, places, places, NULL, NULL};
    return adjacency_build(fans, &edges, 0, count, error) &&
           adjacency_build(&network->excluded, &excluded, 0, count, error);
}

Network *network_build(Follows *follows, const Question *question, GError **error)
{
    g_autoptr(Network) network = g_new0(Network, 1);
    network->left_out = g_array_new(FALSE, FALSE, sizeof(User));
    network->asked[0] = network->asked[1] = NO_USER;
    g_auto(Adjacency) fans = {};
    if (!network_take(network, follows, question, &fans, error))
        return NULL;
    network->following = lists_reverse(&fans);
    network_clean(network);
    network_link(network, question, &fans);
    adjacency_clear(&fans);
    network->holders = lists_reverse(&network->links);
    return g_steal_pointer(&network);
}

void network_free(Network *network)
{
    names_clear(&network->names);
    adjacency_clear(&network->following);
    adjacency_clear(&network->excluded);
    adjacency_clear(&network->links);
    adjacency_clear(&network->holders);
    g_free(network->followers);
    g_array_unref(network->left_out);
    bytes_free_string(network->asked_names[0]);
    bytes_free_string(network->asked_names[1]);
    g_free(network);
}
