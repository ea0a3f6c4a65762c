#include "store/redis/value.h"

#include <math.h>

bool redis_error_has_code(Bytes text, const char *code)
{
    size_t length = strlen(code);
    return text.length >= length && memcmp(text.data, code, length) == 0 &&
           (text.length == length || text.data[length] == ' ');
}

static bool is_array(const RedisValue *value, int64_t least, int64_t most)
{
    return value->type == REDIS_ARRAY && value->integer >= least && value->integer <= most;
}

static bool is_flag(const RedisValue *value)
{
    return value->type == REDIS_INTEGER && (value->integer == 0 || value->integer == 1);
}

static bool is_cursor(const RedisValue *value)
{
    for (size_t i = 0; i < value->text.length; i++)
        if (!g_ascii_isdigit(value->text.data[i]))
            return false;
    return value->type == REDIS_TEXT && value->text.length > 0;
}

static bool is_score(const RedisValue *value)
{
    char text[400], *end; /* a double, written without an exponent */
    if (value->type != REDIS_TEXT || value->text.length == 0 || value->text.length >= sizeof text)
        return false;
    memcpy(text, value->text.data, value->text.length);
    text[value->text.length] = '\0';
    return !isnan(g_ascii_strtod(text, &end)) && end == text + value->text.length;
}

/* `depth` counts from the list of members. */
static bool fits_members(const RedisValue *value, unsigned depth, size_t index, bool scored,
                         int64_t most)
{
    if (depth == 0)
        return is_array(value, 0, most << scored) && !(scored && value->integer % 2);
    return scored && index % 2 ? is_score(value) : value->type == REDIS_TEXT;
}

static bool allows_error(RedisShape shape, Bytes text, unsigned depth, size_t index)
{
    bool writes = shape == REPLY_OUTCOME;
    return shape >= REPLY_SIZE && (depth == 0 || (writes && index == 2)) &&
           (redis_error_has_code(text, "WRONGTYPE") ||
            (writes && redis_error_has_code(text, "OOM")));
}

bool redis_reply_allows(RedisReply reply, const RedisValue *value, unsigned depth, size_t index)
{
    if (value->type == REDIS_ERROR)
        return allows_error(reply.shape, value->text, depth, index);
    switch (reply.shape) {
    case REPLY_ANY:
        return true;
    case REPLY_OK:
        return value->type == REDIS_TEXT && bytes_equal(value->text, bytes_of("OK"));
    case REPLY_LIFETIME:
        return value->type == REDIS_INTEGER && value->integer >= LIFETIME_NO_KEY;
    case REPLY_SIZE:
        return value->type == REDIS_INTEGER && value->integer >= 0;
    case REPLY_TEXT:
        return value->type == REDIS_TEXT;
    case REPLY_VALUE:
        return value->type == REDIS_TEXT || value->type == REDIS_NIL;
    case REPLY_FLAGS:
        return depth == 0 ? is_array(value, reply.count, reply.count) : is_flag(value);
    case REPLY_SCORES:
        return depth == 0 ? is_array(value, reply.count, reply.count)
                          : value->type == REDIS_NIL || is_score(value);
    case REPLY_MEMBERS:
    case REPLY_SCORED:
        return fits_members(value, depth, index, reply.shape == REPLY_SCORED, reply.count);
    case REPLY_PAGE:
    case REPLY_SCORED_PAGE:
        if (depth == 0)
            return is_array(value, 2, 2);
        return depth == 1 && index == 0 ? is_cursor(value)
                                        : fits_members(value, depth - 1, index,
                                                       reply.shape == REPLY_SCORED_PAGE, INT32_MAX);
    case REPLY_OUTCOME:
        return depth == 0 ? is_array(value, 2, 3) : index < 2 && is_flag(value);
    }
    return false;
}
