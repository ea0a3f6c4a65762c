#include "watch/state.h"

#include "base/clock.h"
#include "base/thread.h"
#include "run/report.h"
#include "watch/budget.h"

#define STATE_PLACE "watch_place" /* {server, file, offset, born}, or {lost: why} */
#define STATE_GAP "watch_gap"     /* {time, why} */
#define STATE_HELD "watch_held"

static const double BOUNDS[] = {0.25, 0.5, 1, 1.5, 2.5, 5, 5.5, 7.5, 10, 30, 60, 300};

struct Ledger {
    State *state;
    char *server;
    json_t *saved_place, *saved_gap;

    pthread_mutex_t mutex; /* for the rest */
    int64_t gap_time;
    char *gap;
    json_int_t heals, within[G_N_ELEMENTS(BOUNDS)];
    double heal_seconds;
};

static bool load(Ledger *ledger, const char *name, json_t **value, GError **error)
{
    g_autofree char *text = NULL;
    bool ok = state_get(ledger->state, name, &text, error);
    *value = text ? json_loads(text, 0, NULL) : NULL;
    return ok;
}

Ledger *ledger_open(const char *directory, GError **error)
{
    Ledger *ledger = g_new0(Ledger, 1);
    pthread_mutex_init(&ledger->mutex, NULL);
    ledger->state = state_open(directory, error);
    if (!ledger->state || !load(ledger, STATE_PLACE, &ledger->saved_place, error) ||
        !load(ledger, STATE_GAP, &ledger->saved_gap, error)) {
        ledger_close(ledger);
        return NULL;
    }
    ledger->gap_time = json_integer_at(ledger->saved_gap, "time");
    ledger->gap = g_strdup(json_text_at(ledger->saved_gap, "why"));
    return ledger;
}

void ledger_close(Ledger *ledger)
{
    state_close(ledger->state);
    json_decref(ledger->saved_place);
    json_decref(ledger->saved_gap);
    g_free(ledger->server);
    g_free(ledger->gap);
    g_free(ledger);
}

static void note_heal(double seconds, void *data)
{
    Ledger *ledger = data;
    WITH_LOCK(&ledger->mutex);
    ledger->heals++;
    ledger->heal_seconds += seconds;
    for (size_t i = 0; i < G_N_ELEMENTS(BOUNDS); i++)
        ledger->within[i] += seconds <= BOUNDS[i];
}

static void note_gap(const char *why, void *data)
{
    Ledger *ledger = data;
    WITH_LOCK(&ledger->mutex);
    ledger->gap_time = clock_wall();
    g_free(ledger->gap);
    ledger->gap = g_strdup(why);
}

HealHooks ledger_hooks(Ledger *ledger)
{
    return (HealHooks){note_heal, note_gap, ledger};
}

int64_t ledger_gap(Ledger *ledger, char **why)
{
    WITH_LOCK(&ledger->mutex);
    *why = g_strdup(ledger->gap);
    return ledger->gap_time;
}

static bool store(Ledger *ledger, const char *name, const json_t *value, GError **error)
{
    g_autofree char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
    return state_set(ledger->state, name, text, error);
}

static bool is_same(const json_t *a, const json_t *b)
{
    return a == b || json_equal(a, b);
}

/* It need not wait for the disk: a power cut takes back both, and the log is read again. */
static bool ledger_store(Ledger *ledger, json_t *new_place, GError **error)
{
    g_autoptr(json_t) place = new_place;
    g_autofree char *why = NULL;
    json_int_t time = ledger_gap(ledger, &why);
    g_autoptr(json_t) gap =
        why ? json_pack("{sI so}", "time", time, "why", report_text(why)) : NULL;
    if (is_same(place, ledger->saved_place) && is_same(gap, ledger->saved_gap))
        return true;
    if (!state_begin(ledger->state, !ledger->saved_place, error) ||
        !state_end(ledger->state,
                   store(ledger, STATE_GAP, gap, error) && store(ledger, STATE_PLACE, place, error),
                   error))
        return false;
    json_decref(ledger->saved_place);
    json_decref(ledger->saved_gap);
    ledger->saved_place = g_steal_pointer(&place);
    ledger->saved_gap = g_steal_pointer(&gap);
    return true;
}

bool ledger_save(Ledger *ledger, const BinlogPosition *position, GError **error)
{
    return ledger_store(ledger,
                        position ? json_pack("{ss so sI sI}", "server", ledger->server, "file",
                                             report_text(position->file), "offset",
                                             (json_int_t)position->offset, "born",
                                             (json_int_t)position->born)
                                 : json_incref(ledger->saved_place),
                        error);
}

bool ledger_lose_place(Ledger *ledger, const char *why, GError **error)
{
    return ledger_store(ledger, json_pack("{so}", "lost", report_text(why)), error);
}

bool ledger_find_start(Ledger *ledger, Db *db, const char *database, BinlogPosition *start,
                       GError **error)
{
    g_free(ledger->server);
    ledger->server = binlog_identity(db, error);
    if (!ledger->server || !binlog_find_end(db, database, start, error))
        return false;
    const char *server, *file, *lost = json_text_at(ledger->saved_place, "lost");
    json_int_t offset, born;
    if (json_unpack(ledger->saved_place, "{ss ss sI sI}", "server", &server, "file", &file,
                    "offset", &offset, "born", &born) == 0 &&
        g_str_equal(server, ledger->server)) {
        *start = (BinlogPosition){.offset = (uint32_t)offset, .born = (uint32_t)born};
        g_strlcpy(start->file, file, sizeof start->file);
    } else if (ledger->saved_place) {
        note_gap(lost ? lost : "another server answers now, with a binary log of its own", ledger);
    }
    return ledger_save(ledger, start, error);
}

bool ledger_set_held(Ledger *ledger, const char *why, GError **error)
{
    return (why || budget_reset(ledger->state, error)) &&
           state_set(ledger->state, STATE_HELD, why, error);
}

bool ledger_get_held(Ledger *ledger, char **why, GError **error)
{
    return state_get(ledger->state, STATE_HELD, why, error);
}

bool ledger_knows_sizes(Ledger *ledger, GError **error)
{
    g_autofree char *report = NULL;
    return state_get(ledger->state, STATE_LAST_FULL_RUN, &report, error) && report;
}

json_t *ledger_describe_heals(Ledger *ledger)
{
    WITH_LOCK(&ledger->mutex);
    json_t *buckets = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(BOUNDS); i++) {
        char bound[G_ASCII_DTOSTR_BUF_SIZE];
        json_object_set_new(buckets, g_ascii_dtostr(bound, sizeof bound, BOUNDS[i]),
                            json_integer(ledger->within[i]));
    }
    return json_pack("{sI sf so}", "count", ledger->heals, "seconds", ledger->heal_seconds,
                     "buckets", buckets);
}
