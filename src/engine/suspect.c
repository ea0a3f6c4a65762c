#include "engine/suspect.h"

enum { MOST_WRITES = 4, LEAST_SETBACKS = 4, PROOFS_IN_A_ROW = 3 };

static int32_t narrow(int64_t value)
{
    return (int32_t)CLAMP(value, INT32_MIN, INT32_MAX);
}

static int sign(int64_t value)
{
    return (value > 0) - (value < 0);
}

static int64_t excess(const Observation *seen)
{
    return CLAMP(seen->have, INT64_MIN / 2, INT64_MAX) - seen->want;
}

static Decision decide(Action action)
{
    return (Decision){.action = action};
}

/* True once patience has run out. */
static bool set_back(SuspectLog *log, const Rules *rules, unsigned weight)
{
    if (log->setbacks == 0)
        log->first_setback = rules->now;
    log->setbacks += weight;
    return log->setbacks >= LEAST_SETBACKS && rules->now - log->first_setback > rules->patience;
}

static void remember(Suspect *suspect, const Observation *seen)
{
    suspect->have = narrow(seen->have);
    suspect->want = narrow(seen->want);
    suspect->version = seen->version;
}

static Decision begin_window(Suspect *suspect, SuspectLog *log, const Observation *seen, double now)
{
    suspect->state = SUSPECT_DIFFERS;
    suspect->since = now;
    remember(suspect, seen);
    log->window = (Window){.stirred = now,
                           .samples = 1,
                           .still_samples = 1,
                           .agreeing = seen->have == seen->want,
                           .first_excess = excess(seen)};
    return decide(ACTION_WAIT);
}

/* A counter that was corrected and still moves is merely busy. */
Action suspect_met_lock(const Suspect *suspect, SuspectLog *log, const Rules *rules)
{
    if (!set_back(log, rules, 1))
        return ACTION_LOOK_AGAIN;
    return log->moving && suspect->writes > 0 ? ACTION_BUSY : ACTION_LOCKED;
}

/* A counter that has moved by less than half of its error has not been counted anew. */
static Decision correct(const Suspect *suspect, const Rules *rules, Action action, int64_t amount)
{
    if (suspect->writes >= MOST_WRITES)
        return decide(rules->accumulates ? ACTION_BUSY : ACTION_LOCKED);
    return (Decision){action, amount, rules->accumulates ? (ABS(amount) - 1) / 2 : 0};
}

static Decision step_written(Suspect *suspect, SuspectLog *log, const Observation *seen,
                             const Rules *rules)
{
    bool same_truth = seen->version == suspect->version;
    suspect->charged = !log->made && same_truth && narrow(seen->have) == suspect->have;
    if (seen->have == seen->want && (!rules->accumulates || (log->exact && same_truth)))
        return decide(ACTION_FINISH);
    /* A counter that is off the other way may only be waiting for the application. */
    if (!rules->accumulates && sign(excess(seen)) == sign(suspect->want - suspect->have))
        return correct(suspect, rules, ACTION_TAKE_BACK, -excess(seen));
    /* The truth is read first, so only a second look shows that it had not changed meanwhile. */
    if (log->made && log->exact && same_truth && narrow(seen->have) == suspect->have)
        return decide(log->unmoved++ ? ACTION_NO_EFFECT : ACTION_LOOK_AGAIN);
    return begin_window(suspect, log, seen, rules->now);
}

/* The earlier write will undo this agreement, if the later one was lost. */
static bool awaits_earlier_write(const SuspectLog *log, const Rules *rules)
{
    return log->overlapped && rules->sole_look;
}

static Decision step_new(Suspect *suspect, SuspectLog *log, const Observation *seen,
                         const Rules *rules)
{
    if (seen->have != seen->want || awaits_earlier_write(log, rules) ||
        (rules->accumulates && suspect->looks == SUSPECT_WHOLE_WINDOW))
        return begin_window(suspect, log, seen, rules->now);
    suspect->state = SUSPECT_NEW;
    return decide(rules->accumulates && suspect->looks-- > 0 ? ACTION_WAIT : ACTION_FINISH);
}

static Decision step_pair(Suspect *suspect, SuspectLog *log, const Observation *seen,
                          const Rules *rules)
{
    bool same_truth = !suspect->version || seen->version == suspect->version;
    log->overlapped |= !same_truth;
    if (seen->have == seen->want && !awaits_earlier_write(log, rules))
        return decide(ACTION_FINISH);
    if (narrow(seen->have) != suspect->have || narrow(seen->want) != suspect->want || !same_truth)
        return set_back(log, rules, 1) ? decide(ACTION_LOCKED)
                                       : begin_window(suspect, log, seen, rules->now);
    remember(suspect, seen);
    if (suspect->since > rules->settled_until)
        return decide(ACTION_WAIT);
    return seen->have == seen->want ? decide(ACTION_FINISH)
                                    : correct(suspect, rules, ACTION_CORRECT, -excess(seen));
}

/* The least drift that the window allows; 0 if it allows none. The log may show changes that the
 * samples missed, since a follow was made and withdrawn between two. */
static int64_t window_proves(const Window *window, int64_t d, const Rules *rules)
{
    int64_t unseen = MAX((int64_t)window->logged - window->added - window->removed + 1, 0) / 2;
    int64_t least = d - window->removed - unseen, most = d + window->added + unseen;
    if (rules->may_lead) {
        least = MIN(least, window->first_excess - window->added - unseen);
        most = MAX(most, window->first_excess + window->removed + unseen);
    }
    return least > 0 ? least : MIN(most, 0);
}

