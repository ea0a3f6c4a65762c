#include "config/config.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = config_parse((const char *)data, size, "mutuald.conf", &error);
    g_assert(config ? !error : error_is(error, ERROR_CONFIG));
    if (config)
        g_free(config_describe_data(config));
    return 0;
}
