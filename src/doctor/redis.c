/* The least rights in Redis. Reading commands are tried; writing ones are only asked about. */
#include "store/redis/redis.h"
#include "doctor/parts.h"
#include "store/redis/nodes.h"
#include "target/redis/format.h"

/* What a family of keys holds, as bits. */
enum { SETS = 1, ZSETS = 2, PAIRS = 4, COUNTS = 8, FIELDS = 16, STALE = 32, ALL = STALE - 1 };

/* FIELDS, on a server where each may have a lifetime. */
enum { EXPIRING = 64 };

typedef struct {
    unsigned families;
    const char *command;
    unsigned arguments; /* after the key */
    RedisShape shape;   /* REPLY_ANY if it writes, and is only asked about */
} Use;

static const Use USES[] = {
    {ALL, "pttl", 0, REPLY_LIFETIME},
    {SETS, "smismember", 1, REPLY_FLAGS},
    {ZSETS, "zmscore", 1, REPLY_SCORES},
    {SETS, "srandmember", 1, REPLY_MEMBERS},
    {ZSETS, "zrange", 2, REPLY_MEMBERS},
    {SETS, "sscan", 1, REPLY_PAGE},
    {ZSETS, "zscan", 1, REPLY_SCORED_PAGE},
    {SETS, "scard", 0, REPLY_SIZE},
    {ZSETS, "zcard", 0, REPLY_SIZE},
    {PAIRS | COUNTS, "get", 0, REPLY_VALUE},
    {FIELDS, "hget", 1, REPLY_VALUE},
    {ALL, "exists", 0, REPLY_ANY},
    {SETS, "sadd", 1, REPLY_ANY},
    {ZSETS, "zadd", 2, REPLY_ANY},
    {SETS, "srem", 1, REPLY_ANY},
    {ZSETS, "zrem", 1, REPLY_ANY},
    {PAIRS | COUNTS, "set", 1, REPLY_ANY},
    {PAIRS | COUNTS, "del", 0, REPLY_ANY},
    {COUNTS, "incrby", 1, REPLY_ANY},
    {FIELDS, "hset", 2, REPLY_ANY},
    {FIELDS, "hdel", 1, REPLY_ANY},
    {FIELDS, "hincrby", 2, REPLY_ANY},
    {ALL, "pexpire", 1, REPLY_ANY},
    {STALE, "unlink", 0, REPLY_ANY},
    {EXPIRING, "hpexpiretime", 3, REPLY_ANY},
    {EXPIRING, "hpexpireat", 4, REPLY_ANY},
};

/* The keys of a target, or one pattern of its `invalidate`. */
typedef struct {
    const Section *section;
    char *pattern;
    unsigned holds;
} Family;

static void family_clear(void *data)
{
    g_free(((Family *)data)->pattern);
}

static unsigned holds_of(const Section *section)
{
    if (section->kind == SECTION_COUNTER)
        return section->field ? FIELDS : COUNTS;
    switch (section->type) {
    case CACHE_SET:
        return SETS;
    case CACHE_ZSET:
        return ZSETS;
    case CACHE_KEY:
        return PAIRS;
    }
    g_assert_not_reached();
}

static GArray *families_of(const Config *config)
{
    GArray *families = g_array_new(FALSE, FALSE, sizeof(Family));
    g_array_set_clear_func(families, family_clear);
    for (size_t i = 0; i < config->targets->len; i++) {
        const Section *section = config->targets->pdata[i];
        if (section->key)
            g_array_append_vals(families,
                                &(Family){section, g_strdup(section->key), holds_of(section)}, 1);
        g_auto(GStrv) patterns = section_invalidates(section);
        for (char **pattern = patterns; *pattern; pattern++)
            g_array_append_vals(families, &(Family){section, g_strdup(*pattern), STALE}, 1);
    }
    return families;
}

static bool family_needs(const Family *family, const Use *use, const RedisNodes *nodes)
{
    return use->families & family->holds ||
           (use->families == EXPIRING && family->holds == FIELDS && nodes->fields_expire);
}

