#include "store/redis/link.h"

#include <hiredis/hiredis.h>

#include "base/text.h"

#define READ_SIZE 65536

/* The reader moves all its unread input after every kilobyte of replies, so it is fed little. */
#define FEED_SIZE 8192

struct RedisLink {
    RedisSocket *socket;
    char *name;
    redisReader *reader;

    RedisValue value; /* the reply being read */
    RedisVisit visit;
    void *data;
    GError *trouble;

    Bytes unfed;
    char input[READ_SIZE];
};

/* Error replies that are about the server, whatever the command. */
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
    {"DENIED", ERROR_FAILED, ""},
};

bool redis_error_has_code(Bytes text, const char *code)
{
    size_t length = strlen(code);
    return text.length >= length && memcmp(text.data, code, length) == 0 &&
           (text.length == length || text.data[length] == ' ');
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

static void link_note_trouble(RedisLink *link, ErrorCode kind, Bytes reply, const char *advice)
{
    g_autofree char *text = text_printable(reply.data, MIN(reply.length, 300));
    if (!link->trouble)
        redis_link_fail(link, &link->trouble, kind, "%s%s", text, advice);
}

/* The reader wants an object for each value. The link stands for all of them. */
static void *link_emit(RedisLink *link, RedisType type, Bytes text, int64_t integer)
{
    link->value.type = type;
    link->value.text = text;
    link->value.integer = integer;
    link->visit(&link->value, link->data);
    link->value.position++;
    return link;
}

static void *on_string(const redisReadTask *task, char *string, size_t length)
{
    RedisLink *link = task->privdata;
    Bytes text = {string, length};
    if (task->type != REDIS_REPLY_ERROR)
        return link_emit(link, REDIS_TEXT, text, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(TROUBLES); i++)
        if (redis_error_has_code(text, TROUBLES[i].code)) {
            link_note_trouble(link, TROUBLES[i].kind, text, TROUBLES[i].advice);
            return link;
        }
    return link_emit(link, REDIS_ERROR, text, 0);
}

#if HIREDIS_MAJOR >= 1
typedef size_t ArrayLength;
#else
typedef int ArrayLength;
#endif

static void *on_array(const redisReadTask *task, G_GNUC_UNUSED ArrayLength length)
{
    return task->privdata;
}

static void *on_integer(const redisReadTask *task, long long integer)
{
    return link_emit(task->privdata, REDIS_INTEGER, (Bytes){NULL, 0}, integer);
}

static void *on_nil(const redisReadTask *task)
{
    return link_emit(task->privdata, REDIS_NIL, (Bytes){NULL, 0}, 0);
}

static redisReplyObjectFunctions READER_CALLBACKS = {
    .createString = on_string,
    .createArray = on_array,
    .createInteger = on_integer,
    .createNil = on_nil,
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
    if (user || password) {
        g_auto(GStrv) reply =
            user ? redis_link_ask(link, error, "AUTH", user, password ? password : "", NULL)
                 : redis_link_ask(link, error, "AUTH", password, NULL);
        if (!reply)
            return NULL;
    }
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

#define HEADER_MAX_SIZE 23 /* a mark, 20 digits, CR and LF */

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

bool redis_link_send(RedisLink *link, Bytes commands, GError **error)
{
    g_autoptr(GError) cause = NULL;
    return redis_socket_write(link->socket, commands, &cause) || link_fail_with(link, error, cause);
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

bool redis_link_receive(RedisLink *link, size_t command, RedisVisit visit, void *data,
                        GError **error)
{
    link->value = (RedisValue){.command = command};
    link->visit = visit;
    link->data = data;
    for (;;) {
        void *reply = NULL;
        if (redisReaderGetReply(link->reader, &reply) != REDIS_OK)
            return redis_link_fail(link, error, ERROR_FAILED,
                                   "the answer is not Redis's (%s): check the address in [redis]",
                                   link->reader->errstr);
        if (link->trouble)
            return fail_with(error, &link->trouble);
        if (reply)
            return true;
        if (!link_feed(link, error))
            return false;
    }
}

typedef struct {
    RedisLink *link;
    const char *command;
    GStrvBuilder *values;
} Answer;

static void answer_collect(const RedisValue *value, void *data)
{
    Answer *answer = data;
    g_autofree char *text = NULL;
    if (value->type == REDIS_ERROR) {
        /* "unknown command" repeats the arguments, which may be a password. */
        bool unknown = redis_error_has_code(value->text, "ERR unknown command");
        text = g_strdup_printf(" (in answer to %s)", answer->command);
        link_note_trouble(
            answer->link, ERROR_FAILED,
            unknown ? bytes_of("unknown command: Redis 6 or later is needed") : value->text, text);
    } else if (value->type != REDIS_NIL) {
        text = value->type == REDIS_TEXT ? g_strndup(value->text.data, value->text.length)
                                         : g_strdup_printf("%" G_GINT64_FORMAT, value->integer);
        g_strv_builder_add(answer->values, text);
    }
}

GStrv redis_link_ask(RedisLink *link, GError **error, ...)
{
    Bytes words[4] = {0};
    size_t count = 0;
    va_list arguments;
    va_start(arguments, error);
    for (const char *word; (word = va_arg(arguments, const char *));) {
        g_assert(count < G_N_ELEMENTS(words));
        words[count++] = bytes_of(word);
    }
    va_end(arguments);

    g_autoptr(GString) command = g_string_new(NULL);
    redis_command_append(command, words, count, 0);
    g_autoptr(GStrvBuilder) values = g_strv_builder_new();
    Answer answer = {link, words[0].data, values};
    if (!redis_link_send(link, bytes_in(command), error) ||
        !redis_link_receive(link, 0, answer_collect, &answer, error))
        return NULL;
    return g_strv_builder_end(values);
}
