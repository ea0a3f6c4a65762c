#include "config/options.h"

#include <stddef.h>

const char *const SECTION_NAMES[] = {"mysql",    "redis", "follow", "users", "relation", "entity",
                                     "exclude",  "table", "cache",  "flag",  "counter",  "repair",
                                     "throttle", "state", "daemon", "watch", NULL};
const char *const HOLDS_NAMES[] = {"friends", "following", "followers", NULL};
const char *const HOLDS_WORDS[] = {"friends",  "following", "followers",
                                   "outgoing", "incoming",  NULL};
const char *const FORMAT_NAMES[] = {"plain", "jdk", "quoted", "fastjson", "jackson", NULL};
static const char *const KEY_FORMATS[] = {"plain", "jdk", NULL};
static const char *const TLS_MODES[] = {"auto", "yes", "no", NULL};
static const char *const MODES[] = {"mirror", "lazy", "partial", NULL};
static const char *const TYPES[] = {"set", "zset", "key", NULL};
static const char *const COUNTS[] = {"auto", "pairs", "rows", NULL};
static const char *const ROWS[] = {"both", "pair", NULL};

#define IN(kind) (1U << SECTION_##kind)
#define SERVERS (IN(MYSQL) | IN(REDIS))
#define TARGETS (IN(TABLE) | IN(CACHE) | IN(FLAG) | IN(COUNTER))
constexpr double YEARS = 100 * 365 * 86400.0;

#define OPTION(in, key, kind, base, field)                                                         \
    .sections = (in), .name = (key), .type = OPTION_##kind, .offset = offsetof(base, field)
#define SERVER(in, field, kind) OPTION(in, #field, kind, Server, field)
#define DATA(in, field, kind) OPTION(in, #field, kind, Section, field)
#define SETTING(in, field, kind) OPTION(in, #field, kind, Config, field)

