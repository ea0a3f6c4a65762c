#include "cli/serve.h"

#include "daemon/daemon.h"

ExitStatus command_serve(Invocation *invocation, GError **error)
{
    if (!command_parse(invocation, NULL, 0, 0, error))
        return EXIT_USAGE;
    g_autoptr(Config) config = config_load(invocation->config_path, error);
    return config && daemon_serve(config, error) ? EXIT_OK : EXIT_FAILED;
}
