/* The configuration, as plain data. Unset text is NULL; durations are seconds. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define CONFIG_DEFAULT_PATH SYSCONFDIR "/mutuald/mutuald.conf"
constexpr int CONFIG_MAX_TARGETS = 64;
constexpr double CONFIG_AUTO = -1.0;
constexpr int MYSQL_DEFAULT_PORT = 3306;
constexpr int REDIS_PORT = 6379;

typedef enum { TLS_AUTO, TLS_YES, TLS_NO } TlsMode;

typedef struct {
    char *socket, *host;
    unsigned port;
    char *user, *password, *password_file;
    double timeout;
    TlsMode tls;
    char *tls_ca, *tls_cert, *tls_key;
    char *defaults_file, *database, *primary_check, *read_from; /* MySQL only */
    bool is_replica;                                            /* see server_of_replica */
    GHashTable *defaults;                                       /* see defaults.h */
    char *sentinels, *master, *sentinel_password, *sentinel_password_file; /* Redis only */
    char *replicas;                                                        /* Redis only */
    bool touch_keys;                                                       /* Redis only */
} Server;

/* With HOLDS_FOLLOWING the owner is a relation's `from`, and with HOLDS_FOLLOWERS its `to`. */
typedef enum { HOLDS_FRIENDS, HOLDS_FOLLOWING, HOLDS_FOLLOWERS } Holds;
typedef enum { COUNT_AUTO, COUNT_PAIRS, COUNT_ROWS } CountMode;
typedef enum { MODE_MIRROR, MODE_LAZY, MODE_PARTIAL } CacheMode;
typedef enum { CACHE_SET, CACHE_ZSET, CACHE_KEY } CacheType;
typedef enum { ROWS_BOTH, ROWS_PAIR } RowsMode;

typedef enum {
    FORMAT_PLAIN,
    FORMAT_JDK,
    FORMAT_QUOTED,
    FORMAT_FASTJSON,
    FORMAT_JACKSON,
} Format;

typedef enum {
    SECTION_MYSQL,
    SECTION_REDIS,
    SECTION_FOLLOW,
    SECTION_USERS,
    SECTION_RELATION,
    SECTION_ENTITY,
    SECTION_EXCLUDE,
    SECTION_TABLE,
    SECTION_CACHE,
    SECTION_FLAG,
    SECTION_COUNTER,
    SECTION_REPAIR,
    SECTION_THROTTLE,
    SECTION_STATE,
    SECTION_DAEMON,
    SECTION_WATCH,
    SECTION_KINDS,
} SectionKind;

/* A section that describes data: a relation, an entity, an exclusion or a target. */
typedef struct {
    SectionKind kind;
    char *name;  /* "friend"; NULL for [follow] and [users] */
    char *title; /* "[table friend]" */
    char *table;
    char *owner, *member; /* `from` and `to`; in an entity, `id` and nothing */
    char *where;
    char *from_in, *to_in;

    char *of;
    unsigned holds_word; /* in HOLDS_WORDS */
    Holds holds;
    char *invalidate;

    char *veto, *insert, *remove, *revive;
    RowsMode rows;
    bool cascade;
    char *snowflake;
    unsigned snowflake_worker; /* SNOWFLAKE_NO_WORKER if unset */
    uint64_t snowflake_epoch;

    char *key, *field, *score, *keep, *value;
    unsigned newest;
    CacheMode mode;
    unsigned db;
    CacheType type;
    Format key_format, member_format;
    double ttl;

    char *column, *yes, *no, *filter;
    CountMode count;
} Section;

constexpr int SNOWFLAKE_NO_WORKER = 1024;

typedef struct {
    double amount;
    bool percent;
} Limit;

typedef struct {
    _Atomic unsigned references;
    char *path;
    Server mysql, redis;
    Section *follow;
    Section *users;                  /* NULL if absent */
    GPtrArray *relations, *entities; /* of Section, like the rest; without those two */
    GPtrArray *excludes, *targets;

    unsigned workers, slice;
    double settle; /* or CONFIG_AUTO */
    double max_duration;
    Limit max_delete, max_insert;
    uint64_t memory_limit;

    unsigned threads_running, write_rate;
    char *replicas;
    double max_lag;

    char *state_dir;
    double keep;

    char *schedule, *timezone, *admin_socket, *metrics_file;
    double catch_up;

    bool watch;
    unsigned watch_server_id, watch_queue;
} Config;

extern const char *const HOLDS_NAMES[], *const HOLDS_WORDS[], *const FORMAT_NAMES[],
                                                                  *const SECTION_NAMES[];
