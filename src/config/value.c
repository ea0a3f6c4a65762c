/* Options' values, from and to text. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "config/options.h"

typedef struct {
    const char *name;
    double factor;
} Unit;

static const Unit PLAIN[] = {{"", 1}, {}};
static const Unit PERCENT[] = {{"%", 1}, {}};
static const Unit SECONDS[] = {{"", 1},        {"ms", 0.001},   {"s", 1},      {"sec", 1},
                               {"m", 60},      {"min", 60},     {"h", 3600},   {"d", 86400},
                               {"day", 86400}, {"days", 86400}, {"w", 604800}, {}};
static const Unit SIZES[] = {{"", 1},        {"k", 0x1p10},   {"kb", 0x1p10},  {"kib", 0x1p10},
                             {"m", 0x1p20},  {"mb", 0x1p20},  {"mib", 0x1p20}, {"g", 0x1p30},
                             {"gb", 0x1p30}, {"gib", 0x1p30}, {"t", 0x1p40},   {}};

static bool read_quantity(const char *text, const Unit *units, double *quantity)
{
    char *end;
    *quantity = g_ascii_strtod(text, &end);
    if (!g_ascii_isdigit(*text) || end != text + strspn(text, "0123456789."))
        return false;
    end += strspn(end, " \t");
    for (; units->name; units++) {
        if (g_ascii_strcasecmp(end, units->name) == 0) {
            *quantity *= units->factor;
            return true;
        }
    }
    return false;
}

static bool read_whole(const char *text, double *number)
{
    return !strchr(text, '.') && read_quantity(text, PLAIN, number);
}

static int find_word(const char *text, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (g_ascii_strcasecmp(text, words[i]) == 0)
            return i;
    return -1;
}

static int read_boolean(const char *text)
{
    static const char *const words[] = {"no", "yes", "off", "on", "false", "true", "0", "1", NULL};
    return find_word(text, words) % 2;
}

static bool set_choice(const Option *option, unsigned *field, const char *value, GError **error)
{
    int choice = find_word(value, option->choices);
    if (choice < 0 && read_boolean(value) >= 0)
        choice = find_word(read_boolean(value) ? "yes" : "no", option->choices);
    if (choice >= 0) {
        *field = (unsigned)choice;
        return true;
    }
    g_autofree char *choices = g_strjoinv(", ", (char **)option->choices);
    return fail(error, ERROR_CONFIG, "expected one of: %s", choices);
}

static bool set_limit(Limit *limit, const char *value, GError **error)
{
    limit->percent = read_quantity(value, PERCENT, &limit->amount);
    if (limit->percent ? limit->amount <= 1e6 : read_whole(value, &limit->amount))
        return true;
    return fail(error, ERROR_CONFIG, "expected a count such as 5000, or a share such as 10%%");
}

static bool set_number(const Option *option, void *field, const char *value, GError **error)
{
    double number;
    if (!read_whole(value, &number) || number < option->least || number > option->most)
        return fail(error, ERROR_CONFIG,
                    "expected a whole number from %.0f to %.0f, in digits only", option->least,
                    option->most);
    if (option->type == OPTION_NUMBER)
        *(unsigned *)field = (unsigned)number;
    else
        *(uint64_t *)field = (uint64_t)number;
    return true;
}

static bool set_duration(const Option *option, double *field, const char *value, GError **error)
{
    bool needs_unit = option->type == OPTION_DURATION && !g_str_equal(value, "0");
    *field = CONFIG_AUTO;
    if (option->may_be_auto && g_ascii_strcasecmp(value, "auto") == 0)
        return true;
    if (!read_quantity(value, SECONDS + needs_unit, field))
        return fail(error, ERROR_CONFIG, "expected %sa duration such as 500ms, 5s, 10m, 4h or 30d",
                    option->may_be_auto ? "auto, or " : "");
    if (*field < option->least || *field > option->most)
        return fail(error, ERROR_CONFIG, "expected a duration from %gs to %s", option->least,
                    text_duration(option->most).text);
    return true;
}

static bool set_size(const Option *option, uint64_t *field, const char *value, GError **error)
{
    double size;
    if (!read_quantity(value, SIZES, &size) || size < option->least || size > option->most)
        return fail(error, ERROR_CONFIG, "expected a size such as 512M or 4G, and at least %.0fM",
                    option->least / 0x1p20);
    *field = (uint64_t)size;
    return true;
}

static bool holds_text(const Option *option)
{
    return option->type <= OPTION_SQL_VALUE;
}

bool option_set(const Option *option, void *base, const char *value, GError **error)
{
    void *field = (char *)base + option->offset;
    switch (option->type) {
    case OPTION_NUMBER:
    case OPTION_BIG_NUMBER:
        return set_number(option, field, value, error);
    case OPTION_BOOLEAN:
        *(bool *)field = read_boolean(value) > 0;
        return read_boolean(value) >= 0 || fail(error, ERROR_CONFIG, "expected yes or no");
    case OPTION_CHOICE:
        return set_choice(option, field, value, error);
    case OPTION_SECONDS:
    case OPTION_DURATION:
        return set_duration(option, field, value, error);
    case OPTION_SIZE:
        return set_size(option, field, value, error);
    case OPTION_LIMIT:
        return set_limit(field, value, error);
    default:
        option_clear(option, base);
        *(char **)field = g_strdup(value);
        return true;
    }
}

void option_print(const Option *option, const void *base, GString *out)
{
    const void *field = (const char *)base + option->offset;
    const char *name = option->name;
    if (holds_text(option)) {
        const char *text = *(char *const *)field;
        const char *quote = option->type < OPTION_SQL ? "\"" : "";
        if (text && *quote && strchr(text, '"'))
            quote = strchr(text, '\'') ? "" : "'";
        if (text && option->type != OPTION_SECRET)
            g_string_append_printf(out, "%s = %s%s%s\n", name, quote, text, quote);
    } else if (option->type == OPTION_CHOICE) {
        g_string_append_printf(out, "%s = %s\n", name, option->choices[*(const unsigned *)field]);
    } else if (option->type == OPTION_BOOLEAN) {
        g_string_append_printf(out, "%s = %s\n", name, *(const bool *)field ? "yes" : "no");
    } else if (option->type == OPTION_NUMBER) {
        if (*(const unsigned *)field >= option->least && *(const unsigned *)field <= option->most)
            g_string_append_printf(out, "%s = %u\n", name, *(const unsigned *)field);
    } else if (option->type == OPTION_BIG_NUMBER) {
        g_string_append_printf(out, "%s = %" PRIu64 "\n", name, *(const uint64_t *)field);
    } else {
        g_assert(option->type == OPTION_SECONDS);
        g_string_append_printf(out, "%s = %.0fms\n", name, *(const double *)field * 1000);
    }
}

void option_clear(const Option *option, void *base)
{
    if (holds_text(option))
        g_clear_pointer((char **)((char *)base + option->offset), g_free);
}

void option_copy(const Option *option, void *base, const void *from)
{
    static const size_t sizes[] = {
        [OPTION_NUMBER] = sizeof(unsigned), [OPTION_BIG_NUMBER] = sizeof(uint64_t),
        [OPTION_BOOLEAN] = sizeof(bool),    [OPTION_CHOICE] = sizeof(unsigned),
        [OPTION_SECONDS] = sizeof(double),  [OPTION_DURATION] = sizeof(double),
        [OPTION_SIZE] = sizeof(uint64_t),   [OPTION_LIMIT] = sizeof(Limit)};
    const void *field = (const char *)from + option->offset;
    if (holds_text(option))
        option_set(option, base, *(char *const *)field, NULL);
    else
        memcpy((char *)base + option->offset, field, sizes[option->type]);
}
