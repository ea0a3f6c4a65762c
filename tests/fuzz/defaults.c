#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/config.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* An include would open any file of this host. */
    if (memchr(data, '!', size))
        return 0;
    int file = memfd_create("my.cnf", 0);
    g_assert(file >= 0 && fchmod(file, 0600) == 0 && write(file, data, size) == (ssize_t)size);
    g_autofree char *text = g_strdup_printf("[mysql]\ndefaults_file = /proc/self/fd/%d", file);
    g_autoptr(Config) config = config_parse(text, strlen(text), "mutuald.conf", NULL);
    g_autoptr(GError) error = NULL;
    bool ok = config_read_secrets(config, &error);
    g_assert(ok ? !error : error_is(error, ERROR_CONFIG));
    close(file);
    return 0;
}