const Option OPTIONS[] = {
    {SERVER(SERVERS, socket, PATH), .help = "the server's Unix socket"},
    {SERVER(SERVERS, host, TEXT), .argument = "HOST",
     .help = "the server's host, in place of a socket"},
    {SERVER(SERVERS, port, NUMBER), .least = 1, .most = 65535, .argument = "PORT",
     .help = "its port"},
    {SERVER(SERVERS, user, TEXT), .argument = "NAME", .help = "the account"},
    {SERVER(SERVERS, password, SECRET)},
    {SERVER(SERVERS, password_file, TEXT), .help = "a file that holds only the password"},
    {SERVER(SERVERS, timeout, SECONDS), .initial = "30s", .least = 0.1, .most = 86400,
     .argument = "TIME", .help = "how long the server may stay silent"},
    {SERVER(SERVERS, tls, CHOICE), .initial = "auto", .choices = TLS_MODES,
     .help = "whether to use TLS; auto does unless the server is local"},
    {SERVER(SERVERS, tls_ca, PATH),
     .help = "the certificate authority to trust (default: the system's)"},
    {SERVER(SERVERS, tls_cert, PATH), .help = "a client certificate"},
    {SERVER(SERVERS, tls_key, PATH), .help = "the key of that certificate"},
    {SERVER(IN(MYSQL), defaults_file, TEXT),
     .help = "a my.cnf that supplies the account and the address"},
    {SERVER(IN(MYSQL), database, TEXT), .argument = "NAME",
     .help = "the database to study (required)"},
    {SERVER(IN(MYSQL), primary_check, SQL)},
    {SERVER(IN(MYSQL), read_from, TEXT), .argument = "ADDRESS",
     .help = "a replica for bulk reads: a host, host:port or socket"},
    {SERVER(IN(REDIS), sentinels, TEXT), .argument = "LIST",
     .help = "sentinels as host:port, in place of a host"},
    {SERVER(IN(REDIS), master, TEXT), .argument = "NAME",
     .help = "the master's name at the sentinels"},
    {SERVER(IN(REDIS), sentinel_password, SECRET)},
    {SERVER(IN(REDIS), sentinel_password_file, TEXT),
     .help = "a file that holds the sentinels' password"},
    {SERVER(IN(REDIS), replicas, TEXT), .argument = "LIST",
     .help = "replicas to read when the master is nearly full"},
    {SERVER(IN(REDIS), touch_keys, BOOLEAN), .initial = "no", .argument = "yes|no",
     .help = "read a nearly full master although that keeps cold keys alive"},

    {DATA(IN(FOLLOW), table, TEXT), .initial = "follow"},
    {OPTION(IN(FOLLOW), "from", TEXT, Section, owner), .initial = "my_user_id"},
    {OPTION(IN(FOLLOW), "to", TEXT, Section, member), .initial = "follow_user_id"},
    {DATA(IN(USERS), table, TEXT), .initial = "user"},
    {OPTION(IN(USERS) | IN(ENTITY), "id", TEXT, Section, owner), .initial = "id"},
    {DATA(IN(RELATION) | IN(ENTITY) | IN(EXCLUDE) | IN(TABLE) | IN(COUNTER), table, TEXT),
     .store = ONLY_IN_TABLE},
    {OPTION(IN(RELATION) | IN(EXCLUDE), "from", TEXT, Section, owner), .required = true},
    {OPTION(IN(RELATION) | IN(EXCLUDE), "to", TEXT, Section, member), .required = true},
    {DATA(IN(FOLLOW) | IN(USERS) | IN(RELATION) | IN(ENTITY) | IN(EXCLUDE) | IN(TABLE) |
              IN(COUNTER),
          where, SQL),
     .store = ONLY_IN_TABLE},
    {DATA(IN(RELATION), from_in, TEXT)},
    {DATA(IN(RELATION), to_in, TEXT)},

    {DATA(TARGETS, of, TEXT)},
    {DATA(TARGETS, invalidate, TEXT)},
    {DATA(TARGETS, db, NUMBER), .initial = "0", .most = 65535},
    {DATA(TARGETS, key_format, CHOICE), .initial = "plain", .choices = KEY_FORMATS},

    {OPTION(IN(TABLE) | IN(CACHE), "holds", CHOICE, Section, holds_word), .initial = "friends",
     .choices = HOLDS_WORDS},
    {DATA(IN(TABLE), owner, TEXT), .initial = "my_user_id"},
    {DATA(IN(TABLE), member, TEXT), .initial = "friend_user_id"},
    {DATA(IN(TABLE), mode, CHOICE), .initial = "mirror", .choices = MODES},
    {DATA(IN(TABLE), veto, SQL)},
    {DATA(IN(TABLE) | IN(COUNTER), insert, SQL), .store = ONLY_IN_TABLE},
    {DATA(IN(TABLE), remove, SQL)},
    {DATA(IN(TABLE), revive, SQL)},
    {DATA(IN(TABLE), rows, CHOICE), .initial = "both", .choices = ROWS},
    {DATA(IN(TABLE), cascade, BOOLEAN), .initial = "no"},
    {DATA(IN(TABLE) | IN(COUNTER), snowflake, TEXT), .store = ONLY_IN_TABLE},
    {DATA(IN(TABLE) | IN(COUNTER), snowflake_worker, NUMBER), .most = SNOWFLAKE_NO_WORKER - 1,
     .store = ONLY_IN_TABLE},
    {DATA(IN(TABLE) | IN(COUNTER), snowflake_epoch, BIG_NUMBER), .initial = "1288834974657",
     .most = 1e13, .store = ONLY_IN_TABLE},

    {DATA(IN(CACHE), key, TEXT), .initial = "friend:{id}"},
    {DATA(IN(CACHE) | IN(COUNTER), mode, CHOICE), .required = true, .choices = MODES,
     .store = ONLY_IN_REDIS},
    {DATA(IN(CACHE), type, CHOICE), .initial = "set", .choices = TYPES},
    {DATA(IN(CACHE), score, SQL)},
    {DATA(IN(CACHE), newest, NUMBER), .least = 1, .most = 1e6},
    {DATA(IN(CACHE), value, TEXT)},
    {DATA(IN(CACHE) | IN(COUNTER), member_format, CHOICE), .initial = "plain",
     .choices = FORMAT_NAMES, .store = ONLY_IN_REDIS},
    {DATA(IN(CACHE), keep, TEXT)},
    {DATA(IN(CACHE) | IN(COUNTER), ttl, SECONDS), .most = YEARS, .store = ONLY_IN_REDIS},

    {DATA(IN(FLAG), column, TEXT), .initial = "is_mutual"},
    {DATA(IN(FLAG), yes, SQL_VALUE), .initial = "1"},
    {DATA(IN(FLAG), no, SQL_VALUE), .initial = "0"},

    {OPTION(IN(COUNTER), "holds", CHOICE, Section, holds_word), .required = true,
     .choices = HOLDS_WORDS},
    {DATA(IN(COUNTER), count, CHOICE), .initial = "auto", .choices = COUNTS},
    {DATA(IN(COUNTER), filter, SQL)},
    {DATA(IN(COUNTER), owner, TEXT), .store = ONLY_IN_TABLE},
    {DATA(IN(COUNTER), column, TEXT), .required = true, .store = ONLY_IN_TABLE},
    {DATA(IN(COUNTER), key, TEXT)},
    {DATA(IN(COUNTER), field, TEXT), .store = ONLY_IN_REDIS},

    {SETTING(IN(REPAIR), workers, NUMBER), .least = 1, .most = 64},
    {SETTING(IN(REPAIR), slice, NUMBER), .initial = "5000", .least = 1, .most = 1e6},
    {SETTING(IN(REPAIR), settle, SECONDS), .initial = "auto", .may_be_auto = true, .most = 3600},
    {SETTING(IN(REPAIR), max_delete, LIMIT), .initial = "10%"},
    {SETTING(IN(REPAIR), max_insert, LIMIT), .initial = "10%"},
    {SETTING(IN(REPAIR), max_duration, DURATION), .initial = "4h", .least = 0.001, .most = YEARS},
    {SETTING(IN(REPAIR), memory_limit, SIZE), .least = 40 << 20, .most = 1e15},

    {SETTING(IN(THROTTLE), threads_running, NUMBER), .initial = "64", .most = 1e6},
    {SETTING(IN(THROTTLE), replicas, TEXT)},
    {SETTING(IN(THROTTLE), max_lag, SECONDS), .initial = "10s", .most = 86400},
    {SETTING(IN(THROTTLE), write_rate, NUMBER), .initial = "0", .most = 1e9},

    {OPTION(IN(STATE), "dir", PATH, Config, state_dir), .initial = "/var/lib/mutuald"},
    {SETTING(IN(STATE), keep, DURATION), .initial = "30d", .most = YEARS},

    {SETTING(IN(DAEMON), schedule, TEXT), .initial = "0 2 * * *"},
    {SETTING(IN(DAEMON), timezone, TEXT)},
    {SETTING(IN(DAEMON), catch_up, DURATION), .initial = "4h", .most = 86400},
    {OPTION(IN(DAEMON), "socket", PATH, Config, admin_socket),
     .initial = "/run/mutuald/admin.sock"},
    {SETTING(IN(DAEMON), metrics_file, PATH)},

    {OPTION(IN(WATCH), "enabled", BOOLEAN, Config, watch), .initial = "no"},
    {OPTION(IN(WATCH), "server_id", NUMBER, Config, watch_server_id), .least = 1,
     .most = UINT32_MAX},
    {OPTION(IN(WATCH), "queue", NUMBER, Config, watch_queue), .initial = "100000", .least = 1,
     .most = 1e7},
    {},
};