static KeyFormat family_format(const Family *family)
{
    return (KeyFormat){family->pattern, family->section->key_format, ID_INTEGER,
                       family->holds & (PAIRS | STALE), ID_INTEGER};
}

/* Before Redis 7, a script cannot ask. */
static const char ASK[] = "if not redis.acl_check_cmd then return 1 end\n"
                          "return redis.acl_check_cmd(ARGV[1], KEYS[1], unpack(ARGV, 2)) and 1 or "
                          "redis.error_reply('NOPERM')";

typedef struct {
    Redis *redis;
    GString *denied;
    bool connected;
    GError *error; /* the first failure that is not about rights */
} Probe;

static void add_word(GString *words, const char *prefix, const char *word)
{
    g_autofree char *spaced = g_strconcat(" ", prefix, word, " ", NULL);
    g_autofree char *present = g_strconcat(words->str, " ", NULL);
    if (!strstr(present, spaced))
        g_string_append_len(words, spaced, (gssize)strlen(spaced) - 1);
}

/* An ACL's pattern can hold no space or NUL, and this one must survive being pasted. */
static char *acl_pattern(const Family *family)
{
    g_autoptr(GString) glob = g_string_new(NULL);
    KeyFormat format = family_format(family);
    key_glob(&format, glob);
    GString *pattern = g_string_new(NULL);
    for (size_t i = 0; i < glob->len; i++) {
        bool escaped = glob->str[i] == '\\';
        char byte = glob->str[i += escaped];
        bool plain = !escaped && g_ascii_isgraph(byte) && !strchr("'\"", byte);
        g_string_append_c(pattern, plain ? byte : '?');
    }
    return g_string_free(pattern, FALSE);
}

/* Redis 7.0 rejects a rule for a command that it lacks. */
static char *acl_rules(const Config *config, const GArray *families, const RedisNodes *nodes)
{
    GString *rules = g_string_new(NULL);
    g_autoptr(GString) commands = g_string_new(" +scan +eval +info");
    if (nodes->offers_no_touch)
        g_string_append(commands, " +client|no-touch");
    for (size_t i = 0; i < families->len; i++) {
        const Family *family = &g_array_index(families, Family, i);
        g_autofree char *pattern = acl_pattern(family);
        add_word(rules, "~", pattern);
        for (size_t use = 0; use < G_N_ELEMENTS(USES); use++)
            if (family_needs(family, &USES[use], nodes))
                add_word(commands, "+", USES[use].command);
        if (family->section->db)
            add_word(commands, "+", "select");
    }
    if (nodes->cluster_met || (!config->redis.socket && !config->redis.sentinels))
        g_string_append(commands, " +cluster|nodes +asking +readonly");
    if (rules->len)
        g_string_append(rules, commands->str);
    return g_string_free(rules, FALSE);
}

static void probe_send(Probe *probe, const char *name, const Bytes *words, size_t count, size_t key,
                       RedisShape shape)
{
    if (probe->error)
        return;
    g_autoptr(GError) cause = NULL;
    redis_queue(probe->redis, words, count, key, (RedisReply){shape, 1});
    if (redis_flush(probe->redis, REDIS_MASTER, NULL, NULL, &cause))
        probe->connected = true;
    else if (strstr(cause->message, "NOPERM"))
        add_word(probe->denied, "", name);
    else
        probe->error = g_steal_pointer(&cause);
}

/* What lets mutuald leave Redis as it found it. A server that lacks one of these still works. */
static void probe_care(Probe *probe, const char *name, const Bytes *words, size_t count,
                       RedisShape shape)
{
    if (probe->error)
        return;
    probe_send(probe, name, words, count, 0, shape);
    if (redis_is_denial(probe->error))
        g_clear_error(&probe->error);
}

