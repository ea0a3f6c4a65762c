#include "suggest/skew.h"

#include <inttypes.h>

#include "base/text.h"

enum { USERS_NAMED = 5 };

typedef struct {
    User user;
    uint32_t followers;
    uint64_t pairs;
} UserCost;

static UserCost load_of(const Network *network, User user)
{
    uint64_t holders = adjacency_of(&network->holders, user).count;
    return (UserCost){user, network->followers[user], holders * (holders - 1) / 2};
}

static int load_compare_followers(const void *a, const void *b)
{
    const UserCost *first = a, *second = b;
    return (first->followers < second->followers) - (first->followers > second->followers);
}

static int load_compare_pairs(const void *a, const void *b)
{
    const UserCost *first = a, *second = b;
    return (first->pairs < second->pairs) - (first->pairs > second->pairs);
}

static char *loads_describe(const Network *network, const GArray *loads)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < MIN(loads->len, USERS_NAMED); i++) {
        const UserCost *load = &g_array_index(loads, UserCost, i);
        g_string_append(text, i ? ", " : "");
        bytes_append(text, names_get(&network->names, load->user));
        g_string_append_printf(text, " (%s followers)", text_count(load->followers).text);
    }
    if (loads->len > USERS_NAMED)
        g_string_append_printf(text, " and %s more", text_count(loads->len - USERS_NAMED).text);
    return g_string_free(text, FALSE);
}

static bool skew_refuse(const Network *network, const Question *question, uint64_t pairs,
                        GError **error)
{
    g_autoptr(GArray) loads = g_array_new(FALSE, FALSE, sizeof(UserCost));
    for (User user = 0; user < network->names.count; user++) {
        UserCost load = load_of(network, user);
        if (load.pairs > 0)
            g_array_append_val(loads, load);
    }
    /* The highest --max-followers that would do, and those whom it leaves out. */
    g_array_sort(loads, load_compare_followers);
    guint dropped = 0;
    uint32_t most = UINT32_MAX;
    for (uint64_t left = pairs; dropped < loads->len; dropped++) {
        const UserCost *load = &g_array_index(loads, UserCost, dropped);
        if (left <= question->limit && load->followers <= most)
            break;
        left -= load->pairs;
        most = load->followers - 1;
    }
    g_array_sort(g_array_set_size(loads, dropped), load_compare_pairs);
    g_autofree char *users = loads_describe(network, loads);
    return fail(error, ERROR_REFUSED,
                "there are %s pairs to go through, over the limit of %s, because of %s. Leave "
                "such users out with --max-followers %" PRIu32 ", or raise --limit",
                text_count(pairs).text, text_count(question->limit).text, users, most);
}

bool skew_check(const Network *network, const Question *question, GError **error)
{
    uint64_t pairs = 0;
    for (User user = 0; question->typed_count == 0 && user < network->names.count; user++)
        pairs += load_of(network, user).pairs;
    return pairs <= question->limit || skew_refuse(network, question, pairs, error);
}

char *skew_describe_left_out(const Network *network, const Question *question)
{
    if (network->left_out->len == 0)
        return NULL;
    g_autoptr(GArray) loads = g_array_new(FALSE, FALSE, sizeof(UserCost));
    for (size_t i = 0; i < network->left_out->len; i++) {
        UserCost load = load_of(network, g_array_index(network->left_out, User, i));
        g_array_append_val(loads, load);
    }
    g_array_sort(loads, load_compare_followers);
    g_autofree char *users = loads_describe(network, loads);
    return g_strdup_printf("--max-followers %" PRIu64 " left out %s user%s: %s",
                           question->max_followers, text_count(loads->len).text,
                           loads->len == 1 ? "" : "s", users);
}
