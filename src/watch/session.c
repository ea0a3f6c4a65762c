#include "watch/session.h"

#include <malloc.h>
#include <math.h>

#include "base/clock.h"
#include "engine/suspect.h"
#include "run/primary.h"

#define CHECKPOINT_SECONDS 1.0
#define NOT_PRIMARY "this server was not the primary for a time"

Shift *shift_new(Config *config, Ledger *ledger, Lease *lease)
{
    Shift *shift = g_new0(Shift, 1);
    shift->config = config_ref(config);
    shift->ledger = ledger;
    shift->starting = true;
    shift->feed = feed_new(config, ledger_hooks(ledger));
    shift->heal = heal_new(config, lease, ledger_hooks(ledger));
    return shift;
}

void shift_free(Shift *shift)
{
    heal_free(shift->heal);
    feed_free(shift->feed);
    config_unref(shift->config);
    g_clear_error(&shift->error);
    g_free(shift);
}

static bool shift_begin(Shift *shift, GError **error)
{
    const Config *config = shift->config;
    if ((shift->releases && !ledger_set_held(shift->ledger, NULL, error)) ||
        (shift->stood_by && !ledger_lose_place(shift->ledger, NOT_PRIMARY, error)))
        return false;
    shift->began = true;
    g_autoptr(Db) db = db_connect(&config->mysql, feed_breaker(shift->feed), error);
    if (!db)
        return false;
    g_autoptr(GError) cause = NULL;
    if (!primary_verify(config, db, &cause)) {
        if (error_is(cause, ERROR_REFUSED))
            ledger_lose_place(shift->ledger, NOT_PRIMARY, NULL);
        return fail_with(error, &cause);
    }
    BinlogPosition start;
    if (!ledger_find_start(shift->ledger, db, config->mysql.database, &start, error))
        return false;
    feed_start(shift->feed, &start);
    return true;
}

/* Whether all that was read before the view `mark` is finished. */
static bool shift_is_past(const Shift *shift, const FeedView *mark, const FeedView *now)
{
    return (now->clues == 0 || suspect_age(now->oldest, mark->now) > 0) &&
           heal_is_past(shift->heal, mark->now);
}

static bool shift_checkpoint(Shift *shift, FeedView *mark, GError **error)
{
    FeedView now = feed_view(shift->feed);
    if (shift_is_past(shift, &now, &now))
        *mark = now;
    else if (!shift_is_past(shift, mark, &now))
        return ledger_save(shift->ledger, NULL, error);
    bool ok = ledger_save(shift->ledger, &mark->position, error);
    *mark = now;
    return ok;
}

static void shift_follow(Shift *shift, GError **error)
{
    Heal *heal = shift->heal;
    FeedView mark = feed_view(shift->feed);
    for (double checkpoint_at = 0;;) {
        g_autoptr(GError) end = NULL;
        g_autoptr(GPtrArray) clues = feed_take(shift->feed, heal_rest(heal),
                                               fmin(heal_delay(heal), CHECKPOINT_SECONDS), &end);
        if (!clues) {
            shift_checkpoint(shift, &mark, NULL);
            shift->lost_place = error_is(end, ERROR_REJECTED);
            fail_with(error, &end);
            return;
        }
        if (feed_take_altered(shift->feed))
            heal_rebind(heal);
        if (!heal_step(heal, clues, error))
            return;
        shift->waiting = heal_waiting(heal);
        if (clock_monotonic() < checkpoint_at)
            continue;
        checkpoint_at = clock_monotonic() + CHECKPOINT_SECONDS;
        if (!shift_checkpoint(shift, &mark, error))
            return;
    }
}

void shift_perform(Shift *shift)
{
    bool placed = shift_begin(shift, &shift->error);
    shift->starting = false;
    if (placed)
        shift_follow(shift, &shift->error);
    feed_stop(shift->feed);
    heal_close(shift->heal);
    shift->held = heal_was_guarded(shift->heal);
    /* Shares of sizes that nobody has measured are a guess: a full run measures, and judges. */
    if (shift->held && shift->config->max_delete.percent && shift->config->max_insert.percent &&
        !ledger_knows_sizes(shift->ledger, NULL)) {
        shift->held = false;
        g_clear_error(&shift->error);
        fail(&shift->error, ERROR_TOO_BIG,
             "there was more drift than it may heal before a first full run");
    }
    shift->lost_place |= error_is(shift->error, ERROR_TOO_BIG);
    /* If these cannot be stored, the next shift reads the same and comes to the same end. */
    if (shift->held)
        ledger_set_held(shift->ledger, shift->error->message, NULL);
    if (shift->lost_place)
        ledger_lose_place(shift->ledger, shift->error->message, NULL);
    malloc_trim(0);
}

void shift_cancel(Shift *shift)
{
    heal_cancel(shift->heal);
    feed_interrupt(shift->feed);
}
