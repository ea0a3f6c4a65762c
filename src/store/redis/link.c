#include "store/redis/link.h"

#include <hiredis/hiredis.h>

#include "base/text.h"

constexpr int READ_SIZE = 65536;

/* The reader moves all its unread input after every kilobyte of replies, so it is fed little. */
constexpr int FEED_SIZE = 8192;

struct RedisLink {
    RedisSocket *socket;
    char *name;
    redisReader *reader;

    RedisValue value; /* the reply being read */
    const RedisReceipt *receipt;
    GError *trouble;
    bool broken; /* replies can no longer be matched to commands */
    size_t longest;

    Bytes unfed;
    char input[READ_SIZE];
};

#define UNKNOWN_COMMAND "unknown command: was it renamed or switched off?"

/* Error replies that may pass, or that have a known cure. */
static const struct {
    const char *code;
    ErrorCode kind;
    const char *advice;
} TROUBLES[] = {
    {"LOADING", ERROR_CONNECTION, ""},
    {"READONLY", ERROR_CONNECTION, ""},
    {"CLUSTERDOWN", ERROR_CONNECTION, ""},
    {"MASTERDOWN", ERROR_CONNECTION, ""},
    {"BUSY", ERROR_CONNECTION, ""},
    {"UNBLOCKED", ERROR_CONNECTION, ""},
    {"REDIRECT", ERROR_CONNECTION, ""},
    {"ERR max number of clients", ERROR_CONNECTION, ""},
    {"NOAUTH", ERROR_FAILED, " (set the password in [redis])"},
    {"WRONGPASS", ERROR_FAILED, " (check the user and the password in [redis])"},
    {"NOPERM", ERROR_FAILED, " (mutuald doctor prints the ACL that is needed)"},
};

bool redis_is_denial(const GError *error)
{
    return error_is(error, ERROR_FAILED) &&
           (strstr(error->message, "NOPERM") || strstr(error->message, UNKNOWN_COMMAND));
}

bool redis_link_fail(const RedisLink *link, GError **error, ErrorCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return fail(error, code, "Redis at %s: %s", link->name, message);
}

static bool link_fail_with(const RedisLink *link, GError **error, const GError *cause)
{
    return redis_link_fail(link, error, (ErrorCode)cause->code, "%s", cause->message);
}

bool redis_link_reject(const RedisLink *link, GError **error, const char *command)
{
    return redis_link_fail(link, error, ERROR_FAILED,
                           "its answer to %s was not understood: is this Redis or Valkey, with no "
                           "proxy in between?",
                           command);
}

/* The first word, which is on the third line: "*2", "$4", "PTTL". */
static char *command_name(Bytes sent)
{
    g_autofree char *start = g_strndup(sent.data, MIN(sent.length, 64));
    g_auto(GStrv) lines = g_strsplit(start, "\r\n", 4);
    return g_ascii_strup(lines[2], -1);
}

static void link_note_error(RedisLink *link, Bytes reply, const char *command)
{
    /* This reply repeats the arguments, which may be a password. */
    bool unknown = redis_error_has_code(reply, "ERR unknown command") ||
                   redis_error_has_code(reply, "ERR unknown subcommand");
    /* HELLO and user names came with Redis 6. */
    if (g_str_equal(command, "HELLO")
            ? unknown
            : g_str_equal(command, "AUTH") && redis_error_has_code(reply, "ERR wrong number")) {
        redis_link_fail(link, &link->trouble, ERROR_FAILED,
                        "a version before 6, by its answer to %s, " REDIS_TOO_OLD, command);
        return;
    }
    g_autofree char *text =
        unknown ? g_strdup(UNKNOWN_COMMAND)
                : text_printable(reply.data, text_length_within(reply.data, reply.length, 300));
    for (size_t i = 0; i < G_N_ELEMENTS(TROUBLES); i++)
        if (redis_error_has_code(reply, TROUBLES[i].code)) {
            redis_link_fail(link, &link->trouble, TROUBLES[i].kind, "%s%s", text,
                            TROUBLES[i].advice);
            return;
        }
    redis_link_fail(link, &link->trouble, ERROR_FAILED, "%s (in answer to %s)", text, command);
}

/* `error_reply` is NULL for a value that does not belong in the reply. */
static void link_note_trouble(RedisLink *link, const Bytes *error_reply)
{
    if (link->trouble)
        return;
    g_autofree char *command = command_name(link->receipt->sent);
    if (error_reply) {
        link_note_error(link, *error_reply, command);
    } else {
        redis_link_reject(link, &link->trouble, command);
        link->broken = true;
    }
}