static void probe_server(Probe *probe)
{
    const RedisNodes *nodes = redis_nodes_of(probe->redis);
    probe_care(probe, "info", (Bytes[]){bytes_of("INFO"), bytes_of("memory")}, 2, REPLY_ANY);
    if (nodes->offers_no_touch)
        probe_care(probe, "client|no-touch",
                   (Bytes[]){bytes_of("CLIENT"), bytes_of("NO-TOUCH"), bytes_of("ON")}, 3,
                   REPLY_OK);
    if (nodes->cluster_met)
        probe_care(probe, "readonly", (Bytes[]){bytes_of("READONLY")}, 1, REPLY_OK);
    probe_send(probe, "scan",
               (Bytes[]){bytes_of("SCAN"), bytes_of("0"), bytes_of("COUNT"), bytes_of("1")}, 4, 0,
               REPLY_PAGE);
    probe_send(probe, "eval", (Bytes[]){bytes_of("EVAL"), bytes_of("return 1"), bytes_of("0")}, 3,
               0, REPLY_SIZE);
}

static void probe_family(Probe *probe, const Family *family)
{
    g_autoptr(GString) key = g_string_new(NULL);
    KeyFormat format = family_format(family);
    key_encode(&format, id_of_signed(INT64_MIN), key);
    probe_server(probe);
    for (const Use *use = USES; use < USES + G_N_ELEMENTS(USES); use++) {
        Bytes name = bytes_of(use->command), argument = bytes_of("0");
        const Bytes direct[] = {name, bytes_in(key), argument, argument};
        const Bytes asked[] = {bytes_of("EVAL"), bytes_of(ASK), bytes_of("1"), bytes_in(key), name,
                               argument,         argument,      argument,      argument};
        if (!family_needs(family, use, redis_nodes_of(probe->redis)))
            continue;
        if (use->shape != REPLY_ANY)
            probe_send(probe, use->command, direct, 2 + use->arguments, 1, use->shape);
        else if (!strstr(probe->denied->str, " eval"))
            probe_send(probe, use->command, asked, 5 + use->arguments, 3, REPLY_SIZE);
    }
}

static char *acl_statement(const char *user, const char *rules)
{
    bool plain = strspn(user, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.:@") == strlen(user);
    g_autofree char *escaped = g_strescape(user, NULL);
    return g_strdup_printf(plain ? "ACL SETUSER %s%s" : "ACL SETUSER \"%s\"%s", escaped, rules);
}

bool doctor_redis(Findings *findings, const Config *config)
{
    const Server *server = &config->redis;
    g_autoptr(GArray) families = families_of(config);
    g_autofree char *rules = acl_rules(config, families, &(RedisNodes){});
    if (!*rules || !server_is_named(server))
        return false;
    bool works = true;
    for (size_t i = 0; i < families->len; i++) {
        const Family *family = &g_array_index(families, Family, i);
        const Section *cache = family->section;
        g_autoptr(Redis) redis = redis_new(server, cache->db, NULL);
        g_autoptr(GString) denied = g_string_new(NULL);
        Probe probe = {.redis = redis, .denied = denied};
        probe_family(&probe, family);
        g_autofree char *needed = acl_rules(config, families, redis_nodes_of(redis));
        g_autofree char *fix = acl_statement(server->user ? server->user : "default", needed);
        g_free(findings->acl);
        findings->acl = acl_statement(server->user ? server->user : "mutuald", needed);
        g_autoptr(GError) error = probe.error;
        if (error) {
            findings_add(findings,
                         !error_is(error, ERROR_CONNECTION) &&
                                 (probe.connected || error_is(error, ERROR_CONFIG) ||
                                  strstr(error->message, REDIS_TOO_OLD))
                             ? LEVEL_PROBLEM
                             : LEVEL_UNREACHABLE,
                         "[redis]", NULL, "%s", error->message);
            return false;
        }
        if (denied->len)
            findings_add(findings, LEVEL_PROBLEM, "[redis]", fix,
                         "for the keys of %s, the user may not send:%s", cache->title, denied->str);
        works &= denied->len == 0;
    }
    if (works)
        findings_add(findings, LEVEL_OK, "[redis]", NULL, "connected as %s",
                     server->user ? server->user : "the default user");
    return works;
}
