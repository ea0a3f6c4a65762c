#include "watch/state.h"

#include "base/clock.h"
#include "base/thread.h"

#define STATE_PLACE "watch_place" /* {server, file, offset, born}, or {lost: why} */
#define STATE_GAP "watch_gap"     /* {time, why} */

static const double BOUNDS[] = {0.25, 0.5, 1, 1.5, 2.5, 5, 5.5, 7.5, 10, 30, 60, 300};

struct WatchState {
    State *state;
    char *server;
    json_t *saved_place, *saved_gap;

    pthread_mutex_t mutex; /* for the rest */
    int64_t gap_time;
    char *gap;
    json_int_t heals, within[G_N_ELEMENTS(BOUNDS)];
    double heal_seconds;
};

static bool load(WatchState *saved, const char *name, json_t **value, GError **error)
{
    g_autofree char *text = NULL;
    bool ok = state_get(saved->state, name, &text, error);
    *value = text ? json_loads(text, 0, NULL) : NULL;
    return ok;
}

WatchState *watch_state_open(const char *directory, GError **error)
{
    WatchState *saved = g_new0(WatchState, 1);
    pthread_mutex_init(&saved->mutex, NULL);
    saved->state = state_open(directory, error);
    if (!saved->state || !load(saved, STATE_PLACE, &saved->saved_place, error) ||
        !load(saved, STATE_GAP, &saved->saved_gap, error)) {
        watch_state_close(saved);
        return NULL;
    }
    saved->gap_time = json_integer_at(saved->saved_gap, "time");
    saved->gap = g_strdup(json_text_at(saved->saved_gap, "why"));
    return saved;
}

void watch_state_close(WatchState *saved)
{
    state_close(saved->state);
    json_decref(saved->saved_place);
    json_decref(saved->saved_gap);
    g_free(saved->server);
    g_free(saved->gap);
    g_free(saved);
}

static void note_heal(double seconds, void *data)
{
    WatchState *saved = data;
    WITH_LOCK(&saved->mutex);
    saved->heals++;
    saved->heal_seconds += seconds;
    for (size_t i = 0; i < G_N_ELEMENTS(BOUNDS); i++)
        saved->within[i] += seconds <= BOUNDS[i];
}

static void note_gap(const char *why, void *data)
{
    WatchState *saved = data;
    WITH_LOCK(&saved->mutex);
    saved->gap_time = clock_wall();
    g_free(saved->gap);
    saved->gap = g_strdup(why);
}

WatchHooks watch_state_hooks(WatchState *saved)
{
    return (WatchHooks){note_heal, note_gap, saved};
}

int64_t watch_state_gap(WatchState *saved, char **why)
{
    WITH_LOCK(&saved->mutex);
    *why = g_strdup(saved->gap);
    return saved->gap_time;
}

static bool store(WatchState *saved, const char *name, const json_t *value, GError **error)
{
    g_autofree char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
    return state_set(saved->state, name, text, error);
}

static bool is_same(const json_t *a, const json_t *b)
{
    return a == b || json_equal(a, b);
}

/* It need not wait for the disk: a power cut takes back both, and the log is read again. */
static bool watch_state_store(WatchState *saved, json_t *new_place, GError **error)
{
    g_autoptr(json_t) place = new_place;
    g_autofree char *why = NULL;
    json_int_t time = watch_state_gap(saved, &why);
    g_autoptr(json_t) gap =
        why ? json_pack("{sI so}", "time", time, "why", json_printable(why)) : NULL;
    if (is_same(place, saved->saved_place) && is_same(gap, saved->saved_gap))
        return true;
    if (!state_begin(saved->state, !saved->saved_place, error) ||
        !state_end(saved->state,
                   store(saved, STATE_GAP, gap, error) && store(saved, STATE_PLACE, place, error),
                   error))
        return false;
    json_decref(saved->saved_place);
    json_decref(saved->saved_gap);
    saved->saved_place = g_steal_pointer(&place);
    saved->saved_gap = g_steal_pointer(&gap);
    return true;
}

bool watch_state_save(WatchState *saved, const BinlogPosition *position, GError **error)
{
    return watch_state_store(saved,
                             position ? json_pack("{ss so sI sI}", "server", saved->server, "file",
                                                  json_printable(position->file), "offset",
                                                  (json_int_t)position->offset, "born",
                                                  (json_int_t)position->born)
                                      : json_incref(saved->saved_place),
                             error);
}

bool watch_state_lose_place(WatchState *saved, const char *why, GError **error)
{
    return watch_state_store(saved, json_pack("{so}", "lost", json_printable(why)), error);
}

bool watch_state_find_start(WatchState *saved, Db *db, const char *database, BinlogPosition *start,
                            GError **error)
{
    g_free(saved->server);
    saved->server = binlog_identity(db, error);
    if (!saved->server || !binlog_find_end(db, database, start, error))
        return false;
    const char *server, *file, *lost = json_text_at(saved->saved_place, "lost");
    json_int_t offset, born;
    if (json_unpack(saved->saved_place, "{ss ss sI sI}", "server", &server, "file", &file, "offset",
                    &offset, "born", &born) == 0 &&
        g_str_equal(server, saved->server)) {
        *start = (BinlogPosition){.offset = (uint32_t)offset, .born = (uint32_t)born};
        g_strlcpy(start->file, file, sizeof start->file);
    } else if (saved->saved_place) {
        note_gap(lost ? lost : "another server answers now, with a binary log of its own", saved);
    }
    return watch_state_save(saved, start, error);
}

bool watch_state_refill_budgets(WatchState *saved, GError **error)
{
    return spent_reset(saved->state, error);
}

json_t *watch_state_describe_heals(WatchState *saved)
{
    WITH_LOCK(&saved->mutex);
    json_t *buckets = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(BOUNDS); i++) {
        char bound[G_ASCII_DTOSTR_BUF_SIZE];
        json_object_set_new(buckets, g_ascii_dtostr(bound, sizeof bound, BOUNDS[i]),
                            json_integer(saved->within[i]));
    }
    return json_pack("{sI sf so}", "count", saved->heals, "seconds", saved->heal_seconds, "buckets",
                     buckets);
}
