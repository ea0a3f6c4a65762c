#include "store/state/profile.h"

#include "store/state/state_private.h"

enum { LAG_KEPT_SECONDS = 7 * 86400 };

typedef struct {
    Profile *profile;
    GString *layout;
} ProfileRow;

static void take_profile(sqlite3_stmt *row, void *data)
{
    const ProfileRow *into = data;
    *into->profile = (Profile){
        sqlite3_column_int64(row, 0),
        sqlite3_column_int64(row, 1),
        {sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 7)},
        sqlite3_column_int64(row, 4),
        sqlite3_column_int64(row, 5)};
    if (into->layout)
        bytes_append(into->layout, state_column_bytes(row, 6));
}

bool profile_read(State *state, const char *target, int64_t now, Profile *profile, GString *layout,
                  GError **error)
{
    *profile = (Profile){};
    return state_run(state, error, take_profile, &(ProfileRow){profile, layout},
                     "SELECT vetted, size, follows, users, lag * (lag_until > ?), behind_until, "
                     "layout, others FROM profile WHERE target = ?",
                     "it", now, target);
}

bool profile_save(State *state, const char *target, const Profile *profile, Bytes layout,
                  GError **error)
{
    return state_run(
        state, error, NULL, NULL,
        "INSERT INTO profile VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0, 0, 0, ?7) ON CONFLICT DO UPDATE "
        "SET vetted = ?2, size = ?3, follows = ?4, users = ?5, others = ?7, "
        "layout = iif(length(?6), ?6, layout)",
        "tiiiibi", target, profile->vetted, profile->size, profile->truth_sizes[0],
        profile->truth_sizes[1], layout, profile->truth_sizes[2]);
}

bool profile_learn_lag(State *state, const char *target, int64_t now, int64_t lag, GError **error)
{
    return state_run(state, error, NULL, NULL,
                     "INSERT INTO profile (target, lag, lag_until) VALUES (?1, ?3, ?2 + ?4) "
                     "ON CONFLICT DO UPDATE SET lag = max(?3, lag * (lag_until > ?2)), "
                     "lag_until = ?2 + ?4",
                     "tiii", target, now, lag, (int64_t)LAG_KEPT_SECONDS);
}

bool profile_set_behind(State *state, const char *target, int64_t until, GError **error)
{
    return state_run(state, error, NULL, NULL,
                     "INSERT INTO profile (target, behind_until) VALUES (?1, ?2) "
                     "ON CONFLICT DO UPDATE SET behind_until = ?2",
                     "ti", target, until);
}

bool spent_add(State *state, const char *target, Way way, int64_t now, int64_t amount,
               GError **error)
{
    return state_run(state, error, NULL, NULL,
                     "DELETE FROM spent WHERE target = ? AND hour < ? / 3600", "ti", target,
                     now - SPENT_KEPT_SECONDS) &&
           state_run(state, error, NULL, NULL,
                     "INSERT INTO spent VALUES (?1, ?2, ?3 / 3600, ?4) "
                     "ON CONFLICT DO UPDATE SET amount = amount + ?4",
                     "tiii", target, (int64_t)way, now, amount);
}

bool spent_since(State *state, const char *target, Way way, int64_t time, int64_t *amount,
                 GError **error)
{
    return state_run(state, error, state_take_integer, amount,
                     "SELECT max(sum(amount), 0) FROM spent "
                     "WHERE target = ? AND way = ? AND hour > ? / 3600",
                     "tii", target, (int64_t)way, time);
}

bool spent_reset(State *state, GError **error)
{
    return state_run(state, error, NULL, NULL, "DELETE FROM spent", "");
}
