/* The least rights in Redis. Reading commands are tried; writing ones are only asked about. */
#include "store/redis/redis.h"
#include "base/text.h"
#include "doctor/parts.h"
#include "target/redis/format.h"

typedef struct {
    const char *set, *zset; /* the command for each type of key */
    const char *argument;   /* what follows the key, if anything */
    bool scripted;          /* sent only from the script that writes */
} Use;

static const Use USES[] = {
    {"pttl", "pttl", NULL, false},         {"smismember", "zmscore", "0", false},
    {"srandmember", "zrange", "0", false}, {"sscan", "zscan", "0", false},
    {"exists", "exists", NULL, true},      {"scard", "zcard", NULL, true},
    {"sadd", "zadd", "0", true},           {"srem", "zrem", "0", true},
    {"pexpire", "pexpire", "0", true},
};

/* Before Redis 7, a script cannot ask. */
static const char ASK[] = "if not redis.acl_check_cmd then return 1 end\n"
                          "return redis.acl_check_cmd(ARGV[1], KEYS[1], unpack(ARGV, 2)) and 1 or "
                          "redis.error_reply('NOPERM')";

typedef struct {
    Redis *redis;
    GString *denied;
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

static char *acl_rules(const Config *config)
{
    GString *rules = g_string_new(NULL);
    g_autoptr(GString) commands = g_string_new(" +scan +eval");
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
    if (rules->len && !config->redis.socket && !config->redis.sentinels)
        g_string_append(commands, " +cluster|nodes +asking");
    if (rules->len)
        g_string_append(rules, commands->str);
    return g_string_free(rules, FALSE);
}

static void note_error(const RedisValue *value, void *data)
{
    GError **error = data;
    if (value->type != REDIS_ERROR || *error ||
        g_strstr_len(value->text.data, (gssize)value->text.length, "WRONGTYPE"))
        return;
    g_autofree char *text = text_printable(value->text.data, value->text.length);
    fail(error, ERROR_CONFIG, "Redis: %s", text);
}

static void probe_send(Probe *probe, const char *name, const Bytes *words, size_t count, size_t key)
{
    if (probe->error)
        return;
    g_autoptr(GError) reply = NULL;
    g_autoptr(GError) error = NULL;
    redis_queue(probe->redis, words, count, key);
    redis_flush(probe->redis, note_error, &reply, &error);
    GError **cause = error ? &error : &reply;
    if (*cause && strstr((*cause)->message, "NOPERM"))
        add_word(probe->denied, "", name);
    else
        probe->error = g_steal_pointer(cause);
}

static void probe_cache(Probe *probe, const Section *cache)
{
    g_autoptr(GString) key = g_string_new(NULL);
    key_encode(&(KeyFormat){cache->key, cache->key_format, ID_INTEGER}, id_of_signed(INT64_MIN),
               key);
    probe_send(probe, "scan",
               (Bytes[]){bytes_of("SCAN"), bytes_of("0"), bytes_of("COUNT"), bytes_of("1")}, 4, 0);
    probe_send(probe, "eval", (Bytes[]){bytes_of("EVAL"), bytes_of("return 1"), bytes_of("0")}, 3,
               0);
    for (size_t i = 0; i < G_N_ELEMENTS(USES); i++) {
        const Use *use = &USES[i];
        const char *name = command_of(use, cache);
        Bytes argument = bytes_of(use->argument);
        size_t arguments =
            g_str_equal(name, "zrange") || g_str_equal(name, "zadd") ? 2 : !!argument.data;
        const Bytes direct[] = {bytes_of(name), bytes_in(key), argument, argument};
        const Bytes asked[] = {bytes_of("EVAL"), bytes_of(ASK), bytes_of("1"), bytes_in(key),
                               bytes_of(name),   argument,      argument};
        if (!use->scripted)
            probe_send(probe, name, direct, 2 + arguments, 1);
        else if (!strstr(probe->denied->str, " eval"))
            probe_send(probe, name, asked, 5 + arguments, 3);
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
    g_autofree char *rules = acl_rules(config);
    if (!*rules || (!server->socket && !server->host && !server->sentinels && !server->port))
        return false;
    findings->acl = acl_statement(server->user ? server->user : "mutuald", rules);
    g_autofree char *fix = acl_statement(server->user ? server->user : "default", rules);
    bool works = true;
    for (size_t i = 0; i < config->targets->len; i++) {
        const Section *cache = config->targets->pdata[i];
        if (cache->kind != SECTION_CACHE)
            continue;
        g_autoptr(Redis) redis = redis_new(server, cache->db, NULL);
        g_autoptr(GString) denied = g_string_new(NULL);
        Probe probe = {redis, denied, NULL};
        probe_cache(&probe, cache);
        g_autoptr(GError) error = probe.error;
        if (error) {
            findings_add(findings,
                         error_is(error, ERROR_CONFIG) ? LEVEL_PROBLEM : LEVEL_UNREACHABLE,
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
