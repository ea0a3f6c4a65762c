#include "daemon/request.h"

#include <sys/socket.h>

#include "base/text.h"
#include "run/report.h"

const char *const REQUEST_NAMES[REQUEST_KINDS + 1] = {"status", "run",    "cancel",  "pause",
                                                      "resume", "reload", "metrics", NULL};

void request_clear(Request *request)
{
    g_clear_pointer(&request->users, g_strfreev);
}

bool request_find_kind(const char *name, RequestKind *kind, GError **error)
{
    for (RequestKind each = 0; each < REQUEST_KINDS; each++)
        if (g_str_equal(name, REQUEST_NAMES[each])) {
            *kind = each;
            return true;
        }
    return fail(error, ERROR_CONFIG, "there is no command \"%s\"; %s", text_excerpt_of(name).text,
                text_suggest(name, REQUEST_NAMES, "", "see mutualctl --help").text);
}

/* An empty list is an error, so that a caller's slip cannot turn into a run over everyone. */
static bool parse_users(const json_t *users, Request *request, GError **error)
{
    size_t count = json_array_size(users);
    if (count == 0 || count > REQUEST_MAX_USERS)
        return fail(error, ERROR_CONFIG, "name between 1 and %d users, or none for a full run",
                    REQUEST_MAX_USERS);
    g_autoptr(GStrvBuilder) ids = g_strv_builder_new();
    for (size_t i = 0; i < count; i++) {
        if (json_string_length(json_array_get(users, i)) == 0)
            return fail(error, ERROR_CONFIG, "a user id must be a string, and not empty");
        g_strv_builder_add(ids, json_string_value(json_array_get(users, i)));
    }
    request->users = g_strv_builder_end(ids);
    return true;
}

bool request_parse(const char *line, size_t length, Request *request, GError **error)
{
    if (length >= REQUEST_MAX_BYTES)
        return fail(error, ERROR_CONFIG, "the request is longer than %d KiB; name fewer users",
                    REQUEST_MAX_BYTES / 1024);
    json_error_t problem;
    g_autoptr(json_t) document = json_loadb(line, length, JSON_REJECT_DUPLICATES, &problem);
    const char *name;
    json_t *users = NULL;
    if (!document || json_unpack_ex(document, &problem, JSON_STRICT, "{s:s, s?b, s?b, s?b, s?o}",
                                    "command", &name, "check", &request->check, "force",
                                    &request->force, "wait", &request->wait, "users", &users) != 0)
        return fail(error, ERROR_CONFIG, "not a request (%s); use mutualctl", problem.text);
    if (!request_find_kind(name, &request->kind, error))
        return false;
    if (request->kind != REQUEST_RUN &&
        (request->check || request->force || request->wait || users))
        return fail(error, ERROR_CONFIG, "only run takes --check, --user, --force and --wait");
    if (request->check && request->force)
        return fail(error, ERROR_CONFIG, "--check writes nothing, so there is nothing to --force");
    return !users || parse_users(users, request, error);
}

char *request_format(const Request *request, GError **error)
{
    g_autoptr(json_t) document =
        json_pack("{s:s, s:b, s:b, s:b, s:o*}", "command", REQUEST_NAMES[request->kind], "check",
                  request->check, "force", request->force, "wait", request->wait, "users",
                  request->users ? json_array() : NULL);
    for (char **user = request->users; user && *user; user++)
        if (json_array_append_new(json_object_get(document, "users"), json_string(*user)) != 0) {
            fail(error, ERROR_CONFIG, "user id \"%s\" is not UTF-8", *user);
            return NULL;
        }
    g_autofree char *line = json_dumps(document, JSON_COMPACT);
    g_auto(Request) parsed = {};
    return request_parse(line, strlen(line), &parsed, error) ? g_strconcat(line, "\n", NULL) : NULL;
}

bool request_address(const char *path, struct sockaddr_un *address, GError **error)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = g_strlcpy(address->sun_path, path, sizeof address->sun_path);
    if (length == 0)
        return fail(error, ERROR_CONFIG, "the admin socket's path is empty");
    return length < sizeof address->sun_path ||
           fail(error, ERROR_CONFIG,
                "the admin socket's path is too long: %s has %zu bytes and the limit is %zu; set a "
                "shorter socket in [daemon]",
                path, length, sizeof address->sun_path - 1);
}
