#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "config/cron.h"

#include <cmocka.h> /* last: it has a macro called fail */

static int64_t moment(const char *text)
{
    g_autoptr(GDateTime) parsed = g_date_time_new_from_iso8601(text, NULL);
    return g_date_time_to_unix(parsed);
}

static void slots_come_where_people_expect_them(void **state)
{
    (void)state;
    /* A schedule, its zone, a start, and the two slots that follow. 2027 begins on a Friday. */
    static const char *const cases[][5] = {
        {"0 2 * * *", "America/New_York", "2027-03-13T12:00:00Z", "2027-03-14T03:00:00-04:00",
         "2027-03-15T02:00:00-04:00"},
        {"0 2 * * *", "Europe/Berlin", "2027-10-30T12:00:00Z", "2027-10-31T02:00:00+02:00",
         "2027-11-01T02:00:00+01:00"},
        {"@daily", "Africa/Cairo", "2027-04-29T12:00:00Z", "2027-04-30T01:00:00+03:00",
         "2027-05-01T00:00:00+03:00"},
        {"@MIDNIGHT", "Africa/Cairo", "2027-10-28T12:00:00Z", "2027-10-29T00:00:00+02:00",
         "2027-10-30T00:00:00+02:00"},
        {"@hourly", "Europe/Berlin", "2027-10-30T23:30:00Z", "2027-10-31T02:00:00+02:00",
         "2027-10-31T02:00:00+01:00"},
        {"0 2 29 2 *", "UTC", "2027-01-01T00:00:00Z", "2028-02-29T02:00:00+00:00",
         "2032-02-29T02:00:00+00:00"},
        {"0 0 2 29 feb MON", "Europe/Berlin", "2027-01-01T00:00:00Z", "2044-02-29T02:00:00+01:00",
         "2072-02-29T02:00:00+01:00"},
        {" 0  0\t2 * * ? ", "+08:00", "2027-01-01T00:00:00Z", "2027-01-02T02:00:00+08:00",
         "2027-01-03T02:00:00+08:00"},
        {"0 0 13 * fri", "UTC", "2027-01-07T00:00:00Z", "2027-01-08T00:00:00+00:00",
         "2027-01-13T00:00:00+00:00"},
        {"0 0 0 13 * fri", "UTC", "2027-01-07T00:00:00Z", "2027-08-13T00:00:00+00:00",
         "2028-10-13T00:00:00+00:00"},
        {"0 0 * * 7", "UTC", "2027-01-01T00:00:00Z", "2027-01-03T00:00:00+00:00",
         "2027-01-10T00:00:00+00:00"},
        {"0 0 * * SAT-SUN", "UTC", "2027-01-02T00:00:00Z", "2027-01-03T00:00:00+00:00",
         "2027-01-09T00:00:00+00:00"},
        {"0 0 0 ? * 7-1", "UTC", "2027-01-01T00:00:00Z", "2027-01-03T00:00:00+00:00",
         "2027-01-04T00:00:00+00:00"},
        {"5/20 * * * * *", "UTC", "2027-01-01T00:00:25Z", "2027-01-01T00:00:45+00:00",
         "2027-01-01T00:01:05+00:00"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Cron) cron = cron_new(cases[i][0], cases[i][1], NULL);
        assert_non_null(cron);
        int64_t slot = moment(cases[i][2]);
        for (int j = 3; j < 5; j++) {
            slot = cron_next(cron, slot);
            g_autofree char *text = cron_format(cron, slot);
            assert_string_equal(text, cases[i][j]);
        }
    }
}

static void mistakes_are_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"0 2 30 2 *", "UTC", "never comes"},
        {"0 0 2 31 4,6 ?", "UTC", "never comes"},
        {"", "UTC", "five fields"},
        {"0 2 * *", "UTC", "five fields"},
        {"0 0 2 * * ? 2027", "UTC", "five fields"},
        {"@reboot", "UTC", "five fields"},
        {"60 2 * * *", "UTC", "\"60\" is no minute"},
        {"0 ? * * *", "UTC", "\"?\" is no hour"},
        {"0 2 0 * *", "UTC", "no day of the month"},
        {"0 0 2 L * ?", "UTC", "\"L\" is no day"},
        {"0 2 * * 1,", "UTC", "no day of the week"},
        {"0 2 * * monday", "UTC", "three letters"},
        {"*/0 * * * *", "UTC", "no step"},
        {"*/90 * * * *", "UTC", "no step"},
        {"0 22-2 * * *", "UTC", "backwards"},
        {"0 2 * * *", "Mars/Olympus", "not known"},
        {"0 2 * * *", "GMT+8", "+08:00"},
        {"0 2 * * *", "zone.tab", "not known"},
        {"0 2 * * *", "Europe", "not known"},
        {"off", "CST", "not known"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        if (cron_check(cases[i][0], cases[i][1], &error) || !error_is(error, ERROR_CONFIG) ||
            !strstr(error->message, cases[i][2]))
            fail_msg("%s in %s: %s", cases[i][0], cases[i][1], error ? error->message : "accepted");
    }
}

