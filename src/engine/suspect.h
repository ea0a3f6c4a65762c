/* A pair that may be wrong in one target, and what to do about it. It is told the time, and does
 * no I/O.
 *
 *                   agrees                    the same difference, long enough
 *      finished <---------- NEW ---> DIFFERS ----------------------------------> WRITTEN
 *                            ^       |  ^  |                                     |  |  |
 *          the log shows a   +-------+  |  | locked              another         |  |  | agrees
 *          further change               |  v                     difference      |  |  v
 *                                    UNREADABLE         DIFFERS <----------------+  |  finished
 *                                                                                   |
 *                                              WRITTEN <--- our write was wrong ----+
 *                                                           and is taken back at once
 *
 * A difference has lasted long enough once the application's writes from before it have all landed
 * (see pace.h). Only an observation that agrees finishes a suspect. That is enough: after our last
 * write we see every change that the application has begun, and any later one brings its own write.
 *
 * A counter keeps an error through later writes, and passes through the right value by chance. So
 * it stays in DIFFERS for a whole window, whether its samples differ or not. If A follows were
 * added in the window and R removed, and it ends d above its count, then its drift lies between
 * d - R and d + A. Only what that proves is corrected. Where the counter may be written before its
 * follow, the drift may also lie between d - A and d + R, for the d at the start of the window.
 *
 * Where the application writes a counter together with its follow, in one transaction, there is no
 * such range. The d at the start is the drift, if the log shows no late write during the window. */
#pragma once

#include "graph/pairs.h"

typedef enum { SUSPECT_NEW, SUSPECT_DIFFERS, SUSPECT_UNREADABLE, SUSPECT_WRITTEN } SuspectState;

/* For `looks`: no number of agreeing looks will do in place of a window. */
enum { SUSPECT_WHOLE_WINDOW = UINT8_MAX };

typedef struct {
    Pair pair;
    int32_t have, want; /* as last seen; in WRITTEN, before our write and after it */
    uint32_t version;   /* of the truth as last seen; 0 if unknown */
    uint32_t counted;   /* how much of the report's missing or extra it is; 0 until confirmed */
    double since;       /* when the difference was first seen, or the window began */
    double origin;      /* when it became suspect */
    uint8_t target, state, writes;
    uint8_t looks;    /* how many more agreeing looks a counter needs while it is NEW */
    bool crowded;     /* see TruthQuery */
    bool may_create;  /* all that its owner should have is suspect too, so its key may be made */
    bool absent;      /* the scan found no key or row for its owner */
    bool unchecked;   /* no scan has counted it among the checked */
    bool extra;       /* it was counted as extra, not as missing */
    bool unconfirmed; /* the guard waits for a look at it */
    bool changed;     /* it comes from a logged change to its truth */
    bool balanced; /* that change left its error as it was, so it matters only if suspect already */
    bool apart;    /* the log shows a write to the counter, without a change to its follows */
    bool charged;  /* the guard has counted a write that turned out not to have been made */
} Suspect;

/* What the samples of a counter's window have shown. */
typedef struct {
    double stirred; /* when the counter or its truth last moved */
    uint32_t added, removed, logged;
    uint32_t samples, still_samples, agreeing, too_high, too_low, proofs;
    int64_t first_excess, proved;
    bool unlisted; /* `added` and `removed` have missed some */
} Window;

/* The rest of what is known of a suspect, once it is being looked at. */
typedef struct {
    Window window;
    bool moving;     /* its truth has been seen to change, so its members are worth listing */
    bool overlapped; /* a change came while the application's write for another may be under way */
    bool made;       /* our last write was answered */
    bool exact;      /* and was to leave nothing wrong */
    bool unlogged;   /* and the log has yet to show it */
    double written_apart; /* when the log last showed another's write that was `apart` */
    unsigned unmoved;     /* looks since then that found it as it was before */
    unsigned setbacks;
    double first_setback;
} SuspectLog;

typedef struct {
    bool locked;
    int64_t have, want;
    uint32_t version;
    bool listed; /* `added` and `removed` are known, since the last observation */
    uint32_t added, removed;
} Observation;

typedef struct {
    double now;
    double settled_until; /* the application's writes for changes up to then have landed */
    double logged_until;  /* and for those up to then, the log has been read that far */
    double patience;      /* how long after its first setback a suspect is given up */
    unsigned samples;     /* the least for a counter that stands still; twice that if it moves */
    bool accumulates;     /* see Target */
    bool together;        /* the log shows that counter and follow change in one transaction */
    bool may_lead;        /* the application may write the target before the truth */
    bool sole_look;       /* no later run is at hand, and the log will not show a late write */
    bool writes_logged;   /* any later write to the target will make it suspect again */
} Rules;

typedef enum {
    ACTION_WAIT,       /* for the difference to settle, or for the next sample */
    ACTION_LOOK_AGAIN, /* soon */
    ACTION_FINISH,
    ACTION_CORRECT,
    ACTION_TAKE_BACK,
    ACTION_NO_EFFECT, /* give up: our write did not change it */
    ACTION_LOCKED,    /* give up: it stayed locked, or kept changing */
    ACTION_BUSY,      /* give up: it moves too fast to be proved right or wrong */
} Action;

typedef struct {
    Action action;
    int64_t amount; /* to add, in a correction or a taking back */
    int64_t slack;  /* see Entry */
} Decision;

static inline Suspect suspect_new(unsigned target, Pair pair, double now)
{
    return (Suspect){.pair = pair, .since = now, .origin = now, .target = (uint8_t)target};
}

Decision suspect_step(Suspect *suspect, SuspectLog *log, const Observation *seen,
                      const Rules *rules);

/* A write from `seen` by `amount` was `made`, or may have been. */
void suspect_wrote(Suspect *suspect, SuspectLog *log, const Observation *seen, int64_t amount,
                   bool made);

/* A look could not be made, or a write that is still wanted. */
Action suspect_met_lock(const Suspect *suspect, SuspectLog *log, const Rules *rules);

/* Takes in a second suspect for the same pair. True if it is worth a look now. */
bool suspect_merge(Suspect *suspect, SuspectLog *log, const Suspect *newer, bool accumulates);
