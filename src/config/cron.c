#include "config/cron.h"

#include <time.h>

enum { SECOND, MINUTE, HOUR, DAY, MONTH, WEEKDAY, FIELDS };
enum { DAY_SECONDS = 86400, EVERY_HOUR = (1 << 24) - 1 };

struct Cron {
    bool off;
    uint64_t values[FIELDS]; /* a bit for each */
    bool either_day;         /* cron's rule when both day fields are set; Spring wants both */
    GTimeZone *zone;
};

static const struct {
    const char *name;
    unsigned least, most;
    const char *words; /* three letters for each value from `least` */
} RANGES[FIELDS] = {
    {"second", 0, 59, ""},
    {"minute", 0, 59, ""},
    {"hour", 0, 23, ""},
    {"day of the month", 1, 31, ""},
    {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
    {"day of the week", 0, 7, "sunmontuewedthufrisat"},
};

static const char *const NICKNAMES[][2] = {
    {"@hourly", "0 * * * *"},   {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
    {"@weekly", "0 0 * * 0"},   {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
};

static bool has(const Cron *cron, int field, int value)
{
    return cron->values[field] >> value & 1;
}

static bool parse_value(int field, const char *text, unsigned *value, GError **error)
{
    guint64 number;
    if (g_ascii_string_to_unsigned(text, 10, RANGES[field].least, RANGES[field].most, &number,
                                   NULL)) {
        *value = (unsigned)number;
        return true;
    }
    *value = RANGES[field].least;
    for (const char *word = RANGES[field].words; *word; word += 3, ++*value)
        if (strlen(text) == 3 && g_ascii_strncasecmp(text, word, 3) == 0)
            return true;
    return fail(error, ERROR_CONFIG, "\"%s\" is no %s: use %u to %u%s", text, RANGES[field].name,
                RANGES[field].least, RANGES[field].most,
                *RANGES[field].words ? ", or the first three letters of its name" : "");
}

/* Ends `text` at the first `separator`, and returns what followed, if there was one. */
static char *cut(char *text, char separator)
{
    char *found = strchr(text, separator);
    if (found)
        *found++ = '\0';
    return found;
}

static bool parse_item(Cron *cron, int field, char *item, bool spring, GError **error)
{
    const char *step_text = cut(item, '/'), *last_text = cut(item, '-');
    unsigned first = RANGES[field].least, last = RANGES[field].most;
    guint64 step = 1;
    if (step_text && !g_ascii_string_to_unsigned(step_text, 10, 1, last + 1, &step, NULL))
        return fail(error, ERROR_CONFIG, "\"/%s\" is no step for the %s: use 1 to %u", step_text,
                    RANGES[field].name, last + 1);
    bool is_day = field == DAY || field == WEEKDAY;
    if (!last_text && (g_str_equal(item, "*") || (is_day && g_str_equal(item, "?")))) {
        if (spring && field == WEEKDAY)
            first = 1; /* Spring counts steps from Monday */
    } else if (!parse_value(field, item, &first, error) ||
               (last_text && !parse_value(field, last_text, &last, error))) {
        return false;
    } else if (!last_text && !step_text) {
        last = first;
    }
    if (field == WEEKDAY && first > last) { /* Sunday is at both ends of the week */
        first %= 7;
        last = last == 0 && first > 0 ? 7 : last;
    }
    if (first > last)
        return fail(error, ERROR_CONFIG, "the range %s-%s runs backwards: write it as two ranges",
                    item, last_text);
    for (guint64 value = first; value <= last; value += step)
        cron->values[field] |= UINT64_C(1) << (field == WEEKDAY ? value % 7 : value);
    return true;
}

static bool names_a_real_date(const Cron *cron)
{
    for (int month = 1; month <= 12; month++)
        for (int day = g_date_get_days_in_month((GDateMonth)month, 2000); day > 0; day--)
            if (has(cron, MONTH, month) && has(cron, DAY, day))
                return true;
    return cron->either_day;
}

static bool parse_fields(Cron *cron, const char *schedule, GError **error)
{
    g_autofree char *copy = g_strdup(schedule);
    char *words[FIELDS + 1], *rest = NULL;
    int count = 0;
    while (count <= FIELDS && (words[count] = strtok_r(count ? NULL : copy, " \t", &rest)))
        count++;
    bool spring = count == FIELDS;
    if (!spring && count != FIELDS - 1)
        return fail(error, ERROR_CONFIG,
                    "write five fields (0 2 * * *), Spring's six (0 0 2 * * ?), @daily or off");
    int skipped = FIELDS - count;
    cron->values[SECOND] = spring ? 0 : 1;
    cron->either_day =
        !spring && !strchr("*?", *words[DAY - skipped]) && !strchr("*?", *words[WEEKDAY - skipped]);
    for (int i = 0; i < count; i++)
        for (char *item = words[i]; item; item = rest) {
            rest = cut(item, ',');
            if (!parse_item(cron, i + skipped, item, spring, error))
                return false;
        }
    return names_a_real_date(cron) ||
           fail(error, ERROR_CONFIG, "that day never comes in that month");
}

/* POSIX rules are kept out: their GMT+8 is west of Greenwich, while Java's is east. */
static GTimeZone *find_zone(const char *name, GError **error)
{
    if (!name)
        return g_time_zone_new_local();
    GTimeZone *zone = NULL;
    if (g_regex_match_simple("^([A-Z][A-Za-z]*(/[A-Z][\\w+-]*)*|[+-]\\d\\d:\\d\\d)$", name,
                             G_REGEX_RAW, 0))
        zone = g_time_zone_new_identifier(name);
    if (!zone)
        fail(error, ERROR_CONFIG,
             "timezone \"%s\" is not known: use a name such as Asia/Shanghai or UTC (see "
             "timedatectl list-timezones), or an offset such as +08:00",
             name);
    return zone;
}

Cron *cron_new(const char *schedule, const char *zone, GError **error)
{
    g_autoptr(Cron) cron = g_new0(Cron, 1);
    const char *fields = schedule;
    for (size_t i = 0; i < G_N_ELEMENTS(NICKNAMES); i++)
        if (g_ascii_strcasecmp(schedule, NICKNAMES[i][0]) == 0)
            fields = NICKNAMES[i][1];
    cron->off = g_ascii_strcasecmp(schedule, "off") == 0;
    if (!cron->off && !parse_fields(cron, fields, error)) {
        g_prefix_error(error, "schedule \"%s\": ", schedule);
        return NULL;
    }
    cron->zone = find_zone(zone, error);
    return cron->zone ? g_steal_pointer(&cron) : NULL;
}

void cron_free(Cron *cron)
{
    g_clear_pointer(&cron->zone, g_time_zone_unref);
    g_free(cron);
}

bool cron_check(const char *schedule, const char *zone, GError **error)
{
    g_autoptr(Cron) cron = cron_new(schedule, zone, error);
    return cron != NULL;
}

/* The first match at or after `local`, a wall-clock reading counted as if it were UTC. */
static int64_t first_match(const Cron *cron, int64_t local)
{
    for (;;) {
        struct tm at;
        gmtime_r(&(time_t){local}, &at);
        bool day = has(cron, DAY, at.tm_mday), weekday = has(cron, WEEKDAY, at.tm_wday);
        if (!has(cron, MONTH, at.tm_mon + 1) ||
            !(cron->either_day ? day || weekday : day && weekday))
            local += DAY_SECONDS - at.tm_hour * 3600 - at.tm_min * 60 - at.tm_sec;
        else if (!has(cron, HOUR, at.tm_hour))
            local += 3600 - at.tm_min * 60 - at.tm_sec;
        else if (!has(cron, MINUTE, at.tm_min))
            local += 60 - at.tm_sec;
        else if (!has(cron, SECOND, at.tm_sec))
            local++;
        else
            return local;
    }
}

static int interval_at(const Cron *cron, int64_t moment)
{
    return g_time_zone_find_interval(cron->zone, G_TIME_TYPE_UNIVERSAL, moment);
}

static int64_t offset_at(const Cron *cron, int64_t moment)
{
    return g_time_zone_get_offset(cron->zone, interval_at(cron, moment));
}

/* The first moment after `from` that has another offset rule; `until` must have one. */
static int64_t first_change(const Cron *cron, int64_t from, int64_t until)
{
    int interval = interval_at(cron, from);
    while (until - from > 1) {
        int64_t middle = from + (until - from) / 2;
        *(interval_at(cron, middle) == interval ? &from : &until) = middle;
    }
    return until;
}

static bool repeats_local_time(const Cron *cron, int64_t moment)
{
    int64_t before = offset_at(cron, moment - DAY_SECONDS),
            set_back = before - offset_at(cron, moment);
    return set_back > 0 && offset_at(cron, moment - set_back) == before;
}

int64_t cron_next(const Cron *cron, int64_t after)
{
    if (cron->off)
        return CRON_NEVER;
    bool follows_clock = cron->values[HOUR] == EVERY_HOUR;
    for (int64_t from = after + 1;;) {
        int64_t offset = offset_at(cron, from), previous = offset_at(cron, from - 1);
        if (!follows_clock && previous < offset &&
            first_match(cron, from + previous) < from + offset)
            return from;
        int64_t slot = first_match(cron, from + offset) - offset;
        if (interval_at(cron, slot) != interval_at(cron, from))
            from = first_change(cron, from, slot);
        else if (!follows_clock && repeats_local_time(cron, slot))
            from = slot + 1;
        else
            return slot;
    }
}

int64_t cron_latest(const Cron *cron, int64_t after, int64_t until)
{
    if (cron_next(cron, after) > until)
        return CRON_NEVER;
    for (int64_t beyond = until; beyond - after > 1;) {
        int64_t middle = after + (beyond - after) / 2;
        *(cron_next(cron, middle) <= until ? &after : &beyond) = middle;
    }
    return after + 1;
}

char *cron_format(const Cron *cron, int64_t moment)
{
    g_autoptr(GDateTime) universal = g_date_time_new_from_unix_utc(moment);
    g_autoptr(GDateTime) local = g_date_time_to_timezone(universal, cron->zone);
    return g_date_time_format(local, "%Y-%m-%dT%H:%M:%S%:z");
}
