/* The least rights in Redis. Reading commands are tried; writing ones are only asked about. */
#include "store/redis/redis.h"
#include "doctor/parts.h"
#include "store/redis/nodes.h"
#include "target/redis/format.h"

typedef struct {
    const char *set, *zset;         /* the command for each type of key */
    const char *argument;           /* what follows the key, if anything */
    RedisShape shape, sorted_shape; /* REPLY_ANY if it is sent only from the script that writes */
} Use;

static const Use USES[] = {
    {"pttl", "pttl", NULL, REPLY_LIFETIME, REPLY_LIFETIME},
    {"smismember", "zmscore", "0", REPLY_FLAGS, REPLY_SCORES},
    {"srandmember", "zrange", "0", REPLY_MEMBERS, REPLY_MEMBERS},
    {"sscan", "zscan", "0", REPLY_PAGE, REPLY_SCORED_PAGE},
    {"scard", "zcard", NULL, REPLY_SIZE, REPLY_SIZE},
    {"exists", "exists", NULL, REPLY_ANY, REPLY_ANY},
    {"sadd", "zadd", "0", REPLY_ANY, REPLY_ANY},
    {"srem", "zrem", "0", REPLY_ANY, REPLY_ANY},
    {"pexpire", "pexpire", "0", REPLY_ANY, REPLY_ANY},
};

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

static const char *command_of(const Use *use, const Section *cache)
{
    return cache->type == CACHE_ZSET ? use->zset : use->set;
}

static void add_word(GString *words, const char *prefix, const char *word)
{
    g_autofree char *spaced = g_strconcat(" ", prefix, word, " ", NULL);
    g_autofree char *present = g_strconcat(words->str, " ", NULL);
    if (!strstr(present, spaced))
        g_string_append_len(words, spaced, (gssize)strlen(spaced) - 1);
}

/* An ACL's pattern can hold no space or NUL, and this one must survive being pasted. */
static char *acl_pattern(const Section *cache)
{
    g_autoptr(GString) glob = g_string_new(NULL);
    key_glob(&(KeyFormat){cache->key, cache->key_format, ID_INTEGER}, glob);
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
static char *acl_rules(const Config *config, bool no_touch, bool cluster)
{
    GString *rules = g_string_new(NULL);
    g_autoptr(GString) commands = g_string_new(" +scan +eval +info");
    if (no_touch)
        g_string_append(commands, " +client|no-touch");
    for (size_t i = 0; i < config->targets->len; i++) {
        const Section *cache = config->targets->pdata[i];
        if (cache->kind != SECTION_CACHE)
            continue;
        g_autofree char *pattern = acl_pattern(cache);
        add_word(rules, "~", pattern);
        for (size_t use = 0; use < G_N_ELEMENTS(USES); use++)
            add_word(commands, "+", command_of(&USES[use], cache));
        if (cache->db)
            add_word(commands, "+", "select");
    }
    if (cluster || (!config->redis.socket && !config->redis.sentinels))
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

static void probe_cache(Probe *probe, const Section *cache)
{
    g_autoptr(GString) key = g_string_new(NULL);
    key_encode(&(KeyFormat){cache->key, cache->key_format, ID_INTEGER}, id_of_signed(INT64_MIN),
               key);
    probe_server(probe);
    for (size_t i = 0; i < G_N_ELEMENTS(USES); i++) {
        const Use *use = &USES[i];
        const char *name = command_of(use, cache);
        Bytes argument = bytes_of(use->argument);
        size_t arguments =
            g_str_equal(name, "zrange") || g_str_equal(name, "zadd") ? 2 : !!argument.data;
        const Bytes direct[] = {bytes_of(name), bytes_in(key), argument, argument};
        const Bytes asked[] = {bytes_of("EVAL"), bytes_of(ASK), bytes_of("1"), bytes_in(key),
                               bytes_of(name),   argument,      argument};
        RedisShape shape = cache->type == CACHE_ZSET ? use->sorted_shape : use->shape;
        if (shape != REPLY_ANY)
            probe_send(probe, name, direct, 2 + arguments, 1, shape);
        else if (!strstr(probe->denied->str, " eval"))
            probe_send(probe, name, asked, 5 + arguments, 3, REPLY_SIZE);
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
    g_autofree char *rules = acl_rules(config, false, false);
    if (!*rules || (!server->socket && !server->host && !server->sentinels && !server->port))
        return false;
    bool works = true;
    for (size_t i = 0; i < config->targets->len; i++) {
        const Section *cache = config->targets->pdata[i];
        if (cache->kind != SECTION_CACHE)
            continue;
        g_autoptr(Redis) redis = redis_new(server, cache->db, NULL);
        g_autoptr(GString) denied = g_string_new(NULL);
        Probe probe = {.redis = redis, .denied = denied};
        probe_cache(&probe, cache);
        const RedisNodes *nodes = redis_nodes_of(redis);
        g_autofree char *needed = acl_rules(config, nodes->offers_no_touch, nodes->cluster_met);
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
