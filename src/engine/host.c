#include "engine/host.h"

#include "base/thread.h"

Target *host_find_target(const Host *host, const char *name)
{
    for (size_t i = 0; i < host_targets(host); i++)
        if (g_strcmp0(host_target(host, i)->name, name) == 0)
            return host_target(host, i);
    return NULL;
}

void host_fail_target(Host *host, const Target *target, GError **cause)
{
    Tally *tally = &host->tallies[target->index];
    WITH_LOCK(&host->mutex);
    if (!tally->error)
        tally->error = g_steal_pointer(cause);
    g_clear_error(cause);
    tally->failed = true;
    tally->trouble = (Backoff){};
}

void host_revive_target(Host *host, const Target *target)
{
    WITH_LOCK(&host->mutex);
    host->tallies[target->index].failed = false;
    g_clear_error(&host->tallies[target->index].error);
}

char *host_describe_failure(Host *host, const Target *target)
{
    WITH_LOCK(&host->mutex);
    const GError *error = host->tallies[target->index].error;
    return error ? g_strdup(error->message) : NULL;
}

bool host_any_failed(const Host *host)
{
    for (size_t i = 0; i < host_targets(host); i++)
        if (host->tallies[i].failed)
            return true;
    return false;
}

static Backoff *trouble_of(Host *host, const Target *target)
{
    return target ? &host->tallies[target->index].trouble : &host->trouble;
}

static bool may_pass(Host *host, const Target *target, const GError *cause, double patience)
{
    WITH_LOCK(&host->mutex);
    return backoff_may_retry(trouble_of(host, target), cause, host->ops->now(host), patience,
                             host->ops->chance(host));
}

bool host_absorb(Host *host, const Connections *connections, const Target *target, GError **cause,
                 GError **error)
{
    if (!target->remote || (connections->db && db_is_broken(connections->db))) {
        g_prefix_error(cause, "%s: ", target->name);
        return fail_with(error, cause);
    }
    if (!may_pass(host, target, *cause, redis_patience(host->schema->config)))
        host_fail_target(host, target, cause);
    g_clear_error(cause);
    return true;
}

bool host_bear(Host *host, GError **cause, GError **error)
{
    if (!may_pass(host, NULL, *cause, MYSQL_PATIENCE))
        return fail_with(error, cause);
    g_clear_error(cause);
    return true;
}

void host_answered(Host *host, const Target *target)
{
    WITH_LOCK(&host->mutex);
    *trouble_of(host, target) = (Backoff){};
}

double host_retry_at(Host *host, const Target *target)
{
    WITH_LOCK(&host->mutex);
    return trouble_of(host, target)->not_before;
}