static Decision judge_window(Suspect *suspect, SuspectLog *log, const Observation *seen,
                             const Rules *rules)
{
    Window *window = &log->window;
    bool unchanged = window->added + window->removed + window->logged == 0;
    if (seen->have == seen->want && (unchanged || window->agreeing == window->samples))
        return decide(ACTION_FINISH);
    /* A follow that came and went unseen can fake a proof for a sample or two, but not for most. */
    int64_t proved = window_proves(window, excess(seen), rules);
    if (proved && (proved > 0 ? window->too_high : window->too_low) * 2 > window->samples) {
        if (window->proofs++ == 0 || ABS(proved) < ABS(window->proved))
            window->proved = proved;
        return window->proofs < PROOFS_IN_A_ROW
                   ? decide(ACTION_WAIT)
                   : correct(suspect, rules, ACTION_CORRECT, -window->proved);
    }
    if (set_back(log, rules, 2))
        return decide(ACTION_BUSY);
    Window old = *window;
    begin_window(suspect, log, seen, rules->now);
    window->stirred = old.stirred;
    window->still_samples = old.still_samples;
    return decide(ACTION_WAIT);
}

/* Later losses may have added to the first error. If it has shrunk, it may have been counted anew.
 */
static Decision judge_first_sample(Suspect *suspect, SuspectLog *log, const Observation *seen,
                                   const Rules *rules)
{
    int64_t first = log->window.first_excess, last = excess(seen);
    return sign(first) * sign(last) > 0
               ? correct(suspect, rules, ACTION_CORRECT, ABS(first) < ABS(last) ? -first : -last)
               : begin_window(suspect, log, seen, rules->now);
}

static Decision step_counter(Suspect *suspect, SuspectLog *log, const Observation *seen,
                             const Rules *rules)
{
    Window *window = &log->window;
    if (!suspect->version || window->samples == 0)
        return begin_window(suspect, log, seen, rules->now);
    bool moved = seen->version != suspect->version;
    bool together = rules->together && log->written_apart <= rules->settled_until;
    log->moving = !together && (log->moving || moved);
    if (seen->have == seen->want && rules->writes_logged && !log->moving)
        return decide(ACTION_FINISH);
    window->unlisted |= moved && !seen->listed;
    if (together ? log->written_apart >= suspect->since : window->unlisted)
        return set_back(log, rules, 1) ? decide(ACTION_BUSY)
                                       : begin_window(suspect, log, seen, rules->now);
    if (moved || narrow(seen->have) != suspect->have) {
        window->stirred = rules->now;
        window->still_samples = 0;
    }
    remember(suspect, seen);
    window->added += seen->added;
    window->removed += seen->removed;
    window->samples++;
    window->still_samples++;
    window->agreeing += seen->have == seen->want;
    window->too_high += window_proves(window, excess(seen), rules) > 0;
    window->too_low += window_proves(window, excess(seen), rules) < 0;
    if (window->stirred <= rules->settled_until && window->still_samples >= rules->samples)
        return seen->have == seen->want ? decide(ACTION_FINISH)
                                        : correct(suspect, rules, ACTION_CORRECT, -excess(seen));
    if (together)
        return suspect->since <= rules->logged_until ? judge_first_sample(suspect, log, seen, rules)
                                                     : decide(ACTION_WAIT);
    return suspect->since <= rules->settled_until && window->samples >= rules->samples * 2
               ? judge_window(suspect, log, seen, rules)
               : decide(ACTION_WAIT);
}

Decision suspect_step(Suspect *suspect, SuspectLog *log, const Observation *seen,
                      const Rules *rules)
{
    if (seen->locked) {
        /* Once it has differed, a counter is not to be cleared by one look. */
        if (suspect->state == SUSPECT_DIFFERS)
            suspect->looks = SUSPECT_WHOLE_WINDOW;
        if (suspect->state != SUSPECT_WRITTEN)
            suspect->state = SUSPECT_UNREADABLE;
        return decide(suspect_met_lock(suspect, log, rules));
    }
    if (suspect->state == SUSPECT_WRITTEN)
        return step_written(suspect, log, seen, rules);
    if (suspect->state != SUSPECT_DIFFERS)
        return step_new(suspect, log, seen, rules);
    return (rules->accumulates ? step_counter : step_pair)(suspect, log, seen, rules);
}

void suspect_wrote(Suspect *suspect, SuspectLog *log, const Observation *seen, int64_t amount,
                   bool made)
{
    remember(suspect, seen);
    suspect->want = narrow(seen->have + amount);
    suspect->state = SUSPECT_WRITTEN;
    suspect->writes++;
    log->made = log->unlogged = made;
    log->unmoved = 0;
    log->exact = seen->have + amount == seen->want && (log->window.proofs == 0);
}

bool suspect_merge(Suspect *suspect, SuspectLog *log, const Suspect *newer, bool accumulates)
{
    /* The members of one key must settle together. */
    bool restarts = newer->may_create || (newer->changed && !accumulates);
    if (restarts && suspect->state == SUSPECT_DIFFERS)
        suspect->state = SUSPECT_NEW;
    suspect->may_create |= newer->may_create;
    suspect->looks = MAX(suspect->looks, newer->looks);
    if (newer->changed) {
        /* That change alone would lead to it again, so the log need not be kept from before. */
        suspect->origin = newer->origin;
        log->overlapped = true;
        suspect->writes = MIN(suspect->writes, 1);
        log->window.logged++;
        log->window.stirred = MAX(log->window.stirred, newer->since);
        log->window.still_samples = 0;
    }
    if (newer->apart && !log->unlogged)
        log->written_apart = newer->since;
    log->unlogged &= !newer->apart;
    return !log->moving && !newer->balanced;
}
