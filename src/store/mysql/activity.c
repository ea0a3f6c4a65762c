#include "store/mysql/activity.h"

#include <math.h>

#include "base/clock.h"
#include "base/thread.h"
#include "store/mysql/status.h"

/* The shortest time that tells anything, and how long a sign of others counts. */
constexpr double SAMPLE_SECONDS = 0.2;
constexpr double BUSY_SECONDS = 3.0;

/* Allows for monitoring and replication heartbeats. */
enum { FEW_STATEMENTS_A_SAMPLE = 12 };

struct Activity {
    pthread_mutex_t mutex;
    double polled_at, sample_began; /* NAN before the first poll */
    int64_t others;                 /* their statements: the most that any poll has shown */
    int64_t others_before_sample, lock_waits;
    double low_from, only_ours_from;
};

Activity *activity_new(void)
{
    Activity *activity = g_new(Activity, 1);
    *activity = (Activity){.polled_at = NAN, .sample_began = NAN};
    pthread_mutex_init(&activity->mutex, NULL);
    return activity;
}

void activity_free(Activity *activity)
{
    g_free(activity);
}

static void activity_note(Activity *activity, int64_t others, int64_t lock_waits)
{
    WITH_LOCK(&activity->mutex);
    double now = clock_monotonic();
    if (isnan(activity->polled_at)) {
        activity->others = others;
        activity->low_from = activity->only_ours_from = now + SAMPLE_SECONDS;
    } else if (others > activity->others) {
        activity->others = others;
        activity->only_ours_from = INFINITY;
    } else if (lock_waits != activity->lock_waits) {
        activity->only_ours_from = MAX(activity->only_ours_from, now + BUSY_SECONDS);
    }
    activity->lock_waits = lock_waits;
    activity->polled_at = now;
    if (now < activity->sample_began + SAMPLE_SECONDS)
        return;
    if (!isnan(activity->sample_began) &&
        activity->others - activity->others_before_sample > FEW_STATEMENTS_A_SAMPLE)
        activity->low_from = now + BUSY_SECONDS;
    activity->sample_began = now;
    activity->others_before_sample = activity->others;
}

static bool read_count(const Rows *status, const char *name, int64_t *count, GError **error)
{
    return db_read_integer(name, status_find(status, name), count, error);
}

bool activity_poll(Activity *activity, Db *db, int64_t *running, GError **error)
{
    g_autoptr(Rows) status = db_query(db,
                                      "SHOW GLOBAL STATUS WHERE Variable_name IN "
                                      "('Questions', 'Threads_running', 'Innodb_row_lock_waits')",
                                      error);
    int64_t questions, lock_waits;
    if (!status || !read_count(status, "Questions", &questions, error) ||
        (running && !read_count(status, "Threads_running", running, error)) ||
        !read_count(status, "Innodb_row_lock_waits", &lock_waits, error))
        return false;
    activity_note(activity, questions - (int64_t)db_statements_run(), lock_waits);
    return true;
}

bool activity_is_low(Activity *activity)
{
    WITH_LOCK(&activity->mutex);
    return activity->polled_at >= activity->low_from;
}

bool activity_proves_low(Activity *activity, Db *db)
{
    if (activity_poll(activity, db, NULL, NULL) && activity_is_low(activity))
        return true;
    g_usleep((gulong)(SAMPLE_SECONDS * G_USEC_PER_SEC));
    return activity_poll(activity, db, NULL, NULL) && activity_is_low(activity);
}

bool activity_is_only_ours(Activity *activity)
{
    WITH_LOCK(&activity->mutex);
    return activity->polled_at >= activity->only_ours_from;
}
