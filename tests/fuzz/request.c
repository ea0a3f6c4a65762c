#include "daemon/request.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_auto(Request) first = {}, second = {};
    g_autoptr(GError) error = NULL;
    if (!request_parse((const char *)data, size, &first, &error)) {
        g_assert(error_is(error, ERROR_CONFIG));
        return 0;
    }
    g_autofree char *line = request_format(&first, NULL);
    g_assert(line && request_parse(line, strlen(line), &second, NULL));
    g_assert(first.kind == second.kind && first.check == second.check &&
             first.force == second.force && first.wait == second.wait);
    g_assert(first.users ? g_strv_equal((const char **)first.users, (const char **)second.users)
                         : !second.users);
    return 0;
}
