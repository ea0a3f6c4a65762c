#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "daemon/agenda.h"

#include <cmocka.h> /* last: it has a macro called fail */

enum { HOUR = 3600, DAY = 24 * HOUR, TWO = 1000 * DAY + 2 * HOUR };

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Agenda, agenda_clear)

static Agenda start(const char *schedule, double catch_up, const char *saved, int64_t now)
{
    g_autofree char *text = g_strdup(schedule);
    Agenda agenda;
    agenda_init(&agenda, &(Config){.schedule = text, .catch_up = catch_up},
                cron_new(schedule, "UTC", NULL), saved, now);
    return agenda;
}

/* Lets the clock run, as the daemon would see it, and counts the runs. */
static int runs_between(Agenda *agenda, int64_t from, int64_t until, bool succeed)
{
    int runs = 0;
    for (int64_t now = from; now < until; now += 5) {
        agenda_expire(agenda, now);
        if (!agenda_is_due(agenda, now, (double)now))
            continue;
        runs++;
        if (succeed)
            agenda_settle(agenda, agenda_owed(agenda, now));
        else
            agenda_fail(agenda, agenda_owed(agenda, now), (double)now);
    }
    return runs;
}

static void a_step_across_the_slot_either_way_gives_one_run(void **)
{
    g_auto(Agenda) agenda = start("0 2 * * *", 4 * HOUR, NULL, TWO - HOUR);
    assert_int_equal(runs_between(&agenda, TWO - HOUR, TWO - 600, true), 0);
    assert_int_equal(runs_between(&agenda, TWO + 600, TWO + HOUR, true), 1);
    assert_int_equal(agenda_next(&agenda, TWO - HOUR), TWO + DAY);
    assert_int_equal(runs_between(&agenda, TWO - HOUR, TWO + HOUR, true), 0);
}

static void a_clock_that_was_years_ahead_does_not_silence_the_schedule(void **)
{
    g_auto(Agenda) agenda = start("0 2 * * *", 4 * HOUR, NULL, TWO + 3000 * DAY);
    assert_int_equal(runs_between(&agenda, TWO - 60, TWO + 60, true), 1);
}

static void a_missed_slot_is_made_up_only_within_catch_up(void **)
{
    g_auto(Agenda) before = start("0 2 * * *", 4 * HOUR, NULL, TWO - 3 * DAY);
    g_autofree char *saved = agenda_save(&before);
    g_auto(Agenda) early = start("0 2 * * *", 4 * HOUR, saved, TWO + 4 * HOUR);
    assert_int_equal(runs_between(&early, TWO + 4 * HOUR, TWO + 5 * HOUR, true), 1);
    g_auto(Agenda) late = start("0 2 * * *", 4 * HOUR, saved, TWO + 4 * HOUR + 1);
    assert_int_equal(agenda_expire(&late, TWO + 4 * HOUR + 1), TWO);
    assert_int_equal(runs_between(&late, TWO + 4 * HOUR + 1, TWO + 5 * HOUR, true), 0);
}

static void a_new_or_changed_schedule_owes_nothing(void **)
{
    g_auto(Agenda) fresh = start("0 2 * * *", 4 * HOUR, NULL, TWO + 60);
    assert_true(agenda_owed(&fresh, TWO + 60) == CRON_NEVER);
    g_autofree char *saved = agenda_save(&fresh);
    g_auto(Agenda) changed = start("0 11 * * *", 4 * HOUR, saved, TWO + 10 * HOUR);
    assert_true(agenda_owed(&changed, TWO + 10 * HOUR) == CRON_NEVER);
}

static void failures_are_retried_ever_more_slowly_until_catch_up_ends(void **)
{
    g_auto(Agenda) agenda = start("0 2 * * *", 4 * HOUR, NULL, TWO - 60);
    assert_int_equal(runs_between(&agenda, TWO, TWO + 60, false), 4);
    assert_int_equal(runs_between(&agenda, TWO + 60, TWO + 4 * HOUR, false), 12);
    assert_int_equal(runs_between(&agenda, TWO + 4 * HOUR, TWO + DAY, false), 0);
    assert_int_equal(runs_between(&agenda, TWO + DAY, TWO + DAY + 60, false), 4);
}

static void without_catch_up_a_slot_gets_one_try(void **)
{
    g_auto(Agenda) agenda = start("0 2 * * *", 0, NULL, TWO - 60);
    assert_int_equal(runs_between(&agenda, TWO + 3, TWO + HOUR, false), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_across_the_slot_either_way_gives_one_run),
        cmocka_unit_test(a_clock_that_was_years_ahead_does_not_silence_the_schedule),
        cmocka_unit_test(a_missed_slot_is_made_up_only_within_catch_up),
        cmocka_unit_test(a_new_or_changed_schedule_owes_nothing),
        cmocka_unit_test(failures_are_retried_ever_more_slowly_until_catch_up_ends),
        cmocka_unit_test(without_catch_up_a_slot_gets_one_try),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