static void off_has_no_slots(void **state)
{
    (void)state;
    g_autoptr(Cron) cron = cron_new("Off", NULL, NULL);
    assert_true(cron_next(cron, 0) == CRON_NEVER);
    assert_true(cron_latest(cron, 0, INT32_MAX) == CRON_NEVER);
}

static bool at_two(const struct tm *at)
{
    return at->tm_hour == 2 && at->tm_min == 0;
}

static bool around_midnight(const struct tm *at)
{
    return (at->tm_hour == 23 || at->tm_hour <= 3) && at->tm_min % 15 == 0;
}

static bool sundays_or_firsts(const struct tm *at)
{
    return at->tm_hour == 2 && at->tm_min == 30 && (at->tm_wday == 0 || at->tm_mday == 1);
}

static bool late_sundays(const struct tm *at)
{
    return at->tm_hour == 1 && at->tm_min == 45 && at->tm_wday == 0 && at->tm_mday >= 25 &&
           (at->tm_mon == 2 || at->tm_mon == 9);
}

static bool twice_an_hour(const struct tm *at)
{
    return at->tm_min == 10 || at->tm_min == 40;
}

static const struct {
    const char *schedule;
    bool (*matches)(const struct tm *at);
    bool hourly;
} ORACLES[] = {
    {"0 2 * * *", at_two, false},
    {"*/15 23,0-3 * * *", around_midnight, false},
    {"30 2 1 * sun", sundays_or_firsts, false},
    {"0 45 1 25-31 MAR,OCT 7", late_sundays, false},
    {"10/30 * * * *", twice_an_hour, true},
};

/* The oracle reads libc's clock each minute, and fires for every reading that it has newly reached
 * or passed. */
static void compare_with_oracle(const char *zone)
{
    enum { COUNT = G_N_ELEMENTS(ORACLES) };
    g_setenv("TZ", zone, TRUE);
    tzset();
    time_t start = moment("2027-01-01T00:00:00Z"), end = moment("2028-01-01T00:00:00Z");
    struct tm at, passed;
    time_t reached = start + localtime_r(&start, &at)->tm_gmtoff;
    Cron *crons[COUNT];
    int64_t slots[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        crons[i] = cron_new(ORACLES[i].schedule, zone, NULL);
        slots[i] = cron_next(crons[i], start);
    }
    for (time_t now = start + 60; now < end; now += 60) {
        bool due[COUNT] = {false};
        for (time_t reading = now + localtime_r(&now, &at)->tm_gmtoff; reached < reading;) {
            reached += 60;
            gmtime_r(&reached, &passed);
            for (size_t i = 0; i < COUNT; i++)
                due[i] |= ORACLES[i].matches(&passed);
        }
        for (size_t i = 0; i < COUNT; i++) {
            bool fires = ORACLES[i].hourly ? ORACLES[i].matches(&at) : due[i];
            if (fires != (slots[i] <= now) || (fires && slots[i] != now))
                fail_msg("%s in %s at %s", ORACLES[i].schedule, zone, cron_format(crons[i], now));
            if (fires)
                slots[i] = cron_next(crons[i], now);
            if (now % (7 * 3600 + 60) == 0)
                assert_int_equal(cron_next(crons[i], now), slots[i]);
            if (fires && i == 0)
                assert_int_equal(cron_latest(crons[i], start, slots[i] - 1), now);
        }
    }
    for (size_t i = 0; i < COUNT; i++)
        cron_free(crons[i]);
}

static void a_year_in_ten_zones_agrees_with_a_minute_by_minute_oracle(void **state)
{
    (void)state;
    static const char *const zones[] = {
        "America/New_York", "Europe/Berlin",   "Africa/Cairo",  "Australia/Lord_Howe",
        "America/Santiago", "Pacific/Chatham", "Europe/Dublin", "Africa/Casablanca",
        "Antarctica/Troll", "Asia/Kathmandu",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(zones); i++)
        compare_with_oracle(zones[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slots_come_where_people_expect_them),
        cmocka_unit_test(mistakes_are_refused_by_name),
        cmocka_unit_test(off_has_no_slots),
        cmocka_unit_test(a_year_in_ten_zones_agrees_with_a_minute_by_minute_oracle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
