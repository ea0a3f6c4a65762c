#include "store/redis/cluster.h"

unsigned cluster_slot_of(Bytes key)
{
    const char *open = memchr(key.data, '{', key.length);
    const char *close = open ? memchr(open, '}', key.length - (size_t)(open - key.data)) : NULL;
    if (close && close > open + 1)
        key = (Bytes){open + 1, (size_t)(close - open - 1)};

    unsigned crc = 0; /* CRC-16/XMODEM */
    for (size_t i = 0; i < key.length; i++) {
        unsigned top = (crc >> 8) ^ (unsigned char)key.data[i];
        top ^= top >> 4;
        crc = ((crc << 8) ^ (top << 12) ^ (top << 5) ^ top) & 0xffff;
    }
    return crc % CLUSTER_SLOTS;
}

static bool number_parse(const char *text, unsigned most, unsigned *number)
{
    guint64 value = 0;
    bool valid = g_ascii_string_to_unsigned(text, 10, 0, most, &value, NULL);
    *number = (unsigned)value;
    return valid;
}

/* Ends `text` at its first `mark`, and returns what followed, or NULL if there is none. */
static char *cut_at(char *text, char mark)
{
    char *found = strchr(text, mark);
    if (!found)
        return NULL;
    *found = '\0';
    return found + 1;
}

/* Cuts the port off "host:port". Redis puts no brackets around an IPv6 address. */
static bool cut_port(char *address, unsigned *port)
{
    char *colon = strrchr(address, ':');
    return colon && number_parse(cut_at(colon, ':'), UINT16_MAX, port);
}

/* "7", "7-99", "[7-<-source]" or "[7->-destination]" */
static bool member_add_slots(ClusterMember *member, char *word)
{
    bool moving = word[0] == '[';
    const char *rest = cut_at(word, '-');
    SlotRange range;
    if (!number_parse(word + moving, CLUSTER_SLOTS - 1, &range.first))
        return false;
    range.last = range.first;
    if (moving) {
        bool importing = rest && g_str_has_prefix(rest, "<-");
        if (importing)
            g_array_append_val(member->importing, range);
        return importing || (rest && g_str_has_prefix(rest, ">-"));
    }
    if (rest && (!number_parse(rest, CLUSTER_SLOTS - 1, &range.last) || range.last < range.first))
        return false;
    g_array_append_val(member->owned, range);
    return true;
}

static void member_free(void *data)
{
    ClusterMember *member = data;
    g_free(member->id);
    g_free(member->master_id);
    g_free(member->ip);
    g_free(member->hostname);
    g_array_unref(member->owned);
    g_array_unref(member->importing);
    g_free(member);
}

static bool members_add_line(GPtrArray *members, const char *line)
{
    enum { ID, ADDRESS, FLAGS, MASTER_ID, FIRST_SLOT = 8 };
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    if (g_strv_length(words) < FIRST_SLOT)
        return false;

    /* ip:port@bus[,hostname[,more]] */
    char *address = words[ADDRESS], *hostname = cut_at(address, ',');
    if (hostname)
        cut_at(hostname, ',');
    cut_at(address, '@');
    unsigned port;
    if (!cut_port(address, &port))
        return false;
    g_auto(GStrv) split = g_strsplit(words[FLAGS], ",", -1);
    const char *const *flags = (const char *const *)split;
    /* The keys of a node without an address cannot be walked, which must not pass for no keys. */
    if (port == 0 || g_strv_contains(flags, "handshake"))
        return !words[FIRST_SLOT];

    ClusterMember *member = g_new(ClusterMember, 1);
    *member = (ClusterMember){
        .id = g_strdup(words[ID]),
        .master_id = g_strdup(words[MASTER_ID]),
        .ip = g_strdup(address),
        .hostname = hostname && *hostname ? g_strdup(hostname) : NULL,
        .port = port,
        .myself = g_strv_contains(flags, "myself"),
        .master = g_strv_contains(flags, "master"),
        .failing = g_strv_contains(flags, "fail") || g_strv_contains(flags, "fail?"),
        .owned = g_array_new(FALSE, FALSE, sizeof(SlotRange)),
        .importing = g_array_new(FALSE, FALSE, sizeof(SlotRange)),
    };
    g_ptr_array_add(members, member);
    for (char **word = words + FIRST_SLOT; *word; word++)
        if (!member_add_slots(member, *word))
            return false;
    return member->master || member->owned->len == 0;
}

GPtrArray *cluster_members_parse(const char *text)
{
    g_autoptr(GPtrArray) members = g_ptr_array_new_with_free_func(member_free);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        if (*g_strchomp(*line) && !members_add_line(members, *line))
            return NULL;
    return members->len > 0 ? g_steal_pointer(&members) : NULL;
}

bool cluster_redirection_parse(Bytes reply, Redirection *redirection)
{
    g_autofree char *code = g_strndup(reply.data, reply.length);
    char *slot = cut_at(code, ' '), *address = slot ? cut_at(slot, ' ') : NULL;
    redirection->once = g_str_equal(code, "ASK");
    if (!address || !(redirection->once || g_str_equal(code, "MOVED")) ||
        !number_parse(slot, CLUSTER_SLOTS - 1, &redirection->slot) ||
        !cut_port(address, &redirection->port) || redirection->port == 0)
        return false;
    redirection->host = g_strdup(address);
    return true;
}
