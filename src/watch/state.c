#include "watch/state.h"

#include "base/clock.h"
#include "base/thread.h"
#include "changes/place.h"

static const double BOUNDS[] = {0.25, 0.5, 1, 1.5, 2.5, 5, 5.5, 7.5, 10, 30, 60, 300};

struct WatchState {
    State *state;
    json_t *saved_place, *saved_gap;
    json_t *start; /* the place at which the session began */

    pthread_mutex_t mutex; /* for the rest */
    int64_t gap_time;
    char *gap;
    json_int_t heals, within[G_N_ELEMENTS(BOUNDS)];
    double heal_seconds;
};

WatchState *watch_state_open(const char *directory, GError **error)
{
    WatchState *saved = g_new0(WatchState, 1);
    pthread_mutex_init(&saved->mutex, NULL);
    saved->state = state_open(directory, error);
    if (!saved->state || !place_load(saved->state, STATE_WATCH_PLACE, &saved->saved_place, error) ||
        !place_load(saved->state, STATE_WATCH_GAP, &saved->saved_gap, error)) {
        watch_state_close(saved);
        return NULL;
    }
    saved->gap_time = json_integer_at(saved->saved_gap, "time");
    saved->gap = g_strdup(json_text_at(saved->saved_gap, "why"));
    if (saved->saved_gap && (!saved->gap || !saved->gap_time))
        watch_state_hooks(saved).missed("the record of its last gap cannot be read", saved);
    return saved;
}

void watch_state_close(WatchState *saved)
{
    state_close(saved->state);
    json_decref(saved->saved_place);
    json_decref(saved->saved_gap);
    json_decref(saved->start);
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
                   place_store(saved->state, STATE_WATCH_GAP, gap, error) &&
                       place_store(saved->state, STATE_WATCH_PLACE, place, error),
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
    return watch_state_store(
        saved, position ? place_moved(saved->start, position) : json_incref(saved->saved_place),
        error);
}

bool watch_state_lose_place(WatchState *saved, const char *why, GError **error)
{
    return watch_state_store(saved, json_pack("{so}", "lost", json_printable(why)), error);
}

static const char *why_lost(const json_t *place)
{
    if (json_text_at(place, "lost"))
        return json_text_at(place, "lost");
    return place_position(place, &(BinlogPosition){})
               ? "another server answers now, with a binary log of its own"
               : "its stored position cannot be read";
}

bool watch_state_find_start(WatchState *saved, Db *db, const Config *config, BinlogPosition *start,
                            GError **error)
{
    g_autoptr(json_t) end = place_of_end(db, config, error);
    if (!end)
        return false;
    const json_t *last = saved->saved_place;
    bool resumes = place_shares(last, end, "server");
    if (last && !resumes)
        note_gap(why_lost(last), saved);
    place_position(resumes ? last : end, start);
    json_t *since =
        resumes && place_shares(last, end, "config") ? json_object_get(last, "since") : NULL;
    json_decref(saved->start);
    saved->start = place_moved(end, start);
    json_object_set_new(saved->start, "since",
                        since ? json_deep_copy(since) : place_moved(end, start));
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