/* The reader wants an object for each value. The link stands for all of them. */
static void *link_emit(const redisReadTask *task, RedisType type, Bytes text, int64_t integer)
{
    RedisLink *link = task->privdata;
    const RedisReceipt *receipt = link->receipt;
    unsigned depth = 0;
    for (const redisReadTask *outer = task->parent; outer; outer = outer->parent)
        depth++;
    link->value.type = type;
    link->value.text = text;
    link->value.integer = integer;
    if (link->trouble)
        return link;
    if (!redis_reply_allows(receipt->reply, &link->value, depth, depth ? (size_t)task->idx : 0)) {
        if (type != REDIS_ERROR)
            link_note_trouble(link, NULL);
        else if (depth > 0 || !receipt->intercept ||
                 !receipt->intercept(text, receipt->intercept_data))
            link_note_trouble(link, &text);
    } else if (type != REDIS_ARRAY && receipt->visit) {
        if (type == REDIS_TEXT && redis_reply_members(receipt->reply))
            link->longest = MAX(link->longest, text.length);
        receipt->visit(&link->value, receipt->data);
        link->value.position++;
    }
    return link;
}

size_t redis_link_take_longest(RedisLink *link)
{
    size_t longest = link->longest;
    link->longest = 0;
    return longest;
}

static void *on_string(const redisReadTask *task, char *string, size_t length)
{
    return link_emit(task, task->type == REDIS_REPLY_ERROR ? REDIS_ERROR : REDIS_TEXT,
                     (Bytes){string, length}, 0);
}

#if HIREDIS_MAJOR >= 1
typedef size_t ArrayLength;

/* These belong to a protocol that was not asked for. Without a callback they would be skipped. */
static void *on_bool(const redisReadTask *task, int)
{
    link_note_trouble(task->privdata, NULL);
    return task->privdata;
}

static void *on_double(const redisReadTask *task, double, char *, size_t)
{
    return on_bool(task, 0);
}
#else
typedef int ArrayLength;
#endif

static void *on_array(const redisReadTask *task, ArrayLength length)
{
    return link_emit(task, REDIS_ARRAY, (Bytes){NULL, 0}, (int64_t)length);
}

static void *on_integer(const redisReadTask *task, long long integer)
{
    return link_emit(task, REDIS_INTEGER, (Bytes){NULL, 0}, integer);
}

static void *on_nil(const redisReadTask *task)
{
    return link_emit(task, REDIS_NIL, (Bytes){NULL, 0}, 0);
}

static redisReplyObjectFunctions READER_CALLBACKS = {
    .createString = on_string,
    .createArray = on_array,
    .createInteger = on_integer,
    .createNil = on_nil,
#if HIREDIS_MAJOR >= 1
    .createBool = on_bool,
    .createDouble = on_double,
#endif
};

static char *address_display(RedisAddress address)
{
    if (!address.port)
        return g_strdup(address.host);
    return g_strdup_printf(strchr(address.host, ':') ? "[%s]:%u" : "%s:%u", address.host,
                           address.port);
}

RedisLink *redis_link_open(const Server *server, RedisAddress address, const char *user,
                           const char *password, SocketCanceller *canceller, GError **error)
{
    g_autoptr(RedisLink) link = g_new0(RedisLink, 1);
    link->name = address_display(address);
    link->reader = redisReaderCreateWithFunctions(&READER_CALLBACKS);
    link->reader->privdata = link;
    link->reader->maxbuf = 0;

    g_autoptr(GError) cause = NULL;
    link->socket = redis_socket_open(server, address, canceller, &cause);
    if (!link->socket) {
        link_fail_with(link, error, cause);
        return NULL;
    }
    if (user ? !redis_link_order(link, error, "AUTH", user, password ? password : "", NULL)
             : password && !redis_link_order(link, error, "AUTH", password, NULL))
        return NULL;
    return g_steal_pointer(&link);
}

void redis_link_free(RedisLink *link)
{
    if (!link)
        return;
    redis_socket_free(link->socket);
    redisReaderFree(link->reader);
    g_clear_error(&link->trouble);
    g_free(link->name);
    g_free(link);
}

constexpr int HEADER_MAX_SIZE = 23; /* a mark, 20 digits, CR and LF */

static char *put_line_end(char *at)
{
    *at++ = '\r';
    *at++ = '\n';
    return at;
}

