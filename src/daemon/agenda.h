/* Which slot of the schedule is owed a run. It is told the time, and does no I/O.
 *
 * Slots up to `settled` are never run again, so a clock that steps back repeats nothing. A later
 * one is owed from its moment until catch_up has passed, so a step forward, a restart or a failed
 * run loses nothing. Of several that are owed, only the last is run. */
#pragma once

#include "base/backoff.h"
#include "config/config.h"
#include "config/cron.h"

typedef struct {
    Cron *cron;
    char *identity; /* of the schedule and its zone */
    int64_t catch_up;
    int64_t settled;
    int64_t failed; /* the slot to which `backoff` applies */
    Backoff backoff;
} Agenda;

/* Takes `cron`. `saved` (optional) comes from agenda_save. If that was for another schedule, or
 * there is none, no slot before `now` is owed. */
void agenda_init(Agenda *agenda, const Config *config, Cron *cron, const char *saved, int64_t now);
void agenda_clear(Agenda *agenda);
char *agenda_save(const Agenda *agenda);

/* Each of these gives a slot, or CRON_NEVER. */
int64_t agenda_next(const Agenda *agenda, int64_t now);
int64_t agenda_owed(const Agenda *agenda, int64_t now);

/* Settles the slots that are too old to make up, and gives the last of them. */
int64_t agenda_expire(Agenda *agenda, int64_t now);

/* Whether a slot is owed, and any wait after its last failure is over. */
bool agenda_is_due(const Agenda *agenda, int64_t now, double monotonic);

void agenda_settle(Agenda *agenda, int64_t slot);
void agenda_fail(Agenda *agenda, int64_t slot, double monotonic);
