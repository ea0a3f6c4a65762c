/* A schedule, and optionally a time zone on a second line. */
#include "config/cron.h"
#include "base/bytes.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    char *zone = strchr(text, '\n');
    if (zone)
        *zone++ = '\0';
    g_autoptr(GError) error = NULL;
    g_autoptr(Cron) cron = cron_new(text, zone ? zone : "Europe/Berlin", &error);
    g_assert(cron ? !error : error_is(error, ERROR_CONFIG));
    int64_t now = (int64_t)(bytes_hash(bytes_of(text)) % UINT32_MAX);
    int64_t slot = cron ? cron_next(cron, now) : CRON_NEVER;
    if (slot == CRON_NEVER)
        return 0;
    g_assert(slot > now && cron_next(cron, slot - 1) == slot && cron_next(cron, slot) > slot);
    g_free(cron_format(cron, slot));
    return 0;
}