static char *put_header(char *at, char mark, size_t number)
{
    *at++ = mark;
    for (size_t rest = number; rest >= 10; rest /= 10)
        at++;
    char *end = at + 1;
    do
        *at-- = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    return put_line_end(end);
}

size_t redis_command_append(GString *out, const Bytes *words, size_t count, size_t key)
{
    size_t start = out->len, room = HEADER_MAX_SIZE, key_offset = 0;
    for (size_t i = 0; i < count; i++)
        room += HEADER_MAX_SIZE + words[i].length + 2;
    g_string_set_size(out, start + room);

    char *at = put_header(out->str + start, '*', count);
    for (size_t i = 0; i < count; i++) {
        at = put_header(at, '$', words[i].length);
        if (i == key)
            key_offset = (size_t)(at - out->str);
        if (words[i].length > 0)
            memcpy(at, words[i].data, words[i].length);
        at = put_line_end(at + words[i].length);
    }
    g_string_truncate(out, (size_t)(at - out->str));
    return key_offset;
}

static bool link_fail_broken(const RedisLink *link, GError **error)
{
    return redis_link_fail(link, error, ERROR_CONNECTION, "the connection has failed");
}

bool redis_link_send(RedisLink *link, Bytes commands, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (link->broken)
        return link_fail_broken(link, error);
    link->broken = !redis_socket_write(link->socket, commands, &cause);
    return !link->broken || link_fail_with(link, error, cause);
}

static bool link_feed(RedisLink *link, GError **error)
{
    if (link->unfed.length == 0) {
        g_autoptr(GError) cause = NULL;
        link->unfed.data = link->input;
        link->unfed.length = redis_socket_read(link->socket, link->input, READ_SIZE, &cause);
        if (cause)
            return link_fail_with(link, error, cause);
    }
    size_t size = MIN(link->unfed.length, FEED_SIZE);
    redisReaderFeed(link->reader, link->unfed.data, size); /* the next parse reports a failure */
    link->unfed = (Bytes){link->unfed.data + size, link->unfed.length - size};
    return true;
}

bool redis_link_receive(RedisLink *link, const RedisReceipt *receipt, GError **error)
{
    link->value = (RedisValue){.command = receipt->command};
    link->receipt = receipt;
    while (!link->broken) {
        void *reply = NULL;
        bool parsed = redisReaderGetReply(link->reader, &reply) == REDIS_OK;
        if (!parsed && !link->trouble)
            redis_link_fail(link, &link->trouble, ERROR_FAILED,
                            "the answer is not Redis's (%s): check the address in [redis]",
                            link->reader->errstr);
        if (reply)
            return !link->trouble || fail_with(error, &link->trouble);
        if (!parsed || link->broken || !link_feed(link, link->trouble ? NULL : &link->trouble))
            link->broken = true;
    }
    return link->trouble ? fail_with(error, &link->trouble) : link_fail_broken(link, error);
}

static void answer_collect(const RedisValue *value, void *data)
{
    if (value->type == REDIS_NIL)
        return;
    g_autofree char *text = value->type == REDIS_TEXT
                                ? g_strndup(value->text.data, value->text.length)
                                : g_strdup_printf("%" G_GINT64_FORMAT, value->integer);
    g_strv_builder_add(data, text);
}

static bool link_run(RedisLink *link, RedisReceipt receipt, va_list arguments, GError **error)
{
    Bytes words[4] = {};
    size_t count = 0;
    for (const char *word; (word = va_arg(arguments, const char *));) {
        g_assert(count < G_N_ELEMENTS(words));
        words[count++] = bytes_of(word);
    }
    g_autoptr(GString) command = g_string_new(NULL);
    redis_command_append(command, words, count, 0);
    receipt.sent = bytes_in(command);
    return redis_link_send(link, receipt.sent, error) && redis_link_receive(link, &receipt, error);
}

GStrv redis_link_ask(RedisLink *link, GError **error, ...)
{
    g_autoptr(GStrvBuilder) values = g_strv_builder_new();
    va_list arguments;
    va_start(arguments, error);
    bool ran =
        link_run(link, (RedisReceipt){.visit = answer_collect, .data = values}, arguments, error);
    va_end(arguments);
    return ran ? g_strv_builder_end(values) : NULL;
}

bool redis_link_order(RedisLink *link, GError **error, ...)
{
    va_list arguments;
    va_start(arguments, error);
    bool ran = link_run(link, (RedisReceipt){.reply = {REPLY_OK, 0}}, arguments, error);
    va_end(arguments);
    return ran;
}
