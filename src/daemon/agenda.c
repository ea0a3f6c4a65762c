#include "daemon/agenda.h"

#include <inttypes.h>

enum {
    ON_TIME = 60, /* a first try this late is not a make-up */
    FIRST_WAIT = 5,
    LONGEST_WAIT = 30 * 60,
    LONGEST_STEP_BACK = 36 * 3600,
};

void agenda_init(Agenda *agenda, const Config *config, Cron *cron, const char *saved, int64_t now)
{
    *agenda = (Agenda){
        .cron = cron,
        .identity = g_strjoin(" ", "", config->schedule, config->timezone, NULL),
        .catch_up = (int64_t)config->catch_up,
    };
    char *identity = NULL;
    int64_t settled = g_ascii_strtoll(saved ? saved : "", &identity, 10);
    agenda->settled = g_str_equal(identity, agenda->identity) ? settled : now;
}

void agenda_clear(Agenda *agenda)
{
    g_clear_pointer(&agenda->cron, cron_free);
    g_clear_pointer(&agenda->identity, g_free);
}

char *agenda_save(const Agenda *agenda)
{
    return g_strdup_printf("%" PRId64 "%s", agenda->settled, agenda->identity);
}

int64_t agenda_next(const Agenda *agenda, int64_t now)
{
    return cron_next(agenda->cron, MAX(now, agenda->settled));
}

static int64_t last_too_old(const Agenda *agenda, int64_t now)
{
    return now - MAX(agenda->catch_up, ON_TIME) - 1;
}

int64_t agenda_owed(const Agenda *agenda, int64_t now)
{
    int64_t slot = cron_latest(agenda->cron, MAX(agenda->settled, last_too_old(agenda, now)), now);
    return slot == agenda->failed && now - slot >= agenda->catch_up ? CRON_NEVER : slot;
}

int64_t agenda_expire(Agenda *agenda, int64_t now)
{
    /* A clock that was once years ahead must not silence the schedule for years. */
    if (agenda->settled > now + LONGEST_STEP_BACK)
        agenda->settled = now;
    int64_t slot = cron_latest(agenda->cron, agenda->settled, last_too_old(agenda, now));
    if (slot != CRON_NEVER)
        agenda->settled = slot;
    return slot;
}

bool agenda_is_due(const Agenda *agenda, int64_t now, double monotonic)
{
    int64_t slot = agenda_owed(agenda, now);
    return slot != CRON_NEVER &&
           (slot != agenda->failed || monotonic >= agenda->backoff.not_before);
}

void agenda_settle(Agenda *agenda, int64_t slot)
{
    agenda->settled = MAX(agenda->settled, slot);
}

void agenda_fail(Agenda *agenda, int64_t slot, double monotonic)
{
    if (slot != agenda->failed)
        agenda->backoff = (Backoff){};
    agenda->failed = slot;
    backoff_fail(&agenda->backoff, monotonic, FIRST_WAIT, LONGEST_WAIT);
}
